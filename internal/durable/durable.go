// Package durable writes files so that a crash or a power cut leaves the old contents or the new.
package durable

import (
	"errors"
	"os"
	"path/filepath"
)

// TempName is the one file that a crash can leave in a directory. renameio would leave one more with each crash, named
// after the real file: for event files with "tfevents" in it, which TensorBoard loads.
const TempName = ".graphtrain.tmp"

// WriteFile gives path new contents in one step, and makes its directory if need be. A directory has one writer at a time.
func WriteFile(path string, contents []byte) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	f, err := os.Create(filepath.Join(dir, TempName))
	if err != nil {
		return err
	}
	if _, err = f.Write(contents); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		_ = os.Remove(f.Name())
		return err
	}
	_ = Sync(dir) // not every file system can
	return nil
}

// Sync returns once a file's contents, or the names in a directory, are on the disk.
func Sync(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
