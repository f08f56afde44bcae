// Replay writes out the XLA program of one training step, for bench/replay.py to run through JAX.
//
//	replay dump STEP PRECISION DIR   the program alone: it is neither compiled nor run
//	replay check STEP DIR            also its arguments, and the loss and weights that the CPU's usual kernels give
//	replay host STEP                 the time that a step spends outside the program
package main

import (
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/machine"
)

func main() {
	log.SetFlags(0)
	args := append(os.Args[1:], "", "")
	s, known := steps[args[1]]
	var err error
	switch {
	case known && args[0] == "dump" && len(os.Args) == 5:
		err = dump(s, args[2], args[3])
	case known && args[0] == "check" && len(os.Args) == 4:
		err = check(s, args[2])
	case known && args[0] == "host" && len(os.Args) == 3:
		err = timeHost(s)
	default:
		err = errors.New("usage: replay dump STEP PRECISION DIR | check STEP DIR | host STEP\nthe steps are " +
			strings.Join(slices.Sorted(maps.Keys(steps)), ", "))
	}
	if err != nil {
		log.Fatal(err)
	}
}

// start loads a model as a GPU would get it, on a virtual device.
func (s step) start(model *program.Model, precision string) (*machine.Machine, error) {
	m, err := machine.New(model, machine.Setup{
		SimulatedGPUs: 1, XLA: true, Precision: precision, BatchSize: s.examples,
		Longest: func() (map[string]int, error) {
			return map[string]int{"tokens": s.length, "next_tokens": s.length}, nil
		},
		Note: func(note string) {
			if !strings.HasPrefix(note, "compiling ") {
				log.Fatal(note)
			}
		},
	})
	if err != nil {
		return nil, err
	}
	return m, m.Init()
}

func firstStep(batch data.Batch, examples int) machine.StepInput {
	return machine.StepInput{Shard: data.Shard{Batch: batch, Count: examples, Total: examples}, Step: 1, RateScale: 1}
}

// askForDump must precede the loading of TensorFlow. The function that it returns keeps the program as step.hlo.pb.
func askForDump(dir string) (keep func() error, err error) {
	scratch, err := os.MkdirTemp("", "replay")
	if err != nil {
		return nil, err
	}
	keep = func() error {
		// The text is written first, and the list of options last.
		programs, _ := filepath.Glob(filepath.Join(scratch, "*before_optimizations.hlo.pb"))
		if len(programs) != 1 {
			return fmt.Errorf("XLA was given %d programs: %w", len(programs), os.ErrNotExist)
		}
		time.Sleep(time.Second) // it may still be writing
		content, err := os.ReadFile(programs[0])
		if err != nil {
			return err
		}
		return errors.Join(os.WriteFile(filepath.Join(dir, "step.hlo.pb"), content, 0o644), os.RemoveAll(scratch))
	}
	return keep, errors.Join(os.MkdirAll(dir, 0o755), os.Setenv("XLA_FLAGS", "--xla_dump_hlo_as_proto --xla_dump_to="+scratch),
		os.Setenv("TF_XLA_FLAGS", "--tf_xla_persistent_cache_directory="))
}

// dump returns once XLA has been given the program, since compiling and running a large one for the CPU takes minutes.
func dump(s step, precision, dir string) error {
	keep, err := askForDump(dir)
	if err != nil {
		return err
	}
	model, batch, err := s.build(s.examples, 0)
	if err != nil {
		return err
	}
	m, err := s.start(model, precision)
	if err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() {
		_, err := m.Step(firstStep(batch, s.examples))
		ended <- err
	}()
	for {
		select {
		case err := <-ended:
			return errors.Join(err, keep())
		case <-time.After(100 * time.Millisecond):
			if err := keep(); !errors.Is(err, os.ErrNotExist) {
				return err
			}
		}
	}
}
