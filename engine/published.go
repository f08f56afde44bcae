package engine

import (
	"cmp"

	"github.com/graphtrain/graphtrain/data"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/machine"
)

// Published is a model that was trained elsewhere, and has no run. pretrained.Model.Published gives one.
type Published struct {
	// Name says where it came from.
	Name   string
	Build  gb.Model
	Schema data.Schema
	// BatchSize is that of an evaluation. At 0 the model has no loss, and is not evaluated.
	BatchSize int
	// Weights gives add the value of each variable, one at a time. add copies it, and also takes a matrix transposed.
	Weights func(add func(variable string, value data.Tensor, transposed bool) error) error
}

// LoadPublished is [LoadWith] for a model that has no run.
func LoadPublished(p Published, config LoadConfig) (*Trained, error) {
	if cmp.Or(config.Checkpoint, "last") != "last" {
		return nil, program.BadOption("checkpoint", config.Checkpoint, p.Name+" is a published model, which has one set of weights")
	}
	evaluates := p.BatchSize > 0 && !config.NoEvaluation
	model, err := p.Build.CompileForUse(settingFor(&p.Schema), evaluates)
	if err != nil {
		return nil, err
	}
	m, err := newTrained(model.Predict, model.Eval, config, func(loaded *machine.Machine) error {
		return loaded.Weights.SetEach(p.Weights)
	})
	if err != nil {
		return nil, err
	}
	m.info.Dir, m.info.Name, m.info.Schema, m.batchSize, m.published = p.Name, p.Name, &p.Schema, p.BatchSize, true
	return m, nil
}
