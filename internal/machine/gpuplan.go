package machine

import (
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/passes"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tf"
)

// Inspect sees each model before New loads it, and may refuse it. It is for checks that call PlanForGPUs.
var Inspect = func(*program.Model) error { return nil }

// PlanForGPUs returns a model's graphs as New would load them if the setup's GPUs were there, and the ops in them that
// would run on the host for want of a kernel. It opens no session: it is for checks against a CUDA build's registry.
func PlanForGPUs(model *program.Model, setup Setup) (graphs []*program.Program, onHost []string, err error) {
	setup.Device = "gpu"
	plan, err := planFor(setup, assumeGPUs(maxDevices))
	if err != nil {
		return nil, nil, err
	}
	plan.learnVariables(model)
	predict, err := passes.SeedDraws(model.Predict)
	if err != nil {
		return nil, nil, err
	}
	statistics, err := passes.BatchStatistics(model)
	if err != nil {
		return nil, nil, err
	}
	for _, p := range []*program.Program{model.Train, model.Eval, predict, statistics} {
		if p == nil {
			continue
		}
		l, err := plan.rewrite(p)
		if err != nil {
			return nil, nil, err
		}
		graphs, onHost = append(graphs, l.Program), append(onHost, l.onHost...)
		if l.Step != nil && plan.xla {
			step, err := compiledStep(l, plan.devices.names())
			if err != nil {
				return nil, nil, err
			}
			graphs = append(graphs, &program.Program{Graph: step.Graph})
		}
	}
	return graphs, distinct(onHost), nil
}

// compiledStep returns the graph for a call that feeds every placeholder, and makes the updates.
func compiledStep(train loaded, devices []string) (*passes.Compiled, error) {
	call := passes.Signature{Fetches: []string{train.Step.Summary}, Targets: []string{train.Step.Target}}
	for _, n := range train.Graph.Nodes {
		if n.Op == "Placeholder" {
			call.Feeds = append(call.Feeds, n.Name)
		}
	}
	return passes.Compile(train.Program, call, devices)
}

// requireDeterminism leaves TensorFlow alone on a CPU, which is deterministic anyway.
func (p plan) requireDeterminism() error {
	if !p.deterministic || p.devices.kind != gpu {
		return nil
	}
	config, err := ir.Marshal(p.config())
	if err != nil {
		return err
	}
	return tf.RequireDeterminism(config)
}

// fedInputs lists the inputs of all replicas.
func (l loaded) fedInputs() (inputs []program.Port) {
	if l.parts == nil {
		return l.Inputs
	}
	for _, replica := range l.parts.Replicas {
		inputs = append(inputs, replica.Inputs...)
	}
	return inputs
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
