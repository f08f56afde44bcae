package job

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tokenizer"
	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/task"
)

// MadeUp is Rows of random inputs, for timing a model or drawing its graph. A model of text gets random tokens.
type MadeUp struct {
	Examples int
	// Shape is an image's height, width and channels, or a number of features. The default is 28×28×1, or a pretrained model's own.
	Shape []int
	// Classes is 0 for a regression.
	Classes int
}

// source is standardised as real data is, so that the graph has the same ops.
func (m MadeUp) source(spec *Spec) (data.Source, error) {
	input := data.Field{Name: tensor.ImageField, DType: data.Uint8, Shape: m.Shape}
	switch p := spec.Reading.Preprocessing; {
	case m.Shape == nil && p != nil:
		input.Shape = []int{p.Size, p.Size, 3}
	case m.Shape == nil:
		input.Shape = []int{28, 28, 1}
	case len(m.Shape) == 1:
		input.Name, input.DType = tensor.FeaturesField, data.Float32
	}
	const byteMean, byteStd = 127.5, 73.9
	input.Mean, input.Std = slices.Repeat([]float32{byteMean}, tensor.LastAxis(input)), slices.Repeat([]float32{byteStd}, tensor.LastAxis(input))
	s := data.Schema{Fields: []data.Field{input, {Name: tensor.LabelField, DType: data.Float32, Shape: []int{1}}}}
	if m.Classes > 0 {
		s.Fields[1], s.Classes = data.Field{Name: tensor.LabelField, DType: data.Int32}, words.Numbered(m.Classes)
	}
	language := spec.Reading.Task == task.Language.Name()
	if t := spec.Reading.Tokenization; t != nil || language || spec.Model == textModel {
		s.Fields[0], s.Tokenization = tensor.TokenField(tensor.TokensField), cmp.Or(t, &data.Tokenization{Vocabulary: 256, MaxLength: madeUpTokens})
	}
	if spec.Model == textModel && spec.Reading.Tokenization == nil { // it is built from its tokens' spellings, here those of bytes
		if err := cmp.Or(tensor.SetTokenizer(s.Tokenization, tokenizer.Words(nil, 1, 0)), tensor.CountTokens(s.Tokenization, nil)); err != nil {
			return nil, err
		}
	}
	if language {
		s.Task, s.Fields[1], s.Classes = spec.Reading.Task, tensor.TokenField(tensor.NextTokensField), nil
	}
	noise := make([]byte, m.Examples+max(program.Size(input.Shape), madeUpTokens))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // never fails
	return randomSource{s, m.Examples, noise}, nil
}

const madeUpTokens = 64

// randomSource has examples that are windows on one buffer, so it needs little memory.
type randomSource struct {
	schema data.Schema
	length int
	noise  []byte
}

func (s randomSource) Len() int            { return s.length }
func (s randomSource) Schema() data.Schema { return s.schema }

func (s randomSource) Read(index int, into data.Batch) error {
	for _, f := range s.schema.Fields {
		switch noise := s.noise[index:]; {
		case tensor.IsRagged(f):
			into[f.Name] = data.Of(noise[:madeUpTokens]).Convert(f.DType)
		case f.DType == data.Int32:
			data.Values[int32](into[f.Name])[0] = int32(index % len(s.schema.Classes))
		default:
			copy(into[f.Name].Bytes(), data.Of(noise[:program.Size(f.Shape)]).Convert(f.DType).Bytes())
		}
	}
	return nil
}
