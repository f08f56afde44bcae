package dataset

import (
	"fmt"
	"slices"

	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
)

// Copier is Inputs that can tell which examples are copies of each other.
type Copier interface {
	// CopyKeys returns a key for each example of the sets in turn, which copies share. It is nil where equal examples are no copies.
	CopyKeys(r *Request, sets ...*Examples) ([]uint64, error)
}

// findCopies numbers the distinct examples of the sets from 0, in the order in which they first occur.
// It returns nil if there are no copies, or hardly anything else.
func findCopies(r *Request, sets ...*Examples) (groups []int, err error) {
	const fewestDistinct = 10
	copier, ok := sets[0].parts[0].Inputs.(Copier)
	if !ok || r.Version() < tensor.WholeTables {
		return nil, nil
	}
	keys, err := copier.CopyKeys(r, sets...)
	numbers := make(map[uint64]int, len(keys))
	for _, key := range keys {
		number, known := numbers[key]
		if !known {
			number, numbers[key] = len(numbers), len(numbers)
		}
		groups = append(groups, number)
	}
	if err != nil || len(numbers) == len(keys) || len(numbers) < fewestDistinct {
		return nil, err
	}
	return groups, nil
}

// leaveOutShared removes the test examples that the training set has too, and returns the groups of those that stay.
func leaveOutShared(r *Request, train, test *Examples) ([]int, error) {
	groups, err := findCopies(r, train, test)
	if groups == nil {
		return nil, err
	}
	lastTrained, groups := slices.Max(groups[:train.Len()]), groups[train.Len():]
	if shared := test.moveOut(func(i int) bool { return groups[i] <= lastTrained }).Len(); shared > 0 {
		r.Notef("warning: %s of the %s are in the training set too, so they are left out of the score",
			words.Thousands(shared), words.Count(len(groups), "test example"))
	}
	return slices.DeleteFunc(groups, func(group int) bool { return group <= lastTrained }), nil
}

// withoutTrainedCopies has no fold test an example of which it trains on a copy. A fold that is left with no test is dropped.
func (e *Examples) withoutTrainedCopies(r *Request, column string, folds []tensor.Fold) (kept []tensor.Fold, err error) {
	copies, err := findCopies(r, e)
	if copies == nil {
		return folds, err
	}
	shared := 0
	for _, fold := range folds {
		trained := make([]bool, len(copies))
		for _, example := range fold.Train {
			trained[copies[example]] = true
		}
		unseen := slices.DeleteFunc(fold.Test, func(example int) bool { return trained[copies[example]] })
		if shared += len(fold.Test) - len(unseen); len(unseen) > 0 {
			kept = append(kept, tensor.Fold{Train: fold.Train, Test: unseen})
		}
	}
	if kept == nil {
		return nil, fmt.Errorf("the rows that are held out by %.80q are all copies of other rows; use --split-by none", column)
	} else if shared > 0 {
		r.Notef("the score leaves out %s, of which training has copies", words.Count(shared, "held-out row"))
	}
	return kept, nil
}
