package format

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/input"
	"github.com/graphtrain/graphtrain/data/internal/picture"
	"github.com/graphtrain/graphtrain/data/internal/table"
	"github.com/graphtrain/graphtrain/internal/store"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
)

// submissionName matches a competition's example of an answer, whose labels are made up.
var submissionName = regexp.MustCompile(`(?i)sample.?submission|submission.?(format|sample|example)`)

// photoColumn is a column that holds photos, or names them.
type photoColumn struct {
	place int
	// finder is nil if the cells hold the files themselves.
	finder *photoFinder
}

// sampleColumn returns some evenly spaced cells that are not empty.
func sampleColumn(t *table.Table, place int) (cells []string) {
	rows := min(t.Len(), 20)
	for i := range rows {
		if cell, _ := t.Cell(i*t.Len()/rows, place); cell != "" { // a row that cannot be read is reported when it is needed
			cells = append(cells, cell)
		}
	}
	return cells
}

func most(cells []string, are func(string) bool) bool {
	return 2*len(slices.DeleteFunc(slices.Clone(cells), are)) < len(cells)
}

// holdsPhoto recognises an image file among the bytes that a table spells in hexadecimal.
func holdsPhoto(cell string) bool {
	digits, isBytes := strings.CutPrefix(cell, "0x")
	head, _ := hex.DecodeString(digits[:min(len(digits), 1024)])
	return isBytes && len(head) > 32 && picture.Is(head)
}

func namesPhoto(cell string) bool {
	return len(cell) < 4096 && picture.Extension.MatchString(cell) && !strings.Contains(cell, "://") && strings.Count(filepath.Base(cell), " ") < 5
}

// findPhotoColumn returns nil for a table without photos. path is the table's own, and empty for rows in memory.
func findPhotoColumn(r *dataset.Request, t *table.Table, path string, label []int) (*photoColumn, error) {
	const mostColumns = 500 // more are pixels
	if r.Schema != nil && tensor.Input(*r.Schema).Name != tensor.ImageField || r.Schema == nil && (r.Tokenization != nil || r.Text != nil) ||
		len(t.Columns) > mostColumns {
		return nil, nil
	}
	wanted := r.Input
	if r.Schema != nil && wanted == "" && t.Find(r.Schema.InputName) >= 0 {
		wanted = r.Schema.InputName
	}
	var held, named, others []int
	samples := map[int][]string{}
	for place, c := range t.Columns {
		isCalled := func(name string) bool { return t.Find(name) == place || strings.HasPrefix(c.Name, name+".") }
		if wanted != "" && !isCalled(wanted) || slices.ContainsFunc(r.Ignore, isCalled) || slices.Contains(label, place) {
			continue
		}
		switch samples[place] = sampleColumn(t, place); {
		case most(samples[place], holdsPhoto):
			held = append(held, place)
		case most(samples[place], namesPhoto):
			named = append(named, place)
		case !c.HasFractions() && (wanted != "" || 2*len(slices.Compact(slices.Sorted(slices.Values(samples[place])))) > len(samples[place])):
			others = append(others, place)
		}
	}
	var finder *photoFinder
	found := held
	if held == nil && len(named)+len(others) > 0 {
		finder = finderFor(r, path, named != nil || wanted != "")
		if found = named; named == nil {
			found = idColumns(t, others, func(place int) bool {
				return most(samples[place], func(cell string) bool { return finder.candidates(cell) != nil })
			})
		} else if !slices.ContainsFunc(samples[named[0]], func(cell string) bool { return finder.candidates(cell) != nil }) {
			return nil, fmt.Errorf("%s: column %.80q names photos, such as %.80q, but they are not under %s; "+
				"name their folder with --images, or leave them out with --ignore",
				t.Name, t.Columns[named[0]].Name, samples[named[0]][0], words.Printable(finder.root))
		}
	}
	switch {
	case len(found) == 1:
		return &photoColumn{found[0], finder}, nil
	case len(found) > 1:
		return nil, fmt.Errorf("%s: both %.80q and %.80q give photos, and a model reads one; name it with --input",
			t.Name, t.Columns[found[0]].Name, t.Columns[found[1]].Name)
	case r.Images != "" || r.Input != "" || r.HasPhotos && r.Ignore == nil && !slices.ContainsFunc(t.Names(), pixelColumn.MatchString):
		return nil, fmt.Errorf("%s: no column names the photos under %s; give their folder with --images and the column with --input. "+
			"To train on a table alone, give its file to --data, without those flags", t.Name, words.Printable(cmp.Or(r.Images, filepath.Dir(path))))
	}
	return nil, nil
}

