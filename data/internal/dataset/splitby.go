package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"
	"strings"

	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
)

// Splitter is Inputs whose examples can be held out by a column.
type Splitter interface {
	SplitKeys(r *Request, column string, e *Examples) (SplitKeys, error)
	// TimeColumn names the column of dates that orders the rows, or is empty.
	TimeColumn(schema tensor.Schema) string
}

// SplitKeys has a value for each example. Those with equal values stay on one side of the split.
type SplitKeys struct {
	Column string
	// Values are times if Spell is set, and otherwise number the groups from 0.
	Values []float64
	Spell  func(float64) string
}

// SplitColumn is the column that the user has named to split by, or empty.
func (r *Request) SplitColumn() string {
	if strings.EqualFold(r.SplitBy, noSplitColumn) {
		return ""
	}
	return r.SplitBy
}

// splitKeys goes by the column that was asked for, or else by the table's dates, or else by copies. Without any, Values is nil.
func splitKeys(r *Request, e *Examples) (keys SplitKeys, err error) {
	rows := e.asRows()
	splitter, isTable := rows.parts[0].Inputs.(Splitter)
	column := cmp.Or(r.SplitColumn(), e.schema.HeldOutBy)
	if isTable && r.SplitBy == "" && r.Schema == nil {
		column = splitter.TimeColumn(e.schema)
	}
	if column != "" && !isTable {
		return keys, errors.New("--split-by is for the columns of a table, and this data has none")
	} else if column != "" {
		if keys, err = splitter.SplitKeys(r, column, rows); err != nil || keys.distinct(e) > 1 {
			return keys, err
		} else if r.SplitColumn() != "" {
			return keys, fmt.Errorf("column %.80q has only one value, so --split-by cannot part the rows by it", keys.Column)
		}
	}
	keys = SplitKeys{}
	copies, err := findCopies(r, e)
	for _, group := range copies {
		keys.Values = append(keys.Values, float64(group))
	}
	if copies != nil {
		r.Notef("found %s; an example and its duplicates are never split between training and test",
			words.Count(len(copies)-keys.distinct(e), "duplicate"))
	}
	return keys, err
}

// asRows has, in the place of photos, the rows of the table that lists them.
func (e *Examples) asRows() *Examples {
	rows := &Examples{schema: e.schema, pool: e.pool, entries: e.entries}
	for _, p := range e.parts {
		if p.Table != nil {
			p = new(*p)
			p.Inputs = p.Table
		}
		rows.parts = append(rows.parts, p)
	}
	return rows
}

func (k SplitKeys) distinct(e *Examples) int {
	if k.Values == nil {
		return e.Len()
	}
	return len(slices.Compact(slices.Sorted(slices.Values(k.Values))))
}

// groups numbers every example apart if there are no Values.
func (k SplitKeys) groups(e *Examples) []int {
	groups := make([]int, e.Len())
	for i := range groups {
		if groups[i] = i; k.Values != nil {
			groups[i] = int(k.Values[i])
		}
	}
	return groups
}

// splitByGroups deals whole groups into several folds, or else holds a share of them out. If the model retrains, that share is a fold.
func (e *Examples) splitByGroups(r *Request, keys SplitKeys, share float64, folds int, retrains bool) (s Split, err error) {
	s = Split{Test: new(Examples), Groups: keys.groups(e)}
	var held []bool
	var count int
	if folds > 1 {
		r.Notef("cross-validating in %d folds, with seed %d; the model then learns from every example%s",
			folds, r.Seed, r.trainingFlags("--folds; 1 holds out a share instead"))
		s.Folds = e.dealFolds(s.Groups, folds, r.Seed)
	} else {
		held, count = e.pickGroups(s.Groups, share, r.Seed)
		s.Folds = []tensor.Fold{e.fold(func(x int) bool { return !held[s.Groups[x]] }, func(int) bool { return true })}
	}
	if keys.Column != "" { // else the groups are those of the copies
		s.Folds, err = e.withoutTrainedCopies(r, keys.Column, s.Folds)
	}
	if retrains {
		r.Notef("scoring on %.4g%% of the examples, by what was learned from the others; the model then learns from every example%s",
			100*share, r.trainingFlags("--folds 1 holds them out instead"))
	}
	if folds > 1 || retrains || err != nil {
		return s, err
	}
	s = e.moveOutTestOf(s.Folds[0], s.Groups)
	if keys.Column == "" {
		r.Notef("held out %.4g%% as the test set, with seed %d%s", 100*share, r.Seed, r.trainingFlags("--eval-split, --eval-data"))
	} else {
		r.Notef("held out %s of the %s of %.80q as the test set, with seed %d%s", words.Thousands(count),
			words.Count(len(held), "group"), keys.Column, r.Seed, r.trainingFlags("--eval-split"))
	}
	e.noteUntrained(r, s.Test)
	return s, nil
}

