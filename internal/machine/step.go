package machine

import (
	"time"

	"github.com/graphtrain/graphtrain/internal/tensor"
)

// StepInput is all that a training step depends on, besides the variables.
type StepInput struct {
	// Shard is this worker's part of the step's batch. Rows has accepted it.
	Shard tensor.Shard
	// Step counts from 1.
	Step int
	// RateScale multiplies the learning rates.
	RateScale float64
	// Sums holds the statistics of each of the training program's metrics, summed over the epoch so far.
	Sums [][]float64
	// Details asks for the histograms and images, and Trace for a profile.
	Details, Trace bool
	// Stop asks all workers to stop after this step.
	Stop bool
}

// StepOutput is what a training step reports. All but Details, Trace and AllReduce is the same on every worker.
type StepOutput struct {
	// Summary, Details and Trace are serialized: two Summary messages and a RunMetadata.
	Summary, Details, Trace []byte
	// Statistics holds each metric's statistics for the whole batch.
	Statistics []tensor.Tensor
	// Stop is true if any worker asked to stop.
	Stop bool
	// AllReduce is the time spent adding up results among workers, including the wait for the slowest.
	AllReduce time.Duration
}

// Step trains on one batch. The call that changes the variables also evaluates the summaries.
func (m *Machine) Step(in StepInput) (_ StepOutput, err error) {
	if in.Shard.Batch, err = Pad(m.train.Inputs, in.Shard.Batch); err != nil {
		return StepOutput{}, err
	}
	for _, port := range m.train.Inputs {
		if err := CheckFits(port, in.Shard.Batch[port.Name]); err != nil {
			return StepOutput{}, err
		}
	}
	if err := m.castFrozen(); err != nil {
		return StepOutput{}, err
	}
	if m.parts != nil {
		return m.stepInParts(in)
	}
	feeds := m.buckets.feeds(m.train, in.Shard.Batch, in.Shard.Offset, m.uploaded())
	return m.apply(in, append(feeds, m.settingFeeds(in)...))
}

// castFrozen renews the 16-bit copies of the frozen weights, if any variable has been set since.
func (m *Machine) castFrozen() error {
	if m.castTarget == "" || !m.Weights.changed.Swap(false) {
		return nil
	}
	_, err := m.Session.Run(Call{Targets: []string{m.castTarget}})
	return err
}

// apply makes the one call of a step that changes the model.
func (m *Machine) apply(in StepInput, feeds []Feed) (StepOutput, error) {
	p := m.train
	call := Call{Feeds: feeds, Fetches: []string{p.Step.Summary}, Targets: []string{p.Step.Target}}
	for _, metric := range p.Metrics {
		call.Fetches = append(call.Fetches, metric.Statistics)
	}
	details := in.Details && p.Details != ""
	out := StepOutput{Stop: in.Stop}
	if details && len(m.plan.tables) > 0 { // see passes.ReadRows
		fetched, err := m.Session.Run(Call{Feeds: feeds, Fetches: []string{p.Details}})
		if err != nil {
			return out, err
		}
		out.Details, details = fetched[0].Bytes(), false
	}
	if details {
		call.Fetches = append(call.Fetches, p.Details)
	}
	if in.Trace {
		call.Trace = &out.Trace
	}
	fetched, err := m.run(call)
	if err != nil {
		return out, err
	}
	out.Summary, out.Statistics = fetched[0].Bytes(), fetched[1:1+len(p.Metrics)]
	if details {
		out.Details = fetched[len(fetched)-1].Bytes()
	}
	return out, nil
}

// settingFeeds feeds the values that Go computes for a step.
func (m *Machine) settingFeeds(in StepInput) []Feed {
	var feeds []Feed
	for _, fed := range m.train.Step.Fed {
		value := fed.Value(in.Step)
		if fed.IsRate {
			value *= in.RateScale
		} else if fed.OneForDetails && in.Details {
			value = 1
		}
		feeds = append(feeds, Feed{fed.Tensor, tensor.Scalar(float32(value))})
	}
	for i, metric := range m.train.Metrics {
		var sums []float64
		if i < len(in.Sums) {
			sums = in.Sums[i]
		}
		feeds = append(feeds, sumsFeed(metric, "", sums))
	}
	return feeds
}

// Fetch computes tensors of the training graph for a batch, as on the first step, and changes nothing.
// It is for checks on one device with stock kernels, where no pass has renamed a tensor.
func (m *Machine) Fetch(batch tensor.Batch, tensors ...string) ([]tensor.Tensor, error) {
	batch, err := padAndCheck(m.train.Inputs, batch)
	if err != nil {
		return nil, err
	}
	feeds := append(m.buckets.feeds(m.train, batch, 0, nil), m.settingFeeds(StepInput{Step: 1, RateScale: 1})...)
	return m.Session.Run(Call{Feeds: feeds, Fetches: tensors})
}
