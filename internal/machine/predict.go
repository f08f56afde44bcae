package machine

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
)

// Request holds the choices of one prediction. It has the fields of engine's PredictConfig.
type Request struct {
	Outputs []string
	Seed    *uint64
}

// Pick returns the outputs that are asked for.
func (r Request) Pick(all []program.Port) ([]program.Port, error) {
	if len(r.Outputs) == 0 {
		return all, nil
	}
	var names []string
	for _, port := range all {
		names = append(names, port.Name)
	}
	for _, name := range r.Outputs {
		if !slices.Contains(names, name) {
			return nil, fmt.Errorf("the model has no output %q; it has %s", name, words.List(names))
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(p program.Port) bool { return !slices.Contains(r.Outputs, p.Name) }), nil
}

// SeedFeed gives a graph's random draws the seed that is asked for, or a fresh one.
func (r Request) SeedFeed(name string) Feed {
	seed := rand.Uint64()
	if r.Seed != nil {
		seed = *r.Seed
	}
	return Feed{name, tensor.Scalar(int64(seed))}
}

// Predict returns all of the model's outputs for a batch.
func (f *Forward) Predict(batch tensor.Batch) (tensor.Batch, error) {
	return f.PredictWith(batch, Request{})
}

// PredictWith returns the outputs that are asked for, and needs only the inputs that they depend on.
func (f *Forward) PredictWith(batch tensor.Batch, request Request) (tensor.Batch, error) {
	p := f.Program
	if len(p.Outputs) == 0 {
		return nil, errors.New("the model has no outputs; name them in its Spec's Outputs")
	}
	outputs, err := request.Pick(p.Outputs)
	if err != nil {
		return nil, err
	}
	needed := program.Program{Inputs: p.Inputs, Offset: p.Offset, Sizes: p.Sizes}
	if len(outputs) < len(p.Outputs) {
		needed.Inputs = p.InputsOf(outputs...)
	}
	padded, err := padAndCheck(needed.Inputs, batch)
	if err != nil {
		return nil, withPossibleOutputs(err, p, batch)
	}
	call := Call{Feeds: f.buckets.feeds(&needed, padded, 0, nil)}
	if p.Seed != "" {
		call.Feeds = append(call.Feeds, request.SeedFeed(p.Seed))
	}
	return outputsOf(f.run, call, outputs)
}

// Outputs runs a call that fetches the ports, and returns their values by name.
func (s *Session) Outputs(call Call, prefix string, ports []program.Port) (tensor.Batch, error) {
	return outputsOf(func(call Call) ([]tensor.Tensor, error) {
		call.Fetches = call.Under(prefix, nil).Fetches
		return s.Run(call)
	}, call, ports)
}

func outputsOf(run func(Call) ([]tensor.Tensor, error), call Call, ports []program.Port) (tensor.Batch, error) {
	for _, port := range ports {
		call.Fetches = append(call.Fetches, port.Tensor)
	}
	fetched, err := run(call)
	if err != nil {
		return nil, err
	}
	outputs := make(tensor.Batch, len(ports))
	for i, port := range ports {
		outputs[port.Name] = fetched[i]
	}
	return outputs, nil
}

// withPossibleOutputs adds, to the error of a batch that lacks an input, the outputs that could be had without it.
func withPossibleOutputs(err error, p *program.Program, batch tensor.Batch) error {
	if padded, failed := Pad(p.Inputs, batch); failed == nil {
		batch = padded
	}
	absent := func(in program.Port) bool { _, ok := batch[in.Name]; return !ok }
	var possible []string
	for _, out := range p.Outputs {
		if !slices.ContainsFunc(p.InputsOf(out), absent) {
			possible = append(possible, out.Name)
		}
	}
	if len(possible) == 0 || len(possible) == len(p.Outputs) {
		return err
	}
	return fmt.Errorf("%w; PredictWith can pick the outputs that the batch is enough for: %s", err, words.List(possible))
}
