package serve

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"unicode/utf8"

	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/task"
)

// request is the body of a prediction. TensorFlow Serving's form has rows, in "instances", or columns, in "inputs".
type request struct {
	instances []json.RawMessage
	inColumns bool
}

func (r *request) parse(body []byte, most int) (err error) {
	var form struct {
		Signature string          `json:"signature_name"`
		Instances json.RawMessage `json:"instances"`
		Inputs    json.RawMessage `json:"inputs"`
	}
	if !utf8.Valid(body) { // encoding/json would replace the bytes in silence
		return errors.New(`the request is not in UTF-8; to send a file, put it in JSON, as {"instances": [{"b64": "the file in base64"}]}`)
	}
	if err := json.Unmarshal(bytes.TrimPrefix(body, []byte("\uFEFF")), &form); err != nil {
		if _, isJSON := errors.AsType[*json.UnmarshalTypeError](err); isJSON {
			return errors.New(`the request must be an object such as {"instances": [...]}`)
		}
		return fmt.Errorf(`the request is not JSON, such as {"instances": [...]}: %w`, err)
	}
	isGiven := func(member json.RawMessage) bool { return member != nil && string(member) != "null" }
	switch r.inColumns = isGiven(form.Inputs); {
	case !slices.Contains([]string{"", "serving_default", "raw"}, form.Signature):
		return fmt.Errorf("the model has no signature %.40q; leave signature_name out", form.Signature)
	case r.inColumns == isGiven(form.Instances):
		return errors.New(`give either "instances" or "inputs"`)
	case !r.inColumns:
		r.instances, err = list("instances", form.Instances, most)
	case form.Inputs[0] == '{':
		r.instances, err = rowsOf(form.Inputs, most)
	default:
		r.instances, err = list("inputs", form.Inputs, most)
	}
	if err == nil && len(r.instances) == 0 {
		err = errors.New("the request has no instance")
	}
	return err
}

// list splits valid JSON, and stops at the limit, since each element takes far more memory than its text.
func list(name string, text json.RawMessage, most int) (elements []json.RawMessage, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	if opening, _ := decoder.Token(); opening != json.Delim('[') {
		return nil, fmt.Errorf("%.80q must be a list, with one element for each instance", name)
	}
	for decoder.More() && err == nil {
		if len(elements) == most {
			return nil, refusef(http.StatusRequestEntityTooLarge, "a request may have at most %s (--max-instances); send the rest in another",
				words.Count(most, "instance"))
		}
		elements = append(elements, nil)
		err = decoder.Decode(&elements[len(elements)-1])
	}
	return elements, err
}

// mostColumns is far more than a table has, and keeps an object's memory near that of its text.
const mostColumns = 100_000

// object splits valid JSON that starts with a brace.
func object(text json.RawMessage) (map[string]json.RawMessage, error) {
	decoder, members := json.NewDecoder(bytes.NewReader(text)), map[string]json.RawMessage{}
	for _, _ = decoder.Token(); decoder.More(); {
		key, _ := decoder.Token()
		name, _ := key.(string)
		var value json.RawMessage
		switch err := decoder.Decode(&value); {
		case err != nil:
			return nil, err
		case members[name] != nil:
			return nil, fmt.Errorf("%.80q is given twice", name)
		case len(members) == mostColumns:
			return nil, fmt.Errorf("an object may have at most %s names", words.Thousands(mostColumns))
		}
		members[name] = value
	}
	return members, nil
}

// rowsOf turns an object of lists into a list of objects.
func rowsOf(text json.RawMessage, most int) ([]json.RawMessage, error) {
	columns, err := object(text)
	if err != nil {
		return nil, err
	}
	var rows []json.RawMessage
	names, size := slices.Sorted(maps.Keys(columns)), 0
	for i, name := range names {
		cells, err := list(name, columns[name], most)
		if err != nil {
			return nil, err
		}
		if i == 0 {
			rows = make([]json.RawMessage, len(cells))
		} else if len(cells) != len(rows) {
			return nil, fmt.Errorf("%.80q has %s, but %.80q has %d", name, words.Count(len(cells), "value"), names[0], len(rows))
		}
		if size += len(name) * len(cells); size > DefaultMaxBytes { // each row repeats the names
			return nil, refusef(http.StatusRequestEntityTooLarge, "the columns have too many and too long names; send fewer instances")
		}
		for row, cell := range cells {
			rows[row] = append(append(words.AppendJSONString(append(rows[row], "{,"[min(i, 1)]), name), ':'), cell...)
		}
	}
	for row := range rows {
		rows[row] = append(rows[row], '}')
	}
	return rows, nil
}

// response answers rows with rows, and columns with columns.
func (r *request) response(answers []task.Record) task.Record {
	if !r.inColumns {
		return task.NewRecord("predictions", answers)
	}
	var columns task.Record
	for row, answer := range answers {
		for _, field := range answer {
			at := slices.IndexFunc(columns, func(column task.Field) bool { return column.Name == field.Name })
			if at < 0 {
				at, columns = len(columns), columns.With(field.Name, make([]any, len(answers)))
			}
			columns[at].Value.([]any)[row] = field.Value
		}
	}
	return task.NewRecord("outputs", columns)
}
