package ir

import (
	"math"
	"strconv"
	"strings"
)

// CompositeOp names a computation that takes many stock ops, and that one kernel can do.
type CompositeOp string

// The composite ops. Their inputs and attributes are those of the kernels with the same names.
const (
	Curve     CompositeOp = "Curve"
	RowNorm   CompositeOp = "RowNorm"
	Dropout   CompositeOp = "Dropout"
	Attention CompositeOp = "Attention"
)

// Gradient returns the op that takes the arriving gradient, then op's inputs, and gives a gradient for each of those.
func (op CompositeOp) Gradient() CompositeOp { return op + "Grad" }

// The values of a Curve's attribute "curve", as curves.h numbers them.
const (
	Gelu = 1 + iota
	GeluTanh
	Silu
)

// DropoutThreshold is the hash below which an element is kept.
func DropoutThreshold(keep float64) uint32 { return uint32(min(keep*(1<<32), math.MaxUint32)) }

// DropoutAttrs returns the attributes with which Dropout and Attention keep that share of the elements.
func DropoutAttrs(keep float64) Attrs {
	return Attrs{"threshold": int64(DropoutThreshold(keep)), "factor": 1 / keep}
}

// Composite states that a node's value is also an output of a composite op. The graph keeps its stock ops, and the
// statement lies in attributes that TensorFlow passes over. So it survives being stored, and any pass may ignore it.
type Composite struct {
	Op     CompositeOp
	Attrs  Attrs
	Inputs []Value
	Output int
}

const compositeAttr = "_composite"

// SavingAttr marks a Where or a Unique that picks rows only to save work: the others would be masked, or are copies.
// Like a Composite, it changes no arithmetic.
const SavingAttr = compositeAttr + "_saving"

// Count returns one of the composite's attributes that is an integer, or 0.
func (c Composite) Count(name string) int {
	attr, _ := Attr(c.Attrs[name])
	return int(attr.GetI())
}

// IsCompositeAttr reports whether an attribute belongs to a Composite, and so does not change what its node computes.
func IsCompositeAttr(name string) bool { return strings.HasPrefix(name, compositeAttr) }

// SetComposite records c for n's first output.
func (n *Node) SetComposite(c Composite) {
	n.ClearComposite()
	n.Set(compositeAttr, append([]string{string(c.Op), strconv.Itoa(c.Output)}, mapped(c.Inputs, Value.String)...))
	for name, value := range c.Attrs {
		n.Set(compositeAttr+"_"+name, value)
	}
}

// ClearComposite removes what SetComposite recorded.
func (n *Node) ClearComposite() {
	for name := range n.Attrs {
		if IsCompositeAttr(name) {
			delete(n.Attrs, name)
		}
	}
}

// Composite returns what was recorded for n. It reports false if nothing was, or if g has lost one of the inputs.
func (g *Graph) Composite(n *Node) (Composite, bool) {
	words := n.Attrs[compositeAttr].GetList().GetS()
	if len(words) < 2 {
		return Composite{}, false
	}
	output, err := strconv.Atoi(string(words[1]))
	if err != nil || output < 0 {
		return Composite{}, false
	}
	c := Composite{Op: CompositeOp(words[0]), Attrs: Attrs{}, Output: output}
	for _, name := range words[2:] {
		in, err := g.Value(string(name))
		if err != nil {
			return Composite{}, false
		}
		c.Inputs = append(c.Inputs, in)
	}
	for key, value := range n.Attrs {
		if name, ok := strings.CutPrefix(key, compositeAttr+"_"); ok {
			c.Attrs[name] = value
		}
	}
	return c, true
}
