package data

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/unicode/norm"

	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
)

const (
	maxClasses = 100_000
	// Whole numbers with more distinct values than this are taken for a quantity, unless they are stored as labels.
	mostGuessedClasses = 20
)

// labels are those of one piece, as stored: texts or numbers.
type labels struct {
	texts   []string
	numbers []float64
	// indices is set where a number is meant as the index of a class.
	indices bool
	// classes names the indices, if the files do.
	classes []string
	// origin is the file or array that holds the labels, if the inputs are elsewhere.
	origin string
}

// name returns a label as text.
func (l *labels) name(index int) string {
	if l.texts == nil {
		return formatNumber(l.numbers[index])
	}
	text := l.texts[index]
	if !utf8.ValidString(text) { // it would not survive being stored as JSON
		text, _ = charmap.Windows1252.NewDecoder().String(text)
	}
	return norm.NFC.String(text)
}

func formatNumber(value float64) string {
	if value == math.Trunc(value) && math.Abs(value) < 1<<62 {
		return strconv.FormatInt(int64(value), 10)
	}
	return strconv.FormatFloat(value, 'g', -1, 32)
}

func numberedClasses(count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = strconv.Itoa(i)
	}
	return names
}

// numbersOf returns the names as numbers, or nil if one is not a number.
func numbersOf(names []string) []float64 {
	values := make([]float64, len(names))
	for i, name := range names {
		var err error
		if values[i], err = strconv.ParseFloat(name, 64); err != nil || tensor.FirstNonFinite(values[i:i+1]) == 0 {
			return nil
		}
	}
	return values
}

// chooseTask adds the label to the schema, with its classes unless it is a regression target.
func (o *opener) chooseTask(found *collection, train *examples) error {
	counts := map[string]int{}
	for i := range train.entries {
		p, index := train.locate(i)
		if p.labels.texts == nil && tensor.FirstNonFinite(p.labels.numbers[index:index+1]) == 0 {
			continue // it is reported with the others that are wrong
		}
		if counts[p.labels.name(index)]++; len(counts) > maxClasses {
			break
		}
	}
	if len(counts) == 0 {
		p, index := train.locate(0)
		return p.at(index, errors.New("no label is a finite number"))
	}
	names := slices.Sorted(maps.Keys(counts))
	if numbersOf(names) != nil {
		slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(numbersOf([]string{a})[0], numbersOf([]string{b})[0]) })
	}
	first, schema := train.pieces[0], &train.schema
	if o.guessTask(first, names, train.Len()) == taskRegression {
		schema.Fields = append(schema.Fields, Field{Name: tensor.LabelField, DType: Float32, Shape: []int{1}})
		return nil
	}
	schema.Fields = append(schema.Fields, Field{Name: tensor.LabelField, DType: Int32, Shape: []int{}})
	switch {
	case len(o.Classes) > 0:
		names = slices.Clone(o.Classes)
	case first.labels.classes != nil:
		names = first.labels.classes
	case first.labels.indices && !slices.Equal(names, []string{"-1", "1"}):
		names = o.classesOfIndices(names, counts, train.Len())
	}
	if len(names) > maxClasses {
		return fmt.Errorf("%s: there are more than %s classes, the limit: check --label, or use --task regression", found.name, words.Thousands(maxClasses))
	}
	if len(names) < 2 {
		return fmt.Errorf("%s: classification needs two classes or more, but the labels give only [%s]", found.name, words.List(names))
	}
	schema.Classes = names
	o.noteLookalikes(names, "classes")
	if input := tensor.Input(*schema); input.Name == tensor.ImageField && (found.digits || !found.objects && mayBeDigits(names, input, first.labels)) {
		schema.NoFlip = true
		if !found.digits {
			o.notef("the classes may be digits, so images are never flipped (--class-names says otherwise)")
		}
	}
	return nil
}

var classColumn = regexp.MustCompile(`(?i)^(label|class|category)(_?id)?$`)

