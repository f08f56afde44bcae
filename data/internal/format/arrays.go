package format

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/input"
	"github.com/graphtrain/graphtrain/internal/array"
	"github.com/graphtrain/graphtrain/internal/store"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
)

// namedArray is a file or a member of an .npz, not yet read.
type namedArray struct {
	key string
	parsedName
	read func() (*array.Array, error)
}

func newNamedArray(key string, read func() (*array.Array, error)) namedArray {
	return namedArray{key, parseName(key), sync.OnceValues(read)}
}

// addArrayFiles adds files of one array each. A file that was named alone finds its labels among its neighbours.
func addArrayFiles(
	r *dataset.Request, found *collection, paths []string, of reader, read func(*store.Stream) (*array.Array, error),
) error {
	arraysAt := func(paths []string) (arrays []namedArray) {
		for _, path := range paths {
			arrays = append(arrays, newNamedArray(filepath.Base(path), func() (*array.Array, error) {
				in, err := r.Pool.Open(r.Ctx, path)
				if err != nil {
					return nil, err
				}
				return read(in)
			}))
		}
		return arrays
	}
	group := arraysAt(paths)
	if paths[0] != found.path {
		addArrays(r, found, found.Name, group, noSplit)
		return nil
	}
	if inputs := group[0]; !r.NoLabels {
		if inputs.role == labelRole {
			return fmt.Errorf("%s holds labels, going by its name: name the file of inputs, or the directory", found.Name)
		}
		l, err := list(filepath.Dir(found.path))
		if err != nil {
			return err
		}
		for _, a := range arraysAt(dataFiles(r, l.files)[formatOf(of)]) {
			if a.key != inputs.key && a.split == inputs.split && (a.role == labelRole && a.rest == inputs.rest || a.is(r.Label)) {
				group = append(group, a)
			}
		}
	}
	found.splits[noSplit] = func() ([]*dataset.Part, error) { return readArrays(r, found.Name, group, nil) }
	return nil
}

var classNamesKey = regexp.MustCompile(`(?i)^(classes|(class|label|target)_?names)(\.npy)?$`)

// addArrays sorts arrays into splits. Those whose names give none go to fallback.
func addArrays(r *dataset.Request, found *collection, name string, arrays []namedArray, fallback split) {
	var classNames *namedArray
	groups := map[split][]namedArray{}
	for _, a := range arrays {
		switch {
		case classNamesKey.MatchString(a.key) && !a.is(r.Label) && len(arrays) > 2:
			classNames = &a
		case a.split == noSplit:
			groups[fallback] = append(groups[fallback], a)
		default:
			groups[a.split] = append(groups[a.split], a)
		}
	}
	if groups[trainSplit] != nil {
		noteUnused(r, name, keysOf(groups[noSplit]))
		delete(groups, noSplit)
	}
	for s, group := range groups {
		earlier := found.splits[s]
		found.splits[s] = func() (parts []*dataset.Part, err error) {
			if earlier != nil {
				if parts, err = earlier(); err != nil {
					return nil, err
				}
			}
			more, err := readArrays(r, name, group, classNames)
			return append(parts, more...), err
		}
	}
}

func keysOf(arrays []namedArray) []string {
	var keys []string
	for _, a := range arrays {
		keys = append(keys, a.key)
	}
	return keys
}

// is reports whether a user's name means this array. x_train and x both mean x_test in the test split.
func (a namedArray) is(name string) bool { return name != "" && parseName(name).unsplit == a.unsplit }

// pickByRole takes the arrays that the user named, or else those that the run was trained on, or else those of a role.
func pickByRole(group []namedArray, r role, given, trainedOn string) []namedArray {
	filter := func(keep func(namedArray) bool) []namedArray {
		return slices.DeleteFunc(slices.Clone(group), func(a namedArray) bool { return !keep(a) })
	}
	if given != "" {
		return filter(func(a namedArray) bool { return a.is(given) })
	}
	same := filter(func(a namedArray) bool { return a.is(trainedOn) })
	if len(same) > 0 && !strings.ContainsAny(trainedOn, digits) {
		return same
	}
	return filter(func(a namedArray) bool { return a.role == r })
}

const digits = "0123456789"

