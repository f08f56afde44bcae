// Package gpucheck trains a model briefly on two setups and compares where and what they computed.
// `make gpu-check` runs it on a GPU; its ordinary tests run it on virtual CPU devices.
package gpucheck

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/graph/passes"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/machine"
	"github.com/graphtrain/graphtrain/internal/pb"
)

// Trial is what a few training steps did.
type Trial struct {
	// Scalars holds each step's summary, by tag.
	Scalars []map[string]float64
	// Before and After are the variables around the steps.
	Before, After map[string]data.Tensor
	// Ops lists the ops of the last step by device, such as "/device:GPU:0".
	Ops map[string][]string
	// Outputs is the trained model's prediction for the first batch.
	Outputs data.Batch
}

// Train takes one step on each batch, from the model's first weights.
func Train(model *program.Model, setup machine.Setup, batches []data.Batch) (_ *Trial, err error) {
	m, err := machine.New(model, setup)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, m.Close()) }()
	t := &Trial{}
	if err := m.Init(); err != nil {
		return nil, err
	}
	if t.Before, err = m.Weights.Get(); err != nil {
		return nil, err
	}
	for i, batch := range batches {
		rows, err := machine.Rows(model.Train.Inputs, batch)
		if err != nil {
			return nil, err
		}
		last := i == len(batches)-1
		out, err := m.Step(machine.StepInput{
			Shard: data.Shard{Batch: batch, Count: rows, Total: rows}, Step: i + 1, RateScale: 1, Details: last, Trace: last,
		})
		if err == nil {
			err = t.record(out)
		}
		if err != nil {
			return nil, fmt.Errorf("step %d: %w", i+1, err)
		}
	}
	if t.After, err = m.Weights.Get(); err != nil {
		return nil, err
	}
	t.Outputs, err = m.Predict.Predict(batches[0])
	return t, err
}

func (t *Trial) record(out machine.StepOutput) error {
	var summary pb.Summary
	var trace pb.RunMetadata
	if err := errors.Join(proto.Unmarshal(out.Summary, &summary), proto.Unmarshal(out.Trace, &trace)); err != nil {
		return err
	}
	scalars := map[string]float64{}
	for _, v := range summary.GetValue() {
		scalars[v.GetTag()] = float64(v.GetSimpleValue())
	}
	t.Scalars, t.Ops = append(t.Scalars, scalars), map[string][]string{}
	for _, stats := range trace.GetStepStats().GetDevStats() {
		device, isExecutor := strings.CutPrefix(stats.GetDevice(), "/job:localhost/replica:0/task:0")
		for _, n := range stats.GetNodeStats() {
			// A label reads "name = Op(inputs)".
			_, call, _ := strings.Cut(n.GetTimelineLabel(), " = ")
			if op, _, ok := strings.Cut(call, "("); ok && isExecutor {
				t.Ops[device] = append(t.Ops[device], op)
			}
		}
	}
	return nil
}

// CheckPlacement reports an error unless each of devices did matrix work, the first changed
// the weights, and the host did neither but made all the summaries.
func (t *Trial) CheckPlacement(devices ...string) error {
	var problems []error
	expect := func(device, work string, wanted bool, opNames ...string) {
		did := slices.ContainsFunc(t.Ops[device], func(op string) bool {
			return slices.ContainsFunc(opNames, func(name string) bool { return strings.Contains(op, name) })
		})
		if did && !wanted {
			problems = append(problems, fmt.Errorf("%s ran %s", device, work))
		} else if wanted && !did {
			problems = append(problems, fmt.Errorf("%s ran no %s", device, work))
		}
	}
	for i, device := range append([]string{passes.Host}, devices...) {
		expect(device, "matrix products or convolutions", i > 0, "MatMul", "Conv2D")
		expect(device, "weight updates", i == 1, "ResourceApply")
		expect(device, "summaries", i == 0, "Summary")
	}
	return errors.Join(problems...)
}

// CheckAgreement reports an error if t's scalars, the changes to its variables or its predictions differ from
// the reference's by more than tolerance times their size. Whatever only t has, such as a loss scale, is passed over.
func (t *Trial) CheckAgreement(reference *Trial, tolerance float64, tags ...string) error {
	var problems []error
	compare := func(what string, got, want []float64) {
		var distance, size float64
		for i := range min(len(got), len(want)) {
			distance, size = math.Hypot(distance, got[i]-want[i]), math.Hypot(size, want[i])
		}
		if len(got) != len(want) || !(distance <= tolerance*size) {
			problems = append(problems,
				fmt.Errorf("%s: the relative difference is %.3g, above %.3g", what, distance/size, tolerance))
		}
	}
	for _, tag := range tags {
		compare("the curve "+tag, t.curve(tag), reference.curve(tag))
	}
	keys := slices.Sorted(maps.Keys(reference.After))
	compare("the change in the variables", t.change(keys), reference.change(keys))
	for _, name := range slices.Sorted(maps.Keys(reference.Outputs)) {
		if want := reference.Outputs[name]; want.DType().IsFloat() {
			compare("the output "+name, floats(t.Outputs[name]), floats(want))
		}
	}
	return errors.Join(problems...)
}

// curve has NaN where the tag is missing.
func (t *Trial) curve(tag string) []float64 {
	values := make([]float64, len(t.Scalars))
	for i, scalars := range t.Scalars {
		var ok bool
		if values[i], ok = scalars[tag]; !ok {
			values[i] = math.NaN()
		}
	}
	return values
}

// change is compared in place of the weights, whose first values would hide any error in a few small steps.
func (t *Trial) change(keys []string) (changes []float64) {
	for _, key := range keys {
		if key == program.StepVariable {
			continue
		}
		before := floats(t.Before[key])
		for i, after := range floats(t.After[key]) {
			changes = append(changes, after-before[i])
		}
	}
	return changes
}

func floats(t data.Tensor) []float64 { return data.Values[float64](t.Convert(data.Float64)) }
