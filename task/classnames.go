package task

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/graphtrain/graphtrain/internal/rawlabel"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
)

// sortedClasses orders names by value if all are numbers, and otherwise as text.
func sortedClasses(names []string) []string {
	values := numbersOf(names)
	if values == nil {
		slices.Sort(names)
		return names
	}
	byName := map[string]float64{}
	for i, name := range names {
		byName[name] = values[i]
	}
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(cmp.Compare(byName[a], byName[b]), strings.Compare(a, b)) })
	return names
}

// classesOfIndices gives the classes "0" to the largest label, so that predictions are in the labels' own numbers.
// A rare label far past the others is left out, and so is reported as out of range.
func classesOfIndices(labels *rawlabel.Set, names []string) []string {
	counts, total := labels.Counts(), labels.Len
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
		labels.Notef("the labels are far from consecutive, so each value that occurs is a class: %s", words.List(names))
		return names
	}
	classes := words.Numbered(int(values[len(names)-1]) + 1)
	absent := slices.DeleteFunc(slices.Clone(classes), func(name string) bool { return counts[name] > 0 })
	if len(absent) > 0 {
		labels.Notef("classes without training examples: %s", words.List(absent))
	}
	return classes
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

// classMap finds the class of a label by its name. Where the classes have real names, a number is an index.
type classMap struct {
	classes        []string
	byName         map[string]int
	byValue        map[string]int // -1 where two classes have one value
	named, renamed bool
}

// newClassMap lets another table spell a class in another way, as 0.5 for 0.50, where only one class has that value.
func newClassMap(s *tensor.Schema, renamed bool) classMap {
	m := classMap{s.Classes, map[string]int{}, map[string]int{}, numbersOf(s.Classes) == nil, renamed}
	for i, class := range m.classes {
		m.byName[norm.NFC.String(class)] = i
		if value := valueOf(class); value != "" && (s.Columns != nil || s.Tokenization != nil) {
			if _, taken := m.byValue[value]; taken {
				i = -1
			}
			m.byValue[value] = i
		}
	}
	return m
}

// valueOf is a number's shortest spelling. It is empty for text, and for more digits than a float64 keeps.
func valueOf(name string) string {
	if values := numbersOf([]string{name}); values != nil && math.Abs(values[0]) < 1<<53 {
		return tensor.FormatNumber(values[0])
	}
	return ""
}

func (m classMap) find(l *rawlabel.Column, index int) (int, error) {
	name := l.Text(index)
	if l.Classes != nil && m.named && !m.renamed {
		if i, err := strconv.Atoi(name); err == nil && i >= 0 && i < len(l.Classes) {
			name = norm.NFC.String(l.Classes[i])
		}
	}
	if class, ok := m.byName[name]; ok {
		return class, nil
	}
	if class, ok := m.byValue[valueOf(name)]; ok && class >= 0 {
		return class, nil
	}
	if i, err := strconv.Atoi(name); err == nil && m.named && i >= 0 && i < len(m.classes) {
		return i, nil
	}
	switch {
	case !l.IsFinite(index):
		return 0, fmt.Errorf("label %s is not finite", name)
	case l.Texts != nil && m.renamed:
		return 0, fmt.Errorf("class %.80q is not among --class-names, which names numbered labels or orders the classes", name)
	case l.Texts == nil && m.named:
		return 0, fmt.Errorf("label %s is out of range: the training set has %d classes, 0 to %d",
			name, len(m.classes), len(m.classes)-1)
	case l.Texts == nil:
		return 0, fmt.Errorf("label %s is out of range: it is missing from the training set's classes, %s",
			name, words.List(m.classes))
	}
	return 0, fmt.Errorf("class %.80q is missing from the training set, which has %s", name, words.List(m.classes))
}

// DistinctNames adds the index to a name that several classes have, as "crane" does in ImageNet.
func DistinctNames(classes []string) []string {
	uses := map[string]int{}
	for _, name := range classes {
		uses[name]++
	}
	names := slices.Clone(classes)
	for i, name := range names {
		if uses[name] > 1 {
			names[i] = fmt.Sprintf("%s (%d)", name, i)
		}
	}
	return names
}

// className numbers a class that has no name.
func className(names []string, class int) string {
	if class < 0 || class >= len(names) {
		return strconv.Itoa(class)
	}
	return names[class]
}
