package pretrained

import (
	"encoding/json"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/tensor"
)

// String returns the name with its revision.
func (m *Model) String() string { return m.Source.String() }

// MarshalJSON writes the Source, which is what a run stores.
func (m *Model) MarshalJSON() ([]byte, error) { return json.Marshal(m.Source) }

// Input describes the images or tokens that the model was trained on.
func (m *Model) Input() data.Schema {
	if m.Tokenization != nil {
		return data.Schema{Tokenization: m.Tokenization}
	}
	return data.Schema{Fields: []data.Field{tensor.PreparedImage(m.Preprocessing)}, Preprocessing: &m.Preprocessing}
}
