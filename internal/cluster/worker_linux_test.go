//go:build namespaces

package cluster_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/graphtrain/graphtrain/cli"
	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/models"
)

// task is what a worker process does: the `train` command, a function from programs, or some runs, one after another.
type task struct {
	Args    []string
	Program string
	Runs    []runSpec
}

var programs = map[string]func() error{
	"calls": callEverything, "mismatch": callOutOfStep, "time": timeResNetSteps,
	"exposure": reportExposure, "undiverted": startUndivertedServers,
}

const (
	trainExamples, evalExamples = 34, 23 // in batches of 11, each ends with one example, and so with empty shards
	batchSize, stepsPerEpoch    = 11, 4
	stoppedStatus               = 3
)

type runSpec struct {
	Dir                                    string
	CenterLoss, Objectives                 bool
	Epochs, BatchSize, Accumulate, Devices int
	Precision                              string
	DataSeed                               uint64
	// Pauses delays the worker after some steps.
	Pauses map[int]time.Duration
	// FailAt is a step after which the worker fails.
	FailAt int
}

func workerMain(encoded string) int {
	go func() { // so that no worker outlives the tests
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	var t task
	err := json.Unmarshal([]byte(encoded), &t)
	if t.Args != nil {
		os.Args = append([]string{"train"}, t.Args...)
		cli.Main(models.All()...)
	}
	if program := programs[t.Program]; program != nil {
		err = program()
	}
	for _, spec := range t.Runs {
		ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
		err = errors.Join(err, spec.train(ctx, os.Stdout))
		stop()
	}
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, err)
	if errors.Is(err, context.Canceled) {
		return stoppedStatus
	}
	return 1
}

// model has no batch norm, so that its results do not depend on how a batch is shared out, unless it has the center loss.
func (s runSpec) model(g *gb.Graph) gb.Spec {
	labels := g.Data("label")
	hidden := nn.Dense{Units: 16}.Apply("hidden", g.Data("features")).Relu()
	logits := nn.Dense{Units: g.Classes()}.Apply("logits", nn.Dropout{Rate: 0.25}.Apply("dropout", hidden))
	loss := nn.CrossEntropy(logits, labels)
	if s.CenterLoss {
		loss = loss.Add(models.CenterLoss("center", nn.BatchNorm{}.Apply("norm", hidden), labels, g.Classes()))
	}
	g.Scalar("accuracy", nn.Accuracy(logits, labels))
	g.Metric("examples", labels.Equal(labels).Cast(gb.Float32).Sum(), func(sum gb.Tensor) gb.Tensor { return sum })
	g.Histogram("activations", hidden)
	spec := gb.Spec{Loss: loss, Optimizer: opt.Adam{Rate: opt.Constant(0.01)}}
	if s.Objectives {
		guesses := nn.Embedding{Count: 5, Width: g.Classes()}.Apply("guesses", g.Data("features").ArgMax(1))
		spec.Objectives = []gb.Objective{{
			Name: "guesses", Params: []string{"guesses"}, Loss: nn.CrossEntropy(guesses, labels), ClipNorm: 0.1,
			Optimizer: opt.Adam{Rate: opt.Constant(0.1), Lazy: true}, Turn: func(step int) bool { return step%3 != 1 },
		}}
	}
	return spec
}

func randomExamples(count int, seed uint64) (data.Source, error) {
	const width = 5
	random := rand.New(rand.NewPCG(seed, uint64(count)))
	features, labels := make([]float32, count*width), make([]int32, count)
	for i := range labels {
		labels[i] = random.Int32N(3)
		for j := range width {
			features[i*width+j] = float32(random.NormFloat64()) + float32(labels[i])
		}
	}
	return data.FromTensors(data.Batch{"features": data.Of(features, count, width), "label": data.Of(labels)}, "a", "b", "c")
}

// train prints each step's number and, at the end, a hash of all variables.
func (s runSpec) train(ctx context.Context, out io.Writer) (err error) {
	train, trainErr := randomExamples(trainExamples, s.DataSeed)
	eval, evalErr := randomExamples(evalExamples, 0)
	if err := errors.Join(trainErr, evalErr); err != nil {
		return err
	}
	run, err := engine.OpenWith(ctx, s.model, engine.Config{
		Dir: s.Dir, Train: train, Eval: eval, Epochs: s.Epochs, BatchSize: s.BatchSize, Accumulate: s.Accumulate,
		Device: "cpu", Devices: s.Devices, Precision: s.Precision, Threads: 1,
		OnStep: func(_ *engine.Run, step engine.StepResult) error {
			fmt.Fprintln(out, "step", step.Step)
			time.Sleep(s.Pauses[step.Step])
			if step.Step == s.FailAt {
				return errors.New("the disk is on fire")
			}
			return nil
		},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, run.Close()) }()
	if err := run.Train(ctx); err != nil {
		return err
	}
	weights, err := run.Weights()
	hash := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(weights)) {
		hash.Write(weights[name].Bytes())
	}
	fmt.Fprintf(out, "weights %x\n", hash.Sum(nil))
	return err
}
