package format

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/picture"
	"github.com/graphtrain/graphtrain/internal/store"
	"github.com/graphtrain/graphtrain/internal/words"
)

// listing is a directory's contents, without the clutter, in order of name.
type listing struct{ dirs, files []string }

func list(dir string) (listing, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return listing{}, fmt.Errorf("%s: %w", words.Printable(dir), store.Cause(err))
	}
	var l listing
	for _, entry := range entries {
		path, isDir := filepath.Join(dir, entry.Name()), entry.IsDir()
		if entry.Type()&fs.ModeSymlink != 0 {
			info, err := os.Stat(path)
			isDir = err == nil && info.IsDir()
		}
		switch {
		case isClutter(entry.Name()):
		case isDir:
			l.dirs = append(l.dirs, path)
		default:
			l.files = append(l.files, path)
		}
	}
	return l, nil
}

// isClutter recognises what operating systems and Excel leave in folders.
func isClutter(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "~$") ||
		slices.Contains([]string{"thumbs.db", "desktop.ini", "__macosx", "icon\r", "@eadir"}, strings.ToLower(name))
}

// holdsImages reports whether a directory has images, at most depth folders down. It looks at a few entries only.
func holdsImages(r *dataset.Request, dir string, depth int) bool {
	const few = 32
	l, err := list(dir)
	if err != nil {
		return false
	}
	return slices.ContainsFunc(l.files, picture.Extension.MatchString) ||
		slices.ContainsFunc(l.files[:min(len(l.files), few)], func(path string) bool { return isImageFile(r, path) }) ||
		depth > 0 && slices.ContainsFunc(l.dirs[:min(len(l.dirs), few)], func(sub string) bool {
			return holdsImages(r, sub, depth-1)
		})
}

// walk appends the files under dir. It follows links, and refuses one that leads back to a folder above it.
func walk(dir string, files *store.Paths, above []os.FileInfo) error {
	l, err := list(dir)
	if err != nil {
		return err
	}
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(above, func(other os.FileInfo) bool { return os.SameFile(info, other) }) {
		return fmt.Errorf("%s: this link leads back to a folder that holds it: remove it", words.Printable(dir))
	}
	files.Append(l.files...)
	for _, sub := range l.dirs {
		if err := walk(sub, files, append(above, info)); err != nil {
			return err
		}
	}
	return nil
}
