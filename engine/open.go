package engine

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/graphtrain/graphtrain/data"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/internal/cluster"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/machine"
	"github.com/graphtrain/graphtrain/internal/rundir"
	"github.com/graphtrain/graphtrain/internal/tf"
	"github.com/graphtrain/graphtrain/internal/words"
)

// Open starts a run in dir for a loop of your own, or resumes the one that is there. The caller closes it.
func Open(model gb.Model, dir string) (*Run, error) {
	return OpenWith(context.Background(), model, Config{Dir: dir})
}

// OpenWith is Open with a configuration. It writes nothing unless the model and the configuration are sound.
// ctx only limits the wait for other workers and the fetching of first weights.
func OpenWith(ctx context.Context, model gb.Model, config Config) (_ *Run, err error) {
	r := &Run{definition: model, loop: rundir.NewLoop()}
	if r.config, err = config.resolved(); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = r.release() // err is the cause
		}
	}()
	if r.group, err = cluster.JoinContext(ctx); err != nil {
		return nil, err
	}
	if err := r.agreeOnStart(); err != nil {
		return nil, err
	}
	if err := cmp.Or(r.checkFolds(), r.build(ctx)); err != nil {
		return nil, err
	}
	if err := r.checkWorkersAgree(); err != nil {
		return nil, err
	}
	var weights map[string]data.Tensor
	if r.group.Rank() == 0 {
		weights, err = r.takeDirectory(ctx)
	}
	if weights, err = r.shareStart(weights, err); err != nil {
		return nil, err
	}
	if err := r.machine.Weights.Take(weights); err != nil {
		return nil, err
	}
	return r, nil
}

// build compiles the model, checks it against the data, and loads it onto the machine, without weights.
func (r *Run) build(ctx context.Context) (err error) {
	if r.classWeights, err = r.config.classWeights(ctx); err != nil {
		return err
	}
	if r.model, err = r.definition.Compile(r.modelSetting()); err != nil {
		return err
	}
	for _, warning := range r.model.Warnings {
		r.notef("warning: %s", warning)
	}
	r.noteUnreadText()
	if r.monitor, err = newMonitor(r.config, r.model); err != nil {
		return err
	}
	if err := r.checkLoaders(); err != nil {
		return err
	}
	if err := r.load(); err != nil {
		return err
	}
	r.statistics.measurable = r.canMeasureStatistics()
	return nil
}

func (r *Run) load() (err error) {
	c := r.config
	r.machine, err = machine.New(r.splitFrozenParts(), machine.Setup{
		Threads: c.Threads, StockKernels: c.StockKernels, Device: c.Device, Devices: c.Devices,
		Precision: c.Precision, XLA: c.XLA, NoXLA: c.NoXLA, Deterministic: c.Deterministic,
		Accumulate: c.Accumulate, Group: r.group, StepExamples: c.meanStepExamples(),
		BatchSize: c.BatchSize, Longest: c.longest, Note: func(note string) { r.notef("%s", note) },
	})
	if err == nil {
		err = r.loadFrozenParts()
	}
	if err != nil {
		return err
	}
	if r.config.Precision == machine.AutoPrecision {
		r.config.Precision = r.machine.Precision
	}
	if ops := r.machine.OnHost; len(ops) > 0 {
		r.notef("warning: these ops cannot run on the GPU, so each step waits for the CPU to run them: %s", words.List(ops))
	}
	r.manifest, err = r.describe()
	return err
}

// meanStepExamples is 0 unless the configuration says what steps there will be.
func (c Config) meanStepExamples() int {
	if c.Train == nil || c.Epochs == 0 {
		return 0
	}
	return c.Train.Len() / c.stepsPerEpoch()
}

