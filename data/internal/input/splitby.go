package input

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/table"
	"github.com/graphtrain/graphtrain/internal/tensor"
)

// periodName matches the names of columns whose whole numbers count time, where others' name groups.
var periodName = regexp.MustCompile(`(?i)(^|[^a-z])(t|ts|(time|date)[a-z]*|epoch|step|period|era|season|` +
	`(year|quarter|month|week|day|hour|minute|second)s?|yr|jahr|monat|woche)([^a-z]|$)`)

// splitColumn reads the column of --split-by: as a trend or a number if it orders the rows, and as a category if it
// groups them.
func (t Table) splitColumn(r *dataset.Request, name string, parts []*dataset.Part) (c tensor.Column, err error) {
	place, err := t.findGiven(name)
	if err != nil {
		return c, err
	}
	counts := t.mergedCounts(place, parts)
	c = tensor.Column{Name: counts.Name, Categories: []string{""}, Verbatim: true}
	if t.isCategorical(r, counts.Name) {
		return c, nil
	}
	dates, err := t.dateColumns(r, place, &counts, parts)
	switch why := t.WhyNotDates(place); {
	case dates != nil:
		c = dates[0]
	case why != "":
		err = fmt.Errorf("%s in column %.80q is not a date, as most others are, so --split-by cannot order the rows: correct it",
			why, c.Name)
	case counts.IsNumeric() && !counts.HoldsCodes() && periodName.MatchString(table.SplitWords(c.Name)):
		c = tensor.Column{Name: c.Name}
	}
	return c, err
}

// SplitKeys implements dataset.Splitter.
func (t Table) SplitKeys(r *dataset.Request, column string, e *dataset.Examples) (dataset.SplitKeys, error) {
	c, err := t.splitColumn(r, column, e.Parts())
	if err != nil {
		return dataset.SplitKeys{}, err
	}
	// The run's own test set must be found again without a new question about its dates.
	if i := slices.IndexFunc(e.Schema().Columns, func(k tensor.Column) bool { return k.Name == c.Name }); i >= 0 && c.DateOrder == "" {
		c.DateOrder = e.Schema().Columns[i].DateOrder
	}
	// A row whose cell is empty or unreadable is the earliest, so it is trained on.
	keys := dataset.SplitKeys{Column: c.Name, Values: slices.Repeat([]float64{math.Inf(-1)}, e.Len())}
	if c.Part == tensor.Trend {
		keys.Spell = spellDate
	} else if c.Categories == nil {
		keys.Spell = func(key float64) string { return strconv.FormatFloat(key, 'f', -1, 64) }
	}
	groups, example := map[string]int{}, 0
	pick := func(i int) int {
		example = i
		return i
	}
	err = eachValue(r, e, []tensor.Column{c}, 0, 1, e.Len(), pick, func(_ int, _ *boundColumn, _ string, v value) {
		if keys.Spell == nil {
			if _, known := groups[v.category]; !known {
				groups[strings.Clone(v.category)] = len(groups)
			}
			v.number = float64(groups[v.category])
		}
		if !v.missing {
			keys.Values[example] = v.number
		}
	})
	return keys, err
}

var birthName = regexp.MustCompile(`(?i)birth|born|(^|[^a-z])dob([^a-z]|$)|geburt|naissance|nacimiento`)

// TimeColumn implements dataset.Splitter. Of several columns it takes the fullest. A date of birth says nothing of a row's time.
func (t Table) TimeColumn(schema tensor.Schema) (name string) {
	most := t.Len() / 2
	for _, c := range schema.Columns {
		if from := &t.Columns[t.Find(c.Name)]; c.Part == tensor.Trend && from.Numbers+from.Texts > most && !birthName.MatchString(c.Name) {
			name, most = c.Name, from.Numbers+from.Texts
		}
	}
	return name
}
