// Package savedmodel writes and loads TensorFlow SavedModels, in TensorFlow Serving's layout of numbered versions.
package savedmodel

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/graphtrain/graphtrain/internal/durable"
	"github.com/graphtrain/graphtrain/internal/tensor"
)

const (
	modelFile       = "saved_model.pb"
	variablesPrefix = "variables/variables"
	// TensorFlow's loaders leave assets.extra alone.
	aboutFile = "assets.extra/graphtrain.json"

	serveTag         = "serve"
	defaultSignature = "serving_default"
	predictMethod    = "tensorflow/serving/predict"
)

// About is what an export tells of itself beyond its graph.
type About struct {
	Model string `json:"model"`
	Step  int    `json:"step"`
	// Schema holds the class names, and how files become inputs.
	Schema *tensor.Schema `json:"schema,omitempty"`
	// Carries tells whoever shares the export which data it gives away. Write sets it.
	Carries tensor.Carried `json:"carries"`
	// Checksum is the CRC-32 of saved_model.pb, which has none of its own, as the variables do.
	Checksum uint32 `json:"saved_model_crc32,omitempty"`
}

// Find returns the SavedModel that path stands for: itself, the one whose saved_model.pb it is, or its
// highest numbered version.
func Find(path string) (dir string, found bool) {
	if name := filepath.Base(path); (name == modelFile || name == modelFile+"txt") && isModel(filepath.Dir(path)) {
		return filepath.Dir(path), true
	}
	if isModel(path) {
		return path, true
	}
	// Runs and folders of images may be numbered too. A newest version that is incomplete still counts,
	// so that an older one is never served in its place.
	entries, _ := os.ReadDir(path)
	_, newest := newestVersion(path)
	return filepath.Join(path, newest), slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		_, numbered := versionOf(entry)
		return numbered && (isModel(filepath.Join(path, entry.Name())) ||
			exists(filepath.Join(path, entry.Name(), variablesPrefix+".index")))
	})
}

func isModel(dir string) bool {
	return exists(filepath.Join(dir, modelFile)) || exists(filepath.Join(dir, modelFile+"txt"))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// newestVersion returns the highest number that names a directory in dir, and that name, which may have leading zeros.
func newestVersion(dir string) (newest uint64, name string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if version, ok := versionOf(entry); ok && version >= newest {
			newest, name = version, entry.Name()
		}
	}
	return newest, name
}

func versionOf(entry fs.DirEntry) (uint64, bool) {
	version, err := strconv.ParseUint(entry.Name(), 10, 63)
	return version, err == nil && !entry.Type().IsRegular()
}

// addVersion lets fill write a directory, which then appears in parent under the next number, whole or not at all.
func addVersion(parent string, fill func(dir string) error) (dir string, err error) {
	if isModel(parent) {
		return "", errors.New("it is itself a SavedModel, and versions go beside one another")
	}
	// A server that watches parent passes over names that are not numbers.
	err = durable.WriteDir(parent, fill, func(temp string) error {
		version, _ := newestVersion(parent)
		for {
			version++
			dir = filepath.Join(parent, fmt.Sprint(version))
			// os.Rename never replaces a directory, so of two exports at once, one takes the number after.
			if err := os.Rename(temp, dir); err == nil || !exists(dir) {
				return err
			}
		}
	})
	return dir, err
}
