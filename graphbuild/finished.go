package graphbuild

import (
	"fmt"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
)

// Code that uses a graph after its build cannot be stopped, because no caller is left to recover the panic.
// So a finished graph goes on working, on a record that nothing runs, and its first use is an error that the engine returns.

// finish separates g from the program that it has built.
func (g *Graph) finish() {
	g.finished = true
	g.record, g.out = &ir.Graph{}, &program.Program{Step: &program.Step{}}
	g.checker.Reset()
}

// noteUse precedes every change: each passes through checkNewNode, checkOwner or checkName, except Freeze and Option.Get.
func (g *Graph) noteUse() {
	if g.finished {
		problem := fmt.Sprintf("the %v graph is used after its build, so this would never run; "+
			"declare everything inside the model function", g.mode)
		g.lateUse.CompareAndSwap(nil, &mistake{site: callSite(), problem: problem})
	}
}

// stop ends the model function with a mistake, if it is still running.
func (g *Graph) stop(m mistake) {
	if g.noteUse(); !g.finished {
		panic(m)
	}
}

func (b *build) lateError() error {
	if m := b.lateUse.Load(); m != nil {
		return *m
	}
	return nil
}
