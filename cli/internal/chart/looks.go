package chart

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
)

// Look is how a curve is drawn and named.
type Look struct {
	Label  string
	Colour int  // an index into the palette
	Dashed bool // for training curves, where evaluation curves are solid
}

// Source is a directory of event files, and the look of its curves.
type Source struct {
	Dir string
	Look

	run, split string
}

// NameCurves gives a look to each of the directories, which are absolute, and returns them in the legend's order.
// The directories of one training run share a colour, unless there is only one run.
func NameCurves(dirs []string) []Source {
	var sources []Source
	var runs []string
	for _, dir := range slices.Compact(slices.Sorted(slices.Values(dirs))) {
		run, split := splitDir(dir)
		sources = append(sources, Source{Dir: dir, run: run, split: split})
		runs = append(runs, run)
	}
	slices.Sort(runs)
	runs = slices.Compact(runs)
	splitOrder := func(s Source) int { return slices.Index(splits, s.split) }
	slices.SortStableFunc(sources, func(a, b Source) int {
		return cmp.Or(cmp.Compare(a.run, b.run), splitOrder(a)-splitOrder(b))
	})
	parent := commonParent(runs)
	var labels []string
	for i := range sources {
		s := &sources[i]
		s.Dashed = s.split == "train"
		s.Label = strings.TrimSpace(strings.TrimPrefix(s.run, parent) + " " + s.split)
		s.Colour = slices.Index(runs, s.run)
		if len(runs) == 1 {
			s.Label = cmp.Or(s.split, s.Label)
			labels = slices.Compact(append(labels, s.Label))
			s.Colour = len(labels) - 1
		}
	}
	return sources
}

// splits are what we, Keras and tf.estimator call the directories within a run.
var splits = []string{"train", "eval", "validation", "val", "test"}

func splitDir(dir string) (run, split string) {
	if !slices.Contains(splits, filepath.Base(dir)) {
		return dir, ""
	}
	if run = filepath.Dir(dir); filepath.Base(run) == "epochs" {
		run = filepath.Dir(run)
	}
	return run, filepath.Base(dir)
}

// commonParent returns the directory that holds all the paths, with its final separator.
func commonParent(paths []string) string {
	parent := ""
	for i, path := range paths {
		if i == 0 {
			parent, _ = filepath.Split(path)
		}
		for parent != "" && !strings.HasPrefix(path, parent) {
			parent, _ = filepath.Split(parent[:len(parent)-1])
		}
	}
	return parent
}
