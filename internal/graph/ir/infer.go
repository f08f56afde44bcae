package ir

import (
	"fmt"

	"github.com/graphtrain/graphtrain/internal/tf"
)

// Checker mirrors nodes into a scratch TF_Graph, so that TensorFlow validates them and infers their shapes.
type Checker struct {
	scratch *tf.Graph
	ops     map[*Node]tf.Operation
}

// NewChecker returns an empty checker, which the caller closes. libtensorflow must be loaded.
func NewChecker() *Checker {
	return &Checker{scratch: tf.NewGraph(), ops: map[*Node]tf.Operation{}}
}

// Close frees the scratch graph.
func (c *Checker) Close() { c.scratch.Close() }

// Check validates n, whose inputs were checked before, and fills in its output shapes.
func (c *Checker) Check(n *Node) error {
	def, err := OpDef(n.Op)
	if err != nil {
		return err
	}
	groups, err := groupInputs(def, n)
	if err != nil {
		return err
	}
	// Names here only count up, so that a node can be renamed afterwards.
	spec := tf.OpSpec{Type: n.Op, Name: fmt.Sprintf("n%d", len(c.ops)), Attrs: map[string][]byte{}}
	for i, group := range groups {
		spec.Inputs = append(spec.Inputs, tf.Input{Outputs: mapped(group, c.output), List: isList(def.GetInputArg()[i])})
	}
	for name, attr := range n.Attrs {
		if spec.Attrs[name], err = Marshal(attr); err != nil {
			return err
		}
	}
	op, err := c.scratch.Add(spec)
	if err != nil {
		return err
	}
	c.ops[n] = op
	for i := range n.Outputs {
		c.readShape(n.Out(i))
	}
	return nil
}

// Refine records what the caller knows of a shape beyond what TensorFlow inferred.
func (c *Checker) Refine(v Value, shape []int) error {
	if err := c.scratch.SetShape(c.output(v), shape); err != nil {
		return err
	}
	c.readShape(v)
	return nil
}

func (c *Checker) output(v Value) tf.Output { return c.ops[v.Node].Output(v.Index) }

func (c *Checker) readShape(v Value) {
	shape, known := c.scratch.Shape(c.output(v))
	t := &v.Node.Outputs[v.Index]
	t.Shape, t.UnknownRank = shape, !known
}
