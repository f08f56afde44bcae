package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/data/internal/random"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/words"
)

const (
	// MaxClasses is the most classes that a data set may have.
	MaxClasses = 100_000
	// MostGuessedClasses is the most whole numbers that are not taken for a quantity, unless they are stored as labels.
	MostGuessedClasses = 20
)

// chooseTask adds the label to the schema, with its classes unless it is a regression target.
func chooseTask(r *Request, found *Contents, train *Examples) error {
	first, schema, counts := train.parts[0], &train.schema, map[string]int{}
	guessed := r.Task == "" && len(r.Classes) == 0 && first.Labels.Classes == nil && first.Labels.Texts == nil
	for i := range train.entries {
		p, index := train.Locate(i)
		if p.Labels.Texts == nil && tensor.FirstNonFinite(p.Labels.Numbers[index:index+1]) == 0 {
			continue // it is reported with the others that are wrong
		}
		if counts[p.Labels.name(index)]++; len(counts) > MaxClasses {
			break
		}
		if guessed && p.Labels.Texts == nil && p.Labels.Numbers[index] != math.Trunc(p.Labels.Numbers[index]) {
			counts = map[string]int{"0.5": 1} // one fraction means regression, even if a float32 would round it away
			break
		}
	}
	if len(counts) == 0 {
		p, index := train.Locate(0)
		return p.At(index, errors.New("no label is a finite number"))
	}
	names := sortedClasses(slices.Collect(maps.Keys(counts)))
	if guessTask(r, first, *schema, names, train.Len()) == Regression {
		schema.Fields = append(schema.Fields, tensor.Field{Name: tensor.LabelField, DType: dtype.Float32, Shape: []int{1}})
		noteRoundedTargets(r, first.Labels.Numbers)
		return nil
	}
	schema.Fields = append(schema.Fields, tensor.Field{Name: tensor.LabelField, DType: dtype.Int32, Shape: []int{}})
	switch {
	case len(r.Classes) > 0:
		names = slices.Clone(r.Classes)
	case first.Labels.Classes != nil:
		names = first.Labels.Classes
	case first.Labels.Indices && !slices.Equal(names, []string{"-1", "1"}):
		names = classesOfIndices(r, names, counts, train.Len())
	}
	if len(names) > MaxClasses {
		return fmt.Errorf("%s: there are more than %s classes, the limit: check --label, or use --task regression",
			found.Name, words.Thousands(MaxClasses))
	}
	if len(names) < 2 {
		return fmt.Errorf("%s: classification needs two classes or more, but the labels give only [%s]",
			found.Name, words.List(names))
	}
	schema.Classes = names
	r.NoteLookalikes(names, "classes")
	input := tensor.Input(*schema)
	if input.Name == tensor.ImageField && (found.Digits || !found.Objects && mayBeDigits(names, found.grey, first.Labels)) {
		schema.NoFlip = true
		if !found.Digits {
			r.Notef("the classes may be digits, so images are never flipped (--class-names says otherwise)")
		}
	}
	return nil
}

// sortedClasses orders names by value if all are numbers, and otherwise as text.
func sortedClasses(names []string) []string {
	values := numbersOf(names)
	if values == nil {
		slices.Sort(names)
		return names
	}
	order := random.Sequence(len(names))
	slices.SortFunc(order, func(a, b int32) int {
		if values[a] != values[b] {
			return cmp.Compare(values[a], values[b])
		}
		return strings.Compare(names[a], names[b])
	})
	sorted := make([]string, len(names))
	for i, from := range order {
		sorted[i] = names[from]
	}
	return sorted
}

func noteRoundedTargets(r *Request, targets []float64) {
	var m Moments
	rounded := false
	for _, target := range targets {
		m.Add(target)
		rounded = rounded || float64(float32(target)) != target
	}
	if rounded && m.TooFineForFloat32() {
		r.Notef("warning: the labels lie near %.7g and differ by about %.2g, so a float32 loses their last digits: "+
			"subtract a constant from them", m.Mean(), m.Std(m.Count))
	}
}

var classColumn = regexp.MustCompile(`(?i)^(label|class|category)(_?id)?$`)

func guessTask(r *Request, p *Part, schema tensor.Schema, names []string, count int) string {
	if r.Task != "" {
		return r.Task
	}
	values := numbersOf(names)
	whole := values != nil && !slices.ContainsFunc(values, func(v float64) bool { return v != math.Trunc(v) })
	task, reason := Classification, "text"
	switch {
	case len(r.Classes) > 0 || p.Labels.Classes != nil || p.Labels.Texts != nil && schema.Columns == nil:
		return Classification
	case p.Labels.Texts != nil:
	case !whole:
		task, reason = Regression, "fractions"
	case p.Labels.Indices && tensor.Input(schema).Name == tensor.ImageField:
		return Classification
	case p.Labels.Indices &&
		(len(names) <= MostGuessedClasses || 2*len(names) <= count && slices.Max(values) <= float64(len(names))),
		len(names) <= 2 || len(names) <= MostGuessedClasses && 2*len(names) <= count || classColumn.MatchString(p.LabelName):
		reason = words.Count(len(names), "whole number")
	default:
		task, reason = Regression, "many different numbers"
	}
	subject := "the labels hold"
	if p.LabelName != "" {
		subject = fmt.Sprintf("%.80q holds", p.LabelName)
	}
	r.Notef("guessed %s, as %s %s (--task)", task, subject, reason)
	return task
}

// classesOfIndices gives the classes "0" to the largest label, so that predictions are in the labels' own numbers.
// A rare label far past the others is left out, and so is reported as out of range.
func classesOfIndices(r *Request, names []string, counts map[string]int, total int) []string {
	names = slices.DeleteFunc(names, func(name string) bool { return strings.ContainsAny(name, "-.e") })
	values, beyond := numbersOf(names), 0
	for i := len(names) - 1; i >= 2; i-- {
		if beyond += counts[names[i]]; beyond > max(1, total/100) || total < 3*i {
			break
		}
		if values[i] > 2*values[i-1]+1 && int(values[i-1]) <= i {
			names, values = names[:i], values[:i]
			break
		}
	}
	if len(names) == 0 || values[len(names)-1] >= float64(max(2*len(names), 10)) {
		r.Notef("the labels are far from consecutive, so each value that occurs is a class: %s", words.List(names))
		return names
	}
	classes := words.Numbered(int(values[len(names)-1]) + 1)
	absent := slices.DeleteFunc(slices.Clone(classes), func(name string) bool { return counts[name] > 0 })
	r.NoteList("classes without training examples: %s", absent)
	return classes
}

var (
	digitName = regexp.MustCompile(`(?i)^(digit[-_ ]?)?(0?\d|10|zero|one|two|three|four|five|six|seven|eight|nine)$`)
	// Fashion-MNIST's first labels tell it from MNIST, whose files look the same.
	fashionStart = []float64{9, 0, 0, 3, 0, 2, 7, 2, 5, 5}
)

// mayBeDigits errs on the side of not flipping: bare numbers do not say what the images show.
func mayBeDigits(classes []string, grey bool, l Labels) bool {
	if slices.Equal(l.Numbers[:min(len(l.Numbers), len(fashionStart))], fashionStart) {
		return false
	}
	return grey && numbersOf(classes) != nil ||
		!slices.ContainsFunc(classes, func(name string) bool { return !digitName.MatchString(name) })
}
