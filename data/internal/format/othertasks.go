package format

import (
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/table"
	"github.com/graphtrain/graphtrain/internal/charset"
	"github.com/graphtrain/graphtrain/internal/rawlabel"
	"github.com/graphtrain/graphtrain/internal/store"
	"github.com/graphtrain/graphtrain/internal/words"
)

const detection, segmentation = "object detection", "segmentation"

func lackingTask(where, holds, name string) error {
	return fmt.Errorf("%s holds %s, which are for %s, and that task is not supported. "+
		"A model here gives a whole example a class, several labels, or numbers", words.Printable(where), holds, name)
}

// annotationFiles tells the usual files of boxes by their extension and their start.
var annotationFiles = map[string]struct {
	start *regexp.Regexp
	holds string
}{
	".json": {regexp.MustCompile(`(?s)^\s*\{.*("images"\s*:\s*\[\s*\{[^}]*"file_name"|"annotations"\s*:\s*\[\s*\{[^}]*"(bbox|segmentation)")`),
		"COCO annotations"},
	".xml": {regexp.MustCompile(`(?s)<annotation[\s>].*<bndbox>`), "Pascal VOC boxes"},
	".txt": {regexp.MustCompile(`^\d+( +[01]\.\d+(e-\d+)?){4,}\s`), "YOLO boxes"},
}

var (
	annotationFolder = regexp.MustCompile(`(?i)(^|[-_ ])(labels?|annotations?|annots?|anns?|xmls?|gt|ground[-_ ]?truth)$`)
	boxColumn        = regexp.MustCompile(`(?i)(^|[._ ])(bbox(es)?|boxes|x_?min|x_?center|predictionstring)$`)
	maskColumn       = regexp.MustCompile(`(?i)(^|[._ ])(encoded_?pixels|rle|masks?|segmentation|annotation)([._](bytes|path|file))?$`)
)

// checkAnnotationFile fails for a file of boxes. One that cannot be read is reported by its reader.
func checkAnnotationFile(path string) error {
	kind, may := annotationFiles[strings.ToLower(filepath.Ext(path))]
	if !may {
		return nil
	}
	var head []byte
	if file, _, err := store.OpenRegular(path); err == nil {
		defer file.Close()
		head, _ = io.ReadAll(io.LimitReader(file, 16<<10))
	}
	if kind.start.Match(charset.Decode(head)) {
		return lackingTask(path, kind.holds, detection)
	}
	return nil
}

// checkAnnotations fails for photos that are labelled by boxes or masks. Their folders would otherwise pass for classes.
func checkAnnotations(r *dataset.Request, dir string, l listing) error {
	const few = 8
	isOfPhotos := holdsImages(r, dir, 0) || slices.ContainsFunc(l.dirs, func(sub string) bool {
		return isPhotoFolder(sub) && holdsImages(r, sub, maxDescent)
	})
	if !isOfPhotos || r.NoLabels {
		return nil
	}
	files := slices.Clone(l.files)
	for _, sub := range l.dirs {
		name, inside := filepath.Base(sub), &store.Paths{}
		if !maskFolder.MatchString(name) && !annotationFolder.MatchString(name) {
			continue
		} else if holdsImages(r, sub, maxDescent) {
			return lackingTask(sub, "masks", segmentation)
		} else if err := walk(sub, inside, nil); err != nil {
			return err
		}
		for i := range min(inside.Len(), few) {
			files = append(files, inside.At(i))
		}
	}
	tried := map[string]int{}
	for _, path := range files {
		if tried[filepath.Ext(path)]++; tried[filepath.Ext(path)] <= few {
			if err := checkAnnotationFile(path); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkAnnotationColumns fails for a table of boxes or masks, unless --label names something else in it.
func checkAnnotationColumns(r *dataset.Request, t *table.Table, label []int) error {
	if r.Schema != nil {
		return nil
	}
	for place, c := range t.Columns {
		isLabel := slices.Contains(label, place)
		isBox, isMask := boxColumn.MatchString(c.Name), maskColumn.MatchString(c.Name)
		if !isLabel && (r.Label != "" || !isBox && !isMask) {
			continue
		}
		cells, where := sampleColumn(t, place), fmt.Sprintf("column %.80q of %s", c.Name, t.Name)
		switch {
		case most(cells, holdsPhoto) || most(cells, namesPhoto) && isMask, isMask && most(cells, runLengths.MatchString):
			return lackingTask(where, "masks", segmentation)
		case isBox && most(cells, nestedList.MatchString), isBox && !isLabel && hasPhotoCells(t):
			return lackingTask(where, "boxes", detection)
		case isLabel && r.Task == "" && most(cells, nestedList.MatchString):
			return lackingTask(where, "lists of lists or of records", "finding boxes or relations")
		case isLabel && r.Task == "" && most(cells, tagsEachWord) && !areVectors(cells):
			return fmt.Errorf(`%s holds lists in which labels repeat, as for tagging each word; that needs the words as a list in a column "tokens"`, where)
		}
	}
	return nil
}

var (
	runLengths = regexp.MustCompile(`^\d+ \d+ \d+ \d+`)
	nestedList = regexp.MustCompile(`^\[\s*[\[{]`)
)

func tagsEachWord(cell string) bool {
	tags, _ := rawlabel.List(cell)
	return len(slices.Compact(slices.Sorted(slices.Values(tags)))) < len(tags)
}

func areVectors(cells []string) bool {
	counts := map[string]int{}
	for _, cell := range cells {
		counts[cell]++
	}
	width, _ := vectorWidth(counts)
	return width > 0
}

func hasPhotoCells(t *table.Table) bool {
	for place, c := range t.Columns {
		if cells := sampleColumn(t, place); most(cells, holdsPhoto) || most(cells, namesPhoto) || strings.HasPrefix(strings.ToLower(c.Name), "image") {
			return true
		}
	}
	return false
}
