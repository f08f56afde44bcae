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

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/rawmem"
	"github.com/graphtrain/graphtrain/task"
)

// Importance is how much held-out score a table's column is worth.
type Importance struct {
	Column string
	// Drop is how much worse the score named Tag becomes when the column's values are shuffled among the rows.
	Drop float64
	Tag  string
}

// Importances ranks a table's columns, the most valuable first. Columns that say the same share their worth.
// A run with folds is measured by the folds' models, since its own has seen every row.
func (m *Model) Importances(ctx context.Context, source string, options data.Options) ([]Importance, error) {
	info := m.Trained.Info()
	if task.Of(info.Schema) == task.Forecast {
		return nil, fmt.Errorf("%s is a forecast, whose columns cannot be ranked; `eval --plot` draws its backtests", info.Dir)
	} else if info.Schema == nil || info.Schema.Columns == nil {
		return nil, fmt.Errorf("%s was not trained on a table's columns, so there are none to rank; for a model of text, give texts to explain", info.Dir)
	}
	set, err := m.OpenTestSet(ctx, source, options)
	if err != nil {
		return nil, err
	}
	defer set.Close()
	if folded, ok := set.Eval.(foldedSource); ok { // whose models may be missing, or have seen rows that have moved since
		if _, err := m.evaluateFolds(folded); err != nil {
			return nil, err
		}
	}
	columns := columnsOf(info.Schema)
	ranking, all := make([]Importance, len(columns)), 0
	measure := func(model *engine.Trained, examples data.Source) error {
		tag, drops, err := shuffleEach(ctx, model, examples, columns)
		for i := 0; i < len(drops) && !math.IsNaN(drops[0]); i++ { // a fold may lack a class
			ranking[i] = Importance{columns[i].name, ranking[i].Drop + drops[i]*float64(examples.Len()), tag}
		}
		if err == nil && !math.IsNaN(drops[0]) {
			all += examples.Len()
		}
		return err
	}
	if set.Folds == nil {
		err = measure(m.Trained, set.Eval)
	}
	for i := 0; i < len(set.Folds) && err == nil; i++ {
		var model *engine.Trained
		if model, err = engine.LoadWith(info.Dir, engine.LoadConfig{Fold: i + 1}); err == nil {
			err = errors.Join(measure(model, data.Subset(set.Train, set.Folds[i].Test)), model.Close())
		}
	}
	if err == nil && all == 0 {
		err = errors.New("the held-out examples are too few to measure on; name more with --data")
	}
	for i := range ranking {
		ranking[i].Drop /= float64(all)
	}
	slices.SortStableFunc(ranking, func(a, b Importance) int { return cmp.Compare(b.Drop, a.Drop) })
	return ranking, err
}

// column is the features from from to to, or if there are none, the text.
type column struct {
	name     string
	from, to int
}

func columnsOf(s *data.Schema) (columns []column) {
	at := 0
	for i := range s.Columns {
		if i == 0 || s.Columns[i].Name != s.Columns[i-1].Name {
			columns = append(columns, column{name: s.Columns[i].Name, from: at})
		}
		at += tensor.Width(&s.Columns[i])
		columns[len(columns)-1].to = at
	}
	if s.Tokenization != nil {
		columns = append(columns, column{name: cmp.Or(strings.Join(s.Tokenization.Columns, ", "), "text")})
	}
	return columns
}

// example holds what a model of tables or text reads.
type example struct {
	features []float32
	tokens   []int32
}

// readSample reads evenly spaced examples, and their labels if they have any.
func readSample(ctx context.Context, source data.Source, most int) (examples []example, labels data.Batch, err error) {
	indices := make([]int, min(most, source.Len()))
	for i := range indices {
		indices[i] = i * source.Len() / len(indices)
	}
	loader, err := data.NewLoader(data.Subset(source, indices), data.LoaderConfig{BatchSize: len(indices)})
	if err != nil {
		return nil, nil, err
	}
	examples, labels = make([]example, len(indices)), data.Batch{}
	for shard, err := range loader.Epoch(ctx, 1, 0) {
		if err != nil {
			return nil, nil, err
		}
		for i := range examples {
			if t, ok := shard.Batch[tensor.FeaturesField]; ok {
				examples[i].features = slices.Clone(rawmem.As[float32](tensor.Row(t, i)))
			}
			if t, ok := shard.Batch[tensor.TokensField]; ok {
				examples[i].tokens = slices.Clone(rawmem.As[int32](tensor.Row(t, i)))
			}
		}
		if t, ok := shard.Batch[tensor.LabelField]; ok {
			labels[tensor.LabelField] = tensor.Clone(t)
		}
	}
	return examples, labels, nil
}

// eachOutput runs a model on examples, a batch at a time.
func eachOutput(ctx context.Context, model *engine.Trained, examples []example, use func(from, to int, outputs data.Batch)) error {
	const batchSize = 256
	for from := 0; from < len(examples); from += batchSize {
		var features []float32
		var tokens [][]int32
		some := examples[from:min(from+batchSize, len(examples))]
		for _, x := range some {
			features, tokens = append(features, x.features...), append(tokens, x.tokens)
		}
		batch := data.Batch{tensor.TokensField: data.Ragged(tokens)}
		if features != nil {
			batch[tensor.FeaturesField] = data.Of(features, len(some), len(some[0].features))
		}
		outputs, err := model.Predict(ctx, batch)
		if err != nil {
			return err
		}
		use(from, from+len(some), outputs)
	}
	return nil
}

// shuffleEach returns what each column's shuffling costs. Two classes are scored by the AUC, which also moves where one is rare,
// and several numbers by R², which does not let the one with the largest unit decide.
func shuffleEach(ctx context.Context, model *engine.Trained, source data.Source, columns []column) (tag string, drops []float64, err error) {
	const mostExamples, examplesShuffled = 5000, 2000
	schema := model.Info().Schema
	t := task.Of(schema)
	examples, labels, err := readSample(ctx, source, mostExamples)
	if tag = t.Headline(false); t == task.Classification && len(schema.Classes) == 2 {
		tag = "auc"
	} else if len(schema.ValueNames) > 1 {
		tag = "r2"
	}
	errorOn := func(examples []example) float64 {
		var outcomes []task.Outcome
		err = cmp.Or(err, eachOutput(ctx, model, examples, func(from, to int, outputs data.Batch) {
			outcomes = append(outcomes, t.Judge(schema, data.Batch{tensor.LabelField: labels[tensor.LabelField].Rows(from, to)}, outputs)...)
		}))
		if len(outcomes) == 0 {
			err = cmp.Or(err, errors.New("the model's outputs are not those of its task, so they cannot be scored"))
			return math.NaN()
		}
		return errorOf(tag, t.Score(schema, outcomes).Values[tag])
	}
	intact, random, repeats := errorOn(examples), rand.New(rand.NewPCG(1, 1)), min(1+examplesShuffled/max(len(examples), 1), 10)
	drops = make([]float64, len(columns))
	for i := 0; i < len(columns)*repeats && err == nil; i++ {
		c, shuffled := columns[i/repeats], slices.Clone(examples)
		for row, donor := range random.Perm(len(examples)) {
			if shuffled[row].features = slices.Clone(examples[row].features); c.to == 0 {
				shuffled[row].tokens = examples[donor].tokens
			}
			copy(shuffled[row].features[c.from:c.to], examples[donor].features[c.from:])
		}
		drops[i/repeats] += (errorOn(shuffled) - intact) / float64(repeats)
	}
	return tag, drops, err
}
