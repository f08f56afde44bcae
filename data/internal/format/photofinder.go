package format

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/graphtrain/graphtrain/data/internal/picture"
	"github.com/graphtrain/graphtrain/internal/words"
)

// photoFolder matches the names of folders that say where photos are kept, and not what they show.
var photoFolder = regexp.MustCompile(`(?i)^([-_ .\d]|image|img|photo|picture|pic|jpe?g|png|tiff?|file|data|set|part|all|raw|resized|` +
	`train|training|test|testing|val|valid|validation|eval|dev|s)+$|(image|img|photo)s([-_ .\d]|$)`)

var maskFolder = regexp.MustCompile(`(?i)(^|[-_ ])(masks?|trimaps?|segmentations?|segmentationclass|segmentationobject)$`)

func isPhotoFolder(dir string) bool {
	name := filepath.Base(dir)
	return photoFolder.MatchString(name) && strings.Trim(name, "-_ .0123456789sS") != ""
}

// photoFinder looks a table's cells up among the image files under one folder. No cell is ever opened as a path,
// so whoever wrote the table cannot have another file read.
type photoFinder struct {
	root string
	// split is the table's, which tells train/1.jpg from test/1.jpg.
	split split
	// byStem has the paths below root, by their last name without its extension.
	byStem map[string][]string
	// reused is set if the splits use the same names, so that a photo of another split cannot stand in for a missing one.
	reused bool
}

// newPhotoFinder lists the photos in root, and in those of its folders that enters accepts.
func newPhotoFinder(root string, of split, enters func(dir string) bool) *photoFinder {
	f := &photoFinder{root: root, split: of, byStem: map[string][]string{}}
	var visit func(dir string, depth int)
	visit = func(dir string, depth int) {
		l, _ := list(dir) // a photo that cannot be listed is reported as missing
		for _, path := range l.files {
			if below, err := filepath.Rel(root, path); err == nil && picture.Extension.MatchString(path) {
				stem := stemOf(filepath.Base(path))
				f.byStem[stem] = append(f.byStem[stem], below)
			}
		}
		for _, sub := range l.dirs {
			if depth <= maxDescent && !maskFolder.MatchString(filepath.Base(sub)) && (depth > 0 || enters(sub)) {
				visit(sub, depth+1)
			}
		}
	}
	visit(root, 0)
	for _, paths := range f.byStem {
		f.reused = f.reused || len(paths) > 1 && slices.ContainsFunc(paths, f.inOwnSplit)
	}
	return f
}

func (f *photoFinder) inOwnSplit(path string) bool {
	return slices.ContainsFunc(namesIn(filepath.Dir(path)), func(dir string) bool { return parseName(dir).split == f.split })
}

func stemOf(name string) string { return norm.NFC.String(picture.Extension.ReplaceAllString(name, "")) }

// namesIn splits a path of any system.
func namesIn(path string) []string {
	return strings.FieldsFunc(norm.NFC.String(path), func(c rune) bool { return c == '/' || c == '\\' })
}

func (f *photoFinder) candidates(cell string) []string {
	names := namesIn(cell)
	if len(names) == 0 {
		return nil
	}
	return f.byStem[stemOf(names[len(names)-1])]
}

// find returns the photo whose path agrees with the cell for longest, from the end, so that a table from another machine works.
// Where that leaves several, the folder of the table's own split wins.
func (f *photoFinder) find(cell string) (string, error) {
	var best []string
	most, wanted := -1, namesIn(cell)
	for _, path := range f.candidates(cell) {
		names, score := namesIn(path), 0
		if names[len(names)-1] == wanted[len(wanted)-1] {
			score++
		}
		if f.inOwnSplit(path) {
			score += 2
		}
		for i := 2; i <= min(len(names), len(wanted)) && names[len(names)-i] == wanted[len(wanted)-i]; i++ {
			score += 4
		}
		if f.reused && score < 2 {
			continue
		} else if score > most {
			most, best = score, nil
		}
		if score == most {
			best = append(best, filepath.Join(f.root, path))
		}
	}
	switch len(best) {
	case 0:
		return "", fmt.Errorf("there is no photo %.80q under %s", cell, words.Printable(f.root))
	case 1:
		return best[0], nil
	}
	return "", fmt.Errorf("%.80q may be %s or %s; name the right folder with --images", cell, words.Printable(best[0]), words.Printable(best[1]))
}
