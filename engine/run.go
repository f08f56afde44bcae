// Package engine trains models, and records all that they declare for TensorBoard.
//
// [Train] runs the whole loop. [Open] gives a [Run] for a loop of your own, on the same Step.
// [ExportGraph] writes a model's graph without data or training. [Load] puts a trained model to use.
//
// If the environment variable TF_CONFIG describes several workers, a run joins them, and only the chief writes.
package engine

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"time"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/internal/cluster"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/machine"
	"github.com/graphtrain/graphtrain/internal/rundir"
)

// ErrClosed reports the use of a run or a loaded model after its Close.
var ErrClosed = errors.New("use after Close")

// Run is a model being trained in a run directory. It is not safe for concurrent use.
type Run struct {
	config     Config
	definition gb.Model
	model      *program.Model
	machine    *machine.Machine
	group      *cluster.Group
	monitor    monitor
	loop       rundir.Loop
	start      startingPoint
	statistics normStatistics
	// classWeights is nil without Config.Balance.
	classWeights []float64

	// frozenTrain and frozenEval are nil unless the machine runs only what follows them.
	frozenTrain, frozenEval *frozenPart

	// dir and recorder are nil on every worker but the chief.
	dir      *rundir.Dir
	recorder *recorder
	manifest *rundir.Manifest

	resumed     bool
	started     bool
	unsaved     bool
	profileNext bool
	inCallback  bool
	savedAt     time.Time
	// validation is nil until the folds are needed. lastEvaluation is of the test set, and nil after a step.
	validation     *rundir.Validation
	lastEvaluation *evaluation
	// foldsBeside is nil unless the folds are training beside the run's own epochs.
	foldsBeside *foldGroup
	// stoppedEval holds the evaluation made where training stopped short, which is not recorded.
	stoppedEval *evaluation
	// broken is why the state in memory can no longer be trusted, or saved.
	broken error
}

// Status says how far a run has come.
type Status struct {
	Dir string
	// Step and Epoch count the finished ones.
	Step, Epoch int
	// StepsPerEpoch is 0 without a training set.
	StepsPerEpoch int
	Parameters    int
	// BatchSize and ClipNorm are those in force, and Options every hyperparameter that the model and its optimizer read.
	BatchSize int
	ClipNorm  float64
	Options   map[string]string
	// Machine says in a few words where the run executes.
	Machine string
	// Worker is this process's number among Workers. Worker 0 is the chief.
	Worker, Workers int
	// Finished is true when all epochs are done, or StoppedEarly is.
	Finished, StoppedEarly bool
	// Train holds the last finished epoch's values, and Eval the latest evaluation's. Either may be nil.
	Train, Eval map[string]float64
	// Untuned holds the held-out scores that a language model had before it was tuned, or is nil.
	Untuned map[string]float64
	// NeverPredicted names the classes that the latest evaluation had examples of, and never answered with.
	NeverPredicted []string
	// BestEpoch is the epoch of the best checkpoint, or 0. BestValue is its value of the tag Monitor.
	BestEpoch int
	BestValue float64
	Monitor   string
}

// Status reports how far the run has come. It also works after Close.
func (r *Run) Status() Status {
	s := Status{
		Dir: r.config.Dir, Step: r.loop.Step, Epoch: r.loop.Epoch, StepsPerEpoch: r.config.stepsPerEpoch(),
		Parameters: r.model.Parameters(), Machine: r.machine.Description, Worker: r.group.Rank(), Workers: r.group.Size(),
		BatchSize: r.config.BatchSize, ClipNorm: r.model.ClipNorm, Options: maps.Clone(r.model.Options),
		Untuned:  convert[float64](r.loop.Untuned),
		Finished: r.finished(), StoppedEarly: r.loop.StoppedEarly, Monitor: r.monitor.tag,
		Train: convert[float64](r.loop.Train), Eval: convert[float64](r.loop.Eval),
	}
	neverPredicted := r.loop.NeverPredicted
	if r.stoppedEval != nil {
		s.Eval, neverPredicted = convert[float64](r.stoppedEval.Values), r.stoppedEval.neverPredicted
	}
	for _, class := range neverPredicted {
		s.NeverPredicted = append(s.NeverPredicted, r.config.Schema.Classes[class])
	}
	if best := r.loop.Best; best != nil {
		s.BestEpoch, s.BestValue = best.Epoch, float64(best.Value)
	}
	return s
}

