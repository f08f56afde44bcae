package task

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/internal/rawlabel"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/tokenizer"
	"github.com/graphtrain/graphtrain/internal/words"
)

// Tagging finds the entities in a text. The classes are their types. A token's tag is 0 outside any, 2c+1 where one of
// class c begins, and 2c+2 inside it. The label has a tag for each word's first token, and -1 for the other tokens.
// A model's outputs are each token's "tags" and their "probabilities".
var Tagging Task = tagging{}

type tagging struct{}

// Entity is a stretch of a text, with its type.
type Entity struct {
	Type, Text string
	// Start and End count characters from 0, as Python does. In Go, the entity is []rune(text)[Start:End].
	Start, End int
	// Probability is the mean of those of its words' tags.
	Probability float32
}

func (tagging) Name() string { return "tagging" }

// Claims nothing: tags and spans are recognised as they are read.
func (tagging) Claims(*tensor.Schema, *rawlabel.Set) (bool, string) { return false, "" }

var errNoSpans = errors.New("tagging needs CoNLL columns, or a table or JSON Lines with tokens and their tags, or with a text and its spans")

func (tagging) Describe(s *tensor.Schema, labels *rawlabel.Set) error {
	const mostTypes = 1000
	types := map[string]bool{}
	for i := range labels.Len {
		c, row := labels.At(i)
		spans, ok := c.Spans(row)
		if !ok || s.Tokenization == nil {
			return errNoSpans
		}
		for _, span := range spans {
			types[span.Type] = true
		}
	}
	if len(types) == 0 || len(types) > mostTypes {
		return fmt.Errorf("the texts have %s of entities, and tagging needs from 1 to %d; check the column of tags",
			words.Count(len(types), "type"), mostTypes)
	}
	s.Classes = slices.Sorted(maps.Keys(types))
	s.Fields = append(s.Fields, tensor.Field{Name: tensor.LabelField, DType: dtype.Float32, Shape: []int{tensor.Varying}})
	return nil
}

// Encoder gives each entity's start, end and class, since the text has no tokens yet. The key is the first one's class.
func (tagging) Encoder(s *tensor.Schema, _ bool) rawlabel.Encoder {
	return func(c *rawlabel.Column, row int) (key float32, values []float32, err error) {
		spans, ok := c.Spans(row)
		if !ok {
			return 0, nil, errNoSpans
		}
		key, values = -1, []float32{}
		for _, span := range spans {
			class := slices.Index(s.Classes, span.Type)
			if class < 0 {
				return 0, nil, fmt.Errorf("the type %.80q is not one that the model learns: %s", span.Type, words.List(s.Classes))
			}
			values = append(values, float32(span.Start), float32(span.End), float32(class))
			key = values[2]
		}
		return key, values, nil
	}
}

func (tagging) Fit(*tensor.Schema, tensor.Tensor) {}

// Head takes features of shape [Batch, length, width].
func (tagging) Head(x gb.Tensor, o HeadOptions) gb.Spec {
	g := x.Graph()
	if x.Rank() != 3 || x.Dim(1) != gb.Batch {
		g.Failf("tagging needs features for each token, of shape [Batch, length, width], but got %v", x)
	}
	count := 2*g.Classes() + 1
	logits := nn.Dense{Units: cmp.Or(len(o.Tags), count), Init: nn.FanInUniform}.Apply("logits", x)
	defer g.Enter("tags").Leave()
	if o.Tags != nil {
		sums := make([]float32, len(o.Tags)*count)
		for theirs, ours := range o.Tags {
			sums[theirs*count+ours] = 1
		}
		summed := logits.Softmax().Reshape(gb.Batch, len(o.Tags)).MatMul(gb.Const(g, sums, len(o.Tags), count))
		logits = summed.AddScalar(1e-30).Log().ReshapeTo(x.Size(0), x.Size(1), g.Int(count))
	}
	labels := g.Mask(tensor.LabelField).Where(g.Data(tensor.LabelField).Cast(gb.Int32), g.Int(-1))
	loss := nn.CrossEntropyLoss{Smoothing: o.Smoothing, Mask: labels.Greater(g.Int(-1))}.Apply(logits, labels)
	outputs := gb.Named{"tags": logits.ArgMax(2), "probabilities": logits.Softmax()}
	return gb.Spec{Loss: loss, Optimizer: o.Optimizer, Outputs: outputs}
}

func (tagging) Tags(*tensor.Schema, func(string, int) bool) []string {
	return []string{"entity_f1", "entity_precision", "entity_recall"}
}

// spansAt finds the entities among the tags of some tokens, each the first of a word. They count words.
func spansAt(s *tensor.Schema, tags []float64, tokens []int) []rawlabel.Span {
	names, picked := rawlabel.TagsOf(s.Classes), make([]string, len(tokens))
	for i, token := range tokens {
		picked[i] = names[min(max(int(tags[token]), 0), len(names)-1)]
	}
	return rawlabel.SpansOf(picked)
}

// judgedEntity is true, predicted or both. One that is not both keeps its ids, so that a mistake can be read.
type judgedEntity struct {
	class, state int
	ids          []float64
}

func judgedEntities(o Outcome) (all []judgedEntity) {
	for rest := o[1:]; len(rest) > 0; rest = rest[3+int(rest[2]):] {
		all = append(all, judgedEntity{int(rest[0]), int(rest[1]), rest[3:][:int(rest[2])]})
	}
	return all
}

