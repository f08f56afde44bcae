package serve

import (
	"context"
	"fmt"
	"net/http"

	"github.com/graphtrain/graphtrain/job"
	"github.com/graphtrain/graphtrain/task"
)

const (
	// partSize is how many of a request's instances are computed before other requests get their turn.
	partSize = 32
	// partLength is the number of tokens beyond which a part takes in no further instance.
	partLength = 4096
	// fullBatch is the number of instances beyond which a batch takes in no further part.
	fullBatch = 64
)

// part is some instances of one request.
type part struct {
	abandoned   <-chan struct{}
	examples    []job.Example
	predictions []task.Prediction
	done        chan error
}

// predict gives long texts several turns, so that other requests need not wait for all of them.
func (v *version) predict(ctx context.Context, examples []job.Example) (all []task.Prediction, err error) {
	length := 0
	for i, example := range examples {
		if length += example.Length(); length < partLength && i < len(examples)-1 {
			continue
		}
		some, err := v.predictInTurn(ctx, examples[len(all):i+1])
		if err != nil {
			return nil, err
		}
		all, length = append(all, some...), 0
	}
	return all, nil
}

func (v *version) predictInTurn(ctx context.Context, examples []job.Example) ([]task.Prediction, error) {
	p := &part{abandoned: ctx.Done(), examples: examples, done: make(chan error, 1)}
	select {
	case v.parts <- p:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	select {
	case err := <-p.done:
		return p.predictions, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// computeBatches never waits for company: a batch is whatever arrived while the one before it was computed.
func (v *version) computeBatches(m *metrics) {
	for p := range v.parts {
		var batch []*part
		size := 0
		for p != nil {
			select {
			case <-p.abandoned:
			default:
				batch, size = append(batch, p), size+len(p.examples)
			}
			if p = nil; size < fullBatch && len(v.parts) > 0 {
				p = <-v.parts
			}
		}
		if size > 0 {
			m.batchSize.Observe(float64(size))
			v.compute(batch)
		}
	}
}

// compute gives each part its own try if the batch fails, so that only the one at fault does.
func (v *version) compute(batch []*part) {
	predictions, err := v.predictParts(batch)
	for i, p := range batch {
		switch {
		case err == nil:
			p.predictions, predictions = predictions[:len(p.examples)], predictions[len(p.examples):]
			p.done <- nil
		case len(batch) == 1:
			p.done <- err
		default:
			v.compute(batch[i : i+1])
		}
	}
}

func (v *version) predictParts(batch []*part) (_ []task.Prediction, err error) {
	defer func() { // net/http does as much for a request's own goroutine
		if cause := recover(); cause != nil {
			err = refusal{http.StatusInternalServerError, fmt.Sprint("the server has a fault: ", cause)}
		}
	}()
	var examples []job.Example
	for _, p := range batch {
		examples = append(examples, p.examples...)
	}
	return v.model.PredictPrepared(context.Background(), examples)
}
