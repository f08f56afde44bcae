package serve

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/job"
)

// The kinds of instance, as the metadata names them. Every model also takes numbers.
const textKind, rowKind, imageKind, numbersKind, seriesKind = "text", "row", "image", "numbers", "series"

// takes returns the kind of instance that the model is for, and any columns.
func (v *version) takes() (kind string, columns []string) {
	schema, _ := v.model.Schema() // without one it takes only numbers
	_, hasImages := schema.Field(tensor.ImageField)
	columns = tensor.ColumnNames(schema.Columns)
	if schema.Tokenization != nil {
		columns = append(columns, schema.Tokenization.Columns...)
	}
	switch f := schema.Forecast; {
	case f != nil:
		return seriesKind, slices.Concat(f.Series, []string{f.Time.Name, schema.LabelName}, tensor.ColumnNames(f.Covariates))
	case schema.Columns != nil:
		return rowKind, columns
	case schema.Tokenization != nil:
		return textKind, columns
	case hasImages:
		return imageKind, nil
	}
	return numbersKind, nil
}

func (v *version) prepare(instance json.RawMessage) (job.Example, error) {
	input, err := v.inputOf(instance)
	if err != nil {
		return job.Example{}, err
	}
	return v.model.Prepare(input)
}

// inputOf returns what job.Model.Predict takes. A string goes only to a model of text: one of images would open it as a path.
func (v *version) inputOf(instance json.RawMessage) (_ any, err error) {
	var members map[string]json.RawMessage
	if instance[0] == '{' {
		if members, err = object(instance); err != nil {
			return nil, err
		}
	}
	ports := v.info.Inputs
	isRow := v.kind == rowKind && len(members) > len(ports) // which may have a column such as "features": ["pool"]
	namesInputs := members != nil && !isRow && !slices.ContainsFunc(ports, func(p engine.Port) bool { return members[p.Name] == nil }) &&
		slices.ContainsFunc(ports, func(p engine.Port) bool { return members[p.Name][0] == '[' })
	switch {
	case namesInputs || members != nil && v.kind == numbersKind:
		return namedNumbers(members, ports)
	case len(ports) == 1 && (instance[0] == '[' || v.kind == numbersKind):
		return numbers(instance)
	case v.kind == textKind && instance[0] == '"':
		return cell(instance)
	case v.kind == imageKind && members["b64"] != nil:
		var file []byte
		if members["b64"][0] != '"' || json.Unmarshal(members["b64"], &file) != nil {
			return nil, errors.New(`"b64" must be the image's file in standard base64`)
		}
		return file, nil
	case v.kind == imageKind && len(members) == 1:
		for _, named := range members { // as in {"image_bytes": {"b64": …}}
			if inner, _ := object(named); named[0] == '{' && inner["b64"] != nil {
				return v.inputOf(named)
			}
		}
	case v.kind != imageKind && members != nil:
		row := map[string]any{}
		return row, addCells(row, "", members, 0)
	}
	return nil, errors.New("this model takes " + v.expected())
}

func (v *version) expected() string {
	switch v.kind {
	case textKind:
		return `a text, such as "Hello"`
	case rowKind, seriesKind:
		return "an object with the columns " + words.List(v.columns)
	case imageKind:
		return `an image, as {"b64": "its file in base64"}`
	}
	var names []string
	for _, port := range v.info.Inputs {
		names = append(names, port.Name)
	}
	return "an object with numbers for " + words.List(names)
}

// addCells names a nested object's members as a JSON file's are named, such as "size.rooms".
func addCells(row map[string]any, prefix string, members map[string]json.RawMessage, depth int) (err error) {
	const deepest, longestName = 16, 4096
	for name, value := range members {
		if len(prefix)+len(name) > longestName || len(row) >= mostColumns {
			return errors.New("it has too many columns, or one with too long a name")
		}
		if value[0] != '{' || depth == deepest {
			row[prefix+name], err = cell(value)
		} else if inner, failure := object(value); failure != nil {
			err = failure
		} else {
			err = addCells(row, prefix+name+".", inner, depth+1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// cell keeps a whole number exact, since it may be a code. A list stays JSON text, as in a file.
func cell(value json.RawMessage) (decoded any, err error) {
	if whole, err := strconv.ParseInt(string(value), 10, 64); err == nil {
		return whole, nil
	}
	if value[0] == '[' || value[0] == '{' {
		var text bytes.Buffer
		err = json.Compact(&text, value)
		return text.String(), err
	}
	if err = json.Unmarshal(value, &decoded); err != nil {
		return nil, fmt.Errorf("the number %.40s is too large", value)
	}
	return decoded, nil
}

func namedNumbers(members map[string]json.RawMessage, ports []engine.Port) (_ data.Batch, err error) {
	batch := data.Batch{}
	for _, port := range ports {
		if members[port.Name] == nil {
			continue // Prepare says so
		}
		if batch[port.Name], err = numbers(members[port.Name]); err != nil {
			return nil, fmt.Errorf("%q: %w", port.Name, err)
		}
	}
	return batch, nil
}

// numbers reads nested lists of numbers or truth values.
func numbers(text json.RawMessage) (data.Tensor, error) {
	reader := numberReader{Decoder: json.NewDecoder(bytes.NewReader(text))}
	shape, ok := reader.read(0)
	if !ok {
		return data.Tensor{}, errors.New("it must be numbers, in lists of equal length")
	}
	if len(shape) == 0 {
		return data.Scalar(reader.values[0]), nil
	}
	return data.Of(reader.values, shape...), nil
}

type numberReader struct {
	*json.Decoder
	values []float64
}

func (r *numberReader) read(depth int) (shape []int, ok bool) {
	const mostAxes = 8
	token, _ := r.Token()
	switch token := token.(type) {
	case float64:
		r.values = append(r.values, token)
		return nil, true
	case bool:
		r.values = append(r.values, map[bool]float64{true: 1}[token])
		return nil, true
	}
	count := 0
	for ; token == json.Delim('[') && depth < mostAxes && r.More(); count++ {
		inner, ok := r.read(depth + 1)
		if !ok || count > 0 && !slices.Equal(inner, shape) {
			return nil, false
		}
		shape = inner
	}
	_, _ = r.Token() // the closing bracket
	return append([]int{count}, shape...), count > 0
}
