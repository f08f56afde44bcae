package machine

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/graphtrain/graphtrain/internal/cluster"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor"
)

// maxEmbedded is the number of examples kept for the projector, which gets slow with more.
const maxEmbedded = 5000

// Forward runs an eval or predict graph, which changes no variable. It is safe for concurrent use.
type Forward struct {
	Session *Session
	Program *program.Program
	// Prefix is what the graph was imported under.
	Prefix string

	// compiled is nil without XLA.
	compiler *compiler
	buckets  buckets
	// oneToken is nil unless XLA can compile the program for generation.
	oneToken *oneToken
}

func (f *Forward) outputs(fetched map[string]tensor.Tensor) tensor.Batch {
	outputs := tensor.Batch{}
	for _, port := range f.Program.Outputs {
		outputs[port.Name] = fetched[port.Tensor]
	}
	return outputs
}

// fetch computes tensors for a batch, passing over empty names.
func (f *Forward) fetch(batch tensor.Batch, offset int, names []string) (map[string]tensor.Tensor, error) {
	batch, err := padAndCheck(f.Program.Inputs, batch)
	if err != nil {
		return nil, err
	}
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == "" })
	results, err := f.run(Call{Feeds: f.buckets.feeds(f.Program, batch, offset, nil), Fetches: names})
	if err != nil {
		return nil, err
	}
	fetched := make(map[string]tensor.Tensor, len(names))
	for i, name := range names {
		fetched[name] = results[i]
	}
	return fetched, nil
}

// Evaluation is the result of running an eval graph over a data set.
type Evaluation struct {
	Examples int
	// Values holds the scalars and the scalar metrics, by tag.
	Values map[string]float64
	// BatchLosses holds the scalar "loss" of each of this worker's batches.
	BatchLosses []float64
	// Sums holds the summed statistics of each of the program's metrics.
	Sums [][]float64
	// Embedded holds, for each of the program's embeddings, this worker's first examples.
	Embedded []Embedded
	// Details is the serialized summary of the first batch's histograms and images, if there are any.
	Details []byte
}

// Embedded is the vectors and labels of some examples.
type Embedded struct {
	Vectors []float32
	Width   int
	Labels  []int32
}

// EvalOptions are the optional parts of an evaluation.
type EvalOptions struct {
	// Group shares the evaluation among workers, each of which passes its own shards.
	Group *cluster.Group
	// Details asks for histograms, images and embeddings.
	Details bool
	// Each, if set, sees every batch with the model's outputs.
	Each func(shard tensor.Shard, outputs tensor.Batch) error
}

// Evaluate counts every example of batches once. If ctx ends on any worker, all return context.Canceled
// or their own context's error after the same batch, so batches itself must not depend on ctx.
func (f *Forward) Evaluate(ctx context.Context, batches iter.Seq2[tensor.Shard, error], options EvalOptions) (*Evaluation, error) {
	p := f.Program
	e := &Evaluation{Values: map[string]float64{}, Embedded: make([]Embedded, len(p.Embeddings))}
	size := len(p.Scalars)
	for _, m := range p.Metrics {
		size += program.Size(m.Shape)
	}
	totals := make([]float64, size) // scalars, then statistics: one vector to add up across workers
	rest := totals[len(p.Scalars):]
	for _, m := range p.Metrics {
		e.Sums, rest = append(e.Sums, rest[:program.Size(m.Shape)]), rest[program.Size(m.Shape):]
	}
	for shard, err := range batches {
		if err != nil {
			return nil, err
		}
		if stop, err := options.Group.Any(ctx.Err() != nil); err != nil {
			return nil, err
		} else if stop {
			return nil, Stopped(ctx)
		}
		if shard.Count > 0 {
			if err := f.addBatch(e, totals, shard, options); err != nil {
				return nil, err
			}
		}
		e.Examples += shard.Total
	}
	if err := options.Group.Sum(totals); err != nil {
		return nil, err
	}
	for i, s := range p.Scalars {
		e.Values[s.Tag] = totals[i] / float64(e.Examples)
	}
	if err := f.finalize(e); err != nil {
		return nil, err
	}
	WithError(e.Values)
	return e, nil
}

// WithError adds "error" to values that have "accuracy" and no error of their own, and returns them.
func WithError(values map[string]float64) map[string]float64 {
	accuracy, hasAccuracy := values["accuracy"]
	if _, hasError := values["error"]; hasAccuracy && !hasError {
		values["error"] = 1 - accuracy
	}
	return values
}

// peerStopped reports that another worker asked the job to stop. It is a context.Canceled.
type peerStopped struct{}

func (peerStopped) Error() string { return "another worker was told to stop" }
func (peerStopped) Unwrap() error { return context.Canceled }

// Stopped returns the reason for a stop on which the workers have agreed.
func Stopped(ctx context.Context) error {
	return cmp.Or[error](ctx.Err(), peerStopped{})
}

func (f *Forward) addBatch(e *Evaluation, totals []float64, shard tensor.Shard, options EvalOptions) error {
	p := f.Program
	// The same fetches for every batch but the first: each new set costs TensorFlow a new plan.
	var names []string
	for _, s := range p.Scalars {
		names = append(names, s.Tensor)
	}
	for _, m := range p.Metrics {
		names = append(names, m.Statistics)
	}
	if options.Details {
		for _, embedding := range p.Embeddings {
			names = append(names, embedding.Vectors, embedding.Labels)
		}
		if e.Details == nil {
			names = append(names, p.Details)
		}
	}
	if options.Each != nil {
		for _, port := range p.Outputs {
			names = append(names, port.Tensor)
		}
	}
	fetched, err := f.fetch(shard.Batch, e.Examples+shard.Offset, names)
	if err != nil {
		return err
	}
	for i, s := range p.Scalars {
		if addTo(totals[i:i+1], fetched[s.Tensor], float64(shard.Count)); s.Tag == "loss" {
			e.BatchLosses = append(e.BatchLosses, scalarValue(fetched[s.Tensor]))
		}
	}
	for i, m := range p.Metrics {
		addTo(e.Sums[i], fetched[m.Statistics], 1)
	}
	if details, ok := fetched[p.Details]; ok {
		e.Details = details.Bytes()
	}
	for i, embedding := range p.Embeddings {
		if vectors, ok := fetched[embedding.Vectors]; ok {
			e.Embedded[i].add(vectors, fetched[embedding.Labels])
		}
	}
	if options.Each != nil {
		return options.Each(shard, f.outputs(fetched))
	}
	return nil
}

func (e *Embedded) add(vectors, labels tensor.Tensor) {
	shape := vectors.Shape()
	e.Width = shape[1]
	rows := min(shape[0], maxEmbedded-len(e.Vectors)/e.Width)
	e.Vectors = append(e.Vectors, tensor.Values[float32](vectors)[:rows*e.Width]...)
	if values := tensor.Values[int32](labels); len(values) >= rows {
		e.Labels = append(e.Labels, values[:rows]...)
	}
}

func (f *Forward) finalize(e *Evaluation) error {
	var call Call
	var tags []string
	for i, m := range f.Program.Metrics {
		if m.Kind == program.ScalarMetric {
			call.Feeds = append(call.Feeds, sumsFeed(m, f.Prefix, e.Sums[i]))
			call.Fetches, tags = append(call.Fetches, f.Prefix+m.Value), append(tags, m.Tag)
		}
	}
	if len(tags) == 0 {
		return nil
	}
	values, err := f.Session.Run(call)
	for i, value := range values {
		e.Values[tags[i]] = scalarValue(value)
	}
	return err
}
