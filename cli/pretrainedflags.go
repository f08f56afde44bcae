package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/graphtrain/graphtrain/data"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/internal/rundir"
	"github.com/graphtrain/graphtrain/internal/setting"
	"github.com/graphtrain/graphtrain/models"
	"github.com/graphtrain/graphtrain/pretrained"
)

// pretrainedFlags are --pretrained and --tune.
type pretrainedFlags struct{ name, tune string }

func (f *pretrainedFlags) register(flags *pflag.FlagSet) {
	flags.Var(setting.Path(&f.name), "pretrained",
		"fine-tune this image model: a Hugging Face `name`, with an optional @revision, or a folder")
	tune := setting.Choice(&f.tune, pretrained.TuneHead, pretrained.TuneAll)
	f.tune = ""
	flags.Var(tune, "tune", "with --pretrained: head for the new last layer alone, or all (default: all for a ResNet, else head)")
}

// usePretrained makes the pretrained model, if there is one, the run's model, and has the data prepared for it.
func (a *app) usePretrained(cmd *cobra.Command, f *stepFlags) error {
	trunk, err := openPretrained(cmd, f)
	switch {
	case err != nil:
		return err
	case trunk == nil && f.pretrained.tune != "":
		return usageErrorf("%s needs --pretrained; to train only part of another model, use --freeze", a.describeFlag("tune"))
	case trunk == nil:
		return nil
	case cmd.Flags().Changed("model"):
		return usageErrorf("--pretrained brings its own model, so it cannot go with %s", a.describeFlag("model"))
	}
	report := slowWorkReporter(cmd.ErrOrStderr())
	trunk.Progress = func(file string, done, total int64) { report("downloading "+file, done, total) }
	tune := cmp.Or(f.pretrained.tune, trunk.DefaultTune())
	definition := trunk.Definition(tune)
	f.model.models, f.model.name = slices.Concat([]gb.Definition{definition}, f.model.models), definition.Name
	f.model.given["tune"], f.config.Pretrained = tune, trunk
	if tune == pretrained.TuneHead && !slices.Contains(f.config.Freeze, models.TrunkScope) {
		f.config.Freeze = append(f.config.Freeze, models.TrunkScope)
	}

	o := &f.data.options
	if o.ImageHeight != o.ImageWidth {
		return usageErrorf("a pretrained model takes square images; give %s as one number", a.describeFlag("image-size"))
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
func openPretrained(cmd *cobra.Command, f *stepFlags) (*pretrained.Model, error) {
	name := f.pretrained.name
	for _, dir := range []string{f.config.Dir, f.config.InitFrom} {
		run, err := rundir.Open(dir)
		if dir == "" || err != nil || run.Manifest.Pretrained == nil {
			continue
		}
		var source pretrained.Source
		if err := json.Unmarshal(run.Manifest.Pretrained, &source); err != nil {
			return nil, fmt.Errorf("%s: run.json is damaged at \"pretrained\": %w; restore it from a copy", dir, err)
		}
		unnamed := name == "" && !cmd.Flags().Changed("model")
		if unnamed || name == source.String() || name == source.Name || name == source.Name+"@"+cmp.Or(source.Ref, "main") ||
			sameFolder(name, source.Name) {
			trunk, err := pretrained.New(source)
			if schema := run.Manifest.Data.Schema; err == nil && schema != nil && schema.Preprocessing != nil {
				trunk.Preprocessing = *schema.Preprocessing // its weights were tuned at that size
			}
			return trunk, err
		}
	}
	if name == "" {
		return nil, nil
	}
	return pretrained.Open(cmd.Context(), name)
}

func sameFolder(path, absolute string) bool {
	found, err := filepath.Abs(path)
	return err == nil && path != "" && found == absolute
}

// pretrainedAdvice suggests the flag where a model from nothing is sure to do much worse.
func pretrainedAdvice(source string, train data.Source) string {
	const manyPhotos, smallestGrey = 20_000, 64
	image, ok := train.Schema().Field("image")
	info, err := os.Stat(source)
	if !ok || err != nil || !info.IsDir() || train.Len() >= manyPhotos || len(image.Shape) != 3 ||
		(image.Shape[2] != 3 && image.Shape[0] < smallestGrey) {
		return ""
	}
	return "With this few photos, a pretrained model usually does far better: add --pretrained " + models.Families()[0].Example
}
