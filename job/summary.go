package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/internal/rundir"
	"github.com/graphtrain/graphtrain/summaries"
)

const statusDamaged = "damaged"

// runSummary is how far a stored run has come, and what it has scored.
type runSummary struct {
	path, status string
	manifest     *rundir.Manifest
	loop         rundir.Loop
	warnings     []string
}

// findRunDirs lists each run under the roots once, at any depth and through symbolic links.
func findRunDirs(roots []string) (runs []string, unreadable error) {
	runsUnder := map[string]int{} // by real path
	var walk func(dir string) int
	walk = func(dir string) (found int) {
		target, err := filepath.Abs(dir)
		if err == nil {
			target, err = filepath.EvalSymlinks(target)
		}
		if found, seen := runsUnder[target]; seen || err != nil {
			return found
		}
		runsUnder[target] = 0
		defer func() { runsUnder[target] = found }()
		if rundir.IsRun(dir) {
			runs = append(runs, filepath.Clean(dir))
			return 1
		}
		entries, err := os.ReadDir(dir)
		if errors.Is(err, fs.ErrPermission) {
			unreadable = errors.Join(unreadable, err)
		}
		for _, entry := range entries {
			if !entry.Type().IsRegular() && entry.Name() != "lost+found" {
				found += walk(filepath.Join(dir, entry.Name()))
			}
		}
		return found
	}
	for _, root := range roots {
		info, err := os.Stat(root)
		// A shell pattern such as runs/* also brings the logs that lie beside the runs.
		if err == nil && walk(root) == 0 && (info.IsDir() || len(roots) == 1) {
			err = fmt.Errorf("%s holds no run; give a directory that training wrote to, or one above it", root)
		}
		unreadable = errors.Join(unreadable, err)
	}
	if len(runs) == 0 && unreadable == nil {
		unreadable = errors.New("these are files; give a directory that training wrote to, or one above it")
	}
	return runs, unreadable
}

// summarizeRun reads the last checkpoint's state, or the curves if there is none. With an error, the run is damaged.
func summarizeRun(ctx context.Context, path string) (runSummary, error) {
	run := runSummary{path: path, status: statusDamaged, manifest: &rundir.Manifest{}}
	dir, err := rundir.Open(path)
	if err != nil {
		return run, err
	}
	run.manifest = dir.Manifest
	training := dir.IsTraining() // first, or a run that ends just now would seem to have been cut short
	if last, err := dir.ReadCheckpoint("last", nil); err == nil {
		run.loop, run.warnings = last.Loop, last.Warnings
	} else {
		run.readCurves(ctx)
		if !errors.Is(err, rundir.ErrNoCheckpoint) || run.loop.Epoch > 0 && !training {
			run.warnings = append(run.warnings, path+" has no checkpoint that can be read, so its scores come from its curves")
		}
	}
	switch length := run.manifest.Length; {
	case training:
		run.status = "training"
	case run.loop.StoppedEarly:
		run.status = "stopped early"
	case length.Epochs > 0 && run.loop.Epoch >= length.Epochs,
		length.Epochs == 0 && length.TotalSteps > 0 && run.loop.Step >= length.TotalSteps:
		run.status = "finished"
	default:
		run.status = "unfinished"
	}
	return run, nil
}

// readCurves fills in what the curves by epoch tell of the loop's state.
func (r *runSummary) readCurves(ctx context.Context) {
	_, err := os.Stat(filepath.Join(r.path, "epochs", "eval"))
	r.loop.JudgedByEval = err == nil
	byEpoch := map[int]map[string]rundir.Number{}
	for p, err := range summaries.Scalars(ctx, filepath.Join(r.path, "epochs"), summaries.Query{}) {
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			r.warnings = append(r.warnings, err.Error())
		}
		epoch := int(p.Step)
		if r.loop.Epoch = max(r.loop.Epoch, epoch); err == nil && (p.Run == "eval") == r.hasTestSet() {
			if byEpoch[epoch] == nil {
				byEpoch[epoch] = map[string]rundir.Number{}
			}
			byEpoch[epoch][strings.TrimPrefix(p.Tag, "epoch/")] = rundir.Number(p.Value)
		}
	}
	for _, epoch := range slices.Sorted(maps.Keys(byEpoch)) {
		r.loop.Train, r.loop.Eval = byEpoch[epoch], byEpoch[epoch] // only the one that lastValues picks is read
		value, known := r.last(r.tag())
		next, best := &rundir.Best{Value: value, Epoch: epoch, Loss: byEpoch[epoch]["loss"]}, r.loop.Best
		switch {
		case !known || math.IsNaN(float64(value)):
		case best == nil, value != best.Value && (value < best.Value) == r.minimises():
			r.loop.Best = next
		case value == best.Value && next.Loss < best.Loss: // as training breaks a tie
			r.loop.Best = next
		}
	}
}

func (r runSummary) minimises() bool { return strings.HasPrefix(r.manifest.Settings.Monitor(), "min:") }

// tag names the monitored value.
func (r runSummary) tag() string {
	_, tag, _ := strings.Cut(r.manifest.Settings.Monitor(), ":")
	return tag
}

func (r runSummary) hasTestSet() bool {
	return r.manifest.Data.EvalExamples > 0 || r.manifest.Data.Folds > 0 || r.loop.JudgedByEval
}

// split names the examples that the scores are for.
func (r runSummary) split() string {
	switch {
	case r.status == statusDamaged:
		return ""
	case r.hasTestSet():
		return "test"
	}
	return "train"
}

func (r runSummary) scoredOn() string {
	return cmp.Or(r.manifest.Data.ScoredOn, r.manifest.Data.EvalFingerprint, r.manifest.Data.TrainFingerprint)
}

func (r runSummary) lastValues() map[string]rundir.Number {
	if r.hasTestSet() {
		return r.loop.Eval
	}
	return r.loop.Train
}

func (r runSummary) last(tag string) (value rundir.Number, known bool) {
	value, known = r.lastValues()[tag]
	return value, known
}

// BestEpoch returns the epoch of a run's best checkpoint, or 0, and whether a test set picked it.
func BestEpoch(ctx context.Context, dir string) (epoch int, byTestSet bool) {
	run, err := summarizeRun(ctx, dir)
	if err != nil || run.loop.Best == nil {
		return 0, false
	}
	return run.loop.Best.Epoch, run.hasTestSet()
}
