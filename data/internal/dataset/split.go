package dataset

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/graphtrain/graphtrain/data/internal/random"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
)

const (
	// noSplitColumn is the value of Options.SplitBy that asks for a random share.
	noSplitColumn = "none"
	usualFolds    = 5
	// Folds by time test on this share of the rows, the latest.
	foldedTimeShare = 0.4
)

// Split says which examples score a model.
type Split struct {
	// Test is empty if there are Folds, or if nothing is held out.
	Test  *Examples
	Folds []tensor.Fold
	// Groups has the same number for examples that are not independent of each other. It is nil if all are.
	// It runs over the test set, or with Folds over the training set.
	Groups []int
}

// split prepares the test parts, or else holds examples of train out, or divides them into folds.
func split(r *Request, found *Contents, train *Examples) (s Split, err error) {
	if found.Test != nil && r.Folds > 1 {
		r.Notef("the folds are drawn from the training set, so %s is not used", found.TestOrigin)
	} else if found.Test != nil {
		if s, err = ownTestSet(r, found, train); err != nil || s.Test.Len() > 0 || r.FoldsUpTo == 0 {
			return s, err
		}
		s, found.TestOrigin = Split{}, "held out" // nothing of it is new, so a job finds its own
	}
	if s.Test = new(Examples); r.EvalSplit < 0 {
		return s, nil
	}
	share := cmp.Or(r.EvalSplit, defaultEvalSplit)
	if train.parts[0].Prose != nil {
		s.Test, err = train.holdOutEnd(r, found.Name, share)
		return s, err
	} else if r.IsLanguage() && r.Version() < tensor.WholeTables {
		return Split{Test: train.holdOutAsBefore(share, r.Seed)}, nil
	}
	keys, err := splitKeys(r, train)
	if err != nil {
		return s, err
	}
	folds, distinct := r.Folds, keys.distinct(train)
	isQuick := train.schema.Columns != nil || train.schema.Tokenization != nil || train.schema.Preprocessing != nil
	if folds == 0 && r.EvalSplit == 0 && isQuick && train.Len() <= r.FoldsUpTo && distinct >= 2*usualFolds {
		folds = usualFolds
	}
	retrains := folds == 0 && r.EvalSplit == 0 && r.QuickText && train.schema.Tokenization != nil && !r.IsLanguage() && !r.IsTagging() &&
		train.Len() > r.FoldsUpTo && train.Len() <= 10*r.FoldsUpTo
	switch {
	case folds > distinct || keys.Spell != nil && folds == distinct:
		return s, fmt.Errorf("%s: --folds is %d, but the examples fall into only %s; ask for fewer",
			found.Name, folds, words.Count(distinct, "group"))
	case keys.Spell != nil:
		return train.splitByTime(r, keys, share, folds)
	case folds > 1 || keys.Values != nil || retrains:
		return train.splitByGroups(r, keys, share, folds, retrains)
	}
	if s.Test, err = train.holdOut(share, r.Seed); err != nil {
		return s, fmt.Errorf("%s: %w", found.Name, err)
	}
	stratified := map[bool]string{false: " stratified,"}[r.IsLanguage()]
	r.Notef("held out %.4g%% as the test set,%s with seed %d%s", 100*share, stratified, r.Seed, r.trainingFlags("--eval-split, --eval-data"))
	return s, nil
}

func ownTestSet(r *Request, found *Contents, train *Examples) (s Split, err error) {
	name := found.Name + ", " + found.TestOrigin
	if s.Test, err = prepare(r, name, found.Test, train.schema); err == nil {
		err = assignLabels(r, name, s.Test, train.classCounts())
	}
	if err == nil {
		s.Groups, err = leaveOutShared(r, train, s.Test)
	}
	if r.EvalSplit > 0 && r.Schema == nil {
		r.Notef("there is a test set, so --eval-split is not used")
	}
	if r.SplitBy != "" && r.Schema == nil {
		r.Notef("there is a test set, so --split-by is not used")
	}
	return s, err
}

// dealFolds gives each group in turn, in a random order that is sorted by label, to the smallest fold.
func (e *Examples) dealFolds(groups []int, count int, seed uint64) []tensor.Fold {
	members := make([][]int, slices.Max(groups)+1)
	for example, group := range groups {
		members[group] = append(members[group], example)
	}
	stream := random.New(random.ForHoldOut, seed)
	order := random.Sequence(len(members))
	stream.Shuffle(order)
	slices.SortStableFunc(order, func(a, b int32) int { return cmp.Compare(e.Label(members[a][0]), e.Label(members[b][0])) })
	foldOf, sizes := make([]int, len(members)), make([]int, count)
	for _, group := range order {
		foldOf[group] = slices.Index(sizes, slices.Min(sizes))
		sizes[foldOf[group]] += len(members[group])
	}
	folds := make([]tensor.Fold, count)
	for i := range folds {
		folds[i] = e.fold(func(example int) bool { return foldOf[groups[example]] != i }, func(int) bool { return true })
	}
	return folds
}

// fold tests on the examples that may be tested, and are not trained on.
func (e *Examples) fold(trains, tests func(example int) bool) (f tensor.Fold) {
	for example := range e.Len() {
		if trains(example) {
			f.Train = append(f.Train, example)
		} else if tests(example) {
			f.Test = append(f.Test, example)
		}
	}
	return f
}
