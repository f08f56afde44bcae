// Package program describes a built model: its graphs, and the names of the tensors to feed and fetch.
package program

import (
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

// Mode is what a graph is for.
type Mode int

// The three modes.
const (
	Train Mode = iota
	Eval
	Predict
)

// String returns "train", "eval" or "predict".
func (m Mode) String() string { return [...]string{"train", "eval", "predict"}[m] }

// Program is the graph for one mode. Its JSON form is stored with a run, beside the lowered graph.
type Program struct {
	Graph *ir.Graph `json:"-"`

	Inputs  []Port `json:"inputs"`
	Outputs []Port `json:"outputs,omitempty"`
	// Offset is fed the position of the first example in the global batch. It is empty without random ops.
	Offset    string    `json:"offset,omitempty"`
	Variables []Binding `json:"variables"`

	Scalars    []Scalar    `json:"scalars,omitempty"`
	Metrics    []Metric    `json:"metrics,omitempty"`
	Embeddings []Embedding `json:"embeddings,omitempty"`
	// Details is the merge of histograms and images, if there are any.
	Details string `json:"details,omitempty"`

	// Caches are what a language model keeps from one generated token to the next.
	Caches []Cache `json:"caches,omitempty"`

	// Precomputed names the nodes whose values need be computed only once for each example, if they never change.
	Precomputed []string `json:"-"`
	// Seed is fed an int64 that changes every random draw. Only passes.SeedDraws sets it.
	Seed string `json:"-"`
	// Sizes is fed the number of examples and each ragged input's length, before padding. Only passes.IgnorePadding sets it.
	Sizes string `json:"-"`
	// Step is nil except in training.
	Step *Step `json:"-"`
}

// Port is a named input or output. Its shape starts with -1 if it has one row for each example.
type Port struct {
	Name   string      `json:"name"`
	Tensor string      `json:"tensor"`
	DType  dtype.DType `json:"dtype"`
	Shape  []int       `json:"shape"`
}

// Cache names two tensors. Past is empty unless it is fed, with what Joined was in the call before.
type Cache struct {
	Past   string `json:"past"`
	Joined string `json:"joined"`
}

// Binding ties a VarHandleOp node to the checkpoint key that holds its value.
type Binding struct {
	Key   string      `json:"key"`
	Node  string      `json:"node"`
	DType dtype.DType `json:"dtype"`
	Shape []int       `json:"shape"`
}

// Scalar is a value that is averaged over examples.
type Scalar struct {
	Tag    string `json:"tag"`
	Tensor string `json:"tensor"`
}

// MetricKind says what becomes of a metric's summed statistics.
type MetricKind string

// The kinds of metric.
const (
	ScalarMetric    MetricKind = "scalar"
	ConfusionMetric MetricKind = "confusion_matrix"
	PRCurveMetric   MetricKind = "pr_curve"
)

// Metric is a value computed from statistics that add up over batches.
type Metric struct {
	Tag        string     `json:"tag"`
	Kind       MetricKind `json:"kind"`
	Statistics string     `json:"statistics"`
	Shape      []int      `json:"shape"`
	// Sums is fed the statistics summed so far, and Value is the result. In training, Value includes
	// the current batch; in evaluation it depends on Sums alone. Only a ScalarMetric has them.
	Sums  string `json:"sums,omitempty"`
	Value string `json:"value,omitempty"`
}

// Embedding is a vector for each example, for the projector. Labels may be empty.
type Embedding struct {
	Tag     string `json:"tag"`
	Vectors string `json:"vectors"`
	Labels  string `json:"labels,omitempty"`
}

// Step holds what only a training graph has.
type Step struct {
	// ComparesExamples is the line of the model, if any, whose result changes when the batch is split into shares.
	ComparesExamples string
	// Target is the node that applies every update and advances the step.
	Target string
	// Summary is the merge of all scalars.
	Summary string
	Fed     []Fed
	Reduced []Reduced
	// Counts names an Identity for each masked mean, which gives the number that it divides by. Unused ones are not in the graph.
	Counts []string
	// LossSeed is the constant 1 from which the gradients start.
	LossSeed string
	// Barrier is a NoOp that follows every read and every Reduce node. The step advances after it.
	Barrier string
	// Gate is a NoOp after Barrier that every other change to a variable follows. A dead Gate skips them.
	Gate string
	// Gradients maps each trained parameter's name to its reduced gradient, unless that is sparse.
	Gradients map[string]string
}

// Fed is a float32 scalar that Go computes for each step.
type Fed struct {
	Tensor string
	Value  func(step int) float64
	// IsRate marks a learning rate, which reduce-on-plateau scales.
	IsRate bool
	// OneForDetails makes the value 1 on a step that fetches the program's Details.
	OneForDetails bool
}

// ReduceKind says how a float32 result of the compute stage combines over parts of a batch.
type ReduceKind int

// The kinds of reduction. All but Sum are means weighted by example count.
const (
	Gradient ReduceKind = iota
	StateUpdate
	Mean
	Sum
)

// Reduced names a node of the reduce stage: an Identity, whose input a pass may replace. Its shape is static,
// unless it is a sparse gradient.
type Reduced struct {
	Node string
	Kind ReduceKind
	// IDs names a second such node for a sparse gradient. It says which of a table's rows those of Node are for.
	IDs string
}

// Tensors lists every tensor and node that is fed, fetched or run. Inputs are not included.
func (p *Program) Tensors() []string {
	names := []string{p.Details}
	for _, port := range p.Outputs {
		names = append(names, port.Tensor)
	}
	for _, s := range p.Scalars {
		names = append(names, s.Tensor)
	}
	for _, m := range p.Metrics {
		names = append(names, m.Statistics, m.Sums, m.Value)
	}
	for _, e := range p.Embeddings {
		names = append(names, e.Vectors, e.Labels)
	}
	for _, c := range p.Caches {
		names = append(names, c.Past, c.Joined)
	}
	if s := p.Step; s != nil {
		names = append(names, s.Target, s.Summary)
		for _, f := range s.Fed {
			names = append(names, f.Tensor)
		}
	}
	return names
}

// InputsOf returns the inputs that the outputs depend on.
func (p *Program) InputsOf(outputs ...Port) []Port {
	reached := map[string]bool{}
	for _, port := range outputs {
		reached[ir.NodeName(port.Tensor)] = true
	}
	for _, n := range slices.Backward(p.Graph.Nodes) {
		if reached[n.Name] {
			for _, in := range n.Inputs {
				reached[in.Node.Name] = true
			}
			for _, control := range n.Control {
				reached[control.Name] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(p.Inputs), func(in Port) bool { return !reached[ir.NodeName(in.Tensor)] })
}

// ScalarTags lists the tags of the scalars and the scalar metrics.
func (p *Program) ScalarTags() []string {
	var tags []string
	for _, s := range p.Scalars {
		tags = append(tags, s.Tag)
	}
	for _, m := range p.Metrics {
		if m.Kind == ScalarMetric {
			tags = append(tags, m.Tag)
		}
	}
	return tags
}

// Keep returns the nodes that a pass must leave with their name and meaning.
func (p *Program) Keep() map[string]bool {
	keep := map[string]bool{}
	for _, name := range append(p.Tensors(), p.Offset, p.Seed, p.Sizes) {
		if name != "" {
			keep[ir.NodeName(name)] = true
		}
	}
	for _, port := range p.Inputs {
		keep[ir.NodeName(port.Tensor)] = true
	}
	return keep
}