// pairArrays says which arrays of one split are inputs, and which their labels.
func pairArrays(r *dataset.Request, name string, group []namedArray) (inputs, labels []namedArray, err error) {
	var like tensor.Schema
	if r.Schema != nil {
		like = *r.Schema
	}
	inputs = pickByRole(group, inputRole, r.Input, like.InputName)
	labels = pickByRole(group, labelRole, r.Label, like.LabelName)
	rest := slices.DeleteFunc(slices.Clone(group), func(a namedArray) bool {
		return slices.Contains(keysOf(inputs), a.key) || slices.Contains(keysOf(labels), a.key)
	})
	switch {
	case len(group) == 1 && r.NoLabels:
		return group, nil, nil
	case len(inputs) == 0 && r.Input == "" && len(rest) == 1:
		inputs, rest = rest, nil
	case len(labels) == 0 && r.Label == "" && len(rest) == 1:
		labels, rest = rest, nil
	case len(group) == 2 && len(rest) == 2 && r.Input+r.Label == "": // such as arr_0 and arr_1: the smaller holds the labels
		a, errA := group[0].read()
		b, errB := group[1].read()
		if err := errors.Join(errA, errB); err != nil {
			return nil, nil, err
		}
		if inputs, labels, rest = group[:1], group[1:], nil; a.Elements() < b.Elements() {
			inputs, labels = labels, inputs
		}
	}
	// Several inputs are shards only if their names differ in digits alone.
	kinds := map[string]bool{}
	for _, a := range inputs {
		letters := strings.FieldsFunc(a.unsplit, func(c rune) bool { return strings.ContainsRune(digits+" ", c) })
		kinds[strings.Join(letters, " ")] = true
	}
	switch keys := words.List(keysOf(group)); {
	case len(inputs) == 0 && r.Input != "":
		return nil, nil, fmt.Errorf("%s: --input is %.80q, which is not among %s", name, r.Input, keys)
	case len(inputs) == 0 && len(rest) == 0:
		return nil, nil, fmt.Errorf("%s: the images or features that go with the labels in %s are missing: put them beside those",
			name, keys)
	case len(kinds) != 1:
		return nil, nil, fmt.Errorf("%s: cannot tell which of %s holds the inputs: name it with --input", name, keys)
	case r.NoLabels:
		return inputs, nil, nil
	case len(labels) == 0:
		return nil, nil, unlabelledf("%s: no labels beside %s: call them y or labels, or name them with --label", name, keys)
	case len(inputs) == 1 && len(labels) > 1:
		others := slices.DeleteFunc(slices.Clone(labels), func(a namedArray) bool { return a.rest == inputs[0].rest })
		rest = append(rest, others...)
		labels = slices.DeleteFunc(labels, func(a namedArray) bool { return a.rest != inputs[0].rest })
	}
	samePair := func(a, b namedArray) bool { return a.rest == b.rest }
	if len(labels) != len(inputs) || len(inputs) > 1 && !slices.EqualFunc(inputs, labels, samePair) {
		return nil, nil, fmt.Errorf("%s: cannot pair inputs with labels among %s: name them with --input and --label",
			name, words.List(keysOf(group)))
	}
	noteUnused(r, name, keysOf(rest))
	return inputs, labels, nil
}

func readArrays(r *dataset.Request, name string, group []namedArray, classNames *namedArray) ([]*dataset.Part, error) {
	inputs, labelArrays, err := pairArrays(r, name, group)
	if err != nil {
		return nil, err
	}
	var parts []*dataset.Part
	for i, named := range inputs {
		a, err := named.read()
		if err != nil {
			return nil, err
		}
		p := arrayPart(r, a)
		if parts = append(parts, p); r.NoLabels {
			continue
		}
		if r.Input != "" || r.Label != "" {
			p.InputName, p.LabelName = named.key, labelArrays[i].key
		}
		if a, err = labelArrays[i].read(); err != nil {
			return nil, err
		}
		if err := readLabels(r, p, a); err != nil {
			return nil, err
		}
		if classNames != nil && p.Labels.Numbers != nil {
			if p.Labels.Classes, err = readClassNames(*classNames); err != nil {
				return nil, err
			}
		}
	}
	return parts, nil
}

func readClassNames(names namedArray) ([]string, error) {
	a, err := names.read()
	if err != nil || !a.Type.IsText() {
		return nil, err
	}
	var classes []string
	seen := map[string]bool{}
	err = a.Each(func(_ int, row []byte) error {
		name := a.Type.Text(row)
		classes, seen[name] = append(classes, name), true
		return nil
	})
	if err == nil && len(seen) != len(classes) {
		err = fmt.Errorf("%s: the class names repeat: %s", a.Name, words.List(slices.Sorted(maps.Keys(seen))))
	}
	return classes, err
}

func arrayPart(r *dataset.Request, a *array.Array) *dataset.Part {
	// To predict for one example, people save it without a dimension that counts examples.
	if r.NoLabels && a.Stride == int64(a.RowSize()) {
		want := tensor.Input(*r.Schema)
		count, _ := tensor.Elements(want.Shape)
		if a.Count > 1 && a.Count*a.Elements() == count && len(a.Shape) < len(want.Shape) {
			a.Shape, a.Count, a.Stride = append([]int{a.Count}, a.Shape...), 1, int64(a.Count)*a.Stride
		}
	}
	return &dataset.Part{
		Name: a.Name, Count: a.Count, Inputs: input.Array{Array: a}, Digest: sync.OnceValues(a.Blob.Digest),
		Place: func(index int) string { return a.Name + "[" + strconv.Itoa(index) + "]" },
	}
}

// readLabels takes numbers, strings or one-hot rows.
func readLabels(r *dataset.Request, p *dataset.Part, a *array.Array) error {
	if a.Count != p.Count {
		return fmt.Errorf("%s has %s, but %s has %s",
			p.Name, words.Count(p.Count, "example"), a.Name, words.Count(a.Count, "label"))
	}
	l, width := &p.Labels, a.Elements()
	l.Indices = !a.Type.IsText() && (a.Type.Kind != array.Float || width > 1)
	l.Origin = a.Name
	return a.Each(func(index int, row []byte) error {
		switch {
		case width == 1 && a.Type.IsText():
			l.Texts = append(l.Texts, a.Type.Text(row))
		case width == 1:
			l.Numbers = append(l.Numbers, a.Type.Number(row))
		default:
			hot := oneHot(a.Type, row)
			if l.Numbers = append(l.Numbers, float64(hot)); hot < 0 {
				return r.Drop(p, index, fmt.Errorf("its label in %s has %d values and is not one-hot: "+
					"give one label for each example", a.Name, width))
			}
		}
		return nil
	})
}

// oneHot returns the place of the only 1 among zeros, or -1.
func oneHot(t array.Type, row []byte) int {
	hot := -1
	for i := 0; i < len(row) && !t.IsText(); i += t.Size {
		switch value := t.Number(row[i:]); {
		case value == 1 && hot < 0:
			hot = i / t.Size
		case value != 0:
			return -1
		}
	}
	return hot
}