func (r *Run) describe() (m *rundir.Manifest, err error) {
	c := r.config
	origin, err := c.Origin.stored()
	if err != nil {
		return nil, err
	}
	c.ClipNorm, c.Monitor = r.model.ClipNorm, r.monitor.String() // as they are in force
	if c.InitFrom != "" {
		c.InitFrom = filepath.Clean(c.InitFrom)
	}
	flags := c.Flags().All()
	settings, err := flags.Fixed()
	if err != nil {
		return nil, err
	}
	m = &rundir.Manifest{
		FormatVersion: rundir.FormatVersion, Model: c.Name, Hyperparameters: r.model.Options,
		Given: slices.Sorted(maps.Keys(c.Options)), Recipe: r.start.Recipe,
		Settings: settings, Changeable: flags.MayDiffer(),
		Length:    rundir.Length{Epochs: c.Epochs, TotalSteps: c.TotalSteps, EvalEvery: c.EvalEvery},
		Execution: rundir.Execution{Machine: r.machine.Description, Workers: r.group.Size(), TensorFlow: tf.Version()},
		Data:      rundir.Data{Origin: origin, Schema: c.Schema},
		Structure: rundir.Structure{Version: r.start.StructureVersion, Hash: r.model.Structure},
	}
	if c.Pretrained != nil {
		m.FrozenApart = true
		m.Settings["pretrained"], _ = json.Marshal(c.Pretrained.String()) // text always can be
		if m.Pretrained, err = json.Marshal(c.Pretrained); err != nil {
			return nil, err
		}
	}
	for _, v := range r.machine.Variables {
		m.Variables = append(m.Variables, rundir.Variable{Name: v.Name, Kind: v.Kind, DType: v.DType,
			Shape: append([]int{}, v.Shape...), Frozen: v.Frozen})
	}
	if c.Train != nil {
		m.Data.TrainExamples = c.Train.Len()
		m.Data.TrainFingerprint, err = data.Fingerprint(c.Train)
	}
	if scored := cmp.Or(c.Eval, c.Train); scored != nil && err == nil {
		m.Data.ScoredOn, err = data.Identity(scored)
	}
	if c.Folds != nil {
		m.Data.Folds, m.Data.ScoredOn = len(c.Folds), fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, m.Data.ScoredOn, c.Folds)))[:32]
	}
	if c.Eval != nil && err == nil {
		m.Data.EvalExamples = c.Eval.Len()
		m.Data.EvalFingerprint, err = data.Fingerprint(c.Eval)
	}
	return m, err
}

// takeDirectory locks the run directory, and returns the variables to go on from.
func (r *Run) takeDirectory(ctx context.Context) (weights map[string]data.Tensor, err error) {
	unnamed := r.config.Dir == ""
	dir := &rundir.Dir{}
	if !unnamed {
		if dir, err = rundir.Inspect(r.config.Dir); err != nil {
			return nil, err
		}
	}
	if dir.Manifest == nil { // a bad InitFrom must leave no directory behind
		weights, err = r.firstWeights(ctx, nil)
	} else {
		err = r.checkSameRun(dir)
	}
	if err == nil && unnamed {
		dir.Path, err = newDirectory(r.config.Name)
		r.config.Dir = dir.Path
	}
	if err == nil {
		err = dir.Lock()
	}
	if err != nil {
		return nil, err
	}
	r.dir = dir
	if dir.Manifest == nil {
		err = r.cannotWrite(dir.WriteManifest(r.manifest))
	} else {
		weights, err = r.resume(ctx)
	}
	if err == nil {
		err = r.cannotWrite(cmp.Or(r.writeTokenizer(), r.followData()))
	}
	if err == nil {
		err = r.cannotWrite(cmp.Or(dir.WriteGraph(program.Eval, r.model.Eval), dir.WriteGraph(program.Predict, r.model.Predict)))
	}
	if err == nil && weights == nil { // the run was deleted between the look and the lock
		weights, err = r.firstWeights(ctx, nil)
	}
	if err == nil && !r.resumed {
		err = r.cannotWrite(dir.WriteFrozen(weights))
	}
	return weights, err
}

// followData records the new place of data that has moved. A finished run needs that too, to find its test set.
func (r *Run) followData() error {
	stored := *r.dir.Manifest
	before, now := stored.Data.Origin, r.config.Origin
	if before == nil || now == nil {
		return nil
	}
	var options data.Options
	if err := before.DecodeOptions(&options); err != nil {
		return fmt.Errorf("%s: %w", r.dir.Path, err)
	}
	if before.Source == now.Source && options.EvalData == now.Options.EvalData {
		return nil
	}
	stored.Data.Origin = r.manifest.Data.Origin
	return r.dir.WriteManifest(&stored)
}

