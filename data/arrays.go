package data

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

	"github.com/graphtrain/graphtrain/internal/array"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
)

// namedArray is a file or a member of an .npz, not yet read.
type namedArray struct {
	key string
	meaning
	read func() (*array.Array, error)
}

func newNamedArray(key string, read func() (*array.Array, error)) namedArray {
	return namedArray{key, parseName(key), sync.OnceValues(read)}
}

func (o *opener) arrayFile(path string, f format) namedArray {
	return newNamedArray(filepath.Base(path), func() (*array.Array, error) {
		in, err := o.pool.Open(o.ctx, path)
		if err != nil {
			return nil, err
		}
		if f == formatIDX {
			return array.ReadIDX(in)
		}
		return array.ReadNpy(in)
	})
}

// discoverArrayFile finds the labels of one file among its neighbours.
func (o *opener) discoverArrayFile(path string, f format) (*collection, error) {
	found, input := newCollection(path, f), o.arrayFile(path, f)
	if input.role == labelRole && !o.noLabels {
		return nil, fmt.Errorf("%s holds labels, going by its name: name the file of inputs, or the directory", found.name)
	}
	group := []namedArray{input}
	if !o.noLabels {
		l, err := list(filepath.Dir(path))
		if err != nil {
			return nil, err
		}
		for _, other := range o.dataFiles(l.files)[f] {
			a := o.arrayFile(other, f)
			if a.key != input.key && a.split == input.split && (a.role == labelRole && a.rest == input.rest || a.is(o.Label)) {
				group = append(group, a)
			}
		}
	}
	found.splits[noSplit] = func() ([]*piece, error) { return o.readArrays(found.name, group, nil) }
	return found, nil
}

func (o *opener) discoverArrays(found *collection, paths []string) error {
	if found.format != formatNpz {
		var arrays []namedArray
		for _, path := range paths {
			arrays = append(arrays, o.arrayFile(path, found.format))
		}
		o.addArrays(found, found.name, arrays, noSplit)
		return nil
	}
	for _, path := range paths {
		file, size, err := o.pool.OpenFile(path)
		if err != nil {
			return err
		}
		members, err := array.ListNpz(o.ctx, o.pool, words.Printable(path), file, size)
		if err != nil {
			return err
		}
		var arrays []namedArray
		for _, m := range members {
			arrays = append(arrays, newNamedArray(m.Key, m.Read))
		}
		fallback := noSplit
		if len(paths) > 1 {
			fallback = parseName(filepath.Base(path)).split
		}
		o.addArrays(found, words.Printable(path), arrays, fallback)
	}
	if found.splits[trainSplit] != nil && found.splits[noSplit] != nil {
		o.notef("%s: not used: the files whose names do not say train, validation or test", found.name)
	}
	return nil
}

var classNamesKey = regexp.MustCompile(`(?i)^(classes|(class|label|target)_?names)(\.npy)?$`)

