package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/rowvalues"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/task"
)

// Example is one input as the model that prepared it takes it.
type Example struct {
	name string
	// tensors have one row each.
	tensors data.Batch
	// length counts the positions of the ragged tensors, such as a text's tokens.
	length int
	// tagged is the text in which a tagger's entities are found.
	tagged *string
}

// Length counts the example's tokens, or the positions of its other sequences. Its cost grows with that.
func (e Example) Length() int { return e.length }

// Prepare is the first half of [Model.Predict], for one input: it decodes, tokenizes and checks it.
// A server calls it for each request, so that a bad one fails alone.
func (m *Model) Prepare(input any) (Example, error) {
	switch given := input.(type) {
	case data.Tensor:
		return m.prepareTensors(data.Batch{"": given})
	case data.Batch:
		return m.prepareTensors(given)
	}
	schema, err := m.predictingSchema()
	if err != nil {
		return Example{}, err
	}
	encode, name := m.encodeRow, ""
	if _, ok := schema.Field(tensor.ImageField); ok {
		encode = encodeImage
		name, _ = input.(string)
	}
	batch, err := encode(schema, input)
	if err != nil {
		if text := err.Error(); strings.HasPrefix(text, "row 1: ") || strings.HasPrefix(text, "image 1: ") {
			err = cmp.Or(errors.Unwrap(err), err) // the caller knows its place better
		}
		return Example{}, err
	}
	example := m.exampleAt(&schema, batch, 0)
	if example.name = name; m.tags() {
		example.tagged, err = taggedText(schema, input)
	}
	return example, err
}

func (m *Model) encodeRow(schema data.Schema, input any) (data.Batch, error) {
	names := tensor.ColumnNames(schema.Columns)
	if t := schema.Tokenization; t != nil {
		if len(t.Columns) == 0 { // it was trained on files
			schema.Tokenization = new(*t)
			schema.Tokenization.Columns = []string{"text"}
		}
		names = append(names, schema.Tokenization.Columns...)
	}
	var row map[string]any
	if text, ok := input.(string); ok && schema.Tokenization != nil && schema.Columns == nil {
		row = map[string]any{names[0]: text}
		for _, name := range names[1:] {
			row[name] = nil
		}
	} else if _, row = rowvalues.Of(input, names...); row == nil && len(names) > 0 {
		return nil, fmt.Errorf("it is a %T; this model takes a struct or a map with %s", input, words.List(names))
	}
	batch, err := data.EncodeRows(schema, row)
	if t := schema.Tokenization; err == nil && t != nil && !t.ByWords && slices.Contains(batch[tensor.TokensField].Lengths(), t.MaxLength) {
		m.note(fmt.Sprintf("the model reads at most %s tokens of a text", words.Thousands(t.MaxLength)))
	}
	return batch, err
}

func encodeImage(schema data.Schema, input any) (data.Batch, error) {
	switch input := input.(type) {
	case []byte:
		return data.DecodeImages(schema, input)
	case string:
		file, err := os.ReadFile(input)
		if err != nil {
			return nil, err
		}
		return data.DecodeImages(schema, file)
	}
	return nil, fmt.Errorf("it is a %T; give the path of an image file, or its contents as []byte", input)
}

// prepareTensors takes tensors without the batch's dimension. A model's only input may go by the empty name.
func (m *Model) prepareTensors(given data.Batch) (Example, error) {
	inputs, example := m.Trained.Info().Inputs, Example{tensors: data.Batch{}}
	for _, port := range inputs {
		t, found := given[port.Name]
		if !found && len(inputs) == 1 {
			t, found = given[""]
		}
		switch {
		case !found:
			return Example{}, fmt.Errorf("it lacks the input %q", port.Name)
		case t.Err() != nil:
			return Example{}, t.Err()
		case len(port.Shape) > 0 && !tensor.Fits(t.Shape(), port.Shape[1:]):
			return Example{}, fmt.Errorf("%q has the shape %v, but the model takes %v",
				port.Name, words.Shape(t.Shape()), words.Shape(port.Shape[1:]))
		}
		if len(port.Shape) > 1 && port.Shape[1] == tensor.Varying {
			example.length += t.Shape()[0]
			if err := m.checkTokens(t.Shape()[0]); err != nil && port.Name == tensor.TokensField {
				return Example{}, err
			}
		}
		converted := t.Convert(port.DType)
		if err := tensor.CheckValues(port.Name, converted, 0); err != nil {
			return Example{}, err
		}
		if !port.DType.IsFloat() && !slices.Equal(converted.Convert(t.DType()).Bytes(), t.Bytes()) {
			return Example{}, fmt.Errorf("%q must be whole numbers that fit in %v", port.Name, port.DType)
		}
		example.tensors[port.Name] = tensor.View(data.Field{DType: port.DType, Shape: append([]int{1}, t.Shape()...)}, converted.Bytes())
	}
	return example, nil
}

