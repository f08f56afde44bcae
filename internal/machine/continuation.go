package machine

import (
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/passes"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tf"
)

// Continuation feeds a sequence to a predict graph in parts. The graph's caches stay in native memory between the calls.
type Continuation struct {
	forward *Forward
	output  program.Port
	inputs  []program.Port
	past    []*tf.Tensor

	// With XLA the caches are in fixed, each with room for that many tokens, of which length have come.
	fixed        []tensor.Tensor
	room, length int
}

// oneToken is a predict graph after passes.FixCaches.
type oneToken struct {
	*compiler
	position string
}

// Continue starts a sequence of at most that many tokens, for the sake of one output. The caller ends it with Reset.
func (f *Forward) Continue(output string, most int) (*Continuation, error) {
	ports, err := Request{Outputs: []string{output}}.Pick(f.Program.Outputs)
	if err != nil {
		return nil, err
	}
	room := 256
	for room < most {
		room *= 4
	}
	return &Continuation{room: room, forward: f, output: ports[0], inputs: f.Program.InputsOf(ports...)}, nil
}

// Next returns the output for the batch, as if it followed the earlier ones.
func (c *Continuation) Next(batch tensor.Batch) (tensor.Tensor, error) {
	f, p := c.forward, c.forward.Program
	batch, err := padAndCheck(c.inputs, batch)
	if err != nil {
		return tensor.Tensor{}, err
	}
	if f.oneToken != nil {
		return c.tokenByToken(batch[tensor.TokensField])
	}
	var fed []string
	for _, cache := range p.Caches {
		fed = append(fed, f.Prefix+cache.Past)
	}
	native, err := f.Session.prepare(c.callFor(batch).Under(f.Prefix, nil))
	defer tf.CloseAll(native.Values)
	if err != nil {
		return tensor.Tensor{}, err
	}
	past, err := f.Session.lookUp(fed[:len(c.past)])
	if err != nil {
		return tensor.Tensor{}, err
	}
	native.Feeds, native.Values = append(native.Feeds, past...), slices.Concat(native.Values, c.past)
	fetched, err := f.Session.session.Run(native)
	if err != nil {
		return tensor.Tensor{}, f.Session.withSourceLine(err)
	}
	defer fetched[0].Close()
	c.Reset()
	c.past = fetched[1:]
	return fromNative(fetched[0])
}

// callFor fetches the output, and then the caches.
func (c *Continuation) callFor(batch tensor.Batch) Call {
	p := c.forward.Program
	call := Call{Feeds: buckets{}.feeds(&program.Program{Inputs: c.inputs, Offset: p.Offset}, batch, 0, nil), Fetches: []string{c.output.Tensor}}
	if p.Seed != "" {
		call.Feeds = append(call.Feeds, Request{Seed: new(uint64(0))}.SeedFeed(p.Seed))
	}
	for _, cache := range p.Caches {
		call.Fetches = append(call.Fetches, cache.Joined)
	}
	return call
}

// tokenByToken gives every call the same shapes.
func (c *Continuation) tokenByToken(ids tensor.Tensor) (output tensor.Tensor, _ error) {
	f := c.forward
	for _, cache := range f.Program.Caches[len(c.fixed):] {
		t := f.Program.Graph.Node(ir.NodeName(cache.Past)).Outputs[0]
		c.fixed = append(c.fixed, tensor.Zeros(t.DType, append([]int{1, c.room}, t.Shape[2:]...)...))
	}
	for _, id := range tensor.Values[int32](ids) {
		batch, err := padAndCheck(c.inputs, tensor.Batch{tensor.TokensField: tensor.Of([]int32{id}, 1, 1)})
		if err != nil {
			return output, err
		}
		call := c.callFor(batch)
		call.Feeds = append(call.Feeds, Feed{f.oneToken.position, tensor.Scalar(int32(c.length))})
		for i, cache := range f.Program.Caches {
			call.Feeds = append(call.Feeds, Feed{cache.Past, c.fixed[i]})
		}
		fetched, err := f.oneToken.run(call)
		if err != nil {
			return output, err
		}
		output, c.fixed, c.length = fetched[0], fetched[1:], c.length+1
	}
	return output, nil
}

// loadOneToken prepares the predict graph for generation with XLA.
func (m *Machine) loadOneToken(predict *program.Program) error {
	fixed, position, err := passes.FixCaches(predict)
	if fixed == nil || err != nil {
		return err
	}
	loaded, err := m.load(m.plan.forEvaluation().withoutPadding(), fixed, generatePrefix)
	if err == nil {
		m.Predict.oneToken = &oneToken{m.compile(loaded.Program, generatePrefix), position}
	}
	return err
}

// Reset forgets the sequence, and frees its caches.
func (c *Continuation) Reset() {
	tf.CloseAll(c.past)
	c.past, c.fixed, c.length = nil, nil, 0
}
