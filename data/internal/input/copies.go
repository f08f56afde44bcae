package input

import (
	"fmt"
	"hash/maphash"
	"math"
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/table"
	"github.com/graphtrain/graphtrain/internal/tensor/rawmem"
)

var copySeed = maphash.MakeSeed()

// shortestOwnText is the length from which two rows with the same text are copies, whatever else they hold.
const shortestOwnText = 20

// CopyKeys implements dataset.Copier. Rows are copies if all their cells but the identifiers are equal, apart from case and spacing.
func (t Table) CopyKeys(r *dataset.Request, sets ...*dataset.Examples) (keys []uint64, err error) {
	var names []string
	if text := sets[0].Schema().Tokenization; text != nil {
		names = slices.Clone(text.Columns)
	}
	texts, label := len(names), sets[0].Parts()[0].LabelColumns
	for place, c := range t.Columns {
		isHere := func(name string) bool { return t.Find(name) == place }
		if !r.IsLanguage() && !slices.Contains(label, place) && !slices.ContainsFunc(slices.Concat(names[:texts], r.Ignore), isHere) && (!t.Headed || !IDColumn.MatchString(c.Name)) {
			names = append(names, c.Name)
		}
	}
	const mostSampled = 5000
	sample, folded := map[uint64][]uint64{}, []byte(nil)
	hashes := make([]uint64, len(names)+1)
	err = eachRow(r, sets, names, func(cells []string, label float32) {
		length := 0
		for i, cell := range cells {
			folded = foldText(folded[:0], cell)
			if hashes[i] = maphash.Bytes(copySeed, folded); i < texts {
				length += len(folded)
			}
		}
		own := hashes
		if hashes[len(names)] = uint64(math.Float32bits(label)); texts > 0 && (texts == len(names) || length >= shortestOwnText) {
			own = hashes[:texts]
		}
		key := maphash.Bytes(copySeed, rawmem.Bytes(own))
		if keys = append(keys, key); len(sample) < mostSampled && sample[key] == nil {
			sample[key] = slices.Clone(hashes)
		}
	})
	isLoneCategory := len(names) == 1 && !t.Columns[t.Find(names[0])].HasFractions()
	if err != nil || texts == 0 && (isLoneCategory || equalByChance(sample, len(keys))) {
		return nil, err
	}
	return keys, nil
}

// equalByChance reports columns with so few values that different examples often have equal rows, as new ones will too.
// sample holds the hashes of the cells of distinct rows.
func equalByChance(sample map[uint64][]uint64, rows int) bool {
	const fewestDistinct, commonChance = 20, 0.1
	var counts []map[uint64]int
	for _, cells := range sample {
		for len(counts) < len(cells) {
			counts = append(counts, map[uint64]int{})
		}
		for i, cell := range cells {
			counts[i][cell]++
		}
	}
	n, equals := float64(len(sample)), float64(rows)
	for _, values := range counts {
		agreeing := 0.0
		for _, count := range values {
			agreeing += float64(count*(count-1)) / (n * (n - 1))
		}
		equals *= agreeing
	}
	return len(sample) < fewestDistinct || equals > commonChance
}

// eachRow visits the named cells of every example. A column that a file lacks is empty.
func eachRow(r *dataset.Request, sets []*dataset.Examples, names []string, visit func(cells []string, label float32)) error {
	var cursor table.Cursor
	var current *dataset.Part
	places, named := make([]int, len(names)), make([]string, len(names))
	for _, e := range sets {
		for example := range e.Len() {
			p, row := e.Locate(example)
			t, ok := p.Inputs.(Table)
			if !ok {
				return fmt.Errorf("%s does not have the columns of the other tables", p.Name)
			}
			for i := 0; p != current && i < len(names); i++ {
				places[i] = t.Find(names[i])
			}
			cells, err := cursor.Row(t.Table, row)
			if current = p; err != nil {
				return err
			}
			for i, place := range places {
				if named[i] = ""; place >= 0 {
					named[i] = cells[place]
				}
			}
			visit(named, e.Label(example))
		}
	}
	return r.Ctx.Err()
}

// foldText appends text in lower case, without its white space.
func foldText(dst []byte, text string) []byte {
	for _, c := range text {
		if c > ' ' && c < 'A' {
			dst = append(dst, byte(c))
		} else if !unicode.IsSpace(c) {
			dst = utf8.AppendRune(dst, unicode.ToLower(c))
		}
	}
	return dst
}

// CopyKeys implements dataset.Copier. It reads only the files that share their size with another.
func (*Images) CopyKeys(r *dataset.Request, sets ...*dataset.Examples) ([]uint64, error) {
	type file struct {
		of    *Images
		index int
	}
	var files []file
	sharing := map[uint64]int{}
	for _, e := range sets {
		for example := range e.Len() {
			p, index := e.Locate(example)
			im, ok := p.Inputs.(*Images)
			if !ok {
				return nil, nil
			}
			files = append(files, file{im, index})
			sharing[im.extents[index]]++
		}
	}
	keys := make([]uint64, len(files))
	return keys, r.InParallel("looking for copies", len(files), func() func(int) error {
		return func(i int) error {
			if keys[i] = files[i].of.extents[files[i].index]; sharing[keys[i]] == 1 {
				return nil
			}
			return files[i].of.use(files[i].index, func(contents []byte) error {
				keys[i] = maphash.Bytes(copySeed, contents)
				return nil
			})
		}
	}, func(int, error) error { return nil }) // a file that cannot be read is reported when it is decoded
}

// CopyKeys implements dataset.Copier.
func (Array) CopyKeys(_ *dataset.Request, sets ...*dataset.Examples) (keys []uint64, err error) {
	byPart := map[*dataset.Part][]uint64{}
	for _, e := range sets {
		for example := range e.Len() {
			p, index := e.Locate(example)
			a, ok := p.Inputs.(Array)
			if !ok {
				return nil, nil
			}
			if byPart[p] == nil {
				hashes := make([]uint64, a.Count)
				byPart[p], err = hashes, a.Each(func(index int, row []byte) error {
					hashes[index] = maphash.Bytes(copySeed, row)
					return nil
				})
			}
			if err != nil {
				return nil, err
			}
			keys = append(keys, byPart[p][index])
		}
	}
	return keys, nil
}
