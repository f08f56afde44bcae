package machine

import (
	"errors"

	"github.com/graphtrain/graphtrain/internal/graph/passes"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/tf"
)

// attentionBlock is the most queries whose scores a GPU holds at once, unless no text is longer.
const attentionBlock = 512

// chooseXLA refuses a request that cannot be met. A GPU gets XLA by default, where it can be had.
func (p *plan) chooseXLA(setup Setup) error {
	kind := p.devices.kind
	if setup.SimulatedGPUs > 0 {
		kind = cpu
	}
	if !setup.XLA && (setup.NoXLA || kind != gpu || p.deterministic) {
		return nil
	}
	if setup.NoXLA {
		return program.BadOption("xla", true, "it is turned off too; give XLA or NoXLA")
	}
	if p.forGPU && setup.Deterministic {
		return program.BadOption("deterministic", true, "on a GPU, XLA has no deterministic form of some gradients; leave one out")
	}
	has, err := passes.HasKernel("XlaLaunch", kind, dtype.Float32)
	if p.xla = has; err == nil && !has && setup.XLA {
		err = errors.New(tf.Path() + " is built without XLA for the " + kind + "; train without XLA, or use a build that has it")
	}
	return err
}

// Compiles reports whether XLA is on.
func (m *Machine) Compiles() bool { return m.plan.xla }

// learnShapes takes from a setup what padding and attention need to know of the data.
func (p *plan) learnShapes(setup Setup) (err error) {
	p.batchSize, p.pads, p.onNote = setup.BatchSize, p.xla, setup.Note
	if setup.Longest != nil && (p.xla || p.forGPU) {
		p.longest, err = setup.Longest()
	}
	return err
}

func (p plan) withoutPadding() plan {
	p.pads = false
	return p
}

func (p plan) note(text string) {
	if p.onNote != nil {
		p.onNote(text)
	}
}

// fixShapes prepares a program for batches of a few shapes, and for long texts.
func (p plan) fixShapes(l *loaded) error {
	if p.pads {
		padding, err := passes.IgnorePadding(l.Program, hasLengths(l.Inputs))
		if err != nil {
			return err
		}
		shares := p.workers
		if l.Step != nil {
			shares *= p.devices.count
		}
		if padding.Rows {
			l.buckets.rows = (p.batchSize + shares - 1) / shares
		}
		if padding.Lengths {
			l.buckets.longest = p.longest
		}
	}
	for _, longest := range p.longest {
		if longest > attentionBlock && len(l.Caches) == 0 {
			return passes.BlockAttention(l.Program, attentionBlock, p.precision.stock)
		}
	}
	return nil
}
