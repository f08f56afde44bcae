package input

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/random"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor"
)

// A column nearly decides the label if each row's label follows from that of its neighbour in the column's order, with
// at most this share of the error that a random neighbour gives. For two even classes that is an accuracy of 96%,
// and for numbers a rank correlation of 0.998.
const (
	leakingClasses, leakingNumbers = 0.15, 0.004
	// It restates the label if they go together, one to one, in this share of the rows.
	restatingShare = 0.99
	// The sample has at most mostLeakRows and mostLeakCells, and must be one in which chance makes fewestLeakErrors.
	mostLeakRows, mostLeakCells, fewestLeakErrors = 5000, 1 << 20, 25
)

// findLeaks returns the columns that merely restate the label, to be left out, and warns of those that nearly decide it.
func (t Table) findLeaks(r *dataset.Request, schema *tensor.Schema, train *dataset.Examples) (restating []string, err error) {
	columns, inputs := schema.Columns, len(tensor.ColumnNames(schema.Columns))
	if schema.Tokenization != nil {
		inputs++
	}
	count := min(train.Len(), mostLeakRows, mostLeakCells/max(len(columns), 1))
	label, _ := schema.Field(tensor.LabelField)
	if count < 2*fewestLeakErrors || inputs == 1 || program.Size(label.Shape) != 1 { // a lone column is meant to predict it
		return nil, nil
	}
	stream := random.New(random.ForStatistics)
	labels, keys := make([]float64, count), make([][]float64, len(columns))
	for i := range keys {
		keys[i] = make([]float64, count)
	}
	// Rows are read in order, but take random places, so that ties do not follow the file.
	places, place := random.Sequence(count), int32(0)
	stream.Shuffle(places)
	pick := func(i int) int {
		from, to := i*train.Len()/count, (i+1)*train.Len()/count
		example := from + stream.Below(to-from)
		place = places[i]
		labels[place] = float64(train.Label(example))
		return example
	}
	categories := map[string]int{}
	err = eachValue(r, train, columns, 0, len(columns), count, pick, func(i int, b *boundColumn, _ string, v value) {
		if b.Categories != nil {
			if _, known := categories[v.category]; !known {
				categories[strings.Clone(v.category)] = len(categories)
			}
			v.number = float64(categories[v.category])
		} else if v.missing {
			v.number = math.Inf(-1)
		}
		keys[i][place] = v.number
	})
	if err != nil {
		return nil, err
	}
	test := newLeakTest(labels, len(schema.Classes) > 0)
	var deciding []string
	for i, c := range columns {
		kept := slices.ContainsFunc(r.Include, func(name string) bool { return t.Find(name) == t.Find(c.Name) })
		switch {
		case c.Part != "" && c.Part != tensor.Trend || !test.givesAway(keys[i], c.Categories == nil):
		case c.Part == "" && !kept && test.isRestatedBy(keys[i]):
			restating = append(restating, c.Name)
		default:
			deciding = append(deciding, c.Name)
		}
	}
	if len(restating) == inputs { // nothing would be left
		deciding, restating = restating, nil
	}
	r.NoteList("warning: left out, as they only restate the label: %s; if they are known at the time of a prediction, --include keeps them",
		restating)
	r.NoteList("warning: each of these columns alone nearly decides the label: %s; "+
		"one that is not known at the time of a prediction flatters the score, and --ignore leaves it out", deciding)
	return restating, nil
}

// isRestatedBy reports keys, of a column that gives the label away, that hold nothing else: one for each class,
// or numbers in the label's own order or its reverse.
func (t leakTest) isRestatedBy(keys []float64) bool {
	order := random.Sequence(len(keys))
	slices.SortFunc(order, func(a, b int32) int {
		return cmp.Or(cmp.Compare(t.labels[a], t.labels[b]), cmp.Compare(keys[a], keys[b]))
	})
	var rises, falls, run int
	longest := map[float64]int{}
	for i, row := range order {
		before := order[max(i-1, 0)]
		if run++; keys[row] != keys[before] || t.labels[row] != t.labels[before] {
			run = 1
		}
		longest[t.labels[row]] = max(longest[t.labels[row]], run)
		if keys[row] > keys[before] {
			rises++
		} else if keys[row] < keys[before] {
			falls++
		}
	}
	agreeing := 0
	for _, rows := range longest {
		agreeing += rows
	}
	enough := restatingShare * float64(len(keys))
	if t.classes > 0 {
		return float64(agreeing) >= enough
	}
	return 2*agreeing >= len(keys) && float64(len(keys)-min(rises, falls)) >= enough // rounding joins some labels
}

type leakTest struct {
	labels  []float64 // classes, or ranks
	classes int       // in the sample; 0 for regression
	chance  float64   // the mean error of a random neighbour
}

func newLeakTest(labels []float64, classes bool) leakTest {
	t, n := leakTest{labels: labels}, float64(len(labels))
	sorted, ranks := slices.Sorted(slices.Values(labels)), map[float64]float64{}
	for from, to := 0, 0; from < len(sorted); from = to {
		for to < len(sorted) && sorted[to] == sorted[from] {
			to++
		}
		share, rank := float64(to-from)/n, float64(from+to)/2/n-0.5
		if ranks[sorted[from]] = rank; classes {
			t.classes, t.chance = t.classes+1, t.chance+share*(1-share)
		} else {
			t.chance += 2 * share * rank * rank
		}
	}
	for i, label := range labels {
		labels[i] = ranks[label]
	}
	return t
}

// givesAway judges by rows with equal keys, if they are many, and for ordered keys also by all neighbours.
func (t leakTest) givesAway(keys []float64, ordered bool) bool {
	order := random.Sequence(len(keys))
	slices.SortFunc(order, func(a, b int32) int { return cmp.Or(cmp.Compare(keys[a], keys[b]), cmp.Compare(a, b)) })
	var all, tied float64
	var tiedLabels []float64
	for i, row := range order[1:] {
		gap := t.labels[row] - t.labels[order[i]]
		if gap *= gap; t.classes > 0 && gap > 0 {
			gap = 1
		}
		if all += gap; keys[row] == keys[order[i]] {
			tied, tiedLabels = tied+gap, append(tiedLabels, t.labels[row])
		}
	}
	share := leakingNumbers
	if t.classes > 0 {
		share, all = leakingClasses, all-float64(t.classes-1) // the order must pass from each class to the next
	}
	if expected := t.chance * float64(len(keys)); ordered && all <= share*expected && t.enough(expected) {
		return true
	}
	// The tied rows must be most, and vary as the others do: ties among zeros alone show nothing.
	expected := newLeakTest(tiedLabels, t.classes > 0).chance * float64(len(tiedLabels))
	return 10*len(tiedLabels) >= 8*len(keys) && expected >= t.chance*float64(len(keys))/2 &&
		tied <= share*expected && t.enough(expected)
}

func (t leakTest) enough(expected float64) bool {
	if t.classes == 0 {
		expected *= 6 // what ranks give, where every neighbour is wrong
	}
	return expected >= fewestLeakErrors+float64(2*t.classes)
}
