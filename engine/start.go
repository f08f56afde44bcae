package engine

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/machine"
	"github.com/graphtrain/graphtrain/internal/rundir"
)

// startingPoint is what is decided once, when a run begins, and holds however it is resumed.
type startingPoint struct {
	rundir.Recipe
	StructureVersion int
	// BatchSize and Precision are zero in a new run.
	BatchSize int
	Precision string
	// StockKernels keeps a run in bfloat16 if that is what "mixed" meant when it began.
	StockKernels bool
	// Hyperparameters and ClipNorm are those of a run that an earlier release began, whose defaults were others.
	Hyperparameters map[string]string
	ClipNorm        float64
	// Schema is the data's, with the scaling of the run that gave the first weights. It is nil if that changes nothing.
	Schema *data.Schema
}

// agreeOnStart has the chief look at the run directory and at InitFrom, which only it need reach.
func (r *Run) agreeOnStart() error {
	var failure error
	if r.group.Rank() == 0 {
		r.start, failure = r.findStart()
	}
	if err := r.fromChief(&r.start, failure); err != nil {
		return err
	}
	r.config = r.config.startingFrom(r.start)
	return nil
}

func (r *Run) findStart() (startingPoint, error) {
	c := r.config
	start := startingPoint{Recipe: rundir.Recipe{FirstEpochs: c.Epochs}, StructureVersion: rundir.StructureVersion}
	var stored *rundir.Manifest
	if c.Dir != "" {
		dir, err := rundir.Inspect(c.Dir)
		if err != nil {
			return start, err
		}
		stored = dir.Manifest
	}
	if stored != nil {
		start.FirstEpochs, start.BatchSize = stored.Recipe.FirstEpochs, stored.Settings.BatchSize()
		start.Precision = stored.Settings.Precision()
		start.StockKernels = start.Precision == "mixed" && strings.Contains(stored.Execution.Machine, "bfloat16")
		if stored.Structure.Version < rundir.StructureVersion {
			start.StructureVersion, start.Hyperparameters, start.ClipNorm = stored.Structure.Version, stored.Hyperparameters, stored.Settings.ClipNorm()
		}
	}
	switch {
	case c.Schema == nil:
	case stored != nil:
		start.Schema = withStoredScaling(*c.Schema, stored.Data.Schema, c.InitFrom != "")
	case c.InitFrom != "":
		// Whatever is wrong with the source is reported when its weights are read.
		if source, err := rundir.Open(c.InitFrom); err == nil && source.Manifest.Data.Schema != nil {
			start.Schema = withScalingOf(*c.Schema, *source.Manifest.Data.Schema)
		}
	}
	return start, nil
}

// withStoredScaling keeps the label's scale and floor as the run began. Its means are kept only if they were borrowed
// from another run, since others that differ show that the data has changed.
func withStoredScaling(schema data.Schema, stored *data.Schema, borrowed bool) *data.Schema {
	if stored == nil {
		return nil
	}
	schema.Fields = slices.Clone(schema.Fields)
	for i, f := range schema.Fields {
		if before, ok := stored.Field(f.Name); ok && slices.Equal(before.Shape, f.Shape) {
			if borrowed {
				f.Mean, f.Std = before.Mean, before.Std
			}
			f.NonNegative, f.LogUpTo = before.NonNegative, before.LogUpTo
			schema.Fields[i] = f
		}
	}
	return &schema
}

// startingFrom fills in the defaults that follow the data.
func (c Config) startingFrom(start startingPoint) Config {
	if start.Schema != nil && c.Schema != nil {
		start.Schema.Tokenization = c.Schema.Tokenization // its tokenizer does not travel between workers
	}
	c.Schema = cmp.Or(start.Schema, c.Schema)
	if c.BatchSize == 0 && c.MaxBatchSize > 0 && c.Train != nil {
		c.BatchSize = cmp.Or(start.BatchSize, fittedBatchSize(c.Train.Len()/c.Accumulate, c.MaxBatchSize))
	}
	if start.Hyperparameters != nil {
		options := maps.Clone(start.Hyperparameters)
		maps.Copy(options, c.Options)
		c.Options, c.ClipNorm = options, cmp.Or(c.ClipNorm, start.ClipNorm, math.Inf(1))
	}
	if c.Precision == machine.AutoPrecision {
		c.Precision = cmp.Or(start.Precision, c.Precision)
	}
	c.StockKernels = c.StockKernels || start.StockKernels
	c.BatchSize = cmp.Or(c.BatchSize, usualBatchSize)
	c.TotalSteps = cmp.Or(c.TotalSteps, c.Epochs*c.stepsPerEpoch())
	return c
}

// fittedBatchSize halves the batch until an epoch has enough steps to learn from.
func fittedBatchSize(examples, largest int) int {
	const fewestSteps, smallest = 64, 8 // batch norm needs a few examples
	size := largest
	for size/2 >= smallest && examples < fewestSteps*size {
		size /= 2
	}
	return size
}

// fromChief gives every worker the chief's value, or its failure.
func (r *Run) fromChief(value any, failure error) error {
	if r.group.Size() == 1 {
		return failure
	}
	word := struct {
		Failure string
		Value   any
	}{Value: value}
	if failure != nil {
		word.Failure = failure.Error()
	}
	message, err := json.Marshal(word)
	if err == nil {
		message, err = r.group.Broadcast(message)
	}
	if err = cmp.Or(failure, err); err != nil {
		return err
	}
	if err := json.Unmarshal(message, &word); err != nil {
		return fmt.Errorf("the chief runs another version of graphtrain; give all workers the same: %w", err)
	}
	if word.Failure != "" {
		return errors.New("the chief cannot start: " + word.Failure)
	}
	return nil
}
