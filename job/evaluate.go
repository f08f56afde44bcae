package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/internal/rundir"
	"github.com/graphtrain/graphtrain/task"
)

// OpenTestSet reads labelled examples for [Model.Evaluate]: the test split of source, or all of it if it has none.
// With an empty source, they are the run's own test set. The caller closes the set, whose examples are its Eval.
func (m *Model) OpenTestSet(ctx context.Context, source string, options data.Options) (*data.Set, error) {
	if m.published != nil {
		return m.openPublishedTestSet(ctx, source, options)
	}
	run, err := m.run("evaluate")
	if err != nil {
		return nil, err
	}
	stored := run.Manifest.Data
	if stored.Schema == nil {
		return nil, fmt.Errorf("%s does not say how to read files for it, since its loop was given no data set or schema; "+
			"evaluate it from Go, with engine.Load", run.Path)
	}
	if source == "" {
		return m.openOwnTestSet(ctx, run, options)
	}
	set, err := data.OpenEval(ctx, source, *stored.Schema, options)
	if err != nil {
		return nil, err
	}
	holdsBothSplits := (stored.EvalExamples > 0 || stored.Folds > 0) && set.Eval.Len() == stored.TrainExamples+stored.EvalExamples
	if holdsBothSplits && stored.Origin != nil && absoluteSource(source) == absoluteSource(stored.Origin.Source) {
		_ = set.Close() // the test split of the run's own data is the share that the run held out
		return m.openOwnTestSet(ctx, run, options)
	}
	if m.note(set.Notes...); holdsBothSplits {
		m.note("warning: this data is as large as the run's own; if it holds the training examples, " +
			"the figures flatter the model, and without --data only held-out examples count")
	}
	return set, nil
}

// Evaluation is what a model scored on some examples.
type Evaluation struct {
	*engine.Evaluation
	// Source holds the examples, in the order of the Outcomes.
	Source data.Source
	schema *data.Schema
}

// Evaluate runs the model over every example once.
func (m *Model) Evaluate(ctx context.Context, source data.Source) (*Evaluation, error) {
	if folded, ok := source.(foldedSource); ok {
		return m.evaluateFolds(folded)
	}
	e, err := m.Trained.Evaluate(ctx, source)
	if err != nil {
		return nil, err
	}
	schema := cmp.Or(m.Trained.Info().Schema, new(source.Schema()))
	if _, recorded := e.Values["accuracy"]; !recorded && e.Confusion != nil {
		e.Values["accuracy"] = e.ByClass.Total().Recall()
	}
	return &Evaluation{e, source, schema}, nil
}

// foldedSource stands for the held-out examples of a run whose own model has learned from all of them.
type foldedSource struct {
	data.Source
	run *rundir.Dir
}

// evaluateFolds gives what the folds' models scored, which the run has stored.
func (m *Model) evaluateFolds(source foldedSource) (*Evaluation, error) {
	info, stored := m.Trained.Info(), source.run.Manifest
	saved, err := source.run.ReadCheckpoint(info.Checkpoint, nil)
	v, other := source.run.ReadValidation()
	fingerprint, third := data.Fingerprint(source.Source)
	switch err = cmp.Or(err, other, third); {
	case err != nil:
		return nil, err
	case v == nil || len(v.Folds) < stored.Data.Folds || saved.Loop.Eval == nil && v.StoppedAt != saved.Loop.Step:
		return nil, fmt.Errorf("%s has no scores from its folds yet; finish the run, or name a test set with --data", info.Dir)
	case fingerprint != stored.Data.TrainFingerprint:
		return nil, fmt.Errorf("the data of %s has changed since it was trained; name a test set with --data", info.Dir)
	}
	m.note("The final model has learned from every example, so these scores come from the models that held some out.")
	e, examples := &engine.Evaluation{Values: map[string]float64{}}, []int(nil)
	for tag, value := range saved.Loop.Eval {
		e.Values[tag] = float64(value)
	}
	if saved.Loop.Eval == nil {
		e.Values = v.Mean(1)
	}
	for _, fold := range v.Folds {
		examples = append(examples, fold.Examples...)
		for i := 0; i < len(fold.Outcomes) && saved.Loop.Step == cmp.Or(v.StoppedAt, v.Length.TotalSteps); i++ {
			e.Outcomes = append(e.Outcomes, task.Outcome(fold.Outcomes[i]))
		}
	}
	if e.Examples = len(examples); e.Outcomes != nil && info.Schema.Forecast != nil {
		task.Adjust(e.Outcomes)
		e.Values = withForecastScores(e.Values, e.Outcomes)
	} else if e.Outcomes != nil {
		task.Temper(info.Schema, e.Outcomes, source.run.Temperature(info.Checkpoint))
		scores := task.Of(info.Schema).Score(info.Schema, e.Outcomes)
		e.Classes, e.ByClass, e.Confusion = info.Schema.Classes, scores.ByClass, scores.Confusion
	}
	return &Evaluation{e, data.Subset(source.Source, examples), info.Schema}, nil
}

