package job

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/rundir"
	"github.com/graphtrain/graphtrain/internal/setting"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/task"
)

// The built-in models that take the place of the first, which needs images, where the data has none.
const (
	imageModel    = "resnet"
	textModel     = "text"
	tableModel    = "tabular"
	languageModel = "gpt"
	denseModel    = "mlp"
	forecastModel = "forecast"
)

func (s *Spec) definition(name string) (gb.Definition, bool) {
	if i := slices.IndexFunc(s.Models, func(d gb.Definition) bool { return d.Name == name }); i >= 0 {
		return s.Models[i], true
	}
	return gb.Definition{}, false
}

// mayChoose reports whether the spec leaves the model open, and has that one to choose.
func (s *Spec) mayChoose(name string) bool {
	_, offered := s.definition(name)
	return offered && s.Model == "" && s.Models[0].Name == imageModel
}

// checkModel finds the mistakes that show without reading the data. A language model and its task each imply the other.
func (j *Job) checkModel(context.Context) error {
	s, language := &j.spec, task.Language.Name()
	if s.Reading.Task == language && s.mayChoose(languageModel) {
		s.Model = languageModel
	}
	if s.Reading.Horizon > 0 && s.mayChoose(forecastModel) {
		s.Model = forecastModel
	}
	model, ok := s.definition(cmp.Or(s.Model, s.Models[0].Name))
	switch {
	case !ok:
		return program.BadOption("model", s.Model, "it must be "+words.Or(s.modelsWith("")))
	case model.Build == nil:
		return setting.Usagef("%s is a head for a pretrained model; name one with --pretrained", model.Name)
	case model.Language && s.Reading.Task != "" && s.Reading.Task != language:
		return setting.Usagef("%s is a language model, so it cannot go with --task %s", model.Name, s.Reading.Task)
	case model.Language:
		s.Reading.Task = language
	case s.Reading.Task == language:
		return setting.Usagef("--task language needs a language model, such as gpt, and %s is none", model.Name)
	}
	err := j.checkOptions(model)
	if dense, _ := s.definition(denseModel); err != nil && s.mayChoose(denseModel) && j.checkOptions(dense) == nil {
		return nil
	}
	return err
}

// chooseModel picks the model for the training set, and fills in its recipe.
func (j *Job) chooseModel(context.Context) error {
	s, c, schema := &j.spec, &j.Config, j.Config.Train.Schema()
	_, hasImages := schema.Field(tensor.ImageField)
	needsDense := c.Options["hidden"] != "" || startsFromDense(c.InitFrom)
	for _, choice := range []struct {
		model, because string
		suits          bool
	}{
		{textModel, "has text", schema.Tokenization != nil && !needsDense},
		{tableModel, "is a table", schema.Columns != nil && !needsDense},
		{denseModel, "has no images", !hasImages},
	} {
		if choice.suits && s.mayChoose(choice.model) {
			s.Model = choice.model
			j.note(fmt.Sprintf("The data %s, so the model is %s.", choice.because, choice.model))
		}
	}
	model, _ := s.definition(cmp.Or(s.Model, s.Models[0].Name))
	j.Model, c.Name = model.Build, model.Name
	if t := schema.Tokenization; model.Name == textModel && t != nil && t.Shares == nil { // it is then a network, and not a linear model
		model.BatchSizeFor, model.Epochs = nil, func(examples int) int { return min(max((80_000+examples-1)/examples, 3), 20) }
	}
	if run, err := rundir.Open(c.InitFrom); c.InitFrom != "" && err == nil && run.Manifest.Model == model.Name {
		const rows = "term-rows" // which would otherwise follow the number of classes, so that no weight would fit
		if size, has := run.Manifest.Hyperparameters[rows]; has {
			c.Options[rows] = cmp.Or(c.Options[rows], size)
		}
	}
	if model.BatchSizeFor != nil {
		model.BatchSize = model.BatchSizeFor(c.Train.Len() / max(c.Accumulate, 1))
	}
	c.BatchSize, c.MaxBatchSize = cmp.Or(c.BatchSize, model.BatchSize), cmp.Or(c.MaxBatchSize, usualBatchSize)
	byDefault(j, "flip", &c.Augment.Flip, model.Flip)
	byDefault(j, "shift", &c.Augment.Shift, model.Shift)
	byDefault(j, "crop", &c.Augment.Crop, model.Crop)
	byDefault(j, "jitter", &c.Augment.Jitter, model.Jitter)
	if c.Epochs == 0 && model.Epochs != nil {
		c.Epochs = model.Epochs(c.Train.Len())
	}
	c.Epochs = cmp.Or(c.Epochs, usualEpochs)
	return j.checkOptions(model)
}

const usualBatchSize, usualEpochs = 128, 10

func byDefault[T any](j *Job, flag string, field *T, value T) {
	if !j.resumes && !slices.Contains(j.spec.Given, flag) {
		*field = value
	}
}

// startsFromDense takes any weights for those of mlp, unless they are a run's that says otherwise.
func startsFromDense(initFrom string) bool {
	run, err := rundir.Open(initFrom)
	return initFrom != "" && (err != nil || run.Manifest.Model != tableModel && run.Manifest.Model != textModel)
}

// checkOptions requires that an option of another model is not given, and that the model's own have the right types.
func (j *Job) checkOptions(model gb.Definition) error {
	for _, name := range slices.Sorted(maps.Keys(j.Config.Options)) {
		text := j.Config.Options[name]
		if value, ok := setting.DefaultOf(slices.Concat(model.Options, opt.Options()), name); ok {
			if _, err := setting.ParseLike(value, text); err != nil {
				return program.BadOption(name, text, err.Error())
			}
		} else if others := j.spec.modelsWith(name); others != nil {
			return program.BadOption(name, text, fmt.Sprintf("it is an option of %s, and the model is %s", words.Or(others), model.Name))
		}
	}
	return nil
}

// modelsWith names the models that have an option, or with "" all.
func (s *Spec) modelsWith(option string) (names []string) {
	for _, model := range s.Models {
		if _, ok := setting.DefaultOf(model.Options, option); ok || option == "" {
			names = append(names, model.Name)
		}
	}
	return names
}
