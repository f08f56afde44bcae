package task

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/words"
)

// Record is a result's values by name, in the order in which they are written.
type Record []Field

// Field is a named value: nil for a gap, a string, an int, a float, a json.Number, a [Probability], a data.Tensor, a Record, or a slice of these.
type Field struct {
	Name  string
	Value any
}

// NewRecord takes names and values in turn.
func NewRecord(namesAndValues ...any) Record { return Record{}.With(namesAndValues...) }

// With appends names and values, which it takes in turn.
func (r Record) With(namesAndValues ...any) Record {
	for pair := range slices.Chunk(namesAndValues, 2) {
		r = append(r, Field{pair[0].(string), pair[1]})
	}
	return r
}

// Probability is a number that a table shows with four decimals.
type Probability float32

// MarshalJSON writes NaN and the infinities, which JSON lacks, as strings. It escapes all that could act in a terminal.
func (r Record) MarshalJSON() ([]byte, error) { return appendJSON(nil, r), nil }

func appendJSON(dst []byte, value any) []byte {
	switch v := value.(type) {
	case nil:
		return append(dst, "null"...)
	case json.Number:
		return append(dst, v...)
	case Record:
		dst = append(dst, '{')
		for i, f := range v {
			dst = appendJSON(append(words.AppendJSONString(append(dst, ","[:min(i, 1)]...), f.Name), ':'), f.Value)
		}
		return append(dst, '}')
	case tensor.Tensor:
		elements := Elements(v)
		for _, size := range slices.Backward(v.Shape()) {
			var nested []any
			for list := range slices.Chunk(elements, max(size, 1)) {
				nested = append(nested, list)
			}
			if elements = nested; nested == nil {
				return append(dst, "[]"...)
			}
		}
		return appendJSON(dst, elements[0])
	}
	switch v := reflect.ValueOf(value); {
	case v.Kind() == reflect.String:
		return words.AppendJSONString(dst, v.String())
	case v.CanFloat():
		return words.AppendJSONNumber(dst, v.Float(), v.Type().Bits())
	case v.Kind() == reflect.Slice:
		dst = append(dst, '[')
		for i := range v.Len() {
			dst = appendJSON(append(dst, ","[:min(i, 1)]...), v.Index(i).Interface())
		}
		return append(dst, ']')
	}
	return fmt.Append(dst, value)
}

// Elements returns a tensor's values in order, as those of fields.
func Elements(t tensor.Tensor) []any {
	switch t.DType() {
	case dtype.Float32:
		return boxed[float32](t)
	case dtype.Float64:
		return boxed[float64](t)
	case dtype.Bool:
		return boxed[bool](t)
	}
	return boxed[int64](t.Convert(dtype.Int64))
}

func boxed[T tensor.Element](t tensor.Tensor) (values []any) {
	for _, v := range tensor.Values[T](t) {
		values = append(values, v)
	}
	return values
}
