package tokenizer

import (
	_ "embed"
	"encoding/json"
	"sync"
	"unicode"
)

// Python's library takes its classes of characters from several versions of Unicode, none of them Go's. This file
// records them, and so also keeps a stored run's ids from changing with Go. testdata/reference.py writes it.
//
//go:embed characters.json
var charactersFile []byte

// class is a set of the properties that the components ask about.
type class uint16

const (
	letter        class = 1 << iota // \p{L} in a pattern
	number                          // \p{N} in a pattern
	digit                           // what Digits splits off
	wordCharacter                   // what may not touch a single_word token
	control                         // what BertNormalizer removes
	ideograph                       // what it puts between spaces
	accent                          // what it strips
	punctuation                     // what BertPreTokenizer splits off
	newer                           // what the normal forms do not know, and so leave alone
)

type characterTable struct {
	classes []class
	lower   map[rune]string
	// substitutes has, for each character that is newer than Go's tables, an older one of the same category and size.
	substitutes map[rune]rune
}

var characters = sync.OnceValue(func() characterTable {
	var file struct {
		Classes     [][]rune // for each class, the starts and ends of its ranges
		Lower       map[string]string
		Substitutes [][3]rune // a range's start and end, and its substitute
	}
	if err := json.Unmarshal(charactersFile, &file); err != nil {
		panic(err)
	}
	table := characterTable{make([]class, unicode.MaxRune+1), map[rune]string{}, map[rune]rune{}}
	for bit, edges := range file.Classes {
		for i := 0; i < len(edges); i += 2 {
			for r := edges[i]; r < edges[i+1]; r++ {
				table.classes[r] |= 1 << bit
			}
		}
	}
	for upper, lower := range file.Lower {
		table.lower[[]rune(upper)[0]] = lower
	}
	for _, s := range file.Substitutes {
		for r := s[0]; r < s[1]; r++ {
			table.substitutes[r] = s[2]
		}
	}
	return table
})

func is(c class, r rune) bool { return characters().classes[r]&c != 0 }