// Mistakes returns the indices of the examples that the model got wrong, the worst first.
func (e *Evaluation) Mistakes() ([]int, error) {
	if e.Outcomes == nil {
		return nil, errors.New(`--mistakes needs a label and the model's answer for each example: an output "classes", ` +
			`"probabilities" or "logits", or "values" in the label's units. Folds keep those of their last epoch alone`)
	}
	wrong := []int{}
	for example, o := range e.Outcomes {
		if o.Badness() > 0 {
			wrong = append(wrong, example)
		}
	}
	slices.SortStableFunc(wrong, func(a, b int) int { return cmp.Compare(e.Outcomes[b].Badness(), e.Outcomes[a].Badness()) })
	return wrong, nil
}

// Describe gives an example's name, then its truth and the model's guess, and last its text, if it has one.
func (e *Evaluation) Describe(example int, format task.Format) task.Record {
	input := task.NewRecord("input", data.Name(e.Source, example))
	record := append(input, task.Of(e.schema).Mistake(e.schema, e.Outcomes[example], format)...)
	text, err := data.Text(e.Source, example)
	if err != nil {
		return record
	}
	if format == task.Table {
		const mostInTable = 80
		runes := []rune(strings.Join(strings.Fields(text), " "))
		if text = string(runes); len(runes) > mostInTable {
			text = string(runes[:mostInTable]) + "..."
		}
	}
	return record.With("text", text)
}

// openOwnTestSet repeats the run's own call of data.Open, which holds out the same examples.
func (m *Model) openOwnTestSet(ctx context.Context, run *rundir.Dir, given data.Options) (*data.Set, error) {
	stored := run.Manifest.Data
	if stored.Origin == nil || stored.Origin.Source == inMemory {
		return nil, fmt.Errorf("%s does not record where its test set came from, since a Go program supplied the data; "+
			"name the examples with --data", run.Path)
	}
	var options data.Options
	if err := stored.Origin.DecodeOptions(&options); err != nil {
		return nil, fmt.Errorf("%s: %w; name the examples with --data", run.Path, err)
	}
	if options.EvalSplit < 0 && stored.EvalExamples == 0 {
		return nil, fmt.Errorf("%s was trained on every example (--eval-split 0), so it has no test set; name one with --data",
			run.Path)
	}
	options.Schema, options.Progress, options.CacheMB = stored.Schema, given.Progress, cmp.Or(given.CacheMB, options.CacheMB)
	options.Label, options.Input = cmp.Or(given.Label, options.Label), cmp.Or(given.Input, options.Input)
	options.Decimal, options.SkipBad = cmp.Or(given.Decimal, options.Decimal), given.SkipBad || options.SkipBad
	options.Images, options.EvalData = cmp.Or(given.Images, shortPath(options.Images)), shortPath(options.EvalData)
	options.Ignore = append(options.Ignore, given.Ignore...)
	set, err := data.Open(ctx, shortPath(stored.Origin.Source), options)
	if err != nil && ctx.Err() == nil {
		return nil, fmt.Errorf("cannot open the run's own test set; if it has moved, name it with --data, "+
			"or repeat the training command with its new path: %w", err)
	} else if err != nil {
		return nil, err
	}
	for i, note := range set.Notes { // training has said how the data is read and split
		if i == 0 || strings.HasPrefix(note, "warning: ") {
			m.note(note)
		}
	}
	if set.Folds != nil {
		set.Eval = foldedSource{set.Train, run}
		return set, nil
	} else if set.Eval == nil {
		_ = set.Close()
		return nil, fmt.Errorf("the test set of %s is no longer with its data; name the examples with --data", run.Path)
	}
	fingerprint, err := data.Fingerprint(set.Eval)
	if err != nil {
		_ = set.Close()
		return nil, err
	}
	if stored.EvalFingerprint != "" && fingerprint != stored.EvalFingerprint {
		m.note(fmt.Sprintf("warning: the test set has changed since the run was trained (%d examples then, %d now), "+
			"so the figures will differ "+
			"from the run's own; a share that is held out may now include training examples", stored.EvalExamples, set.Eval.Len()))
	}
	return set, nil
}
