// Package job does what the command `train` does, as a library.
//
// [Train] goes from a file, or from rows in memory, to a run: it chooses the task, the model and the recipe, trains,
// and judges the result. [Load] puts a run to use. Errors and notes name settings by their flags, as --batch-size.
package job

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/task"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/models"
)

// Spec says what to train. Data or Rows is enough: all else has the command's defaults.
//
// If Dir holds a run, that run goes on, with its stored settings wherever the Spec leaves them alone.
type Spec struct {
	// Data is a file, a folder or a name, as for [data.Open].
	Data string
	// Rows are examples in memory, in place of Data: a slice of structs or of maps, or [Texts], or [MadeUp].
	// A struct's columns are its exported fields, by their json tags if they have any.
	Rows any
	// Label names the column to predict, and Dir the run directory. They are short for Reading.Label and Training.Dir.
	Label, Dir string

	// Model names one of Models, which are [models.All] by default. Without it, the data decides.
	Model  string
	Models []gb.Definition
	// Pretrained is a Hugging Face name or a folder. Tune is "head", "all" or "lora"; the default suits that model.
	Pretrained, Tune string

	// Reading and Training hold every other setting. The job fills in the data sets, the name and the recipe.
	Reading  data.Options
	Training engine.Config
	// Given names the flags of the settings that hold even though they are zero, such as "flip" to turn flipping off.
	Given []string
}

// Texts are Rows that have a text and a label each.
type Texts struct{ Texts, Labels []string }

// Job is a Spec with its data open and every choice made.
type Job struct {
	// Model and Config are what the engine gets. They may be changed before Train.
	Model  gb.Model
	Config engine.Config
	// OnStart, if set, is called before the first step.
	OnStart func(engine.Status)

	spec                Spec
	set                 *data.Set
	resumes             bool
	notes, dataWarnings []string
	// changeDefaultTune is nil unless there is a pretrained model, and the spec leaves its tuning open.
	changeDefaultTune func(tune string)
}

// Train trains a model, or resumes its run. When ctx ends, it writes a checkpoint and returns ctx's error.
func Train(ctx context.Context, spec Spec) (*Result, error) {
	j, err := Open(ctx, spec)
	if err != nil {
		return nil, err
	}
	defer j.Close()
	return j.Train(ctx)
}

// Open reads the data and makes the choices, but writes nothing. The caller closes the job.
func Open(ctx context.Context, spec Spec) (*Job, error) {
	j := &Job{Config: spec.Training, spec: spec}
	c, s := &j.Config, &j.spec
	c.Dir, s.Reading.Label, c.OnNote = cmp.Or(s.Dir, c.Dir), cmp.Or(s.Label, s.Reading.Label), j.note
	c.Options, c.Freeze = map[string]string{}, slices.Clone(c.Freeze)
	maps.Copy(c.Options, s.Training.Options)
	s.Given = slices.Concat(s.Given, c.Flags().All().Differing(new(engine.Config).Flags().All()))
	if s.Models == nil {
		s.Models = models.All()
	}
	if s.Tune != "" {
		c.Options["tune"] = s.Tune
	}
	for _, step := range []func(context.Context) error{j.resume, j.usePretrained, j.checkModel, j.openData, j.suitTagging, j.chooseModel, j.limitTaggingBatch} {
		if err := step(ctx); err != nil {
			return nil, errors.Join(err, j.Close())
		}
	}
	return j, nil
}

// Close frees the data.
func (j *Job) Close() error { return j.set.Close() }

// Train runs the loop. The result is nil only if training could not begin.
func (j *Job) Train(ctx context.Context) (*Result, error) {
	j.advise()
	j.suggestForecast()
	run, err := engine.OpenWith(ctx, j.Model, j.Config)
	if err != nil {
		return nil, err
	}
	defer run.Close() // if a callback panics
	first := run.Status()
	if err := j.keepRecent(first); err != nil {
		return nil, err
	}
	if j.OnStart != nil {
		j.OnStart(first)
	}
	var held *engine.HeldOut
	if err = run.Train(ctx); err == nil {
		held, err = j.calibrate(ctx, run)
	}
	if closing := run.Close(); closing != nil && errors.Is(err, context.Canceled) {
		err = closing // a stop that was not saved is a failure
	} else if closing != nil {
		err = errors.Join(err, closing)
	}
	result := &Result{Status: run.Status()}
	if err == nil && result.Worker == 0 && (result.Finished || result.Step > first.Step) { // else the scores are an earlier step's
		err = j.judge(context.WithoutCancel(ctx), result, held)
	}
	result.Notes, result.Warnings = j.notes, append(j.dataWarnings, result.Warnings...)
	return result, err
}

// calibrate fits a finished classifier's probabilities to the held-out examples.
func (j *Job) calibrate(ctx context.Context, run *engine.Run) (*engine.HeldOut, error) {
	held, err := run.HeldOut(ctx)
	if held == nil || !run.Status().Finished {
		return held, err
	}
	if j.Config.Train.Schema().Forecast != nil {
		return held, j.adjustForecast(run, held)
	}
	if temperature := task.FitTemperature(new(j.Config.Train.Schema()), held.Outcomes); temperature != 1 {
		err = run.Calibrate(temperature)
	}
	return held, err
}

func (j *Job) note(text string) {
	j.notes = append(j.notes, text)
	tell(j.spec.Training.OnNote, text)
}

// tell logs a warning that would otherwise reach no one.
func tell(onNote func(string), text string) {
	if onNote != nil {
		onNote(text)
	} else if warning, ok := strings.CutPrefix(text, "warning: "); ok {
		slog.Warn("graphtrain: " + warning)
	}
}
