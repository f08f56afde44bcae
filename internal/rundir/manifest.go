package rundir

import (
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

// FormatVersion is the version of the run directory that this release writes, and the newest that it reads.
const FormatVersion = 1

// StructureVersion must be raised in each release that changes the nodes or the hyperparameters of an unchanged model.
// A run of a lower version keeps the hyperparameters that it stored, and its structure is not compared.
const StructureVersion = 3

// Recipe is what a run keeps of its beginning.
type Recipe struct {
	// FirstEpochs is the length that the run was begun with, which its default rates follow.
	FirstEpochs int `json:"first_epochs"`
}

// Manifest is run.json.
type Manifest struct {
	FormatVersion int    `json:"format_version"`
	Model         string `json:"model"`
	// Hyperparameters holds the options that the model and its optimizer read.
	Hyperparameters map[string]string `json:"hyperparameters"`
	// Given names those that did not come from the model's code.
	Given    []string `json:"given_hyperparameters,omitempty"`
	Recipe   Recipe   `json:"recipe"`
	Settings Settings `json:"settings"`
	// Changeable holds, by flag, the settings that a later command may change.
	Changeable map[string]string `json:"changeable_settings,omitempty"`
	Length     Length            `json:"length"`
	Execution  Execution         `json:"execution"`
	Data       Data              `json:"data"`
	Structure  Structure         `json:"structure"`
	// Pretrained is the pretrained.Source of the model's trunk, if it has one.
	Pretrained json.RawMessage `json:"pretrained,omitempty"`
	// FrozenApart says that the frozen variables are stored once, and not in each checkpoint.
	FrozenApart bool        `json:"frozen_apart,omitempty"`
	Calibration Calibration `json:"calibration,omitzero"`
	// Variables lists the tensors in a checkpoint.
	Variables []Variable `json:"variables"`
}

// Calibration is the temperature of the probabilities that the weights of one step give.
type Calibration struct {
	Step        int     `json:"step"`
	Temperature float64 `json:"temperature"`
}

// Settings are fixed for the life of a run. A key is a flag's name with underscores; one that a run lacks is zero.
type Settings map[string]json.RawMessage

// BatchSize is the number of examples that are computed at once.
func (s Settings) BatchSize() int { return decoded[int](s["batch_size"]) }

// Precision is that of the training step.
func (s Settings) Precision() string { return decoded[string](s["precision"]) }

// ClipNorm is the limit on the gradients' norm, or 0 for none.
func (s Settings) ClipNorm() float64 { return decoded[float64](s["clip_norm"]) }

// Monitor is the tag that picks the best epoch, after "min:" or "max:".
func (s Settings) Monitor() string { return decoded[string](s["monitor"]) }

// decoded is zero for a value that is missing or of another type.
func decoded[T any](text json.RawMessage) (value T) {
	_ = json.Unmarshal(text, &value)
	return value
}

// Length may change when a run resumes.
type Length struct {
	Epochs     int `json:"epochs"`
	TotalSteps int `json:"total_steps"`
	EvalEvery  int `json:"eval_every"`
}

// Execution is where the run last started. It may change, at the price of different rounding.
type Execution struct {
	Machine    string `json:"machine"`
	Workers    int    `json:"workers"`
	TensorFlow string `json:"tensorflow"`
}

// Data describes what a run trains on. Schema is nil for a hand-written loop that was given none.
type Data struct {
	Origin           *Origin `json:"origin,omitempty"`
	TrainExamples    int     `json:"train_examples"`
	EvalExamples     int     `json:"eval_examples"`
	TrainFingerprint string  `json:"train_fingerprint"`
	EvalFingerprint  string  `json:"eval_fingerprint"`
	Folds            int     `json:"folds,omitempty"`
	// ScoredOn identifies the examples that give the run its scores, however they are prepared for its model.
	ScoredOn string         `json:"scored_on,omitempty"`
	Schema   *tensor.Schema `json:"schema,omitempty"`
}

// Origin holds the arguments of data.Open that gave the run its data.
type Origin struct {
	Source  string          `json:"source"`
	Options json.RawMessage `json:"options"` // a data.Options
	// Paths has Source and the options' EvalData again if either is not UTF-8, which a string of JSON must be.
	Paths [][]byte `json:"paths,omitempty"`
}

// DecodeOptions fills options, which points to a data.Options.
func (o *Origin) DecodeOptions(options any) error {
	if len(o.Options) == 0 {
		return nil
	}
	if err := json.Unmarshal(o.Options, options); err != nil {
		return fmt.Errorf("the data's options in run.json are damaged: %w", err)
	}
	if len(o.Paths) == 2 {
		reflect.ValueOf(options).Elem().FieldByName("EvalData").SetString(string(o.Paths[1]))
	}
	return nil
}

// Structure identifies the arithmetic of the model's loss.
type Structure struct {
	Version int    `json:"version"`
	Hash    string `json:"hash"`
}

// Variable is one tensor of a checkpoint.
type Variable struct {
	Name   string               `json:"name"`
	Kind   program.VariableKind `json:"kind"`
	DType  dtype.DType          `json:"dtype"`
	Shape  []int                `json:"shape"`
	Frozen bool                 `json:"frozen,omitempty"`
}

// Bindings describes the checkpoint's tensors, for ReadCheckpoint.
func (m *Manifest) Bindings() []program.Binding {
	bindings := make([]program.Binding, len(m.Variables))
	for i, v := range m.Variables {
		bindings[i] = program.Binding{Key: v.Name, DType: v.DType, Shape: v.Shape}
	}
	return bindings
}
