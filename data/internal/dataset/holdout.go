package dataset

import (
	"fmt"
	"math"

	"github.com/graphtrain/graphtrain/data/internal/random"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/task"
)

// classCounts returns nil unless each example has one class.
func (e *Examples) classCounts() []int {
	if task.Of(&e.schema) != task.Classification {
		return nil
	}
	counts := make([]int, len(e.schema.Classes))
	for _, x := range e.entries {
		counts[int(x.key)]++
	}
	return counts
}

// holdOut moves a share of the examples to a new source. It takes them at even steps through a random order
// sorted by label, so each class, or each range of a target, gives its share. No class gives its last example.
func (e *Examples) holdOut(share float64, seed uint64) (*Examples, error) {
	n := e.Len()
	order, stream := random.Sequence(n), random.New(random.ForHoldOut, seed)
	stream.Shuffle(order)
	labels := make([]float32, n)
	for place, index := range order {
		labels[place] = e.entries[index].key
	}
	sorted := tensor.Order(labels)
	wanted, start := min(max(int(math.Round(share*float64(n))), 1), n-1), stream.Below(n)
	held, left, owed := make([]bool, n), e.classCounts(), 0
	for i := 0; i < n || owed > 0 && i < 2*n; i++ { // a second lap makes up for what the last classes could not give
		if i < n {
			owed += ((i+1)*wanted+start)/n - (i*wanted+start)/n
		}
		if owed == 0 {
			continue
		}
		index := order[sorted[i%n]]
		class := int(e.entries[index].key)
		if held[index] || left != nil && left[class] == 1 {
			continue
		}
		if held[index], owed = true, owed-1; left != nil {
			left[class]--
		}
	}
	eval := e.moveOut(func(i int) bool { return held[i] })
	if eval.Len() == 0 {
		return nil, fmt.Errorf("too few examples (%d) to hold out a test set: add more, or give --eval-data or --eval-split 0", n)
	}
	return eval, nil
}

// moveOut moves examples to a new source.
func (e *Examples) moveOut(held func(index int) bool) *Examples {
	out := &Examples{schema: e.schema, pool: e.pool, parts: e.parts, tokens: e.tokens}
	entries, spans := e.entries, e.spans
	e.entries, e.spans = entries[:0], spans[:0]
	for i, x := range entries {
		to := e
		if held(i) {
			to = out
		}
		if to.entries = append(to.entries, x); spans != nil {
			to.spans = append(to.spans, spans[i])
		}
	}
	return out
}
