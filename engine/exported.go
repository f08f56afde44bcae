package engine

import (
	"github.com/graphtrain/graphtrain/engine/internal/savedmodel"
	"github.com/graphtrain/graphtrain/internal/machine"
	"github.com/graphtrain/graphtrain/internal/tf"
)

// loadOwnExport gives an export the same passes and kernels as a run.
func loadOwnExport(dir string, own *savedmodel.Own, config LoadConfig) (*Trained, error) {
	err := tf.Load()
	if err != nil {
		return nil, err
	}
	p := own.Program
	if p.Graph, err = rebuildGraph(own.Graph); err != nil {
		return nil, savedmodel.Unloadable(dir, err)
	}
	m, err := newTrained(p, nil, config, func(loaded *machine.Machine) error {
		if err := loaded.Weights.SetInParts(own.ViewWeights); err != nil {
			return savedmodel.Unloadable(dir, err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	m.info.Dir, m.info.Name, m.info.Step, m.info.Schema = dir, own.About.Model, own.About.Step, own.About.Schema
	return m, nil
}
