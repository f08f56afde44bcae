package machine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/passes"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tf"
	"github.com/graphtrain/graphtrain/internal/words"
)

// InspectCompiled sees each call to a graph for XLA, which the session has under that prefix. It is for bench/replay.
var InspectCompiled = func(g *ir.Graph, prefix string, call Call) error { return nil }

// compiler runs the calls to one program through XLA. The session holds the program's own graph too, to fall back on.
type compiler struct {
	session *Session
	plan    plan
	program *program.Program
	// prefix is what the program's own graph was imported under, and what says in a word or two what it is for.
	prefix, what string
	// optional lists the tensors that only some calls fetch.
	optional []string

	mu     sync.Mutex
	graphs map[string]*compiledGraph // by signature
	failed bool
}

type compiledGraph struct {
	prefix string
	*passes.Compiled
	shapes map[string]bool
}

// run is Session.Run for a call in the program's own names.
func (c *compiler) run(call Call) ([]tensor.Tensor, error) {
	g, err := c.graphFor(call)
	if err != nil {
		return nil, err
	}
	if g == nil {
		return c.session.Run(call.Under(c.prefix, nil))
	}
	renamed := call.Under(g.prefix, g.Names)
	if err := InspectCompiled(g.Graph, g.prefix, renamed); err != nil {
		return nil, err
	}
	results, err := c.session.Run(renamed)
	// A launch that fails has changed nothing. Workers must all round alike, and without XLA a step takes more memory.
	failure, ok := errors.AsType[*tf.Error](err)
	if !ok || !strings.Contains(failure.Message, g.prefix+passes.LaunchName) || failure.Code == tf.ResourceExhausted {
		return results, err
	}
	if c.plan.workers > 1 {
		return nil, fmt.Errorf("XLA cannot compile %s; give every worker --xla=false: %w", c.what, err)
	}
	if results, err = c.session.Run(call.Under(c.prefix, nil)); err == nil { // or else the batch is at fault
		c.mu.Lock()
		defer c.mu.Unlock()
		reason, _, _ := strings.Cut(failure.Message, "\n")
		c.failed = true
		c.plan.note(fmt.Sprintf("warning: XLA cannot compile %s, which now runs op by op: %s", c.what, reason))
	}
	return results, err
}

// graphFor returns the graph for a kind of call, or nil once XLA has failed.
func (c *compiler) graphFor(call Call) (*compiledGraph, error) {
	signature := passes.Signature{Targets: call.Targets, Optional: c.optional}
	signature.Fetches = slices.DeleteFunc(slices.Clone(call.Fetches), func(name string) bool { return slices.Contains(c.optional, name) })
	var shapes [][]int
	for _, feed := range call.Feeds {
		signature.Feeds, shapes = append(signature.Feeds, feed.Tensor), append(shapes, feed.Value.Shape())
	}
	key := fmt.Sprint(signature.Feeds, signature.Fetches, signature.Targets)

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.failed {
		return nil, nil
	}
	g := c.graphs[key]
	if g == nil {
		made, err := passes.Compile(c.program, signature, c.plan.devices.names())
		if err != nil {
			return nil, err
		}
		g = &compiledGraph{fmt.Sprintf(".compiled%d%s/", len(c.graphs), strings.TrimSuffix(c.prefix, "/")), made, map[string]bool{}}
		if err := c.session.Import(made.Graph.Def(g.prefix)); err != nil {
			return nil, err
		}
		if c.graphs[key] = g; len(c.graphs) == 1 && len(made.Left) > 0 {
			c.plan.note(fmt.Sprintf("XLA compiles %s up to its %s, and the rest runs op by op", c.what, words.List(distinct(made.Left))))
		}
	}
	if key := fmt.Sprint(shapes); !g.shapes[key] {
		g.shapes[key] = true
		c.plan.note("compiling " + c.what + describeBatch(c.program.Inputs, call.Feeds) + " with XLA")
	}
	return g, nil
}

func describeBatch(inputs []program.Port, feeds []Feed) string {
	for _, port := range inputs {
		if i := slices.IndexFunc(feeds, func(f Feed) bool { return f.Tensor == port.Tensor }); i >= 0 {
			return " for " + port.Name + words.Shape(feeds[i].Value.Shape())
		}
	}
	return ""
}

// Under returns the call for a graph that was imported under a prefix. names may rename what is fetched and run.
func (c Call) Under(prefix string, names map[string]string) Call {
	renamed := func(all []string) (results []string) {
		for _, name := range all {
			if other, ok := names[name]; ok {
				name = other
			}
			results = append(results, prefix+name)
		}
		return results
	}
	c.Fetches, c.Targets, c.Feeds = renamed(c.Fetches), renamed(c.Targets), slices.Clone(c.Feeds)
	for i := range c.Feeds {
		c.Feeds[i].Tensor = prefix + c.Feeds[i].Tensor
	}
	return c
}

// compile returns nil unless the plan has XLA.
func (m *Machine) compile(p *program.Program, prefix string) *compiler {
	if !m.plan.xla {
		return nil
	}
	optional := []string{p.Details}
	for _, e := range p.Embeddings {
		optional = append(optional, e.Vectors, e.Labels)
	}
	if p.Step == nil && len(p.Scalars)+len(p.Metrics) > 0 {
		for _, port := range p.Outputs {
			optional = append(optional, port.Tensor)
		}
	}
	optional = slices.DeleteFunc(optional, func(name string) bool { return name == "" })
	what := cmp.Or(map[string]string{
		"": "the training step", evalPrefix: "evaluation", generatePrefix: "generation", statisticsPrefix: "batch norm's statistics",
	}[prefix], "the frozen layers")
	return &compiler{session: m.Session, plan: m.plan, program: p, prefix: prefix, what: what, optional: optional, graphs: map[string]*compiledGraph{}}
}

// run makes a call to the training graph.
func (m *Machine) run(call Call) ([]tensor.Tensor, error) {
	if m.compiler == nil {
		return m.Session.Run(call)
	}
	return m.compiler.run(call)
}

// run makes a call in the program's own names.
func (f *Forward) run(call Call) ([]tensor.Tensor, error) {
	if f.compiler == nil {
		return f.Session.Run(call.Under(f.Prefix, nil))
	}
	return f.compiler.run(call)
}