func (o *opener) guessTask(p *piece, names []string, count int) string {
	if o.Task != "" {
		return o.Task
	}
	values := numbersOf(names)
	whole := values != nil && !slices.ContainsFunc(values, func(v float64) bool { return v != math.Trunc(v) })
	task, reason := taskClassification, "text"
	switch {
	case len(o.Classes) > 0 || p.labels.classes != nil || p.labels.texts != nil && p.table == nil:
		return taskClassification
	case p.labels.texts != nil:
	case !whole:
		task, reason = taskRegression, "fractions"
	case p.labels.indices && !o.holdsFeatures(p):
		return taskClassification
	case p.labels.indices && (len(names) <= mostGuessedClasses || 2*len(names) <= count && slices.Max(values) <= float64(len(names))),
		len(names) <= 2 || len(names) <= mostGuessedClasses && 2*len(names) <= count || classColumn.MatchString(p.labelName):
		reason = words.Count(len(names), "whole number")
	default:
		task, reason = taskRegression, "many different numbers"
	}
	subject := "the labels hold"
	if p.labelName != "" {
		subject = fmt.Sprintf("%.80q holds", p.labelName)
	}
	o.notef("guessed %s, as %s %s (--task)", task, subject, reason)
	return task
}

// classesOfIndices gives the classes "0" to the largest label, so that predictions are in the labels' own numbers.
// A rare label far past the others is left out, and so is reported as out of range.
func (o *opener) classesOfIndices(names []string, counts map[string]int, total int) []string {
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
		o.notef("the labels are far from consecutive, so each value that occurs is a class: %s", words.List(names))
		return names
	}
	classes := numberedClasses(int(values[len(names)-1]) + 1)
	if absent := slices.DeleteFunc(slices.Clone(classes), func(name string) bool { return counts[name] > 0 }); len(absent) > 0 {
		o.notef("classes without training examples: %s", words.List(absent))
	}
	return classes
}

// noteLookalikes warns of names that differ only in case, width, spaces or a final stop: one is likely a slip.
func (o *opener) noteLookalikes(names []string, what string) {
	seen := map[string]string{}
	for _, name := range names {
		plain := strings.Join(strings.Fields(strings.ToLower(norm.NFKC.String(name))), "")
		if other, ok := seen[strings.TrimRight(plain, ".,;:!")]; ok {
			o.notef("%.80q and %.80q look alike, but are two %s", other, name, what)
			return
		}
		seen[strings.TrimRight(plain, ".,;:!")] = name
	}
}

var (
	digitName = regexp.MustCompile(`(?i)^(digit[-_ ]?)?(0?\d|10|zero|one|two|three|four|five|six|seven|eight|nine)$`)
	// Fashion-MNIST's first labels tell it from MNIST, whose files look the same.
	fashionStart = []float64{9, 0, 0, 3, 0, 2, 7, 2, 5, 5}
)

// mayBeDigits errs on the side of not flipping: bare numbers do not say what the images show.
func mayBeDigits(classes []string, image Field, l labels) bool {
	if slices.Equal(l.numbers[:min(len(l.numbers), len(fashionStart))], fashionStart) {
		return false
	}
	return tensor.LastAxis(image) == 1 && numbersOf(classes) != nil ||
		!slices.ContainsFunc(classes, func(name string) bool { return !digitName.MatchString(name) })
}

// label gives every example its class or target. A class with no count in trained, if given, is an error.
func (o *opener) label(name string, e *examples, trained []int) error {
	if f, ok := e.schema.Field(tensor.LabelField); !ok || tensor.Size(f) != f.DType.Size() {
		return errors.New(`files give one "label" for each example, but this run takes other fields: feed it from Go`)
	}
	classes := e.schema.Classes
	m := classMap{classes: classes, named: numbersOf(classes) == nil, renamed: len(o.Classes) > 0, byName: map[string]int{}}
	for i, class := range classes {
		m.byName[norm.NFC.String(class)] = i
	}
	for i := range e.entries {
		p, index := e.locate(i)
		var err error
		if len(classes) == 0 {
			e.entries[i].label, err = p.labels.target(index)
		} else {
			var class int
			if class, err = m.find(&p.labels, index); err == nil && trained != nil && trained[class] == 0 {
				err = fmt.Errorf("class %.80q is missing from the training set", classes[class])
			}
			e.entries[i].label = float32(class)
		}
		if err != nil && p.labels.origin != "" && p.labels.origin != p.name {
			err = fmt.Errorf("in %s, %w", p.labels.origin, err)
		}
		if err != nil {
			if err := o.drop(p, index, err); err != nil {
				return err
			}
		}
	}
	for _, p := range e.pieces {
		p.labels = labels{}
	}
	if e.compact(); e.Len() == 0 {
		return o.emptyError(name)
	}
	return nil
}

