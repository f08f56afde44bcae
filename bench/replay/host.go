package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/machine"
)

// timeHost times a step whose program takes the same arguments and variables, and computes nothing. What is left is the
// copy of the batch, TensorFlow's executor, the checks and the summary.
func timeHost(s step) error {
	model, batch, err := s.build(s.examples, 0)
	if err != nil {
		return err
	}
	m, err := s.start(model, "bfloat16")
	if err != nil {
		return err
	}
	finished := errors.New("finished")
	machine.InspectCompiled = func(g *ir.Graph, prefix string, call machine.Call) error {
		const emptied = ".emptied"
		if err := errors.Join(emptyProgram(g), m.Session.Import(g.Def(emptied+prefix))); err != nil {
			return err
		}
		call = call.Under(emptied, nil)
		times := make([]time.Duration, 201)
		for i := range times {
			began := time.Now()
			if _, err := m.Session.Run(call); err != nil {
				return err
			}
			times[i] = time.Since(began)
		}
		slices.Sort(times)
		fmt.Printf("%.2f ms on the host, with %d arguments\n", times[len(times)/2].Seconds()*1000, len(launchIn(g).Inputs))
		return finished
	}
	if _, err := m.Step(firstStep(batch, s.examples)); !errors.Is(err, finished) {
		return err
	}
	return nil
}

// emptyProgram gives the launch a function that returns ones, which pass every check.
func emptyProgram(g *ir.Graph) error {
	launch := launchIn(g)
	f := ir.Function{Arguments: launch.Inputs}
	var scratch ir.Graph
	ones := ir.Const("ones", slices.Repeat([]float32{1}, 1<<10), 1<<10)
	for _, t := range launch.Outputs {
		cast, err := scratch.Op("Cast", "Cast", ir.Attrs{"DstT": t.DType}, ones.Out(0))
		if err != nil {
			return err
		}
		f.Results = append(f.Results, cast.Out(0))
	}
	attrs, err := f.Attrs()
	for name, value := range attrs {
		launch.Set(name, value)
	}
	return err
}
