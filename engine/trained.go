package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine/internal/savedmodel"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/machine"
	"github.com/graphtrain/graphtrain/internal/tensor"
)

// Trained is a model that [Load] has read from a run or a SavedModel. It is safe for concurrent use, Close included.
type Trained struct {
	info    ModelInfo
	predict func(data.Batch, machine.Request) (data.Batch, error)
	weights func() (byKey map[string]data.Tensor, variables []program.Binding, err error)
	release func() error
	// machine is nil for a SavedModel from elsewhere.
	machine   *machine.Machine
	batchSize int
	// evaluates is set if the graph for that was loaded.
	evaluates, published bool

	closing sync.Once
	closed  atomic.Bool
}

// ModelInfo describes a loaded model. Its slices and Schema are shared, and must not be changed.
type ModelInfo struct {
	// Dir is the run directory, the SavedModel's own with its version, or a published model's name.
	Dir string
	// Name and Step are those of the run. A SavedModel from elsewhere has neither.
	Name string
	Step int
	// Checkpoint is a name such as "ckpt-470". It is empty for a SavedModel or a published model.
	Checkpoint string
	// Inputs are what Predict needs, and Outputs what it returns.
	Inputs, Outputs []Port
	// Schema has the class names, and tells [data.OpenInputs] and [data.OpenEval] how to read files for the model.
	// It is nil for a SavedModel from elsewhere, and for a hand-written loop that was given none.
	Schema *data.Schema
	// Warnings tells of what was passed over, such as a damaged checkpoint.
	Warnings []string
}

// Port is a named input or output.
type Port struct {
	Name  string
	DType data.DType
	// Shape has -1 for a dimension of any size, such as the number of examples. It is nil if even the rank is open.
	Shape []int
}

// Info describes the model. It also works after Close.
func (m *Trained) Info() ModelInfo { return m.info }

// Export writes a run's model as a SavedModel of stock ops, and returns its directory: dir/1, or the next
// number after those that are there. That is TensorFlow Serving's layout. The version appears whole or not at all.
//
// The signature "serving_default" has the model's inputs and outputs. An "image" is float32 from 0 to 255,
// even if the run was trained on bytes or on pixels from 0 to 1. For a run that can read image files, the signature
// "raw" takes them as "image_bytes", prepares them as [data.OpenInputs] does, and adds the output "class_names".
// A model of text takes ids, and its tokenizer is assets.extra/tokenizer.json.
// A model that draws random numbers draws fresh ones in each call, and its signature "seeded" also takes an int64 "seed".
func (m *Trained) Export(dir string) (string, error) {
	if err := m.usableRun(context.Background(), "export"); err != nil {
		return "", err
	}
	p := m.machine.Predict.Program
	switch {
	case dir == "":
		return "", errors.New("Export needs a directory to write to")
	case len(p.Outputs) == 0:
		return "", fmt.Errorf("the model in %s has no outputs to export; name them in its Spec's Outputs, and run the training again",
			m.info.Dir)
	}
	if t := tokenizationOf(m.info.Schema); t != nil {
		if _, err := tensor.TokenizerOf(t); err != nil {
			return "", err
		}
	}
	weights, err := weightsByKey(m.machine, p.Variables)
	if err != nil {
		return "", m.unlessClosed(err)
	}
	return savedmodel.Write(dir, p, weights, savedmodel.About{Model: m.info.Name, Step: m.info.Step, Schema: m.info.Schema})
}

// Weights returns a copy of each variable that the model evaluates or predicts with, by name.
// If the run kept moving averages, they stand under the names of their variables.
// A SavedModel has those that it was exported with.
func (m *Trained) Weights() (map[string]data.Tensor, error) {
	if err := m.usable(context.Background()); err != nil {
		return nil, err
	}
	stored, variables, err := m.weights()
	if err != nil {
		return nil, m.unlessClosed(err)
	}
	weights := make(map[string]data.Tensor, len(stored))
	for _, v := range variables {
		name := v.Key
		if v.Node != v.Key { // the node keeps the variable's own name
			name = strings.TrimSuffix(v.Key, "/moving_average")
		}
		weights[name] = stored[v.Key]
	}
	delete(weights, program.StepVariable)
	return weights, nil
}

func weightsByKey(m *machine.Machine, variables []program.Binding) (map[string]data.Tensor, error) {
	keys := map[string]bool{}
	for _, v := range variables {
		keys[v.Key] = true
	}
	if len(keys) == 0 {
		return nil, nil
	}
	return m.Weights.Get(slices.Sorted(maps.Keys(keys))...)
}

// Close waits for running predictions, and frees the model's memory. Later calls, and an evaluation
// that is under way, return [ErrClosed]. Closing again does nothing.
func (m *Trained) Close() (err error) {
	m.closing.Do(func() {
		m.closed.Store(true)
		err = m.release()
	})
	return err
}

func (m *Trained) usable(ctx context.Context) error {
	if m.closed.Load() {
		return ErrClosed
	}
	return ctx.Err()
}

func (m *Trained) usableRun(ctx context.Context, verb string) error {
	if err := m.usable(ctx); err != nil || m.info.Checkpoint != "" || m.published {
		return err
	}
	return fmt.Errorf("cannot %s %s: it is a SavedModel, which only predicts; give the run directory", verb, m.info.Dir)
}

// unlessClosed explains the failure of a call that Close overtook.
func (m *Trained) unlessClosed(err error) error {
	if err != nil && m.closed.Load() {
		return ErrClosed
	}
	return err
}