// addArrays sorts arrays into splits. Those whose names give none go to fallback.
func (o *opener) addArrays(found *collection, name string, arrays []namedArray, fallback split) {
	var classNames *namedArray
	groups := map[split][]namedArray{}
	for _, a := range arrays {
		switch {
		case classNamesKey.MatchString(a.key) && !a.is(o.Label) && len(arrays) > 2:
			classNames = &a
		case a.split == noSplit:
			groups[fallback] = append(groups[fallback], a)
		default:
			groups[a.split] = append(groups[a.split], a)
		}
	}
	if groups[trainSplit] != nil {
		o.noteUnused(name, keysOf(groups[noSplit]))
		delete(groups, noSplit)
	}
	for s, group := range groups {
		earlier := found.splits[s]
		found.splits[s] = func() (pieces []*piece, err error) {
			if earlier != nil {
				if pieces, err = earlier(); err != nil {
					return nil, err
				}
			}
			more, err := o.readArrays(name, group, classNames)
			return append(pieces, more...), err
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

func pick(group []namedArray, r role, given, remembered string) []namedArray {
	filter := func(keep func(namedArray) bool) []namedArray {
		return slices.DeleteFunc(slices.Clone(group), func(a namedArray) bool { return !keep(a) })
	}
	if given != "" {
		return filter(func(a namedArray) bool { return a.is(given) })
	}
	if same := filter(func(a namedArray) bool { return a.is(remembered) }); len(same) > 0 && !strings.ContainsAny(remembered, digits) {
		return same
	}
	return filter(func(a namedArray) bool { return a.role == r })
}

const digits = "0123456789"

// pairArrays says which arrays of one split are inputs, and which their labels.
func (o *opener) pairArrays(name string, group []namedArray) (inputs, labels []namedArray, err error) {
	var like Schema
	if o.Like != nil {
		like = *o.Like
	}
	inputs, labels = pick(group, inputRole, o.Input, like.InputName), pick(group, labelRole, o.Label, like.LabelName)
	rest := slices.DeleteFunc(slices.Clone(group), func(a namedArray) bool {
		return slices.Contains(keysOf(inputs), a.key) || slices.Contains(keysOf(labels), a.key)
	})
	switch {
	case len(group) == 1 && o.noLabels:
		return group, nil, nil
	case len(inputs) == 0 && o.Input == "" && len(rest) == 1:
		inputs, rest = rest, nil
	case len(labels) == 0 && o.Label == "" && len(rest) == 1:
		labels, rest = rest, nil
	case len(group) == 2 && len(rest) == 2 && o.Input+o.Label == "": // such as arr_0 and arr_1: the smaller holds the labels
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
		kinds[strings.Join(strings.FieldsFunc(a.unsplit, func(r rune) bool { return strings.ContainsRune(digits+" ", r) }), " ")] = true
	}
	switch keys := words.List(keysOf(group)); {
	case len(kinds) != 1:
		return nil, nil, fmt.Errorf("%s: cannot tell which of %s holds the inputs: name it with --input", name, keys)
	case o.noLabels:
		return inputs, nil, nil
	case len(labels) == 0:
		return nil, nil, unlabelledError{fmt.Errorf("%s: no labels beside %s: call them y or labels, or name them with --label", name, keys)}
	case len(inputs) == 1 && len(labels) > 1:
		rest = append(rest, slices.DeleteFunc(slices.Clone(labels), func(a namedArray) bool { return a.rest == inputs[0].rest })...)
		labels = slices.DeleteFunc(labels, func(a namedArray) bool { return a.rest != inputs[0].rest })
	}
	if len(labels) != len(inputs) || len(inputs) > 1 && !slices.EqualFunc(inputs, labels, func(a, b namedArray) bool { return a.rest == b.rest }) {
		return nil, nil, fmt.Errorf("%s: cannot pair inputs with labels among %s: name them with --input and --label", name, words.List(keysOf(group)))
	}
	o.noteUnused(name, keysOf(rest))
	return inputs, labels, nil
}

func (o *opener) readArrays(name string, group []namedArray, classNames *namedArray) ([]*piece, error) {
	inputs, labelArrays, err := o.pairArrays(name, group)
	if err != nil {
		return nil, err
	}
	var pieces []*piece
	for i, input := range inputs {
		a, err := input.read()
		if err != nil {
			return nil, err
		}
		p := o.arrayPiece(a)
		if pieces = append(pieces, p); o.noLabels {
			continue
		}
		if o.Input != "" || o.Label != "" {
			p.inputName, p.labelName = input.key, labelArrays[i].key
		}
		if a, err = labelArrays[i].read(); err != nil {
			return nil, err
		}
		if err := o.readLabels(p, a); err != nil {
			return nil, err
		}
		if classNames != nil && p.labels.numbers != nil {
			if p.labels.classes, err = readClassNames(*classNames); err != nil {
				return nil, err
			}
		}
	}
	return pieces, nil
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

func (o *opener) arrayPiece(a *array.Array) *piece {
	// To predict for one example, people save it without a dimension that counts examples.
	if o.noLabels && a.Stride == int64(a.RowSize()) {
		want := tensor.Input(*o.Like)
		if count, _ := tensor.Elements(want.Shape); a.Count > 1 && a.Count*a.Elements() == count && len(a.Shape) < len(want.Shape) {
			a.Shape, a.Count, a.Stride = append([]int{a.Count}, a.Shape...), 1, int64(a.Count)*a.Stride
		}
	}
	return &piece{
		name: a.Name, count: a.Count, array: a, digest: sync.OnceValues(a.Blob.Digest),
		place: func(index int) string { return a.Name + "[" + strconv.Itoa(index) + "]" },
	}
}

// readLabels takes numbers, strings or one-hot rows.
func (o *opener) readLabels(p *piece, a *array.Array) error {
	if a.Count != p.count {
		return fmt.Errorf("%s has %s, but %s has %s", p.name, words.Count(p.count, "example"), a.Name, words.Count(a.Count, "label"))
	}
	l, width := &p.labels, a.Elements()
	l.indices = !a.Type.IsText() && (a.Type.Kind != array.Float || width > 1)
	l.origin = a.Name
	return a.Each(func(index int, row []byte) error {
		switch {
		case width == 1 && a.Type.IsText():
			l.texts = append(l.texts, a.Type.Text(row))
		case width == 1:
			l.numbers = append(l.numbers, a.Type.Number(row))
		default:
			hot := oneHot(a.Type, row)
			if l.numbers = append(l.numbers, float64(hot)); hot < 0 {
				return o.drop(p, index, fmt.Errorf("its label in %s has %d values and is not one-hot: give one label for each example", a.Name, width))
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
