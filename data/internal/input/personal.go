package input

import (
	"regexp"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/table"
)

var (
	personalValue = regexp.MustCompile(`^(` + strings.Join([]string{
		`(mailto:|[^<>@]{0,60}<)?[^\s<>@]+@[^\s<>@]+\.\pL{2,}>?([,;] ?[^\s@]+@[^\s@]+)*`, // e-mail addresses
		`\+\d{1,3}[-. (]*\d([-. ()]*\d){7,12}`,                                           // telephone numbers
		`(1[-. ])?(\(\d{3}\) ?|\d{3}[-.])\d{3}[-.]\d{4}( ?x\d+)?`,
		`((25[0-5]|2[0-4]\d|1?\d?\d)\.){3}(25[0-5]|2[0-4]\d|1?\d?\d)`, // IP and MAC addresses
		`(?i:([\da-f]{1,4}:){5,7}[\da-f]{1,4}|[\da-f]{4}(:[\da-f]{1,4})*::([\da-f]{1,4}:)*[\da-f]{1,4})`,
		`\d{3}-\d\d-\d{4}`, // social security numbers
		`[A-Z]{2}\d\d( ?[A-Z\d]{4}){3,7} ?[A-Z\d]{0,3}`, // bank accounts
		`\d{4}([- ]\d{4}){3}`,                           // payment cards
		`\d{1,5} (\S+ ){1,3}(?i:street|st|avenue|ave|road|rd|lane|ln|drive|dr|boulevard|blvd)\.?(,.*)?`,
	}, "|") + `)$`)

	// These match a column's name, in lower case and with only its letters. One named email often holds the letters themselves.
	personalNumberName = regexp.MustCompile(`(phone|telefon|^mobile|^tel|^fax|^ssn|socialsecurity|passport|^iban|creditcard)` +
		`(number|num|no|nr)?$|(card|account)(number|no)$`)
	personalTextName = regexp.MustCompile(`address(line)?$|adresse$|^street$|surname$|nachname$|vorname$|` +
		`(first|last|middle|full|given|family|maiden|user|customer|client|patient|employee|student|contact|person)name$`)
	notLetter    = regexp.MustCompile(`[^a-z]`)
	personalCode = regexp.MustCompile(`^\D*(\d[^.\d]*){7,}(\.0)?$`)
)

// isPersonal reports whether a column identifies people: by a tenth of its values, or by its name if they fit it and vary.
func (t Table) isPersonal(place int) bool {
	const mostRows, varied, longest = 200, 10, 160
	c := &t.Columns[place]
	name := notLetter.ReplaceAllString(strings.ToLower(c.Name), "")
	numberNamed, textNamed := personalNumberName.MatchString(name), personalTextName.MatchString(name) && !c.IsNumeric()
	if !numberNamed && c.Texts == 0 {
		return false
	}
	var cursor table.Cursor
	values, matches, fitting, rows := map[string]bool{}, 0, 0, min(t.Len(), mostRows)
	for i := range rows {
		cell, _ := cursor.Cell(t.Table, i*t.Len()/rows, place) // a row that cannot be read is reported when it is needed
		if table.IsMissing(cell) || values[cell] {
			continue
		}
		if values[strings.Clone(cell)] = true; len(cell) > longest {
			continue
		}
		if personalValue.MatchString(cell) {
			matches++
		}
		if textNamed || numberNamed && personalCode.MatchString(cell) {
			fitting++
		}
	}
	return 10*matches > len(values) || fitting >= varied && 2*fitting > len(values)
}

// ignorePersonal leaves out such columns, since a run and its exports would store their values.
func (t Table) ignorePersonal(r *dataset.Request, ignored map[int]bool) {
	var names []string
	for place, c := range t.Columns {
		asked := func(name string) bool { return t.Find(name) == place }
		if !ignored[place] && !slices.ContainsFunc(slices.Concat(r.Categorical, r.Text), asked) && t.isPersonal(place) {
			ignored[place], names = true, append(names, c.Name)
		}
	}
	r.NoteList("left out, as personal identifiers (--categorical keeps them, and stores their values in the run): %s", names)
}
