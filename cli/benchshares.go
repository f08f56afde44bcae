package cli

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/internal/events"
	"github.com/graphtrain/graphtrain/internal/pb"
)

const tracedSteps = 5

// benchShares are fractions of a step's time. Each part is timed alone, since the difference between two
// whole runs would drown in their noise. So they count as if nothing overlapped with the step.
type benchShares struct {
	// Input is reading, shuffling, augmenting and batching, by one reader.
	Input float64 `json:"input"`
	// Summaries is the summary ops, and writing a step's event.
	Summaries float64 `json:"summaries"`
}

func measureShares(ctx context.Context, config engine.Config, timer *stepTimer) (*benchShares, error) {
	input, err := secondsPerBatch(ctx, config)
	if err != nil {
		return nil, err
	}
	writing, err := secondsPerEvent(filepath.Join(config.Dir, "events"), timer.traced[0].Scalars)
	if err != nil {
		return nil, err
	}
	step := timer.timed.secondsPerStep()
	return &benchShares{Input: input / step, Summaries: (secondsInSummaryOps(timer.traced) + writing) / step}, nil
}

func secondsPerBatch(ctx context.Context, c engine.Config) (float64, error) {
	loader, err := data.NewLoader(c.Train, data.LoaderConfig{
		BatchSize: c.BatchSize * c.Accumulate, Shuffle: true, Seed: c.Seed, Augment: c.Augment, Workers: 1,
	})
	if err != nil {
		return 0, err
	}
	began, batches := time.Now(), 0
	for _, err := range loader.Epoch(ctx, 1, 0) {
		if err != nil {
			return 0, err
		}
		if batches++; time.Since(began) > time.Second {
			break
		}
	}
	return time.Since(began).Seconds() / float64(batches), nil
}

func secondsPerEvent(dir string, scalars map[string]float64) (float64, error) {
	const count = 2000
	w, err := events.Create(dir, 1)
	if err != nil {
		return 0, err
	}
	began := time.Now()
	for step := int64(1); step <= count && err == nil; step++ {
		var values []*pb.Summary_Value
		for tag, value := range scalars {
			values = append(values, events.Scalar(tag, float32(value)))
		}
		err = w.Values(step, values...)
	}
	err = errors.Join(err, w.Close())
	return time.Since(began).Seconds() / count, err
}

// secondsInSummaryOps is the median over the traced steps.
func secondsInSummaryOps(traced []engine.StepResult) float64 {
	seconds := make([]float64, len(traced))
	for i, step := range traced {
		for _, op := range step.Profile.Ops {
			if strings.HasSuffix(op.Op, "Summary") {
				seconds[i] += op.Time.Seconds()
			}
		}
	}
	slices.Sort(seconds)
	return seconds[len(seconds)/2]
}
