package job

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/graphtrain/graphtrain/data"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/rundir"
	"github.com/graphtrain/graphtrain/internal/setting"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/models"
	"github.com/graphtrain/graphtrain/pretrained"
)

// usePretrained makes the pretrained model, if there is one, the job's model, and has the data prepared for it.
func (j *Job) usePretrained(ctx context.Context) error {
	s, c, o := &j.spec, &j.Config, &j.spec.Reading
	own, _ := s.definition(cmp.Or(s.Model, s.Models[0].Name))
	trunk, err := j.openPretrained(ctx, own.Head != nil)
	switch {
	case err != nil:
		return err
	case trunk == nil && c.Options["tune"] != "":
		return setting.Usagef("--tune needs --pretrained; to train only part of another model, use --freeze")
	case trunk == nil && c.Options["lora-rank"]+c.Options["lora-layers"] != "":
		return setting.Usagef("--lora-rank or --lora-layers needs --pretrained and --tune lora")
	case trunk == nil:
		o.Tokenization = cmp.Or(o.Tokenization, storedTokenization(c.Dir, c.InitFrom))
		return nil
	case s.Model != "" && own.Head == nil:
		return setting.Usagef("--pretrained brings its own model, so it cannot go with --model")
	}
	if report := o.Progress; report != nil {
		trunk.Progress = func(file string, done, total int64) { report("downloading "+file, done, total) }
	}
	tune := cmp.Or(c.Options["tune"], trunk.DefaultTune())
	if !slices.Contains([]string{pretrained.TuneHead, pretrained.TuneAll, pretrained.TuneLoRA}, tune) {
		return program.BadOption("tune", tune, "it must be head, all or lora")
	}
	others, frozen := s.Models, c.Freeze
	use := func(tune string) {
		definition := trunk.Definition(tune, own.Head)
		if own.Head != nil {
			definition.Name, definition.Options = own.Name, slices.Concat(own.Options, definition.Options)
		}
		s.Models, s.Model = slices.Concat([]gb.Definition{definition}, others), definition.Name
		c.Options["tune"], c.Pretrained, c.Freeze = tune, trunk, frozen
		if tune != pretrained.TuneAll && !slices.Contains(frozen, models.TrunkScope) {
			c.Freeze = append(frozen, models.TrunkScope)
		}
	}
	if c.Options["tune"] == "" {
		j.changeDefaultTune = use
	}
	use(tune)
	if o.Tokenization = trunk.Tokenization; o.Tokenization != nil {
		return nil
	}
	if o.ImageHeight != o.ImageWidth {
		return setting.Usagef("a pretrained model takes square images; give --image-size as one number")
	}
	if o.ImageHeight != 0 {
		o.Preprocessing, o.ImageHeight, o.ImageWidth = new(trunk.Preprocessing.WithSize(o.ImageHeight)), 0, 0
	}
	o.Preprocessing = cmp.Or(o.Preprocessing, &trunk.Preprocessing)
	o.CacheMB = cmp.Or(o.CacheMB, -1) // decoding an image costs little beside such a model
	return nil
}

// openPretrained prefers what a run has stored, so that resuming needs neither the network nor the cache,
// and stays with its revision. A run that --init-from names brings its model and its image size too.
func (j *Job) openPretrained(ctx context.Context, forOwnHead bool) (*pretrained.Model, error) {
	name := j.spec.Pretrained
	for _, dir := range []string{j.Config.Dir, j.Config.InitFrom} {
		run, err := rundir.Open(dir)
		if dir == "" || err != nil || run.Manifest.Pretrained == nil {
			continue
		}
		trunk, err := storedTrunk(run)
		if err != nil {
			return nil, err
		}
		source, unnamed := trunk.Source, name == "" && (j.spec.Model == "" || forOwnHead)
		if unnamed || name == source.String() || name == source.Name || name == source.Name+"@"+cmp.Or(source.Ref, "main") ||
			sameFolder(name, source.Name) {
			if trunk.Tokenization != nil && tensor.TokenizerFile(trunk.Tokenization) == nil {
				return pretrained.Open(ctx, source.String()) // the run's copy of the tokenizer is lost
			}
			return trunk, nil
		}
	}
	if name == "" {
		return nil, nil
	}
	return pretrained.Open(ctx, name)
}

// storedTrunk returns a run's pretrained model, with the preparation of the input that its weights were tuned with.
func storedTrunk(run *rundir.Dir) (*pretrained.Model, error) {
	var source pretrained.Source
	if err := json.Unmarshal(run.Manifest.Pretrained, &source); err != nil {
		return nil, fmt.Errorf("%s: run.json is damaged at \"pretrained\": %w; restore it from a copy", run.Path, err)
	}
	schema := run.Manifest.Data.Schema
	if schema != nil && schema.Version < tensor.WholeTables {
		dropUnheededSettings(&source)
	}
	trunk, err := pretrained.New(source)
	switch {
	case err != nil || schema == nil:
	case schema.Preprocessing != nil:
		trunk.Preprocessing = *schema.Preprocessing
	case schema.Tokenization != nil && trunk.Tokenization != nil:
		trunk.Tokenization = new(*schema.Tokenization)
		trunk.Tokenization.Columns = nil
	}
	return trunk, err
}

// storedTokenization returns that of the run whose weights a new run starts from, since they go by its ids.
func storedTokenization(logdir, initFrom string) *data.Tokenization {
	run, err := rundir.Open(initFrom)
	if initFrom == "" || rundir.IsRun(logdir) && logdir != "" || err != nil || run.Manifest.Data.Schema == nil {
		return nil
	}
	return run.Manifest.Data.Schema.Tokenization
}

func sameFolder(path, absolute string) bool {
	found, err := filepath.Abs(path)
	return err == nil && path != "" && found == absolute
}

// advise suggests a pretrained model where one from nothing is sure to do much worse.
func (j *Job) advise() {
	const many, smallestGrey = 20_000, 64
	s := j.Config.Train.Schema()
	image, hasImages := s.Field(tensor.ImageField)
	switch info, err := os.Stat(j.spec.Data); {
	case j.Config.Pretrained != nil || j.Config.InitFrom != "" || j.Config.Train.Len() >= many:
	case s.Tokenization != nil && !s.Tokenization.Language && s.Columns == nil:
		j.note("With this few texts, a pretrained model usually does better, if they are in English: add --pretrained " +
			models.TextFamilies()[0].Example)
	case hasImages && err == nil && info.IsDir() && len(image.Shape) == 3 && (image.Shape[2] == 3 || image.Shape[0] >= smallestGrey):
		j.note("With this few photos, a pretrained model usually does far better: add --pretrained " + models.Families()[0].Example)
	}
	if _, given := j.spec.Training.Options["bn-momentum"]; given {
		j.note("In a new run, --bn-momentum changes no result: batch norm's statistics are measured afresh.")
	}
}
