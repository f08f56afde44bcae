package dataset

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/graphtrain/graphtrain/data/internal/random"
)

// classCounts returns nil for regression.
func (e *Examples) classCounts() []int {
	if len(e.schema.Classes) == 0 {
		return nil
	}
	counts := make([]int, len(e.schema.Classes))
	for _, x := range e.entries {
		counts[int(x.label)]++
	}
	return counts
}

// holdOut moves a share of the examples to a new source. It takes them at even steps through a random order
// sorted by label, so each class, or each range of a target, gives its share. No class gives its last example.
func (e *Examples) holdOut(share float64, seed uint64) (*Examples, error) {
	n := e.Len()
	order, stream := random.Sequence(n), random.New(random.ForHoldOut, seed)
	stream.Shuffle(order)
	place := make([]int32, n)
	for i, index := range order {
		place[index] = int32(i)
	}
	slices.SortFunc(order, func(a, b int32) int {
		return cmp.Or(cmp.Compare(e.entries[a].label, e.entries[b].label), cmp.Compare(place[a], place[b]))
	})
	wanted, start := min(max(int(math.Round(share*float64(n))), 1), n-1), stream.Below(n)
	held, left, owed := make([]bool, n), e.classCounts(), 0
	for i := 0; i < n || owed > 0 && i < 2*n; i++ { // a second lap makes up for what the last classes could not give
		if i < n {
			owed += ((i+1)*wanted+start)/n - (i*wanted+start)/n
		}
		index := order[i%n]
		class := int(e.entries[index].label)
		if owed == 0 || held[index] || left != nil && left[class] == 1 {
			continue
		}
		if held[index], owed = true, owed-1; left != nil {
			left[class]--
		}
	}
	eval := &Examples{schema: e.schema, pool: e.pool, parts: e.parts}
	kept := e.entries[:0]
	for i, x := range e.entries {
		if held[i] {
			eval.entries = append(eval.entries, x)
		} else {
			kept = append(kept, x)
		}
	}
	if e.entries = kept; eval.Len() == 0 {
		return nil, fmt.Errorf("too few examples (%d) to hold out a test set: add more, or give --eval-data or --eval-split 0", n)
	}
	return eval, nil
}
