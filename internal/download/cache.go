package download

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// CacheEnvVar names the cache directory.
const CacheEnvVar = "GRAPHTRAIN_CACHE"

// CacheDir returns the absolute directory for downloads, which may not exist yet: GRAPHTRAIN_CACHE,
// else "graphtrain" in the user's cache directory. A user without a usable home, as in many
// containers, gets a private directory among the temporary files.
func CacheDir() (string, error) {
	if dir := os.Getenv(CacheEnvVar); dir != "" {
		return filepath.Abs(dir)
	}
	if base, err := os.UserCacheDir(); err == nil {
		if dir := filepath.Join(base, "graphtrain"); existsOrCanBeMade(dir) {
			return filepath.Abs(dir)
		}
	}
	dir := filepath.Join(os.TempDir(), "graphtrain-"+strconv.Itoa(os.Getuid()))
	if err := makePrivate(dir); err != nil {
		return "", fmt.Errorf("no home directory to cache in, and %w: set %s to a writable directory", err, CacheEnvVar)
	}
	return filepath.Abs(dir)
}

func existsOrCanBeMade(dir string) bool {
	if info, err := os.Stat(dir); err == nil {
		return info.IsDir()
	}
	for dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
		if info, err := os.Stat(dir); err == nil {
			return info.IsDir() && unix.Access(dir, unix.W_OK) == nil
		}
	}
	return false
}

// makePrivate refuses a directory that another user could fill, as we load code from the cache.
func makePrivate(dir string) error {
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok || !info.IsDir() || int(stat.Uid) != os.Getuid() || info.Mode().Perm()&0o022 != 0 {
		return fmt.Errorf("%s is not a directory that only this user can write", dir)
	}
	return nil
}