func (r *Run) finished() bool {
	return r.loop.StoppedEarly || (r.config.Epochs > 0 && r.loop.Epoch >= r.config.Epochs)
}

// Close writes a checkpoint if anything has changed since the last, closes the event files, and frees
// the model's memory. Closing again does nothing.
func (r *Run) Close() error {
	if errors.Is(r.broken, ErrClosed) {
		return nil
	}
	var err error
	if r.unsaved && r.broken == nil {
		err = r.Checkpoint()
	}
	reported := r.broken != nil // the call that failed has told of it
	if closing := r.release(); !reported {
		err = errors.Join(err, closing)
	}
	return err
}

func (r *Run) release() error {
	r.broken = ErrClosed
	err := r.recorder.close()
	if r.dir != nil {
		err = errors.Join(err, r.dir.Unlock())
	}
	err = errors.Join(err, r.group.Close())
	if r.machine != nil {
		err = errors.Join(err, r.machine.Close())
	}
	return err
}

// usable reports why the run cannot go on, if so.
func (r *Run) usable() error {
	if r.broken != nil {
		return r.broken
	}
	return r.model.UseAfterBuild()
}

// mayAdvance is usable for the methods that advance the loop, which would lose its place if a callback did that.
func (r *Run) mayAdvance(method string) error {
	if r.inCallback {
		return fmt.Errorf("a callback cannot call %s; for that much control, write the loop with Open and Step", method)
	}
	return r.usable()
}

func callBack[T any](r *Run, callback func(*Run, T) error, result T) error {
	if callback == nil {
		return nil
	}
	r.inCallback = true
	defer func() { r.inCallback = false }()
	return callback(r, result)
}

// begin precedes whatever writes events. Until then, opening a run has changed none of its curves.
func (r *Run) begin() error {
	if err := r.usable(); err != nil || r.started {
		return err
	}
	r.started, r.savedAt = true, time.Now()
	if r.dir == nil {
		return nil
	}
	changed := r.dir.Manifest.Length != r.manifest.Length
	if err := r.dir.WriteManifest(r.manifest); err != nil {
		return r.cannotWrite(err)
	}
	if r.recorder = newRecorder(r.dir.Path, r.loop); r.lacksUntuned() {
		r.recorder.firstX[evalEpochs] = 0
	}
	return r.cannotWrite(r.recorder.start(r.model.Train.Graph, r.manifest, r.loop.Step == 0 || changed))
}

// cannotWrite stops the run for good on an error: a later checkpoint would cover events that were lost.
func (r *Run) cannotWrite(err error) error {
	if err != nil {
		r.broken = fmt.Errorf("%w; make room or allow writing there, then run again to resume from the last checkpoint", err)
		return r.broken
	}
	return nil
}

func (r *Run) notef(format string, args ...any) {
	note := fmt.Sprintf(format, args...)
	if r.config.OnNote != nil {
		r.config.OnNote(note)
	} else if warning, ok := strings.CutPrefix(note, "warning: "); ok {
		logWarning(warning)
	}
}

// logWarning is for a warning that would otherwise reach no one.
func logWarning(warning string) {
	slog.Warn("graphtrain: " + warning)
}

func convert[To, From ~float64](values map[string]From) map[string]To {
	if values == nil {
		return nil
	}
	converted := make(map[string]To, len(values))
	for tag, v := range values {
		converted[tag] = To(v)
	}
	return converted
}
