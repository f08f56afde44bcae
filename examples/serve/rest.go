package main

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
)

// maxImages bounds a request's memory, since a file of a few bytes becomes a whole input.
const maxImages = 256

// request has its examples as rows, in Instances, or as a column for each input, in Inputs.
type request struct {
	Signature string `json:"signature_name"`
	Instances []any  `json:"instances"`
	Inputs    any    `json:"inputs"`
}

// column returns the values of one input. A model's only input need not be named.
func (r request) column(name string) any {
	pick := func(value any) any {
		if named, ok := value.(map[string]any); ok && named["b64"] == nil {
			return named[name]
		}
		return value
	}
	if r.Instances == nil {
		return pick(r.Inputs)
	}
	column := make([]any, len(r.Instances))
	for i, instance := range r.Instances {
		column[i] = pick(instance)
	}
	return column
}

func (r request) batch(info engine.ModelInfo) (data.Batch, error) {
	switch {
	case (r.Instances == nil) == (r.Inputs == nil):
		return nil, errors.New(`give either "instances" or "inputs"`)
	case r.Signature == "raw" && info.Schema != nil:
		return decodeImages(r.column("image_bytes"), *info.Schema)
	case r.Signature != "" && r.Signature != "serving_default":
		return nil, fmt.Errorf("the model has no signature %.40q", r.Signature)
	}
	batch := data.Batch{}
	for _, port := range info.Inputs {
		values, shape, ok := flatten(r.column(port.Name))
		if !ok {
			return nil, fmt.Errorf(`%q must be numbers of shape %v; files need "signature_name": "raw"`, port.Name, port.Shape)
		}
		batch[port.Name] = data.Of(values, shape...).Convert(port.DType)
	}
	return batch, nil
}

func decodeImages(column any, schema data.Schema) (data.Batch, error) {
	list, _ := column.([]any)
	if len(list) == 0 || len(list) > maxImages {
		return nil, fmt.Errorf(`"image_bytes" must be a list of 1 to %d files`, maxImages)
	}
	files := make([][]byte, len(list))
	for i, element := range list {
		object, _ := element.(map[string]any)
		text, ok := object["b64"].(string)
		var err error
		if files[i], err = base64.StdEncoding.DecodeString(text); !ok || err != nil {
			return nil, fmt.Errorf(`image %d must be {"b64": "the file in base64"}`, i+1)
		}
	}
	return data.DecodeImages(schema, files...)
}

// flatten reads nested lists of numbers, whose rows must all be of one shape.
func flatten(value any) (values []float64, shape []int, ok bool) {
	if number, ok := value.(float64); ok {
		return []float64{number}, nil, true
	}
	rows, _ := value.([]any)
	for i, row := range rows {
		rowValues, rowShape, ok := flatten(row)
		if !ok || i > 0 && !slices.Equal(rowShape, shape) {
			return nil, nil, false
		}
		values, shape = append(values, rowValues...), rowShape
	}
	return values, append([]int{len(rows)}, shape...), len(rows) > 0
}

func nest[T any](values []T, shape []int) any {
	if len(shape) == 0 {
		return values[0]
	}
	rows := make([]any, shape[0])
	for i := range rows {
		size := len(values) / len(rows)
		rows[i] = nest(values[i*size:(i+1)*size], shape[1:])
	}
	return rows
}

// response answers rows with rows, and columns with columns.
func (r request) response(outputs data.Batch, info engine.ModelInfo) (map[string]any, error) {
	columns := map[string]any{}
	for name, t := range outputs {
		if columns[name] = nest(data.Values[float64](t.Convert(data.Float64)), t.Shape()); t.DType() == data.Float32 {
			columns[name] = nest(data.Values[float32](t), t.Shape()) // with no more digits than it has
		}
	}
	if classes := data.Values[int32](outputs["classes"]); r.Signature == "raw" && classes != nil && info.Schema.Classes != nil {
		var names []any
		for _, class := range classes {
			names = append(names, info.Schema.Classes[class])
		}
		columns["class_names"] = names
	}
	if r.Instances == nil {
		return map[string]any{"outputs": bareIfAlone(columns)}, nil
	}
	predictions := make([]any, len(r.Instances))
	for i := range predictions {
		row := map[string]any{}
		for name, column := range columns {
			values, _ := column.([]any)
			if len(values) != len(predictions) {
				return nil, fmt.Errorf(`the output %q is not one for each instance; ask with "inputs"`, name)
			}
			row[name] = values[i]
		}
		predictions[i] = bareIfAlone(row)
	}
	return map[string]any{"predictions": predictions}, nil
}

// bareIfAlone leaves out the name of a model's only output.
func bareIfAlone(outputs map[string]any) any {
	for _, value := range outputs {
		if len(outputs) == 1 {
			return value
		}
	}
	return outputs
}
