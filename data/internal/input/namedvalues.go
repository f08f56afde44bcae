package input

import (
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/table"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
)

// EncodeRow sets the features, which are zero, from values by column name.
func EncodeRow(columns []tensor.Column, row map[string]any, features []float32) error {
	var reader rowReader
	for i, c := range columns {
		given, ok := row[c.Name]
		if !ok {
			return lacking(c.Name, row)
		}
		cell, isText := spellValue(given)
		from := table.ColumnOf(c.Name, cell, c.DecimalComma && isText)
		b, err := bind(c)
		if err != nil {
			return err
		}
		b.from, b.continues = &from, i > 0 && c.Name == columns[i-1].Name
		v, err := reader.read(&b, cell)
		if err != nil {
			return err
		}
		features = features[encode(&c, v, features):]
	}
	return nil
}

// EncodeText gives the ids of a row's text.
func EncodeText(s tensor.Schema, row map[string]any) ([]int32, error) {
	t := s.Tokenization
	var texts []string
	for _, name := range t.Columns {
		given, ok := row[name]
		if !ok {
			return nil, lacking(name, row)
		}
		text, _ := spellValue(given)
		texts = append(texts, text)
	}
	if err := dataset.CheckLegible(s, texts); err != nil {
		return nil, err
	}
	ids, _, err := t.Encode(texts...)
	return ids, err
}

func lacking(column string, row map[string]any) error {
	return fmt.Errorf("it lacks the column %.80q, and has %s; for an empty cell, give null in JSON or nil in Go",
		column, words.List(slices.Sorted(maps.Keys(row))))
}

// spellValue writes a Go value as a file would hold it.
func spellValue(value any) (cell string, isText bool) {
	v := reflect.ValueOf(value)
	if !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() || v.CanFloat() && math.IsNaN(v.Float()) {
		return "", false
	}
	switch typed := value.(type) {
	case time.Time:
		if typed.IsZero() {
			return "", false
		}
		return typed.Format(time.RFC3339Nano), false
	case driver.Valuer: // sql.NullString and its like
		if inner, err := typed.Value(); err == nil {
			return spellValue(inner)
		}
	}
	switch {
	case v.Kind() == reflect.Pointer:
		return spellValue(v.Elem().Interface())
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8: // as a database's driver gives text
		return strings.TrimSpace(string(v.Bytes())), true
	case v.Kind() == reflect.Slice && v.Len() == 0:
		return "[]", true
	case v.Kind() == reflect.Slice:
		list, _ := json.Marshal(value) // a list that JSON cannot hold is a gap
		return string(list), true
	case v.CanFloat() && v.Float() == math.Trunc(v.Float()):
		return fmt.Sprintf("%.0f", v.Float()), false // not 1e+06, which a code would not match
	default:
		return strings.TrimSpace(fmt.Sprint(value)), v.Kind() == reflect.String
	}
}