// Judge takes an entity as right only if its type and both of its ends are.
func (tagging) Judge(s *tensor.Schema, batch, outputs tensor.Batch) (outcomes []Outcome) {
	labels, tokens, tags := batch[tensor.LabelField], batch[tensor.TokensField], outputs["tags"]
	if labels.Err() != nil || tokens.Err() != nil || len(tags.Shape()) != 2 || !slices.Equal(labels.Lengths(), tokens.Lengths()) {
		return nil
	}
	for row := range tags.Shape()[0] {
		truth, ids, chosen := rowOf(labels, row), rowOf(tokens, row), rowOf(tags, row)
		if len(chosen) < len(truth) {
			return nil
		}
		var firsts []int
		for token, tag := range truth {
			if tag >= 0 {
				firsts = append(firsts, token)
			}
		}
		wanted, found := spansAt(s, truth, firsts), spansAt(s, chosen, firsts)
		states := map[rawlabel.Span]int{}
		for _, span := range wanted {
			states[span] |= isTrue
		}
		for _, span := range found {
			states[span] |= isChosen
		}
		o, ends := Outcome{0}, append(firsts, len(ids))
		for _, span := range slices.Concat(wanted, found) {
			state, text := states[span], []float64(nil)
			if delete(states, span); state == 0 {
				continue
			} else if state != isTrue|isChosen {
				o[0], text = o[0]+1, ids[ends[span.Start]:ends[span.End]]
			}
			o = append(append(o, float64(slices.Index(s.Classes, span.Type)), float64(state), float64(len(text))), text...)
		}
		outcomes = append(outcomes, o)
	}
	return outcomes
}

func rowOf(t tensor.Tensor, row int) []float64 {
	contents := tensor.Row(t, row)
	return floats(tensor.View(tensor.Field{DType: t.DType(), Shape: []int{len(contents) / t.DType().Size()}}, contents))
}

func (tagging) Score(s *tensor.Schema, outcomes []Outcome) Scores {
	counts := make(ByClass, len(s.Classes))
	for _, o := range outcomes {
		for _, e := range judgedEntities(o) {
			counts[e.class].add(e.state)
		}
	}
	all := counts.Total()
	return Scores{ByClass: counts, Values: map[string]float64{
		"entity_f1": all.F1(), "entity_precision": all.Precision(), "entity_recall": all.Recall(),
	}}
}

func (tagging) Headline(bool) string { return "entity_f1" }

func (tagging) Baseline(*tensor.Schema, tensor.Tensor) (tensor.Batch, string) { return nil, "" }

func (tagging) Mistake(s *tensor.Schema, o Outcome, _ Format) Record {
	byState := map[int][]string{}
	for _, e := range judgedEntities(o) {
		text, _ := s.Tokenization.Decode(tensor.Values[int32](tensor.Of(e.ids).Convert(dtype.Int32))) // it gave these ids
		byState[e.state] = append(byState[e.state], fmt.Sprintf("%s (%s)", strings.TrimSpace(text), s.Classes[e.class]))
	}
	return Record{{"missed", byState[isTrue]}, {"wrongly_found", byState[isChosen]}}
}

// Decode leaves the outputs as they are, for [FindEntities].
func (tagging) Decode(_ *tensor.Schema, outputs tensor.Batch, rows int) []Prediction {
	return withOutputs(outputs, rows)
}

// FindEntities sets a tagger's Entities from its outputs for a text.
func FindEntities(s *tensor.Schema, p *Prediction, text string) error {
	parsed, err := tensor.TokenizerOf(s.Tokenization)
	if err != nil {
		return err
	}
	ids, words := parsed.EncodeWords(text)
	words = tokenizer.Join(words, text, s.Tokenization.Joined)
	shape := p.Outputs["probabilities"].Shape()
	if len(shape) != 2 || shape[0] < len(ids) || shape[1] != 2*len(s.Classes)+1 || !slices.Equal(p.Outputs["tags"].Shape(), shape[:1]) {
		return nil // a model with outputs of its own
	}
	tags, probabilities, characters := floats(p.Outputs["tags"]), floats(p.Outputs["probabilities"]), []rune(text)
	firsts := make([]int, len(words))
	for i, word := range words {
		firsts[i] = word.Token
	}
	for _, span := range spansAt(s, tags, firsts) {
		start, end, sum := words[span.Start].Start, words[span.End-1].End, 0.0
		for _, token := range firsts[span.Start:span.End] {
			sum += slices.Max(probabilities[token*shape[1]:][:shape[1]])
		}
		p.Entities = append(p.Entities, Entity{span.Type, string(characters[start:end]), start, end, float32(sum / float64(span.End-span.Start))})
	}
	delete(p.Outputs, "tags")
	delete(p.Outputs, "probabilities")
	p.describe = describeEntities
	return nil
}

func describeEntities(p *Prediction, format Format, _ int) Record {
	records, cells := []Record{}, []string{}
	for _, e := range p.Entities {
		records = append(records, NewRecord("type", e.Type, "text", e.Text, "start", e.Start, "end", e.End, "probability", Probability(e.Probability)))
		cells = append(cells, fmt.Sprintf("%s (%s %d-%d)", e.Text, e.Type, e.Start, e.End))
	}
	if format == JSON {
		return Record{{"entities", records}}
	}
	return Record{{"entities", strings.Join(cells, "; ")}}
}
