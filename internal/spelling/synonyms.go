package spelling

import (
	"slices"
	"strings"
)

// Truths are the ways to write yes and no, in lower case.
var Truths = map[string]bool{
	"true": true, "t": true, "yes": true, "y": true, "1": true, "wahr": true, "vrai": true, "verdadero": true,
	"false": false, "f": false, "no": false, "n": false, "0": false, "falsch": false, "faux": false, "falso": false,
}

// Synonyms gives the category for a cell, in lower case, that is not itself among the sorted categories. If those
// say yes and no, so does each of Truths. If one of them is empty, it takes the other spellings of a gap.
func Synonyms(categories []string) map[string]string {
	synonyms, meaning := map[string]string{}, map[bool]string{}
	for _, category := range categories {
		if truth, ok := Truths[strings.ToLower(category)]; ok {
			meaning[truth] = category
		} else if !slices.Contains(Missing, category) {
			clear(meaning)
			break
		}
	}
	if len(meaning) == 2 { // F alone may be female
		for word, truth := range Truths {
			synonyms[word] = meaning[truth]
		}
	}
	if len(categories) > 0 && categories[0] == "" {
		for _, gap := range Missing {
			synonyms[strings.ToLower(gap)] = ""
		}
	}
	return synonyms
}
