package dataset

import (
	"fmt"
	"math"
	"slices"

	"github.com/graphtrain/graphtrain/internal/words"
)

// Splitter is Inputs whose examples can be held out by the column that Options.SplitBy names.
type Splitter interface {
	SplitKeys(r *Request, e *Examples) (SplitKeys, error)
}

// SplitKeys has a value for each example. Those with equal values stay on one side of the split.
type SplitKeys struct {
	Column string
	// Values are times if Spell is set, and otherwise number the groups from 0.
	Values []float64
	Spell  func(float64) string
}

// holdOutBy moves about a share of the examples to a new source: the latest, or whole groups.
func (e *Examples) holdOutBy(r *Request, share float64) (*Examples, error) {
	splitter, ok := e.parts[0].Inputs.(Splitter)
	if !ok {
		return nil, fmt.Errorf("--split-by is for the columns of a table, and this data has none")
	}
	keys, err := splitter.SplitKeys(r, e)
	if err != nil {
		return nil, err
	}
	if slices.Min(keys.Values) == slices.Max(keys.Values) {
		return nil, fmt.Errorf("column %.80q has only one value, so --split-by cannot part the rows by it", keys.Column)
	}
	var test *Examples
	if keys.Spell != nil {
		from := firstOfLatest(keys.Values, share)
		test = e.moveOut(func(i int) bool { return keys.Values[i] >= from })
		r.Notef("held out the latest %s as the test set, where %.80q is %s or later%s", words.Count(test.Len(), "row"),
			keys.Column, keys.Spell(from), r.trainingFlags("--eval-split"))
	} else {
		held, count := e.pickGroups(keys.Values, share, r.Seed)
		test = e.moveOut(func(i int) bool { return held[int(keys.Values[i])] })
		r.Notef("held out %s of the %s of %.80q as the test set, with seed %d%s", words.Thousands(count),
			words.Count(len(held), "group"), keys.Column, r.Seed, r.trainingFlags("--eval-split"))
	}
	var absent []string
	tested := test.classCounts()
	for class, count := range e.classCounts() {
		if count == 0 && tested[class] > 0 {
			absent = append(absent, e.schema.Classes[class])
		}
	}
	r.NoteList("warning: the split leaves these classes with no training examples: %s", absent)
	return test, nil
}

// firstOfLatest returns the time from which on lie as nearly a share of the times as ties allow, but never all.
func firstOfLatest(times []float64, share float64) float64 {
	sorted := slices.Clone(times)
	slices.Sort(sorted)
	n := len(sorted)
	wanted := n - min(max(int(math.Round(share*float64(n))), 1), n-1)
	before, _ := slices.BinarySearch(sorted, sorted[wanted])
	after := wanted
	for after < n && sorted[after] == sorted[wanted] {
		after++
	}
	if before == 0 || after < n && after-wanted < wanted-before {
		return sorted[after]
	}
	return sorted[before]
}

// pickGroups chooses a share of the groups, stratified by their first labels. One that is too large for the share stays.
func (e *Examples) pickGroups(groups []float64, share float64, seed uint64) (held []bool, count int) {
	sizes := make([]int, int(slices.Max(groups))+1)
	firsts := &Examples{schema: e.schema}
	for i, group := range groups {
		if sizes[int(group)]++; sizes[int(group)] == 1 {
			firsts.entries = append(firsts.entries, entry{index: int32(group), key: e.entries[i].key})
		}
	}
	firsts.entries = slices.DeleteFunc(firsts.entries, func(x entry) bool {
		return float64(sizes[x.index]) > max(3*share, 2/float64(len(sizes)))*float64(len(groups))
	})
	held = make([]bool, len(sizes))
	eligible := 0
	for _, x := range firsts.entries {
		eligible += sizes[x.index]
	}
	picked, err := firsts.holdOut(min(share*float64(len(groups))/float64(eligible), 1), seed)
	if err != nil { // each class has one group
		held[slices.Index(sizes, slices.Min(sizes))] = true
		return held, 1
	}
	for _, x := range picked.entries {
		held[x.index] = true
	}
	return held, picked.Len()
}
