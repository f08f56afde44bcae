package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/task"
)

// Predict answers for each input, in order. What an input is depends on the model:
//
//   - text: a string
//   - a table: a struct or a map, whose columns are matched by name as in Spec.Rows
//   - images: the path of a file, or its contents as []byte
//
// Any model also takes one example's numbers as a [data.Tensor], or as a [data.Batch] if it has several inputs.
// A slice of these stands for its elements. They are prepared by the same code as the training data.
func (m *Model) Predict(ctx context.Context, inputs ...any) (all []task.Prediction, err error) {
	if err := m.checkPredicts(); err != nil {
		return nil, err
	}
	for some := range slices.Chunk(flatten(inputs), usualBatchSize) {
		examples := make([]Example, len(some))
		for i, input := range some {
			if examples[i], err = m.Prepare(input); err != nil {
				return nil, fmt.Errorf("input %d: %w", len(all)+i+1, err)
			}
		}
		predictions, err := m.PredictPrepared(ctx, examples)
		if err != nil {
			return nil, err
		}
		for _, p := range predictions {
			p.Input = cmp.Or(p.Input, fmt.Sprint("input ", len(all)+1))
			all = append(all, p)
		}
	}
	return all, nil
}

func flatten(inputs []any) (flat []any) {
	for _, input := range inputs {
		if v := reflect.ValueOf(input); v.Kind() == reflect.Slice && v.Type().Elem().Kind() != reflect.Uint8 {
			for i := range v.Len() {
				flat = append(flat, v.Index(i).Interface())
			}
		} else {
			flat = append(flat, input)
		}
	}
	return flat
}

// OpenInputs reads files and folders, in any format that training reads, for [Model.PredictAll]. The caller closes them.
func (m *Model) OpenInputs(ctx context.Context, paths []string, options data.Options) (*data.Inputs, error) {
	schema, err := m.predictingSchema()
	if err != nil {
		return nil, err
	}
	inputs, err := data.OpenInputs(ctx, paths, schema, options)
	if err == nil {
		m.note(inputs.Notes...)
	}
	return inputs, err
}

// PredictAll passes the predictions for the inputs to each, in order, a batch at a time. A batchSize of 0 means 128.
func (m *Model) PredictAll(ctx context.Context, inputs *data.Inputs, batchSize int, each func([]task.Prediction) error) error {
	schema, err := m.predictingSchema()
	if err != nil {
		return err
	}
	loader, err := data.NewLoader(inputs, data.LoaderConfig{BatchSize: min(cmp.Or(batchSize, usualBatchSize), inputs.Len())})
	if err != nil {
		return err
	}
	for shard, err := range loader.Epoch(ctx, 1, 0) {
		if err != nil {
			return err
		}
		examples := make([]Example, shard.Count)
		for row, index := range shard.Indices {
			examples[row] = m.exampleAt(&schema, shard.Batch, row)
			examples[row].name = inputs.Name(index)
			if m.tags() {
				text, err := inputs.Text(index)
				if err != nil {
					return err
				}
				examples[row].tagged = &text
			}
		}
		predictions, err := m.PredictPrepared(ctx, examples)
		if err != nil {
			return err
		}
		if err := each(predictions); err != nil {
			return err
		}
	}
	return nil
}

func (m *Model) checkPredicts() error {
	if info := m.Trained.Info(); task.Of(info.Schema) == task.Language {
		return fmt.Errorf("%s is a language model; use generate to continue a text, or eval --data to score one", info.Dir)
	} else if task.Of(info.Schema) == task.Forecast {
		return fmt.Errorf("%s forecasts whole series; use the command predict, or Model.Forecast", info.Dir)
	}
	return nil
}

func (m *Model) predictingSchema() (data.Schema, error) {
	schema, err := m.Schema()
	return schema, cmp.Or(m.checkPredicts(), err)
}

// takesOneAtATime is true of a SavedModel whose batch is fixed at one example.
func (m *Model) takesOneAtATime() bool {
	in := m.Trained.Info().Inputs
	return len(in) > 0 && len(in[0].Shape) > 0 && in[0].Shape[0] == 1
}

func (m *Model) predictBatch(ctx context.Context, batch data.Batch, rows int) ([]task.Prediction, error) {
	info := m.Trained.Info()
	outputs, err := m.Trained.Predict(ctx, batch)
	if err != nil {
		return nil, err
	}
	for _, port := range info.Outputs {
		shape := outputs[port.Name].Shape()
		if len(shape) == 0 || shape[0] != rows || len(port.Shape) > 0 && port.Shape[0] != -1 && !m.takesOneAtATime() {
			delete(outputs, port.Name)
			m.note(fmt.Sprintf("warning: the output %q is not one for each example, so it is left out", port.Name))
		}
	}
	if len(outputs) == 0 {
		return nil, errors.New("the model has no output for each example; name one in its Spec's Outputs")
	}
	schema := cmp.Or(info.Schema, &data.Schema{})
	if m.embeds { // which no task reads
		schema = &data.Schema{}
	}
	return task.Of(schema).Decode(schema, outputs, rows), nil
}
