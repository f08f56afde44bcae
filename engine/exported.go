package engine

import (
	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine/internal/savedmodel"
	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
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
	model := &program.Model{Train: &program.Program{Graph: &ir.Graph{}}, Eval: &program.Program{Graph: &ir.Graph{}}, Predict: p}
	for _, b := range p.Variables {
		model.Variables = append(model.Variables, program.Variable{Name: b.Key, DType: b.DType, Shape: b.Shape})
	}
	loaded, err := machine.New(model, config.setup())
	if err != nil {
		return nil, err
	}
	if err := loaded.Weights.SetInParts(own.ViewWeights); err != nil {
		_ = loaded.Close() // err is the cause
		return nil, savedmodel.Unloadable(dir, err)
	}
	return &Trained{
		info: ModelInfo{
			Dir: dir, Name: own.About.Model, Step: own.About.Step, Schema: own.About.Schema,
			Inputs: publicPorts(p.Inputs), Outputs: publicPorts(p.Outputs),
		},
		predict: loaded.Predict.PredictWith, release: loaded.Close, machine: loaded,
		weights: func() (map[string]data.Tensor, []program.Binding, error) {
			values, err := weightsByKey(loaded, p.Variables)
			return values, p.Variables, err
		},
	}, nil
}
