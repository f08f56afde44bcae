package cli

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/internal/setting"
	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/job"
	"github.com/graphtrain/graphtrain/pretrained"
)

var optionName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_.-]*$`)

// checkDefinitions finds the mistakes of a program that calls Main.
func checkDefinitions(models []gb.Definition) error {
	if len(models) == 0 {
		return errors.New("cli.Main needs at least one model")
	}
	var reserved []string
	bare := newApp("train", []gb.Definition{{Name: "bare"}}, nil, nil)
	for _, cmd := range []*cobra.Command{bare.newRootCommand(), bare.newBenchCommand(), bare.newGraphCommand()} {
		reserved = append(reserved, flagNames(cmd)...)
	}
	reserved = slices.DeleteFunc(reserved, func(name string) bool { _, shared := setting.DefaultOf(opt.Options(), name); return shared })
	for i, model := range models {
		switch {
		case model.Name == "" || (model.Build == nil) == (model.Head == nil):
			return fmt.Errorf("model %d of cli.Main needs a Name and a Build function, or else a Head", i+1)
		case slices.ContainsFunc(models[:i], func(m gb.Definition) bool { return m.Name == model.Name }):
			return fmt.Errorf("two models of cli.Main are named %q; rename one", model.Name)
		}
		for _, option := range model.Options {
			name, _, _ := option.Flag()
			if !optionName.MatchString(name) {
				return fmt.Errorf("the model %s has an option named %q; a flag's name has only letters, digits and hyphens",
					model.Name, name)
			}
			if slices.Contains(reserved, name) {
				return fmt.Errorf("the model %s has an option named %q, but --%s is one of the command line's own flags; rename it",
					model.Name, name, name)
			}
		}
	}
	return nil
}

// specFlags are the flags that make a job's Spec. Training, bench and graph share them.
type specFlags struct {
	spec job.Spec
	data dataFlags
}

// register adds the flags that decide what one step does.
func (f *specFlags) register(cmd *cobra.Command, models []gb.Definition) {
	settings := f.spec.Training.Flags()
	f.registerModel(cmd, models)
	group(cmd, "Step", settings["Step"].Register)
	group(cmd, "Data", f.data.register)
	group(cmd, "Hardware", settings["Hardware"].Register)
}

// open makes the job that the flags ask for.
func (f *specFlags) open(cmd *cobra.Command, note func(string)) (*job.Job, error) {
	spec := f.spec
	spec.Data, spec.Reading, spec.Training.OnNote = f.data.source, f.data.options, note
	spec.Reading.Progress = slowWorkReporter(cmd.ErrOrStderr())
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			spec.Given = append(spec.Given, flag.Name)
		}
	})
	// An unset shell variable must not quietly train on the sample, or start a run that cannot be found again.
	for name, value := range map[string]string{"logdir": spec.Training.Dir, "data": spec.Data, "pretrained": spec.Pretrained} {
		if value == "" && slices.Contains(spec.Given, name) && (spec.Rows == nil || name == "pretrained") {
			return nil, setting.Usagef("--%s is empty; give a path, or leave it out", name)
		}
	}
	if !cmd.Flags().Changed("model") {
		spec.Model = ""
	}
	return job.Open(cmd.Context(), spec)
}

func (f *specFlags) registerModel(cmd *cobra.Command, models []gb.Definition) {
	f.spec.Models, f.spec.Training.Options = models, map[string]string{}
	var names []string
	for _, model := range models {
		names = append(names, model.Name)
	}
	group(cmd, "Model", func(*pflag.FlagSet) {
		flags := cmd.Flags()
		flag := flags.VarPF(setting.Choice(&f.spec.Model, names...), "model", "", words.Or(names))
		if slices.Contains(names, "tabular") || slices.Contains(names, "text") {
			flag.DefValue, flag.Usage = "", flag.Usage+" (default: the one that suits the data)"
		}
		for _, model := range models {
			f.addOptions(flags, model.Options)
		}
	})
	group(cmd, "Optimizer (defaults come from the model)", func(*pflag.FlagSet) { f.addOptions(cmd.Flags(), opt.Options()) })
	group(cmd, "Pretrained model", func(flags *pflag.FlagSet) {
		flags.Var(setting.Path(&f.spec.Pretrained), "pretrained",
			"fine-tune this model of images or text: a Hugging Face `name`, with an optional @revision, or a folder")
		flags.Var(setting.Text(&f.spec.Tune).Offering(pretrained.TuneHead, pretrained.TuneAll, pretrained.TuneLoRA), "tune",
			"with --pretrained: head for the new last layer alone, all, or lora for small adapters (default: the `way` that suits the model)")
		f.addOptions(flags, []gb.Flag{
			gb.Option[int]{Name: "lora-rank", Usage: "the size of each adapter (default 8)"},
			gb.Option[string]{Name: "lora-layers", Usage: "which layers of a language model get adapters: all or query-value (default all)"},
		})
	})
}

func (f *specFlags) addOptions(flags *pflag.FlagSet, options []gb.Flag) {
	for _, option := range options {
		name, value, usage := option.Flag()
		kind := optionKind(value)
		if flag := flags.Lookup(name); flag != nil {
			if shared, ok := flag.Value.(*setting.Value); ok && shared.Kind != kind {
				shared.Kind, flag.NoOptDefVal = "VALUE", ""
			}
			continue
		}
		flag := flags.VarPF(&setting.Value{Kind: kind, Format: func() string { return f.spec.Training.Options[name] }, Parse: func(text string) error {
			f.spec.Training.Options[name] = text
			return nil
		}}, name, "", strings.TrimSpace(usage+f.describeDefaults(name)))
		if kind == "bool" {
			flag.NoOptDefVal = "true"
		}
	}
}

const textOption = "TEXT"

func optionKind(value any) string {
	switch value.(type) {
	case int:
		return "N"
	case float64:
		return "X"
	case bool:
		return "bool"
	}
	return textOption
}

// describeDefaults gives, for example, " (resnet, vgg-center: 16; cnn: 32)".
func (f *specFlags) describeDefaults(name string) string {
	var values, parts []string
	users := map[string][]string{}
	for _, model := range f.spec.Models {
		if value, ok := setting.DefaultOf(model.Options, name); ok {
			text := fmt.Sprint(value)
			if users[text] == nil {
				values = append(values, text)
			}
			users[text] = append(users[text], model.Name)
		}
	}
	if len(values) == 0 {
		return ""
	}
	if len(users[values[0]]) == len(f.spec.Models) {
		return " (default " + values[0] + ")"
	}
	for _, value := range values {
		parts = append(parts, strings.Join(users[value], ", ")+": "+value)
	}
	return " (" + strings.Join(parts, "; ") + ")"
}
