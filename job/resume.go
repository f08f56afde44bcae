package job

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/rundir"
	"github.com/graphtrain/graphtrain/internal/tensor"
)

// resume takes what the spec leaves alone from the run in its directory, so that the run goes on as it began.
// Where the spec asks for something else, the engine lists the differences.
func (j *Job) resume(context.Context) error {
	s, c := &j.spec, &j.Config
	run, err := rundir.Open(c.Dir)
	if c.Dir == "" || err != nil { // the engine says what is wrong with a directory that is no run
		return nil
	}
	m := run.Manifest
	_, offered := s.definition(m.Model)
	otherModel := s.Model != "" && s.Model != m.Model || s.Pretrained != "" && m.Pretrained == nil
	if !offered && m.Pretrained == nil || otherModel || m.Data.Origin == nil && s.Rows == nil {
		return nil
	}
	if s.Rows == nil && s.Data == "" && m.Data.Origin.Source == inMemory {
		return fmt.Errorf("%s was trained on rows in memory; to go on, give them again as Spec.Rows", run.Path)
	}
	if j.resumes = true; offered {
		s.Model = m.Model
	}
	for name, value := range m.GivenOptions() {
		if _, given := c.Options[name]; !given {
			c.Options[name] = value
		}
	}
	if err := c.Flags().All().Restore(m.Settings, m.MayDiffer(), s.Given); err != nil {
		return fmt.Errorf("%s: run.json is damaged at %w; restore it from a copy", run.Path, err)
	}
	if !slices.Contains(s.Given, "clip-norm") {
		c.ClipNorm = cmp.Or(c.ClipNorm, math.Inf(1))
	}
	return s.resumeReading(m.Data)
}

// resumeReading reads the data with the stored schema, unless the spec changes an option that went into it.
func (s *Spec) resumeReading(stored rundir.Data) error {
	options, given, unchanged := s.Reading, s.Reading, true
	if origin := stored.Origin; origin != nil {
		if s.Data != "" {
			s.Given = append(s.Given, "data")
		} else if s.Rows == nil {
			s.Data = origin.Source
		}
		var before data.Options
		text, err := json.Marshal(given) // which leaves out all that is zero
		err = cmp.Or(err, origin.DecodeOptions(&before), origin.DecodeOptions(&options), json.Unmarshal(text, &options))
		if err != nil {
			return err
		}
		options.EvalData = cmp.Or(given.EvalData, options.EvalData) // JSON may have changed its bytes
		unchanged = schemaOptions(before) == schemaOptions(options)
	}
	// A lost tokenizer is made again, with the rest of the schema.
	if schema := stored.Schema; unchanged && schema != nil && (schema.Tokenization == nil || tensor.TokenizerFile(schema.Tokenization) != nil) {
		options.Schema = schema
	}
	s.Reading = options
	return nil
}

// schemaOptions spells the options that a schema depends on.
func schemaOptions(o data.Options) string {
	if p := o.Preprocessing; p != nil && o.ImageHeight == p.Size {
		o.ImageHeight, o.ImageWidth = 0, 0
	}
	o.EvalData, o.CacheMB = "", 0
	text, _ := json.Marshal(o) // it has been through JSON
	return string(text)
}
