package dataset

import (
	"fmt"

	"github.com/graphtrain/graphtrain/data/internal/picture"
	"github.com/graphtrain/graphtrain/internal/rawlabel"
	"github.com/graphtrain/graphtrain/internal/store"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
)

// Part is the examples of one file or one folder tree, as a format read them.
type Part struct {
	// Name is the file or folder, fit for a message.
	Name  string
	Count int
	// Place says where an example is, such as table.csv:12.
	Place func(index int) string
	// Digest identifies the inputs. It goes into the fingerprint that a run stores, so its value must never change.
	Digest func() ([]byte, error)
	Inputs Inputs
	// Table is the rows that list the Inputs, if those are photos in a table.
	Table  Inputs
	Labels rawlabel.Column
	// InputName and LabelName are the feature, array or column that each came from.
	InputName, LabelName string
	// LabelColumns are the places of the label in a table.
	LabelColumns []int
	// AsWritten is set for a table. It reads a column again, with the white space around its cells.
	AsWritten func(column string) ([]string, error)
	// Prose is set, and Inputs is not, for a language model's file of plain text. It visits the text in chunks.
	Prose func(visit func(chunk string) error) error

	// labels holds the encoded ones by index, where they are more than an entry's key.
	labels          [][]float32
	dropped         map[int]bool
	lacksCharacters bool
	// These are set when the part is bound to a schema.
	decoder Decoder
	cache   *store.Cache
}

// Inputs is the inputs of a part, as stored. Package input has one implementation for each kind.
// Describe and Fit are called on the first training part, for the whole set, and not when a run supplies the schema.
type Inputs interface {
	// Describe gives a first schema, which has the input but no statistics and no label.
	Describe(r *Request, train, test []*Part) (tensor.Schema, error)
	// Decoder returns what reads the examples of p, which holds these inputs, as the schema's input.
	Decoder(r *Request, p *Part, schema tensor.Schema) (Decoder, error)
	// Fit completes the schema's input from the training set alone.
	Fit(r *Request, schema *tensor.Schema, train *Examples) error
}

// UnseenNoter is Inputs that can tell of values which the training set did not have.
type UnseenNoter interface {
	NoteUnseen(r *Request, e *Examples)
}

// Decoder reads the inputs of one part. Its functions are called from many goroutines at once.
type Decoder struct {
	Decode func(index int, dst []byte) error
	// DecodeView is set under a Preprocessing. It is Decode with another view of the whole picture than the centre.
	DecodeView func(index int, dst []byte, frame picture.Framing) error
	// Verify may be set with Uncached. It finds the damage that Decode does, at less cost.
	Verify func(index int) error
	// OnlyCopies is set if Decode only copies memory, so that a cache would gain nothing.
	OnlyCopies bool
	// Uncached is set if a cache would gain too little for its memory.
	Uncached bool
	// Provisional is set if Fit will change what Decode gives. A new Decoder is then asked for.
	Provisional bool
	// NeedsCheck is set if an example can be bad. All are checked on opening if that takes seconds, which is
	// when the CheckCost of all parts adds up to at most 1. Otherwise each is checked when it is read.
	NeedsCheck bool
	CheckCost  float64
}

func (p *Part) keepLabel(index int, values []float32) {
	if p.labels == nil {
		p.labels = make([][]float32, p.Count)
	}
	p.labels[index] = values
}

// At puts an example's place before an error.
func (p *Part) At(index int, err error) error {
	return fmt.Errorf("%s: %w", words.Printable(p.Place(index)), err)
}

// Read decodes an input, or takes it from the cache.
func (p *Part) Read(index int, dst []byte) error {
	if p.cache != nil && p.cache.Get(index, dst) {
		return nil
	}
	err := p.decoder.Decode(index, dst)
	if err == nil && p.cache != nil {
		p.cache.Put(index, dst)
	}
	return err
}
