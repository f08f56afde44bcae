package task

import (
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/internal/rawlabel"
	"github.com/graphtrain/graphtrain/internal/tensor"
)

// Language learns each next token of a text. Its labels are the text itself, so the loss is its only score.
var Language Task = language{}

type language struct{}

func (language) Name() string { return "language" }

// Claims nothing: a language model asks for this task.
func (language) Claims(*tensor.Schema, *rawlabel.Set) (bool, string) { return false, "" }

func (language) Describe(s *tensor.Schema, _ *rawlabel.Set) error {
	s.Fields = append(s.Fields, tensor.TokenField(tensor.NextTokensField))
	return nil
}

func (language) Encoder(*tensor.Schema, bool) rawlabel.Encoder { return nil }

func (language) Fit(*tensor.Schema, tensor.Tensor) {}

// Head takes features of shape [Batch, length, width].
func (language) Head(x gb.Tensor, o HeadOptions) gb.Spec {
	g := x.Graph()
	defer g.Enter("next_token").Leave()
	states := x.Reshape(gb.Batch, x.Dim(2))
	logitsAt := func(rows gb.Tensor) gb.Tensor {
		return g.Op("MatMul", gb.Attrs{"transpose_b": true}, states.Gather(rows), o.Vocabulary)[0]
	}
	// With a large vocabulary the logits cost most, so padding and prompts get none, unless shapes must be fixed.
	targets := g.Mask(tensor.NextTokensField).Where(g.Data(tensor.NextTokensField), g.Int(-1)).Reshape(gb.Batch)
	learned := g.Op("Where", gb.Attrs{gb.OnlySavesWork: true}, targets.Greater(g.Int(-1)))[0].Reshape(gb.Batch).Cast(gb.Int32)
	targets = targets.Gather(learned)
	loss := nn.Weighted{Mask: targets.Greater(g.Int(-1))}.CrossEntropy(logitsAt(learned), targets)
	g.Scalar("perplexity", loss.Exp())

	last := g.Range(x.Size(0)).Mul(x.Size(1)).Add(g.Lengths(tensor.TokensField).Maximum(g.Int(1))).Sub(g.Int(1))
	return gb.Spec{Loss: loss, Optimizer: o.Optimizer, ClipNorm: 1, Outputs: gb.Named{"logits": logitsAt(last)}}
}

func (language) Tags(*tensor.Schema, func(string, int) bool) []string { return nil }

func (language) Judge(_ *tensor.Schema, _, _ tensor.Batch) []Outcome { return nil }

func (language) Score(*tensor.Schema, []Outcome) Scores { return Scores{} }

func (language) Headline(bool) string { return "loss" }

func (language) Baseline(*tensor.Schema, tensor.Tensor) (tensor.Batch, string) { return nil, "" }

func (language) Mistake(*tensor.Schema, Outcome, Format) Record { return nil }

func (language) Decode(_ *tensor.Schema, outputs tensor.Batch, rows int) []Prediction {
	return withOutputs(outputs, rows)
}