// checkTokens refuses more tokens than a text can give. They could take all memory before the graph refused them.
func (m *Model) checkTokens(count int) error {
	if s := m.Trained.Info().Schema; s != nil && s.Tokenization != nil && count > tensor.MostTokens(s.Tokenization) {
		return fmt.Errorf("it has %s tokens, but the model reads at most %s", words.Thousands(count), words.Thousands(tensor.MostTokens(s.Tokenization)))
	}
	return nil
}

// exampleAt shares the batch's memory.
func (m *Model) exampleAt(schema *data.Schema, batch data.Batch, row int) Example {
	if info := m.Trained.Info(); info.Schema == nil {
		batch = data.Batch{info.Inputs[0].Name: batch[schema.Fields[0].Name]}
	}
	e := Example{tensors: make(data.Batch, len(batch))}
	for name, t := range batch {
		if e.tensors[name] = t.Rows(row, row+1); isRagged(t) {
			e.length += e.tensors[name].Lengths()[0]
		}
	}
	return e
}

func isRagged(t data.Tensor) bool { return slices.Contains(t.Shape(), tensor.Varying) }

// PredictPrepared is the second half of [Model.Predict]. It computes texts of like length together, to spare the padding.
func (m *Model) PredictPrepared(ctx context.Context, examples []Example) ([]task.Prediction, error) {
	order := make([]int, len(examples))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return examples[b].length - examples[a].length })
	all := make([]task.Prediction, len(examples))
	for len(order) > 0 {
		group := order[:m.countAlike(examples, order)]
		predictions, err := m.predictBatch(ctx, join(examples, group), len(group))
		if err != nil {
			return nil, err
		}
		for row, i := range group {
			all[i] = predictions[row]
			all[i].Input = examples[i].name
			if text := examples[i].tagged; text != nil {
				if err := task.FindEntities(m.Trained.Info().Schema, &all[i], *text); err != nil {
					return nil, err
				}
			}
		}
		order = order[len(group):]
	}
	return all, nil
}

// countAlike returns how many of the examples, which come longest first, are worth one call.
func (m *Model) countAlike(examples []Example, order []int) int {
	// A call costs about as much as this many more positions. Beyond mostPositions, a batch only takes more memory.
	const callCost, mostPositions = 32, 4096
	if m.takesOneAtATime() {
		return 1
	}
	first := examples[order[0]]
	sameType := func(a, b data.Tensor) bool { return a.DType() == b.DType() && slices.Equal(a.Shape(), b.Shape()) }
	for count, padding := 1, 0; ; count++ {
		if count == len(order) {
			return count
		}
		next := examples[order[count]]
		padding += first.length - next.length
		if padding > callCost || (count+1)*first.length > mostPositions || !maps.EqualFunc(first.tensors, next.tensors, sameType) {
			return count
		}
	}
}

func join(examples []Example, group []int) data.Batch {
	if len(group) == 1 {
		return examples[group[0]].tensors
	}
	batch := data.Batch{}
	for name, first := range examples[group[0]].tensors {
		rows := make([][]byte, len(group))
		for row, i := range group {
			rows[row] = tensor.Row(examples[i].tensors[name], 0)
		}
		field := data.Field{DType: first.DType(), Shape: first.Shape()[1:]}
		if isRagged(first) {
			batch[name] = tensor.Join(field, rows)
			continue
		}
		batch[name] = data.Zeros(field.DType, append([]int{len(rows)}, field.Shape...)...)
		for row, contents := range rows {
			copy(tensor.Row(batch[name], row), contents)
		}
	}
	return batch
}
