package data

import (
	"errors"
	"fmt"
	"slices"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/input"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
)

// Column returns each example's cell in a column of the tables, as it is written, whether or not the model reads it.
func (in *Inputs) Column(name string) ([]string, error) {
	column, byPart := make([]string, in.Len()), map[*dataset.Part][]string{}
	for index := range column {
		part, row := in.examples.Locate(index)
		if part.AsWritten == nil {
			return nil, fmt.Errorf("%s is not a table, so it has no column %.80q", part.Name, name)
		}
		if byPart[part] == nil {
			var err error
			if byPart[part], err = part.AsWritten(name); err != nil {
				return nil, err
			}
		}
		column[index] = byPart[part][row]
	}
	return column, nil
}

// EncodeRows prepares rows of a table for a run with the schema like, as [OpenInputs] would from a file. A row has a value
// for each column that the run reads, by name: text as a file would hold it, a number, a bool, a [time.Time], or nil for a gap.
// Bytes are text, and a [database/sql.Null] or its like stands for what it holds. The batch has "features", "tokens" or both. Errors count the rows from 1.
func EncodeRows(like Schema, rows ...map[string]any) (Batch, error) {
	if err := checkReadable(like); err != nil {
		return nil, err
	}
	f, text := tensor.Input(like), like.Tokenization
	hasFeatures := len(like.Columns) > 0 && slices.Equal(f.Shape, input.FeaturesOf(like.Columns).Shape)
	if !hasFeatures && (text == nil || text.Language) {
		return nil, fmt.Errorf("this run takes %q of shape %v, not a table's columns", f.Name, words.Shape(f.Shape))
	}
	if len(rows) == 0 {
		return nil, errors.New("there are no rows")
	}
	batch, tokens := Batch{}, make([][]int32, len(rows))
	if hasFeatures {
		batch[f.Name] = Zeros(Float32, len(rows), f.Shape[0])
	}
	for i, row := range rows {
		var err error
		if hasFeatures {
			err = input.EncodeRow(like.Columns, row, Values[float32](batch[f.Name])[i*f.Shape[0]:])
		}
		if err == nil && text != nil {
			tokens[i], err = input.EncodeText(like, row)
		}
		if err != nil {
			return nil, fmt.Errorf("row %d: %w", i+1, err)
		}
	}
	if text != nil {
		batch[tensor.TokensField] = Ragged(tokens)
	}
	return batch, nil
}
