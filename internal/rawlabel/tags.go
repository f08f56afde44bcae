package rawlabel

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
)

// separators join tags in a cell. The earlier ones are less likely to be part of a name.
var separators = []string{";", "|", ",", " "}

var (
	// pythonItem is an element of a list or an array as Python prints it, which is how pandas saves one in a CSV file.
	pythonItem = regexp.MustCompile(`'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|(-?[\d.]+(?:e[-+]?\d+)?)`)
	pythonList = regexp.MustCompile(`^\[\s*((` + pythonItem.String() + `)[\s,]*)*\]$`)
	escaped    = regexp.MustCompile(`\\(.)`)
)

// List returns the elements of a cell that is a list of texts or numbers, in JSON or as Python prints it.
func List(cell string) (items []string, isList bool) {
	if !strings.HasPrefix(cell, "[") || !pythonList.MatchString(cell) {
		return nil, false
	}
	for _, match := range pythonItem.FindAllStringSubmatch(cell, -1) {
		var item string
		if json.Unmarshal([]byte(match[0]), &item) != nil {
			item = escaped.ReplaceAllString(match[1]+match[2]+match[3], "$1")
		}
		items = append(items, strings.TrimSpace(item))
	}
	return items, true
}

// split returns a cell's tags. With no separator, a cell that is not a list is one tag.
func split(cell, separator string) []string {
	tags, isList := List(cell)
	if !isList && separator == "" {
		tags = []string{cell}
	} else if !isList {
		for tag := range strings.SplitSeq(cell, separator) {
			tags = append(tags, strings.TrimSpace(tag))
		}
	}
	return slices.DeleteFunc(tags, func(tag string) bool { return tag == "" })
}

// SplitInto returns a cell's tags, by the separator that leaves the least of it unknown.
// So a test set need not join its tags as the training set did.
func SplitInto(cell string, known func(tag string) bool) (tags []string) {
	least := len(cell) + 1
	for _, separator := range append([]string{""}, separators...) {
		parts, unknown := split(cell, separator), 0
		for _, part := range parts {
			if !known(part) {
				unknown += len(part)
			}
		}
		if unknown == 0 {
			return parts
		}
		if separator == " " && tags != nil { // an unknown name is not reported word by word
			break
		} else if unknown < least {
			least, tags = unknown, parts
		}
	}
	return tags
}

// Joining is how the different cells of a column look when they are split at a separator.
type Joining struct {
	// Separator is empty for lists, and where no cell has several tags.
	Separator string
	// Example is a cell with several tags.
	Example string
	// Tags counts the different cells that have each.
	Tags map[string]int
	// Cells counts the different cells, Lists those that are lists, and Joined those with several tags.
	Cells, Lists, Joined int
	// Of the tags in joined cells, Reused is the share that other cells have too, and Alone the share that are a whole cell.
	Reused, Alone float64
	// Varies is set if the cells differ in their numbers of tags.
	Varies bool
}

// JoiningOf finds the separator that the cells most likely have: the first whose tags recur, or else the first that occurs.
func JoiningOf(cells map[string]int) Joining {
	best := joiningBy(cells, "")
	if 2*best.Lists > best.Cells {
		return best
	}
	for _, separator := range separators {
		j := joiningBy(cells, separator)
		if separator == " " && j.Cells <= len(j.Tags) && j.Alone < 1 { // names of several words
			break
		} else if j.Recurs() && j.Alone >= best.Alone && (separator != " " || best.Joined == 0) {
			return j
		} else if best.Joined == 0 && j.Joined > 0 && best.Lists == 0 {
			best = j
		}
	}
	return best
}

// Split returns a cell's tags.
func (j Joining) Split(cell string) []string { return split(cell, j.Separator) }

// Recurs reports whether the joined cells are made of tags that other cells have too. "Portland, OR" is so only by half.
func (j Joining) Recurs() bool { return j.Reused > 0.6 }

func joiningBy(cells map[string]int, separator string) Joining {
	j := Joining{Separator: separator, Tags: map[string]int{}, Cells: len(cells)}
	joined := map[string]int{} // the rows that join each tag to others
	sizes := map[int]bool{}
	for cell, rows := range cells {
		tags := split(cell, separator)
		if _, isList := List(cell); isList {
			j.Lists++
		}
		for _, tag := range tags {
			if j.Tags[tag]++; len(tags) > 1 {
				joined[tag] += rows
			}
		}
		if sizes[len(tags)] = true; len(tags) > 1 {
			if j.Joined++; j.Example == "" || cell < j.Example {
				j.Example = cell
			}
		}
	}
	all, reused, alone := 0, 0, 0
	for tag, rows := range joined {
		all, reused, alone = all+rows, reused+rows*min(j.Tags[tag]-1, 1), alone+rows*min(cells[tag], 1)
	}
	j.Reused, j.Alone, j.Varies = float64(reused)/float64(max(all, 1)), float64(alone)/float64(max(all, 1)), len(sizes) > 1
	return j
}

// Tags returns the different tags in the labels.
func (s *Set) Tags() (tags []string) {
	separator, seen := JoiningOf(s.Counts()).Separator, map[string]bool{}
	for i := range s.Len {
		c, row := s.At(i)
		for _, tag := range split(c.Text(row), separator) {
			if !seen[tag] {
				seen[tag], tags = true, append(tags, tag)
			}
		}
	}
	return tags
}
