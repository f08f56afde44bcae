package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"unicode"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/task"
)

// Explanation says what moved the prediction for one example.
type Explanation struct {
	// Prediction is a class, one of several labels, or a number.
	Prediction any
	// Label names that number, if the model predicts several.
	Label string
	// Effects are in order of size. They add up to the difference between this example's probability, or its number,
	// and that of an ordinary row with an empty text.
	Effects []Effect
}

// Effect is the part that a column, or a word of a text, has in a prediction: its Shapley value.
type Effect struct {
	Column, Word string
	Size         float64
}

// Explain passes the explanation of each example to each, in order. The model must be one of tables or of text.
// An example has one for each of several numbers, and for each of several labels that applies, or else for the likeliest.
func (m *Model) Explain(ctx context.Context, inputs data.Source, each func(index int, e Explanation) error) error {
	const ordinaryRows = 64
	schema := m.Trained.Info().Schema
	if err := m.checkPredicts(); err != nil {
		return err
	} else if m.tags() {
		return fmt.Errorf("%s is a tagger, which has no one answer for a text to explain; predict gives each entity's probability", m.Trained.Info().Dir)
	} else if schema == nil || schema.Columns == nil && schema.Tokenization == nil {
		return fmt.Errorf("%s was trained on neither a table nor texts, so it has no columns or words to explain by", m.Trained.Info().Dir)
	}
	ordinary, err := []example{{}}, error(nil)
	if schema.Columns != nil {
		ordinary, err = m.ordinaryRows(ctx, inputs, ordinaryRows)
	}
	for index := 0; index < inputs.Len() && err == nil; index++ {
		var one []example
		var explanations []Explanation
		if one, _, err = readSample(ctx, data.Subset(inputs, []int{index}), 1); err == nil {
			explanations, err = m.explainOne(ctx, one[0], ordinary)
		}
		for i := 0; i < len(explanations) && err == nil; i++ {
			err = each(index, explanations[i])
		}
	}
	return err
}

// ordinaryRows come from the run's own data, or from the inputs if that is gone.
func (m *Model) ordinaryRows(ctx context.Context, inputs data.Source, count int) ([]example, error) {
	set, err := (&Model{Trained: m.Trained, OnNote: func(string) {}}).OpenTestSet(ctx, "", data.Options{})
	if err == nil {
		defer set.Close()
		inputs = set.Train
	} else if inputs.Len() < 2 {
		return nil, fmt.Errorf("a row is explained by comparing it with others; give several, since: %w", err)
	} else {
		m.note("The run's own data cannot be opened, so the rows are compared with each other.")
	}
	rows, _, err := readSample(ctx, inputs, count)
	return rows, err
}

// cause is a column, or the tokens of a word.
type cause struct {
	column
	word string
}

// explainOne starts from an ordinary row, and makes it the example one cause at a time, in random orders.
// A cause's effect is the mean change that it brings.
func (m *Model) explainOne(ctx context.Context, x example, ordinary []example) (all []Explanation, err error) {
	const predictionsWanted = 1500
	schema := m.Trained.Info().Schema
	causes, causeOfToken := causesOf(schema, x.tokens)
	orders := make([][]int, 2*min(max(predictionsWanted/(len(causes)+1)/2, 1), 32))
	random, steps := rand.New(rand.NewPCG(1, 1)), []example{x}
	for i := range orders {
		if orders[i] = random.Perm(len(causes)); i%2 == 1 { // each order also runs backwards, which evens its luck out
			copy(orders[i], orders[i-1])
			slices.Reverse(orders[i])
		}
		features, present := ordinary[i/2*2*len(ordinary)/len(orders)].features, map[int]bool{-1: true}
		for _, added := range slices.Concat([]int{-1}, orders[i]) {
			if present[added], features = true, slices.Clone(features); added >= 0 {
				c := causes[added]
				copy(features[c.from:c.to], x.features[c.from:c.to])
			}
			step := example{features: features}
			for place, id := range x.tokens {
				if present[causeOfToken[place]] {
					step.tokens = append(step.tokens, id)
				}
			}
			steps = append(steps, step)
		}
	}
	var places []int
	var values [][]float32 // by step, and then by explanation
	err = eachOutput(ctx, m.Trained, steps, func(from, to int, outputs data.Batch) {
		for row, p := range task.Of(schema).Decode(schema, outputs, to-from) {
			if from+row == 0 {
				all, places = partsOf(schema, p)
			}
			if p.Probabilities != nil {
				p.Values = p.Probabilities
			}
			values = append(values, pick(p.Values, places))
		}
	})
	if err != nil || all == nil {
		return nil, cmp.Or(err, errors.New(`explaining needs the output "probabilities" or "values"`))
	}
	for part := range all {
		effects := make([]Effect, len(causes))
		for i, order := range orders {
			walk := values[1+i*(len(causes)+1):]
			for step, c := range order {
				effects[c] = Effect{causes[c].name, causes[c].word, effects[c].Size + float64(walk[step+1][part]-walk[step][part])/float64(len(orders))}
			}
		}
		slices.SortStableFunc(effects, func(a, b Effect) int { return cmp.Compare(math.Abs(b.Size), math.Abs(a.Size)) })
		all[part].Effects = effects
	}
	return all, nil
}

// partsOf returns what there is to explain in a prediction, and the place of each part among its probabilities or values.
func partsOf(s *data.Schema, p task.Prediction) (parts []Explanation, places []int) {
	for class, probability := range p.Probabilities[:min(len(p.Probabilities), len(s.Classes))] {
		if slices.Contains(p.Labels, s.Classes[class]) || len(p.Labels)+len(parts) == 0 && probability == slices.Max(p.Probabilities) {
			parts, places = append(parts, Explanation{Prediction: s.Classes[class]}), append(places, class)
		}
	}
	for i, value := range p.Values {
		if i < len(s.ValueNames) {
			parts, places = append(parts, Explanation{Prediction: value, Label: s.ValueNames[i]}), append(places, i)
		} else if i == 0 {
			parts, places = append(parts, Explanation{Prediction: value}), append(places, i)
		}
	}
	return parts, places
}

// causesOf also gives the cause that each token belongs to, or -1 for a special token, which always stays.
func causesOf(s *data.Schema, tokens []int32) (causes []cause, causeOfToken []int) {
	const mostPieces = 6 // for scripts without spaces
	columns := columnsOf(s)
	for _, c := range columns {
		if c.to > 0 {
			causes = append(causes, cause{column: c})
		}
	}
	var pieces []int32
	for _, id := range tokens {
		alone, _ := s.Tokenization.Decode([]int32{id}) // the tokenizer has given these ids
		joined, _ := s.Tokenization.Decode(append(pieces, id))
		switch joined = strings.TrimSpace(joined); {
		case alone == "":
			pieces, causeOfToken = nil, append(causeOfToken, -1)
			continue
		case pieces == nil || len(pieces) == mostPieces || strings.ContainsFunc(joined, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsPunct(r) }):
			pieces, causes = []int32{id}, append(causes, cause{columns[len(columns)-1], strings.TrimSpace(alone)})
		default:
			pieces, causes[len(causes)-1].word = append(pieces, id), joined
		}
		causeOfToken = append(causeOfToken, len(causes)-1)
	}
	return causes, causeOfToken
}
