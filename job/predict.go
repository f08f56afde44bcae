package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/rowvalues"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/task"
)

// Predict answers for each input, in order. What an input is depends on the model:
//
//   - text: a string
//   - a table: a struct or a map, whose columns are matched by name as in Spec.Rows
//   - images: the path of a file, or its contents as []byte
//
// A slice of these stands for its elements. They are prepared by the same code as the training data.
func (m *Model) Predict(ctx context.Context, inputs ...any) (all []task.Prediction, err error) {
	schema, err := m.predictingSchema()
	if err != nil {
		return nil, err
	}
	for some := range slices.Chunk(flatten(inputs), m.batchSize(usualBatchSize)) {
		batch, err := m.encode(schema, some)
		if err != nil && len(all) > 0 {
			return nil, fmt.Errorf("after %s: %w", words.Count(len(all), "input"), err)
		} else if err != nil {
			return nil, err
		}
		predictions, err := m.predictBatch(ctx, &schema, batch, len(some))
		if err != nil {
			return nil, err
		}
		for i, p := range predictions {
			p.Input = fmt.Sprint("input ", len(all)+1)
			if path, ok := some[i].(string); ok && schema.Tokenization == nil {
				p.Input = path
			}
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

func (m *Model) encode(schema data.Schema, inputs []any) (data.Batch, error) {
	if _, ok := schema.Field(tensor.ImageField); ok {
		return encodeImages(schema, inputs)
	}
	names := tensor.ColumnNames(schema.Columns)
	if t := schema.Tokenization; t != nil {
		if len(t.Columns) == 0 { // it was trained on files
			schema.Tokenization = new(*t)
			schema.Tokenization.Columns = []string{"text"}
		}
		names = append(names, schema.Tokenization.Columns...)
	}
	rows := make([]map[string]any, len(inputs))
	for i, input := range inputs {
		if text, ok := input.(string); ok && schema.Tokenization != nil && schema.Columns == nil {
			rows[i] = map[string]any{names[0]: text}
			for _, name := range names[1:] {
				rows[i][name] = nil
			}
		} else if _, rows[i] = rowvalues.Of(input, names...); rows[i] == nil {
			return nil, fmt.Errorf("row %d is a %T; this model takes a struct or a map with %s", i+1, input, words.List(names))
		}
	}
	batch, err := data.EncodeRows(schema, rows...)
	if t := schema.Tokenization; err == nil && t != nil && slices.Contains(batch[tensor.TokensField].Lengths(), t.MaxLength) {
		m.note(fmt.Sprintf("the model reads at most %s tokens of a text", words.Thousands(t.MaxLength)))
	}
	return batch, err
}

func encodeImages(schema data.Schema, inputs []any) (_ data.Batch, err error) {
	files := make([][]byte, len(inputs))
	for i, input := range inputs {
		switch input := input.(type) {
		case []byte:
			files[i] = input
		case string:
			files[i], err = os.ReadFile(input)
		default:
			err = fmt.Errorf("image %d is a %T; give the path of its file, or the contents as []byte", i+1, input)
		}
		if err != nil {
			return nil, err
		}
	}
	return data.DecodeImages(schema, files...)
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
	loader, err := data.NewLoader(inputs, data.LoaderConfig{BatchSize: min(m.batchSize(cmp.Or(batchSize, usualBatchSize)), inputs.Len())})
	if err != nil {
		return err
	}
	for shard, err := range loader.Epoch(ctx, 1, 0) {
		if err != nil {
			return err
		}
		predictions, err := m.predictBatch(ctx, &schema, shard.Batch, shard.Count)
		if err != nil {
			return err
		}
		for row, index := range shard.Indices {
			predictions[row].Input = inputs.Name(index)
		}
		if err := each(predictions); err != nil {
			return err
		}
	}
	return nil
}

func (m *Model) predictingSchema() (data.Schema, error) {
	schema, err := m.Schema()
	if task.Of(&schema) == task.Language {
		err = fmt.Errorf("%s is a language model; use generate to continue a text, or eval --data to score one", m.Trained.Info().Dir)
	}
	return schema, err
}

// batchSize is 1 for a SavedModel that takes no more.
func (m *Model) batchSize(wanted int) int {
	if in := m.Trained.Info().Inputs; len(in) == 1 && len(in[0].Shape) > 0 && in[0].Shape[0] == 1 {
		return 1
	}
	return wanted
}

func (m *Model) predictBatch(ctx context.Context, schema *data.Schema, batch data.Batch, rows int) ([]task.Prediction, error) {
	info := m.Trained.Info()
	if info.Schema == nil {
		batch = data.Batch{info.Inputs[0].Name: batch[schema.Fields[0].Name]}
	}
	outputs, err := m.Trained.Predict(ctx, batch)
	if err != nil {
		return nil, err
	}
	for _, port := range info.Outputs {
		shape := outputs[port.Name].Shape()
		if len(shape) == 0 || shape[0] != rows || len(port.Shape) > 0 && port.Shape[0] != -1 && m.batchSize(0) != 1 {
			delete(outputs, port.Name)
			m.note(fmt.Sprintf("warning: the output %q is not one for each example, so it is left out", port.Name))
		}
	}
	if len(outputs) == 0 {
		return nil, errors.New("the model has no output for each example; name one in its Spec's Outputs")
	}
	return task.Of(schema).Decode(schema, outputs, rows), nil
}
