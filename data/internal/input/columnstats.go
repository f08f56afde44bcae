package input

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/bits"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
)

// columnStats is what the training split holds in one column.
type columnStats struct {
	tensor.Moments
	least, greatest float64
	rounded         bool // a value is not exactly a float32
	sample          quantileSample
	// categories has the first spelling of each. No more are added once there are over most.
	categories map[string]string
	most       int
	respelt    bool      // a category has two spellings that may be two codes, as 1.1 and 1.10 may
	ids        []float64 // the values, if the name is that of an identifier
	isID       bool
	offsets    offsetSample
}

func (s *columnStats) add(b *boundColumn, cell string, v value) {
	switch {
	case v.missing:
	case b.Categories != nil:
		first, known := s.categories[v.category]
		if !known && len(s.categories) <= s.most {
			name := strings.Clone(v.category)
			if s.categories[name] = name; cell != name {
				s.categories[name] = strings.Clone(cell)
			}
		} else if known && first != cell && b.Part == "" && !b.Verbatim && !s.respelt {
			// 1,000 is 1000, but 1,10 may not be 1,1.
			grouped := strings.ContainsAny(first+cell, ",' \u00a0\u202f") && !strings.Contains(v.category, ".")
			s.respelt = !grouped && Written(first) != Written(cell)
		}
	default:
		if s.Count == 0 || v.number < s.least {
			s.least = v.number
		}
		if s.Count == 0 || v.number > s.greatest {
			s.greatest = v.number
		}
		s.Add(v.number)
		s.offsets.add(v.moment)
		s.sample.add(float32(v.number))
		s.rounded = s.rounded || float64(float32(v.number)) != v.number
		if s.isID = s.isID && v.number == math.Trunc(v.number); s.isID {
			s.ids = append(s.ids, v.number)
		}
	}
}

// measureColumns reads the training split once. Each goroutine takes some columns, so no sum depends on their number.
func (t Table) measureColumns(r *dataset.Request, columns []tensor.Column, train *dataset.Examples) ([]columnStats, error) {
	rows := train.Len()
	stats := make([]columnStats, len(columns))
	for i, c := range columns {
		stats[i] = columnStats{
			sample: newQuantileSample(rows, len(stats)), categories: map[string]string{}, most: maxCategories, offsets: offsetSample{},
			isID: t.Headed && c.Part == "" && IDColumn.MatchString(c.Name),
		}
		if c.Part == "" && !t.isCategorical(r, c.Name) {
			stats[i].most = min(maxCategories, max(fewestToJudge, rows/2))
		}
	}
	var group errgroup.Group
	step := 1 + (len(columns)-1)/min(runtime.GOMAXPROCS(0), 4)
	for next := 0; next < len(columns); {
		from, to := next, min(next+step, len(columns))
		for to < len(columns) && columns[to].Name == columns[to-1].Name {
			to++
		}
		next = to
		group.Go(func() error {
			return eachValue(r, train, columns, from, to, rows, inOrder, func(i int, b *boundColumn, cell string, v value) {
				stats[i].add(b, cell, v)
			})
		})
	}
	return stats, group.Wait()
}

// refineColumns sets Verbatim and Offset where values would otherwise be taken for one, and takes codes that seldom
// repeat for numbers after all. It reports whether it changed a column.
func (t Table) refineColumns(r *dataset.Request, columns []tensor.Column, stats []columnStats) (changed bool) {
	var shifted, amounts []string
	for i := range columns {
		switch c, s := &columns[i], &stats[i]; {
		case c.Verbatim && len(s.categories) > s.most && t.Columns[t.Find(c.Name)].OnlyNumbers():
			c.Verbatim, c.Categories, changed, amounts = false, nil, true, append(amounts, c.Name)
		case s.respelt:
			c.Verbatim, changed = true, true
		case c.Part == tensor.Trend:
			c.Offset, c.Zones, changed = s.least, s.offsets.zones(t.Columns[t.Find(c.Name)].Zone), true
		case c.Part == "" && s.rounded && s.TooFineForFloat32():
			c.Offset, changed, shifted = s.least, true, append(shifted, c.Name)
		}
	}
	r.NoteList("read as numbers after all, as few of their values repeat: %s", amounts)
	r.NoteList("counted from their least value, as a float32 would lose their last digits: %s", shifted)
	return changed
}

// Fit finds the categories, means, deviations and quantiles, and leaves out columns that only identify a row.
func (t Table) Fit(r *dataset.Request, schema *tensor.Schema, train *dataset.Examples) error {
	schema.Columns = slices.Clone(schema.Columns)
	stats, err := t.measureColumns(r, schema.Columns, train)
	if err == nil && t.refineColumns(r, schema.Columns, stats) {
		stats, err = t.measureColumns(r, schema.Columns, train)
	}
	if err != nil {
		return err
	}
	restating, err := t.findLeaks(r, schema, train)
	for i, c := range slices.Backward(schema.Columns) {
		if slices.Contains(restating, c.Name) {
			schema.Columns, stats = slices.Delete(schema.Columns, i, i+1), slices.Delete(stats, i, i+1)
		}
	}
	if err = cmp.Or(err, t.fitColumns(r, schema, stats, train.Len())); err != nil || schema.Columns == nil {
		return err
	}
	return chooseLabelScale(r, schema, train)
}