// idColumns keeps the columns that match photos. Small numbers do so by chance, so a column that is named as an id goes first.
func idColumns(t *table.Table, places []int, matches func(place int) bool) []int {
	places = slices.DeleteFunc(places, func(place int) bool { return !matches(place) })
	ids := slices.DeleteFunc(slices.Clone(places), func(place int) bool {
		name := t.Columns[place].Name
		return !input.IDColumn.MatchString(name) && !photoFolder.MatchString(name) || t.Headed && numberedColumn.MatchString(name)
	})
	if len(ids) > 0 {
		return ids
	}
	return places
}

// finderFor searches the table's own folder. That may be a home directory, so without a sign of photos it enters only likely folders.
func finderFor(r *dataset.Request, path string, expected bool) *photoFinder {
	of := cmp.Or(parseName(filepath.Base(path)).split, trainSplit)
	if submissionName.MatchString(filepath.Base(path)) || r.NoLabels && parseName(filepath.Base(path)).split == noSplit {
		of = testSplit
	}
	return newPhotoFinder(cmp.Or(r.Images, filepath.Dir(path)), of, func(dir string) bool {
		return expected || r.Images != "" || r.HasPhotos || isPhotoFolder(dir) || strings.HasPrefix(filepath.Base(path), filepath.Base(dir)+".")
	})
}

// readPhotos makes the photos of a table's rows the inputs of its part.
func readPhotos(r *dataset.Request, p *dataset.Part, t *table.Table, c *photoColumn) error {
	paths, headers := make([]string, t.Len()), make([]header, t.Len())
	load := func(row int, resize func(int) []byte) error {
		if c.finder != nil {
			return loadImage(paths[row], resize)
		}
		cell, err := t.Cell(row, c.place)
		if err == nil && !holdsPhoto(cell) {
			return picture.ErrNotImage
		} else if err == nil {
			_, err = hex.Decode(resize(len(cell)/2-1), []byte(cell[2:]))
		}
		return err
	}
	p.Place = func(row int) string {
		if paths[row] == "" {
			return t.Place(row)
		} else if r.NoLabels {
			return paths[row]
		}
		return fmt.Sprintf("%s (%s)", t.Place(row), paths[row])
	}
	err := r.InParallel("scanning the photos of "+t.Name, t.Len(), func() func(int) error {
		buffer := make([]byte, 2*headSize)
		return func(row int) error {
			cell, err := t.Cell(row, c.place)
			var file []byte
			switch {
			case err != nil:
			case cell == "":
				err = errors.New("the row has no photo")
			case c.finder != nil:
				if paths[row], err = c.finder.find(cell); err == nil {
					headers[row], err = readHeader(paths[row], buffer)
				}
			default:
				if err = load(row, func(size int) []byte { file = make([]byte, size); return file }); err == nil {
					headers[row], err = probeImage(bytes.NewReader(file), int64(len(file)), buffer)
				}
			}
			return err
		}
	}, func(row int, err error) error { return r.Drop(p, row, err) })
	if err != nil {
		return err
	}
	images, digest := &input.Images{Load: load}, &store.Digest{}
	for _, h := range headers {
		h.addTo(images, digest)
	}
	p.Table, p.Inputs, p.InputName = p.Inputs, images, t.Columns[c.place].Name
	p.Digest = func() ([]byte, error) { return digest.Sum(), nil }
	if r.Schema != nil {
		return nil
	}
	r.Notef("the photos are those of column %.80q (--input, --images)", p.InputName)
	record, _, _ := strings.Cut(p.InputName, ".")
	r.NoteList("left out, as the model reads only the photos: %s", slices.DeleteFunc(t.Names(), func(name string) bool {
		return name == p.InputName || name == record+".path" || slices.Contains(p.LabelColumns, t.Find(name))
	}))
	return checkOneRowEach(p, t, paths)
}