func (r *Run) checkSameRun(dir *rundir.Dir) error {
	if differences := dir.Manifest.Differences(r.manifest, "in the run", "now"); len(differences) > 0 {
		return fmt.Errorf("%s holds a different run; repeat its settings to resume it, or choose another directory:\n  %s",
			dir.Path, strings.Join(differences, "\n  "))
	}
	return nil
}

func (r *Run) resume(ctx context.Context) (map[string]data.Tensor, error) {
	if err := r.checkSameRun(r.dir); err != nil {
		return nil, err
	}
	saved, err := r.dir.ReadCheckpoint("last", r.manifest.Bindings())
	if errors.Is(err, rundir.ErrNoCheckpoint) {
		if _, err := os.Stat(filepath.Join(r.dir.Path, string(trainSteps))); err == nil {
			r.notef("the run has curves but no checkpoint, so it starts again from step 1, and new curves replace them")
		}
		return r.firstWeights(ctx, nil)
	}
	if err != nil {
		return nil, err
	}
	for _, warning := range saved.Warnings {
		r.notef("warning: %s", warning)
	}
	r.loop, r.resumed = saved.Loop, true
	if epochs := r.config.Epochs; epochs > 0 && (r.loop.Epoch > epochs || (r.loop.Epoch == epochs && r.loop.Batch > 0)) {
		r.notef("warning: the run is already at step %d, past the end of epoch %d; fewer epochs do not take it back",
			r.loop.Step, epochs)
	}
	if before, now := r.dir.Manifest.Execution, r.manifest.Execution; before != now && !r.finished() {
		r.notef("the run began on %s and goes on with %s, so it may round differently from an uninterrupted one",
			describeExecution(before), describeExecution(now))
	}
	r.noteHigherRate(r.dir.Manifest.Length.TotalSteps)
	return saved.Tensors, nil
}

// noteHigherRate compares the next step's rate with what the schedule for the run's earlier length came to.
func (r *Run) noteHigherRate(earlierTotal int) {
	if earlierTotal >= r.config.TotalSteps || r.finished() {
		return
	}
	setting := r.modelSetting()
	setting.TotalSteps = earlierTotal
	earlier, err := r.definition.Compile(setting)
	if err != nil { // such a model never had a schedule to compare with
		return
	}
	scale, next := r.rateScale(), r.loop.Step+1
	if before, now := scheduledRate(earlier, min(next, earlierTotal))*scale, scheduledRate(r.model, next)*scale; now > 1.01*before {
		r.notef("extending the run stretches its schedule, and raises the learning rate from %.3g to %.3g: "+
			"the scores may dip before they recover", before, now)
	}
}

func describeExecution(e rundir.Execution) string {
	return fmt.Sprintf("%s (workers: %d, TensorFlow %s)", e.Machine, e.Workers, e.TensorFlow)
}

func (r *Run) firstWeights(ctx context.Context, known map[string]data.Tensor) (map[string]data.Tensor, error) {
	loaded := map[string]data.Tensor{}
	var err error
	if r.config.InitFrom != "" {
		if loaded, err = r.initialWeights(ctx); err != nil {
			return nil, err
		}
	}
	maps.Copy(loaded, known)
	if r.config.Pretrained != nil && err == nil {
		err = r.addTrunkWeights(ctx, loaded)
	}
	if err = cmp.Or(err, r.checkTrunkPrepared(loaded)); err != nil {
		return nil, err
	}
	return machine.InitialValues(r.machine.Variables, loaded)
}

var notInFileName = regexp.MustCompile(`[^\pL\pN_.-]`)

// newDirectory makes runs/<model>-<time>, with a number added if another run started in the same second.
func newDirectory(model string) (string, error) {
	base := filepath.Join("runs", notInFileName.ReplaceAllString(model, "_")+time.Now().Format("-20060102-150405"))
	err := os.MkdirAll("runs", 0o777)
	for path, n := base, 2; err == nil; path, n = fmt.Sprintf("%s-%d", base, n), n+1 {
		if err = os.Mkdir(path, 0o777); err == nil {
			return path, nil
		} else if errors.Is(err, os.ErrExist) {
			err = nil
		}
	}
	return "", fmt.Errorf("cannot make a run directory: %w; name one that can be written to", err)
}