// moveOutTestOf makes a test set of the examples that a fold tests on.
func (e *Examples) moveOutTestOf(fold tensor.Fold, groups []int) (s Split) {
	for _, example := range fold.Test {
		s.Groups = append(s.Groups, groups[example])
	}
	s.Test = e.moveOut(func(example int) bool { _, tested := slices.BinarySearch(fold.Test, example); return tested })
	return s
}

// splitByTime tests on the latest rows. Each of several folds tests on one period of them, and trains on all before it.
func (e *Examples) splitByTime(r *Request, keys SplitKeys, share float64, folds int) (s Split, err error) {
	const periods = 10 // rows that are close in time err alike, so each period counts as one example
	if folds > 1 {
		share = foldedTimeShare
	}
	times, sorted := keys.Values, slices.Sorted(slices.Values(keys.Values))
	borders := func(count int) (from []float64) {
		for i := range count {
			from = append(from, firstOfLatest(sorted, share*float64(count-i)/float64(count)))
		}
		return append(slices.Compact(from), math.Inf(1))
	}
	from, tested := borders(max(folds, 1)), 0
	for i, start := range from[:len(from)-1] {
		s.Folds = append(s.Folds, e.fold(func(x int) bool { return times[x] < start }, func(x int) bool { return times[x] < from[i+1] }))
	}
	if s.Folds, err = e.withoutTrainedCopies(r, keys.Column, s.Folds); err != nil {
		return s, err
	}
	for _, fold := range s.Folds {
		tested += len(fold.Test)
	}
	periodFrom := borders(periods)
	for _, time := range times {
		s.Groups = append(s.Groups, sort.Search(len(periodFrom), func(i int) bool { return periodFrom[i] > time }))
	}
	s.Test, e.schema.HeldOutBy = new(Examples), keys.Column
	latest := fmt.Sprintf("the latest %s, where %.80q is %s or later", words.Count(tested, "row"), keys.Column, keys.Spell(from[0]))
	if folds > 1 || folds == 0 && r.FoldsUpTo > 0 {
		r.Notef("scoring on %s, by what was learned from earlier ones; the model then learns from every row%s",
			latest, r.trainingFlags("--split-by none for a random share"))
		return s, nil
	}
	s = e.moveOutTestOf(s.Folds[0], s.Groups)
	r.Notef("held out %s, as the test set%s", latest, r.trainingFlags("--eval-split; --split-by none for a random share"))
	e.noteUntrained(r, s.Test)
	return s, nil
}

func (e *Examples) noteUntrained(r *Request, test *Examples) {
	var absent []string
	tested := test.classCounts()
	for class, count := range e.classCounts() {
		if count == 0 && tested[class] > 0 {
			absent = append(absent, e.schema.Classes[class])
		}
	}
	r.NoteList("warning: the split leaves these classes with no training examples: %s", absent)
}

// firstOfLatest returns the time from which on lie as nearly a share of the times as ties allow, but never all.
func firstOfLatest(sorted []float64, share float64) float64 {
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
func (e *Examples) pickGroups(groups []int, share float64, seed uint64) (held []bool, count int) {
	sizes := make([]int, slices.Max(groups)+1)
	firsts := &Examples{schema: e.schema}
	for i, group := range groups {
		if sizes[group]++; sizes[group] == 1 {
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