// checkOneRowEach refuses a table with a row for each label of a photo, which would teach that each of them is wrong.
func checkOneRowEach(p *dataset.Part, t *table.Table, paths []string) error {
	first, conflicts, example := map[string]int{}, 0, 0
	for row, path := range paths {
		if earlier, seen := first[path]; !seen || path == "" {
			first[path] = row
		} else if p.Labels.Texts != nil && p.Labels.Texts[row] != p.Labels.Texts[earlier] ||
			p.Labels.Texts == nil && !slices.Equal(p.Labels.Row(row), p.Labels.Row(earlier)) {
			conflicts, example = conflicts+1, cmp.Or(example, row)
		}
	}
	if 10*conflicts <= len(paths) {
		return nil
	}
	return p.At(example, fmt.Errorf("this photo has another label at %s, as have many; give each photo one row, with its labels joined by ;",
		t.Place(first[paths[example]])))
}

// hasClassFolders reports whether photos are sorted into folders whose names may be classes.
func hasClassFolders(r *dataset.Request, dir string, depth int) bool {
	l, _ := list(dir) // a fault is reported when it is read
	classes := 0
	for _, sub := range l.dirs {
		if isPhotoFolder(sub) && depth < maxDescent && hasClassFolders(r, sub, depth+1) {
			return true
		} else if !isPhotoFolder(sub) && holdsImages(r, sub, maxDescent) {
			classes++
		}
		if classes == 2 {
			return true
		}
	}
	return false
}

// hasPhotos passes over a few loose pictures, as a table often has a chart or a logo beside it.
func hasPhotos(r *dataset.Request, dir string, l listing) bool {
	const fewest = 5
	return slices.ContainsFunc(l.dirs, func(sub string) bool { return isPhotoFolder(sub) && holdsImages(r, sub, maxDescent) }) ||
		len(newPhotoFinder(dir, noSplit, func(string) bool { return true }).byStem) >= fewest
}

// discoverPhotoTables returns nil unless a directory has photos, and tables that are to label them.
// Folders of classes need no table, so they are taken unless --label or the run names a column.
func discoverPhotoTables(r *dataset.Request, dir string, l listing) (*collection, error) {
	byFormat := map[*format][]string{}
	for _, path := range l.files {
		f := formatByName(path)
		isTable := f == formatOf(csvFiles{}) || f == formatOf(jsonLinesFiles{}) || f == formatOf(parquetFiles{})
		if isTable && !submissionName.MatchString(filepath.Base(path)) {
			byFormat[f] = append(byFormat[f], path)
		}
	}
	named := r.Label != "" || r.Schema != nil && r.Schema.InputName != ""
	if len(byFormat) == 0 || r.IsLanguage() || r.Schema != nil && tensor.Input(*r.Schema).Name != tensor.ImageField ||
		!hasPhotos(r, dir, l) ||
		!named && (len(l.dirs) > 1 || areSplits(r, l.dirs)) && hasClassFolders(r, dir, 0) {
		return nil, nil
	}
	for f := range dataFiles(r, l.files) {
		if byFormat[f] == nil && f != formatOf(csvFiles{}) { // such as TFRecord, which holds the photos itself
			return nil, nil
		}
	}
	r.HasPhotos = r.Schema == nil
	return discoverOneFormat(r, dir, byFormat)
}
