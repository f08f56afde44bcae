package nn

import gb "github.com/graphtrain/graphtrain/graphbuild"

// Dropout sets elements to 0 at random in training, and scales the others up so that the mean stays as it is.
type Dropout struct {
	// Rate is the chance that an element is dropped.
	Rate float64
}

// Apply returns a tensor of x's shape. In evaluation and prediction that is x itself.
func (l Dropout) Apply(name string, x gb.Tensor) gb.Tensor {
	y, _ := l.applyWithKeys(name, x)
	return y
}

// applyWithKeys also returns the keys of the draws, if they have any.
func (l Dropout) applyWithKeys(name string, x gb.Tensor, rows ...gb.Tensor) (y, keys gb.Tensor) {
	g := x.Graph()
	if !(l.Rate >= 0 && l.Rate < 1) {
		g.Failf("Dropout.Rate must be at least 0 and below 1, not %v", l.Rate)
	}
	if l.Rate == 0 {
		return x, keys
	}
	defer g.Enter(name).Leave()
	if !g.Training() {
		return x, keys
	}
	return fusedOps.Dropout(x, 1-l.Rate, rows...)
}
