package table

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"

	flatbuffers "github.com/google/flatbuffers/go"
	"github.com/parquet-go/parquet-go"
)

// Parquet itself keeps neither time zones nor the names of classes. Its writers note them in the file's metadata.

// pandasZones gives the time zone of each column that has one.
func pandasZones(file *parquet.File) map[string]string {
	var frame struct {
		Columns []struct {
			Name     string `json:"field_name"`
			Metadata struct{ Timezone string }
		}
	}
	text, _ := file.Lookup("pandas")
	_ = json.Unmarshal([]byte(text), &frame) // other writers leave none
	zones := map[string]string{}
	for _, c := range frame.Columns {
		zones[c.Name] = c.Metadata.Timezone
	}
	return zones
}

// The places of what is read in Arrow's Message.fbs and Schema.fbs.
const (
	messageHeader, schemaFields                        = 2, 1
	fieldName, fieldKind, fieldType, fieldChildren     = 0, 2, 3, 5
	timestampKind, timestampZone, arrowMessagePreamble = 10, 1, 8
)

// addArrowZones adds those that pyarrow, polars and other users of Arrow note. A damaged note makes it panic.
func addArrowZones(file *parquet.File, zones map[string]string) {
	text, _ := file.Lookup("ARROW:schema")
	message, err := base64.StdEncoding.DecodeString(text)
	if err != nil || len(message) <= arrowMessagePreamble {
		return
	}
	// The message follows its length, and since Arrow 0.15 a marker before that.
	message = bytes.TrimPrefix(message, []byte{0xff, 0xff, 0xff, 0xff})[4:]
	budget := len(message) // a damaged note could lead to one field again and again
	var visit func(parent flatTable, slot int, prefix string)
	visit = func(parent flatTable, slot int, prefix string) {
		for i := 0; i < parent.length(slot) && budget > 0; i++ {
			field := parent.element(slot, i)
			name := prefix + field.text(fieldName)
			if budget -= 1 + len(name)/64; field.GetByteSlot(vtableOffset(fieldKind), 0) == timestampKind {
				zones[name] = field.child(fieldType).text(timestampZone)
			}
			visit(field, fieldChildren, name+".")
		}
	}
	root := flatTable{flatbuffers.Table{Bytes: message, Pos: flatbuffers.GetUOffsetT(message)}}
	visit(root.child(messageHeader), schemaFields, "")
}

// flatTable reads a FlatBuffers table by the places of its fields.
type flatTable struct{ flatbuffers.Table }

func vtableOffset(slot int) flatbuffers.VOffsetT { return flatbuffers.VOffsetT(4 + 2*slot) }

func (t flatTable) offset(slot int) flatbuffers.UOffsetT {
	return flatbuffers.UOffsetT(t.Offset(vtableOffset(slot)))
}

func (t flatTable) at(pointer flatbuffers.UOffsetT) flatTable {
	return flatTable{flatbuffers.Table{Bytes: t.Bytes, Pos: t.Indirect(pointer)}}
}

func (t flatTable) child(slot int) flatTable { return t.at(t.Pos + t.offset(slot)) }

func (t flatTable) element(slot, i int) flatTable {
	return t.at(t.Vector(t.offset(slot)) + flatbuffers.UOffsetT(i*flatbuffers.SizeUOffsetT))
}

func (t flatTable) length(slot int) int {
	if t.offset(slot) == 0 {
		return 0
	}
	return t.VectorLen(t.offset(slot))
}

func (t flatTable) text(slot int) string {
	if t.offset(slot) == 0 {
		return ""
	}
	return t.String(t.Pos + t.offset(slot))
}

// classLabel is a feature of a Hugging Face data set. A list of ClassLabels has them in Feature.
type classLabel struct {
	Names   []string
	Feature *classLabel
}

// classLabels gives the names that the numbers of a column, or of its lists, stand for.
func classLabels(file *parquet.File) map[string][]string {
	var note struct {
		Info struct{ Features map[string]json.RawMessage }
	}
	text, _ := file.Lookup("huggingface")
	_ = json.Unmarshal([]byte(text), &note) // other writers leave none
	names := map[string][]string{}
	for column, raw := range note.Info.Features {
		var label classLabel
		_ = json.Unmarshal(bytes.Trim(raw, "[]"), &label) // an older way to write a list
		names[column] = cmp.Or(label.Feature, &label).Names
	}
	return names
}