func (t Table) fitColumns(r *dataset.Request, schema *tensor.Schema, stats []columnStats, rows int) error {
	var columns []tensor.Column
	var mean, std []float32
	features := 0
	var identifiers, encoded, indexed, filled []string
	var useful map[string]bool // of the current date's Parts
	for i, c := range schema.Columns {
		s := &stats[i]
		slices.Sort(s.ids)
		distinct, asked := len(s.categories), t.isCategorical(r, c.Name)
		continues := i > 0 && c.Name == schema.Columns[i-1].Name
		if c.Part != "" && !continues {
			useful = usefulParts(r, schema.Columns[i:], stats[i:])
		}
		switch {
		case c.Part != "" && !useful[c.Part]:
			continue
		case c.Part != "" && c.Categories != nil:
			c.Categories = slices.Sorted(maps.Keys(s.categories))
		case c.Part == tensor.YearSine || c.Part == tensor.YearCosine:
		case asked && distinct > maxCategories:
			return fmt.Errorf("%s: column %q has more than %s categories, the limit",
				t.Name, c.Name, words.Thousands(maxCategories))
		case !asked && distinct > s.most,
			s.isID && rows >= fewestToJudge && len(slices.Compact(s.ids)) == rows:
			identifiers = append(identifiers, c.Name)
			continue
		case distinct > mostCategories:
			c.Categories, c.Indexed = slices.Sorted(maps.Keys(s.categories)), true
			indexed = append(indexed, fmt.Sprintf("%.60s (%s)", c.Name, words.Thousands(distinct)))
			// A power of two scales the index to about ±1 for a model that takes it as a number, and can be undone exactly.
			half := float32(int(1) << (bits.Len(uint(distinct)) - 1))
			mean, std = append(mean, float32(distinct/2)), append(std, half)
		case c.Categories != nil:
			c.Categories = slices.Sorted(maps.Keys(s.categories))
			r.NoteLookalikes(c.Categories, "categories")
			encoded = append(encoded, fmt.Sprintf("%.60s (%d)", c.Name, distinct))
		default:
			c.Fill, c.MarkEmpty = s.Mean(), s.Count < rows && !continues
			mean, std = append(mean, s.Mean()), append(std, s.Std(rows))
			if c.Part != tensor.Trend {
				c.Quantiles = s.sample.quantiles()
			}
			if c.MarkEmpty {
				filled = append(filled, fmt.Sprintf("%.60s (%s)", c.Name, words.Thousands(rows-s.Count)))
			}
		}
		columns = append(columns, c)
		// Features that are 0 or 1 stay so: standardising would blow up the rare ones.
		for features += tensor.Width(&c); len(mean) < features; {
			mean, std = append(mean, 0), append(std, 1)
		}
		if len(mean) > maxFeatures {
			return fmt.Errorf("%s: the columns give more than %s features, the limit: leave some out with --ignore",
				t.Name, words.Thousands(maxFeatures))
		}
	}
	if columns == nil && schema.Tokenization == nil {
		return fmt.Errorf("%s: nothing to learn from, as these columns are identifiers or free text: %s; "+
			"name a column of text with --text; if they name images, put those in one folder for each class", t.Name, words.List(identifiers))
	}
	r.NoteList("left out, as identifiers or free text (--categorical or --text keeps them): %s", identifiers)
	r.NoteList("categories, one feature for each value: %s", encoded)
	r.NoteList("many categories, as one index for the model to embed: %s", indexed)
	r.NoteList("empty cells take the training mean, and set a feature that says so: %s", filled)
	schema.Columns, schema.Fields[0] = columns, inputOf(columns)
	schema.Fields[0].Mean, schema.Fields[0].Std = mean, std
	return nil
}

// NoteUnseen reports cells of a kind that the training split did not have.
func (Table) NoteUnseen(r *dataset.Request, e *dataset.Examples) {
	columns := e.Schema().Columns
	counts, noted := make([]int, len(columns)), make([]bool, len(columns))
	// A row that cannot be read is reported when it is needed.
	_ = eachValue(r, e, columns, 0, len(columns), e.Len(), inOrder, func(i int, b *boundColumn, _ string, v value) {
		if v.moment.Zoned && b.Zones == nil && b.DateUnit == "" && r.Schema != nil && !noted[i] {
			noted[i] = true
			r.Notef("the run has no time zone for column %.80q, so each clock is read as it is written, whatever its offset", b.Name)
		}
		if v.missing && !b.MarkEmpty && !b.continues {
			counts[i]++
		} else if b.Categories != nil && !v.missing {
			if _, known := slices.BinarySearch(b.Categories, v.category); !known {
				counts[i]++
			}
		}
	})
	var unseen, empty []string
	for i, count := range counts {
		text := fmt.Sprintf("%.60s (%s)", tensor.Title(columns[i]), words.Thousands(count))
		if count > 0 && columns[i].Categories != nil {
			unseen = append(unseen, text)
		} else if count > 0 {
			empty = append(empty, text)
		}
	}
	r.NoteList("categories that training did not see are ignored: %s", unseen)
	r.NoteList("empty cells outside the training split take its mean: %s", empty)
}
