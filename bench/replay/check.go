package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/passes"
	"github.com/graphtrain/graphtrain/internal/machine"
	"github.com/graphtrain/graphtrain/internal/pb"
)

// check writes the bytes of "argument-N" for each of the program's, "after-N" for those that are variables, "loss", and
// "loss_at", its place in the program's small results. The batch is short of an example and of tokens, so it is padded.
func check(s step, dir string) error {
	keep, err := askForDump(dir)
	if err != nil {
		return err
	}
	examples := s.examples - 1
	model, batch, err := s.build(examples, 3)
	if err != nil {
		return err
	}
	usual, err := machine.New(model, machine.Setup{Device: "cpu"})
	if err != nil {
		return err
	}
	if err := usual.Init(); err != nil {
		return err
	}
	out, err := usual.Step(firstStep(batch, examples))
	var summary pb.Summary
	if err := errors.Join(err, proto.Unmarshal(out.Summary, &summary)); err != nil {
		return err
	}
	after, err := usual.Weights.Get()
	if err != nil {
		return err
	}
	values := map[string]data.Tensor{}
	for _, v := range summary.GetValue() {
		if v.GetTag() == "loss" {
			values["loss"] = data.Scalar(v.GetSimpleValue())
		}
	}

	m, err := s.start(model, "float32")
	if err != nil {
		return err
	}
	before, err := m.Weights.Get()
	if err != nil {
		return err
	}
	machine.InspectCompiled = func(g *ir.Graph, prefix string, call machine.Call) error {
		values["loss_at"] = data.Scalar(placeOfLoss(g))
		for i, in := range launchIn(g).Inputs {
			if key := string(in.Node.Attrs["shared_name"].GetS()); key != "" {
				values[fmt.Sprint("argument-", i)], values[fmt.Sprint("after-", i)] = before[key], after[key]
				continue
			}
			if fed := slices.IndexFunc(call.Feeds, func(f machine.Feed) bool { return f.Tensor == prefix+in.String() }); fed >= 0 {
				values[fmt.Sprint("argument-", i)] = call.Feeds[fed].Value
				continue
			}
			fetched, err := m.Session.Run(machine.Call{Feeds: call.Feeds, Fetches: []string{prefix + in.String()}})
			if err != nil {
				return err
			}
			values[fmt.Sprint("argument-", i)] = fetched[0]
		}
		return nil
	}
	if _, err := m.Step(firstStep(batch, examples)); err != nil {
		return err
	}
	for name, value := range values {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), value.Bytes(), 0o644))
	}
	return errors.Join(err, keep())
}

func launchIn(g *ir.Graph) *ir.Node {
	return g.Nodes[slices.IndexFunc(g.Nodes, func(n *ir.Node) bool { return n.Op == passes.LaunchOp })]
}

func placeOfLoss(g *ir.Graph) int32 {
	n := g.Node("summaries/loss/ScalarSummary").Inputs[1].Node
	for n.Op != "Slice" {
		n = n.Inputs[0].Node
	}
	begin, _ := ir.ConstValues[int32](n.Inputs[1])
	return begin[0]
}
