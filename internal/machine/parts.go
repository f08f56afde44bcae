package machine

import (
	"bytes"
	"fmt"
	"time"

	"github.com/graphtrain/graphtrain/internal/cluster"
	"github.com/graphtrain/graphtrain/internal/graph/passes"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/tf"
)

// stepInParts is Step for a batch that is shared among accumulated parts, devices or workers.
func (m *Machine) stepInParts(in StepInput) (StepOutput, error) {
	settings := append(m.settingFeeds(in), Feed{m.parts.Examples, tensor.Scalar(float32(in.Shard.Total))})
	parts := max(1, min(m.accumulate, in.Shard.Count)) // a short batch has no empty parts
	if m.parts.Counts != "" {
		counted, err := m.countWholeBatch(in.Shard, parts, settings)
		if err != nil {
			return StepOutput{}, err
		}
		settings = append(settings, counted)
	}
	carried := m.noRows()
	feeds := func(i int) []Feed {
		feeds := append(m.replicaFeeds(share(in.Shard, i, parts), m.uploaded()), settings...)
		feeds = m.feedRows(feeds, carried, func(r passes.Rows) passes.RowTensors { return r.Carried })
		if m.parts.Carried != "" {
			feeds = append(feeds, Feed{m.parts.Carried, tensor.Scalar(i > 0)})
		}
		return feeds
	}
	for i := range parts - 1 {
		var err error
		if carried, err = m.run(Call{Feeds: feeds(i), Fetches: m.foundRows(), Targets: []string{m.parts.Save}}); err != nil {
			return StepOutput{}, err
		}
	}
	if m.group == nil {
		return m.apply(in, feeds(parts-1))
	}
	return m.stepWithWorkers(in, feeds(parts-1), settings)
}

// countWholeBatch adds up what the masked means divide by, over all parts and workers. It computes only the masks.
func (m *Machine) countWholeBatch(shard tensor.Shard, parts int, settings []Feed) (Feed, error) {
	counts := make([]float64, m.parts.CountsLength)
	for i := range min(parts, shard.Count) {
		feeds := append(m.replicaFeeds(share(shard, i, parts), nil), settings...)
		fetched, err := m.Session.Run(Call{Feeds: feeds, Fetches: []string{m.parts.Counts}})
		if err != nil {
			return Feed{}, err
		}
		addTo(counts, fetched[0], 1)
	}
	err := m.group.Sum(counts)
	return Feed{m.parts.Counted, tensor.Of(counts).Convert(dtype.Float32)}, err
}

// stepWithWorkers computes this worker's last part, adds up all workers' results in one all-reduce, and applies them.
func (m *Machine) stepWithWorkers(in StepInput, lastPart, settings []Feed) (StepOutput, error) {
	var trace []byte
	sums, vote := m.exchange[:m.parts.Length], &m.exchange[m.parts.Length]
	rows := m.noRows()
	if in.Shard.Count == 0 {
		clear(sums)
	} else {
		call := Call{Feeds: lastPart, Fetches: append([]string{m.parts.Sums}, m.foundRows()...)}
		if in.Trace {
			call.Trace, in.Trace = &trace, false
		}
		var err error
		if rows, err = m.runInto(sums, call); err != nil {
			return StepOutput{}, err
		}
	}
	if *vote = 0; in.Stop {
		*vote = 1
	}
	start := time.Now()
	if err := m.group.SumFloat32(m.exchange); err != nil {
		return StepOutput{}, err
	}
	if err := m.exchangeRows(rows); err != nil {
		return StepOutput{}, err
	}
	allReduce := time.Since(start)

	in.Stop = *vote > 0
	feeds := settings
	if in.Details { // histograms and images may need the forward pass again
		feeds = lastPart
	}
	feeds = m.feedRows(feeds, rows, func(r passes.Rows) passes.RowTensors { return r.Exchanged })
	out, err := m.apply(in, append(feeds, Feed{m.parts.Exchanged, tensor.Of(sums)}))
	out.AllReduce = allReduce
	if trace != nil {
		out.Trace = trace
	}
	return out, err
}

// runInto puts a call's first result in sums, and returns the others.
func (m *Machine) runInto(sums []float32, call Call) ([]tensor.Tensor, error) {
	keep := func(fetched []tensor.Tensor) error {
		copy(sums, tensor.Values[float32](fetched[0]))
		return nil
	}
	if m.compiler == nil && len(call.Fetches) == 1 { // a new copy of all gradients in each step would keep the collector busy
		return nil, m.Session.View(call, keep)
	}
	fetched, err := m.run(call)
	if err != nil {
		return nil, err
	}
	return fetched[1:], keep(fetched)
}

// checkWorkersAlike refuses workers whose updates would round differently, so that their weights would drift apart.
func (p plan) checkWorkersAlike(group *cluster.Group) error {
	if group == nil {
		return nil
	}
	kernels := "stock kernels"
	if p.ownKernels {
		kernels = "graphtrain's kernels"
	} else if p.xla {
		kernels = "XLA"
	}
	own := fmt.Appendf(nil, "TensorFlow %s on a %s, with %s, in %v", tf.Version(), p.devices.kind, kernels, p.precision)
	all, err := group.Gather(own)
	for rank, other := range all {
		if !bytes.Equal(other, all[0]) {
			return fmt.Errorf("the workers differ; give them all the same library, kind of device, kernels and precision:\n"+
				"  the chief has %s\n  worker %d has %s", all[0], rank, other)
		}
	}
	return err
}

// span is the rows from first to last (excluded) of a shard.
type span struct {
	shard       tensor.Shard
	first, last int
}

// share returns the i'th of n nearly equal runs of a shard's rows.
func share(shard tensor.Shard, i, n int) span { return span{shard, 0, shard.Count}.share(i, n) }

// share rounds up, so that the first run is the last to be empty.
func (s span) share(i, n int) span {
	edge := func(i int) int { return s.first + ((s.last-s.first)*i+n-1)/n }
	return span{s.shard, edge(i), edge(i + 1)}
}

// replicaFeeds shares a part among the devices. It leaves out the inputs that skip has.
func (m *Machine) replicaFeeds(part span, skip map[string]string) []Feed {
	var feeds []Feed
	for i, replica := range m.parts.Replicas {
		s := part.share(i, len(m.parts.Replicas))
		feeds = append(feeds, Feed{replica.Count, tensor.Scalar(float32(s.last - s.first))})
		if s.first == s.last { // many ops fail on an empty batch
			s.first, s.last = 0, 1
		}
		rows := tensor.Batch{}
		for _, port := range replica.Inputs {
			rows[port.Name] = s.shard.Batch[port.Name].Rows(s.first, s.last)
		}
		fed := &program.Program{Inputs: replica.Inputs, Offset: replica.Offset, Sizes: replica.Sizes}
		feeds = append(feeds, m.buckets.feeds(fed, rows, s.shard.Offset+s.first, skip)...)
	}
	return feeds
}
