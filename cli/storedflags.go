package cli

import (
	"cmp"
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"

	"github.com/spf13/pflag"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/rundir"
)

// applyStoredRun fills the flags that nothing else has set from the run in --logdir, so that the run goes on as it began.
func (a *app) applyStoredRun(flags *pflag.FlagSet, step *stepFlags) error {
	run, err := rundir.Open(step.config.Dir)
	if step.config.Dir == "" || err != nil { // the engine says what is wrong with a directory that is no run
		return nil
	}
	m := run.Manifest
	stored := m.Flags()
	_, offered := step.model.named(m.Model)
	if m.Pretrained != nil {
		offered = true
		delete(stored, "model")
	}
	otherModel := (flags.Changed("model") && step.model.name != m.Model) || (step.pretrained.name != "" && m.Pretrained == nil)
	if !offered || otherModel || m.Data.Origin == nil {
		return nil // another program's run, or another model's: the engine lists the differences
	}
	for _, name := range slices.Sorted(maps.Keys(stored)) {
		if flag := flags.Lookup(name); flag != nil {
			if err := a.fill(flags, flag, stored[name], filepath.Join(run.Path, "run.json")); err != nil {
				return usageError{err}
			}
		}
	}
	if !flags.Changed("data") {
		step.data.source = m.Data.Origin.Source
	}
	return a.applyStoredOptions(m, &step.data.options)
}

// applyStoredOptions keeps the options that were given, which are those that are not zero.
func (a *app) applyStoredOptions(m *rundir.Manifest, given *data.Options) error {
	var options data.Options
	if err := m.Data.Origin.DecodeOptions(&options); err != nil {
		return err
	}
	text, err := json.Marshal(given)
	err = cmp.Or(err, json.Unmarshal(text, &options))
	options.Resumed, options.EvalData = m.Data.Schema, cmp.Or(given.EvalData, options.EvalData) // JSON may have changed its bytes
	*given = options
	return err
}
