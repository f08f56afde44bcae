// Package durable writes files so that a crash or a power cut leaves the old contents or the new.
package durable

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/gofrs/flock"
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

// WriteDir lets fill write a hidden directory in parent. Once all of that is on the disk, rename gives it its name.
func WriteDir(parent string, fill, rename func(temp string) error) error {
	if err := os.MkdirAll(parent, 0o777); err != nil {
		return err
	}
	// Writers share a lock on parent, so one that gets it alone knows that the others are dead. Not every file system has locks.
	lock := flock.New(parent, flock.SetFlag(os.O_RDONLY))
	if alone, _ := lock.TryLock(); alone {
		removeAbandoned(parent)
		_ = lock.Unlock()
	}
	_ = lock.RLock()
	defer func() { _ = lock.Unlock() }()
	temp := newHiddenDir(parent)
	if err := os.Mkdir(temp, 0o777); err != nil {
		return err
	}
	defer os.RemoveAll(temp)
	if err := fill(temp); err != nil {
		return err
	}
	err := filepath.WalkDir(temp, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if err := Sync(path); !entry.IsDir() { // not every file system can sync a directory
			return err
		}
		return nil
	})
	if err == nil {
		err = rename(temp)
		_ = Sync(parent)
	}
	return err
}

var hiddenDir = regexp.MustCompile(`^\.export-[A-Z2-7]{26}$`)

func newHiddenDir(parent string) string { return filepath.Join(parent, ".export-"+rand.Text()) }

// removeAbandoned renames each hidden directory first, so that a writer on another host fails rather than publish a part.
func removeAbandoned(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		spare := newHiddenDir(parent)
		if hiddenDir.MatchString(entry.Name()) && os.Rename(filepath.Join(parent, entry.Name()), spare) == nil {
			_ = os.RemoveAll(spare)
		}
	}
}

// Sync returns once a file's contents, or the names in a directory, are on the disk.
func Sync(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