func (l *labels) target(index int) (float32, error) {
	var value float64
	if l.texts == nil {
		value = l.numbers[index]
	} else if values := numbersOf(l.texts[index : index+1]); values != nil {
		value = values[0]
	} else {
		return 0, fmt.Errorf("label %.80q is not a number, as regression needs", l.texts[index])
	}
	if !(math.Abs(value) <= math.MaxFloat32) {
		return 0, fmt.Errorf("label %v is not a finite float32", value)
	}
	return float32(value), nil
}

// classMap finds the class of a label by its name. Where the classes have real names, a number is an index.
type classMap struct {
	classes        []string
	byName         map[string]int
	named, renamed bool
}

func (m classMap) find(l *labels, index int) (int, error) {
	name := l.name(index)
	if l.classes != nil && m.named && !m.renamed {
		if i, err := strconv.Atoi(name); err == nil && i >= 0 && i < len(l.classes) {
			name = norm.NFC.String(l.classes[i])
		}
	}
	if class, ok := m.byName[name]; ok {
		return class, nil
	}
	if i, err := strconv.Atoi(name); err == nil && m.named && i >= 0 && i < len(m.classes) {
		return i, nil
	}
	switch {
	case l.texts == nil && tensor.FirstNonFinite(l.numbers[index:index+1]) == 0:
		return 0, fmt.Errorf("label %s is not finite", name)
	case l.texts != nil && m.renamed:
		return 0, fmt.Errorf("class %.80q is not among --class-names, which names numbered labels or orders the classes", name)
	case l.texts == nil && m.named:
		return 0, fmt.Errorf("label %s is out of range: the training set has %d classes, 0 to %d", name, len(m.classes), len(m.classes)-1)
	case l.texts == nil:
		return 0, fmt.Errorf("label %s is out of range: it is missing from the training set's classes, %s", name, words.List(m.classes))
	}
	return 0, fmt.Errorf("class %.80q is missing from the training set, which has %s", name, words.List(m.classes))
}

// classCounts returns nil for regression.
func (e *examples) classCounts() []int {
	if len(e.schema.Classes) == 0 {
		return nil
	}
	counts := make([]int, len(e.schema.Classes))
	for _, x := range e.entries {
		counts[int(x.label)]++
	}
	return counts
}

// holdOut moves a share of the examples to a new source. It takes them at even steps through a random order
// sorted by label, so each class, or each range of a target, gives its share. No class gives its last example.
func (e *examples) holdOut(share float64, seed uint64) (*examples, error) {
	n := e.Len()
	order, random := sequence(n), newStream(forHoldOut, seed)
	random.shuffle(order)
	place := make([]int32, n)
	for i, index := range order {
		place[index] = int32(i)
	}
	slices.SortFunc(order, func(a, b int32) int {
		return cmp.Or(cmp.Compare(e.entries[a].label, e.entries[b].label), cmp.Compare(place[a], place[b]))
	})
	wanted, start := min(max(int(math.Round(share*float64(n))), 1), n-1), random.below(n)
	held, left, owed := make([]bool, n), e.classCounts(), 0
	for i := 0; i < n || owed > 0 && i < 2*n; i++ { // a second lap makes up for what the last classes could not give
		if i < n {
			owed += ((i+1)*wanted+start)/n - (i*wanted+start)/n
		}
		index := order[i%n]
		class := int(e.entries[index].label)
		if owed == 0 || held[index] || left != nil && left[class] == 1 {
			continue
		}
		if held[index], owed = true, owed-1; left != nil {
			left[class]--
		}
	}
	eval := &examples{schema: e.schema, pool: e.pool, pieces: e.pieces}
	kept := e.entries[:0]
	for i, x := range e.entries {
		if held[i] {
			eval.entries = append(eval.entries, x)
		} else {
			kept = append(kept, x)
		}
	}
	if e.entries = kept; eval.Len() == 0 {
		return nil, fmt.Errorf("too few examples (%d) to hold out a test set: add more, or give --eval-data or --eval-split 0", n)
	}
	return eval, nil
}
