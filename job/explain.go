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
	// Prediction is the likeliest class, or a regression's first number.
	Prediction any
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
func (m *Model) Explain(ctx context.Context, inputs data.Source, each func(index int, e Explanation) error) error {
	const ordinaryRows = 64
	schema := m.Trained.Info().Schema
	if err := m.checkPredicts(); err != nil {
		return err
	} else if schema == nil || schema.Columns == nil && schema.Tokenization == nil {
		return fmt.Errorf("%s was trained on neither a table nor texts, so it has no columns or words to explain by", m.Trained.Info().Dir)
	}
	ordinary, err := []example{{}}, error(nil)
	if schema.Columns != nil {
		ordinary, err = m.ordinaryRows(ctx, inputs, ordinaryRows)
	}
	for index := 0; index < inputs.Len() && err == nil; index++ {
		var one []example
		var e Explanation
		if one, _, err = readSample(ctx, data.Subset(inputs, []int{index}), 1); err == nil {
			e, err = m.explainOne(ctx, one[0], ordinary)
		}
		if err == nil {
			err = each(index, e)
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
func (m *Model) explainOne(ctx context.Context, x example, ordinary []example) (e Explanation, err error) {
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
	var values []float64
	class := -1
	err = eachOutput(ctx, m.Trained, steps, func(from, to int, outputs data.Batch) {
		for _, p := range task.Of(schema).Decode(schema, outputs, to-from) {
			if p.Probabilities != nil && class < 0 {
				class = slices.Index(p.Probabilities, slices.Max(p.Probabilities))
			}
			if class >= 0 {
				values, e.Prediction = append(values, float64(p.Probabilities[class])), schema.Classes[class]
			} else if p.Values != nil {
				values = append(values, float64(p.Values[0]))
				e.Prediction = float32(values[0])
			}
		}
	})
	if len(values) != len(steps) {
		return e, cmp.Or(err, errors.New(`explaining needs the output "probabilities" or "values"`))
	}
	e.Effects = make([]Effect, len(causes))
	for i, order := range orders {
		walk := values[1+i*(len(causes)+1):]
		for step, c := range order {
			e.Effects[c] = Effect{causes[c].name, causes[c].word, e.Effects[c].Size + (walk[step+1]-walk[step])/float64(len(orders))}
		}
	}
	slices.SortStableFunc(e.Effects, func(a, b Effect) int { return cmp.Compare(math.Abs(b.Size), math.Abs(a.Size)) })
	return e, nil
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
