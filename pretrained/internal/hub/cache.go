package hub

import (
	"cmp"
	"crypto/rand"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/graphtrain/graphtrain/internal/download"
)

// homeDir returns the folder of the cache and the token, or "" for a user without a home.
func homeDir() string {
	if dir := pathVariable("HF_HOME"); dir != "" {
		return dir
	}
	if dir := pathVariable("XDG_CACHE_HOME"); dir != "" {
		return filepath.Join(dir, "huggingface")
	}
	if home, err := os.UserHomeDir(); err == nil && home != "/" {
		return filepath.Join(home, ".cache", "huggingface")
	}
	return ""
}

func cacheDir() (string, error) {
	if dir := cmp.Or(pathVariable("HF_HUB_CACHE"), pathVariable("HUGGINGFACE_HUB_CACHE")); dir != "" {
		return filepath.Abs(dir)
	}
	if home := homeDir(); home != "" {
		return filepath.Abs(filepath.Join(home, "hub"))
	}
	own, err := download.CacheDir()
	return filepath.Join(own, "huggingface"), err
}

// pathVariable expands "~" as Python's clients do.
func pathVariable(name string) string {
	if rest, ok := strings.CutPrefix(os.Getenv(name), "~/"); ok {
		return filepath.Join(os.Getenv("HOME"), rest)
	}
	return os.Getenv(name)
}

// cache is one model's part of the shared cache. A file is a blob named by its hash, to which snapshots link.
type cache struct{ root, model string }

func (c cache) path(parts ...string) string {
	return filepath.Join(c.root, c.model, filepath.Join(parts...))
}

func (c cache) snapshot(commit, file string) string { return c.path("snapshots", commit, file) }

// absence is the mark that a commit has no such file.
func (c cache) absence(commit, file string) string { return c.path(".no_exist", commit, file) }

func (c cache) lock(hash string) string {
	return filepath.Join(c.root, ".locks", c.model, hash+".lock")
}

// commit returns what a branch or a tag last stood for, or "".
func (c cache) commit(revision string) string {
	text, _ := os.ReadFile(c.path("refs", revision))
	if commit := strings.TrimSpace(string(text)); isCommit(commit) {
		return commit
	}
	return ""
}

func (c cache) setCommit(revision, commit string) error {
	return writeFile(c.path("refs", revision), commit)
}

func (c cache) link(commit, file, hash string) error {
	path := c.snapshot(commit, file)
	target, err := filepath.Rel(filepath.Dir(path), c.path("blobs", hash))
	if err != nil {
		return err
	}
	return replace(path, func(temporary string) error { return os.Symlink(target, temporary) })
}

func writeFile(path, text string) error {
	return replace(path, func(temporary string) error { return os.WriteFile(temporary, []byte(text), 0o666) })
}

// replace makes path in one step, since other processes read the cache without a lock.
func replace(path string, create func(temporary string) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	temporary := path + "." + rand.Text()
	defer os.Remove(temporary)
	if err := create(temporary); err != nil {
		return err
	}
	return os.Rename(temporary, path)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func cacheError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot write to the cache: %w; make room, or set HF_HUB_CACHE to a writable folder", err)
}

// checkSnapshot checks a file against the name of its blob. A copy of the cache without links has no hash to check.
func checkSnapshot(path string) error {
	if target, err := os.Readlink(path); err == nil && isHash(filepath.Base(target)) {
		return checkHash(path, filepath.Base(target))
	}
	_, err := os.Stat(path)
	return err
}

// checkHash takes the SHA-256 of a large file, or the SHA-1 by which git knows a small one.
func checkHash(path, want string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	sum := sha256.New()
	if len(want) == 2*sha1.Size {
		info, err := f.Stat()
		if err != nil {
			return err
		}
		sum = sha1.New()
		fmt.Fprintf(sum, "blob %d\x00", info.Size())
	}
	if _, err := io.Copy(sum, f); err != nil {
		return err
	}
	if got := hex.EncodeToString(sum.Sum(nil)); got != want {
		return fmt.Errorf("%w: its hash is %s, not %s", download.ErrChecksum, got, want)
	}
	return nil
}
