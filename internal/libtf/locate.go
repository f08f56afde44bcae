// Package libtf finds and installs libtensorflow. It does not load it.
package libtf

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/graphtrain/graphtrain/internal/download"
)

// EnvVar names the library file, and turns the search off.
const EnvVar = "GRAPHTRAIN_LIBTENSORFLOW"

const (
	// currentFile, beside the installations in the cache, names the one set up last.
	currentFile = "current"
	// completeFile is written into an installation last, and holds the name of its build.
	completeFile = ".graphtrain-complete"
)

// Place is somewhere that the library may be.
type Place struct {
	Path    string // absolute, or a bare name for the system loader
	Source  string // why we look there
	Problem error  // if not nil, why it must not be loaded
}

// Places lists where to look for the library, in order.
func Places() []Place {
	if path := os.Getenv(EnvVar); path != "" {
		absolute, err := filepath.Abs(path)
		return []Place{{Path: absolute, Source: "from " + EnvVar, Problem: err}}
	}
	places := []Place{cachedPlace()}
	if prefix := os.Getenv("CONDA_PREFIX"); filepath.IsAbs(prefix) {
		places = append(places, Place{Path: libraryIn(prefix), Source: "the active conda environment"})
	}
	for _, name := range libraryNames() {
		places = append(places, Place{Path: name, Source: "the system loader"})
	}
	return places
}

func cachedPlace() Place {
	const source = "where `train setup` installs"
	root, err := cacheRoot()
	if err != nil {
		return Place{Path: "the cache directory", Source: source, Problem: err}
	}
	current, err := os.ReadFile(filepath.Join(root, currentFile))
	dir := filepath.Join(root, strings.TrimSpace(string(current)))
	if err != nil || installedBuild(dir) == "" {
		return Place{Path: root, Source: source, Problem: errors.New("nothing is installed")}
	}
	return Place{Path: libraryIn(dir), Source: source}
}

func cacheRoot() (string, error) {
	cache, err := download.CacheDir()
	return filepath.Join(cache, "libtensorflow"), err
}

// installedBuild returns the name of the build that is complete in dir, or "".
func installedBuild(dir string) string {
	name, err := os.ReadFile(filepath.Join(dir, completeFile))
	if _, statErr := os.Stat(libraryIn(dir)); err != nil || statErr != nil {
		return ""
	}
	return strings.TrimSpace(string(name))
}

func libraryIn(prefix string) string { return filepath.Join(prefix, "lib", libraryNames()[0]) }

func libraryNames() []string {
	if runtime.GOOS == "darwin" {
		return []string{"libtensorflow.dylib", "libtensorflow.2.dylib"}
	}
	return []string{"libtensorflow.so", "libtensorflow.so.2"}
}
