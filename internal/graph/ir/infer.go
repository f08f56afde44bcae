package ir

import (
	"fmt"

	"github.com/graphtrain/graphtrain/internal/tf"
)

// Checker mirrors nodes into a scratch TF_Graph, so that TensorFlow validates them and infers their shapes.
// The zero value is ready once libtensorflow is loaded. The caller resets it when done.
type Checker struct {
	scratch *tf.Graph
	ops     map[*Node]tf.Operation
}

// Reset frees the scratch graph, and leaves the checker as new.
func (c *Checker) Reset() {
	if c.scratch != nil {
		c.scratch.Close()
	}
	*c = Checker{}
}

// Check validates n and fills in its output shapes.
func (c *Checker) Check(n *Node) error {
	if err := c.mirror(n); err != nil {
		return err
	}
	for i := range n.Outputs {
		c.readShape(n.Out(i))
	}
	return nil
}

// mirror adds n to the scratch graph, after any of its inputs that is not there yet.
func (c *Checker) mirror(n *Node) error {
	if c.scratch == nil {
		c.scratch, c.ops = tf.NewGraph(), map[*Node]tf.Operation{}
	}
	for _, in := range n.Inputs {
		if _, mirrored := c.ops[in.Node]; !mirrored {
			if err := c.mirror(in.Node); err != nil {
				return err
			}
		}
	}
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
