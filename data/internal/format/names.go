package format

import (
	"regexp"
	"strings"
)

// split is the part of a data set that a name stands for.
type split int

const (
	noSplit split = iota
	trainSplit
	validationSplit
	testSplit
)

func (s split) String() string {
	return [...]string{"data", "training split", "validation split", "test split"}[s]
}

var splitWord = regexp.MustCompile(`^(?:seg_|x|y)?(train|training|test|testing|t10k|val|valid|validation|eval|dev)` +
	`(?:x|y|\d|[-_ ]?(?:set|data|images))?$`)

func splitOfWord(word string) split {
	match := splitWord.FindStringSubmatch(strings.ToLower(word))
	switch {
	case match == nil:
		return noSplit
	case strings.HasPrefix(match[1], "train"):
		return trainSplit
	case match[1][0] == 't':
		return testSplit
	}
	return validationSplit
}

// role is what an array is for.
type role int

const (
	noRole role = iota
	inputRole
	labelRole
)

var (
	nameWord  = regexp.MustCompile(`t10k|idx\d|[A-Z]?[a-z]+|[A-Z]+|\d+|[^\x00-\x7f]+`)
	noiseWord = regexp.MustCompile(`^(idx\d?|ubyte|gz|npy|npz)$`)
	roleWords = map[string]role{
		"x": inputRole, "image": inputRole, "images": inputRole, "img": inputRole, "imgs": inputRole, "data": inputRole,
		"feature": inputRole, "features": inputRole, "input": inputRole, "inputs": inputRole,
		"y": labelRole, "label": labelRole, "labels": labelRole, "target": labelRole, "targets": labelRole,
	}
)

// parsedName is what the name of a file or an array says.
type parsedName struct {
	split split
	role  role
	// rest is the other words, which an input shares with its labels; unsplit keeps the role's word too.
	rest, unsplit string
}

func parseName(name string) parsedName {
	var m parsedName
	var rest, unsplit []string
	for _, word := range nameWord.FindAllString(name, -1) {
		word = strings.ToLower(word)
		if s := splitOfWord(word); s != noSplit {
			// In train_val and trainval.csv, training wins.
			if m.split != trainSplit {
				m.split = s
			}
			if word = strings.Map(keepXY, word); word == "" {
				continue
			}
		}
		if noiseWord.MatchString(word) {
			continue
		}
		unsplit = append(unsplit, word)
		if r := roleWords[word]; r != noRole {
			m.role = max(m.role, r) // data_labels holds labels
		} else {
			rest = append(rest, word)
		}
	}
	m.rest, m.unsplit = strings.Join(rest, " "), strings.Join(unsplit, " ")
	return m
}

// keepXY finds the role in names such as xtrain.
func keepXY(r rune) rune {
	if r == 'x' || r == 'y' {
		return r
	}
	return -1
}
