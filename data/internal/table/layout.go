package table

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const sampleRows = 200

// sampled is one of the first rows of a file.
type sampled struct {
	line  int
	cells []string
}

// layout is how a file is arranged, as its first rows show.
type layout struct {
	delimiter byte
	first     sampled // the header, or without one the first row of data
	headed    bool
	// subheader is a second row of names, for the columns that share one in the header.
	subheader sampled
	// mayBeOneColumn is set where the commas that part two columns may be decimal commas.
	mayBeOneColumn bool
}

var separatorLine = regexp.MustCompile(`^"?sep=([,;\t|])"?[\r\n]`)

// sniff finds the delimiter and the header.
func sniff(head []byte, whole bool, options Options) (layout, bool) {
	lines := sample(head, ';', whole, options)
	if !areCommaNumbers(lines) {
		return sniffColumns(head, whole, options)
	}
	headed := *cmp.Or(options.Header, new(!isNumber(lines[0].cells[0])))
	if options.Decimal == comma || holdsName(lines[0].cells, options.Known) {
		return layout{delimiter: ';', first: lines[0], headed: headed}, true
	}
	l, found := sniffColumns(head, whole, options)
	l.mayBeOneColumn = true
	return l, found
}

// areCommaNumbers reports whether lines are one column of numbers with decimal commas, perhaps under a name.
func areCommaNumbers(lines []sampled) bool {
	commas := 0
	for i, line := range lines {
		cell := line.cells[0]
		_, isValue := parseNumber(cell, comma)
		hasComma := strings.Contains(cell, ",")
		if len(line.cells) > 1 || !isValue && !IsMissing(cell) && (i > 0 || hasComma) {
			return false
		}
		if hasComma {
			commas++
		}
	}
	return commas > 0
}

// sniffColumns is sniff for all other files.
func sniffColumns(head []byte, whole bool, options Options) (layout, bool) {
	// On a tie the earlier wins: commas inside cells are common, and the others are not.
	delimiters := []byte{'\t', ';', '|', ','}
	declared := separatorLine.FindSubmatch(head)
	if declared != nil {
		delimiters = declared[1]
	}
	var rows []sampled
	best, bestScore := byte(comma), 0.0
	for _, delimiter := range delimiters {
		candidate := sample(head, delimiter, whole, options)
		if score := regularity(candidate); score > bestScore {
			rows, best, bestScore = candidate, delimiter, score
		}
	}
	if bestScore < 0.5 { // one column, or rows too long for the sample
		best = mostCommon(head, delimiters)
		rows = sample(head, best, true, options)
	}
	if declared != nil && len(rows) > 0 {
		rows = rows[1:]
	}
	if len(rows) == 0 {
		return layout{delimiter: best}, false
	}
	l := layoutOf(rows, options)
	l.delimiter = best
	return l, true
}

// layoutOf finds the table's first row, and tells whether it is a header.
func layoutOf(rows []sampled, options Options) layout {
	at := firstOfTable(rows, options.Known)
	first, below := rows[at].cells, rows[at+1:]
	headed := holdsName(first, options.Known) || headsNumbers(first, below) ||
		!options.SeldomHeaded && isHeader(first, below, nil) && (options.Older || !isLikeTheRest(first, below))
	l := layout{first: rows[at], headed: *cmp.Or(options.Header, &headed)}
	if l.headed && !options.Older && len(below) > 2 && isSubheader(first, below[0].cells, below[1:]) {
		l.subheader = below[0]
	}
	return l
}

// isSubheader recognises a survey's second header: it names every column that the first leaves out, and has no number
// above a column of numbers.
func isSubheader(header, cells []string, below []sampled) bool {
	if len(cells) != len(header) || count(cells, isNumber) > 0 || header[0] == "" {
		return false
	}
	named := 0
	for i, name := range header {
		if name == "" && cells[i] != "" {
			named++
		}
	}
	return named > 1 && named >= len(header)-count(header, isFilled)-1 &&
		headsNumbers(slices.Repeat([]string{"any"}, len(header)), below)
}

// newTable makes the empty table. titled says that there is text above it.
func (l layout) newTable(name string, titled bool) (*Table, error) {
	header := l.first.cells
	if !l.headed {
		header = make([]string, len(header))
	} else if len(l.subheader.cells) == len(header) {
		header = slices.Clone(header)
		for i, group := 0, ""; i < len(header); i++ {
			if group = cmp.Or(header[i], group); header[i] == "" && l.subheader.cells[i] != "" {
				header[i] = group + ": " + l.subheader.cells[i]
			}
		}
	}
	t, err := New(name, header)
	if err != nil {
		return nil, fmt.Errorf("%s: line %d: %w", name, l.first.line, err)
	}
	if t.Headed = l.headed; titled {
		t.notef("%s: the table starts on line %d; the text above it is passed over", name, l.first.line)
	}
	if t.subheaderLine = l.subheader.line; t.subheaderLine > 0 {
		t.notef("%s: line %d is read as a second row of the header", name, t.subheaderLine)
	}
	return t, nil
}

// isLikeTheRest tells a first row of text from a header: one of its cells comes again in its column, as a class does.
func isLikeTheRest(cells []string, below []sampled) bool {
	for column, cell := range cells {
		again := 0
		for _, row := range below {
			if column < len(row.cells) && row.cells[column] == cell && !slices.Equal(row.cells, cells) {
				again++
			}
		}
		if again > 1 && cell != "" && !isNumber(cell) {
			return true
		}
	}
	return false
}

func sample(head []byte, delimiter byte, whole bool, options Options) []sampled {
	s := splitter{in: bufio.NewReaderSize(bytes.NewReader(head), len(head)), delimiter: delimiter, older: options.Older}
	var rows []sampled
	for len(rows) < sampleRows && s.next() == nil {
		rows = append(rows, sampled{s.start, cutCells(nil, string(s.row))})
	}
	if !whole && len(rows) > 1 {
		rows = rows[:len(rows)-1] // it may be cut short
	}
	return rows
}

// regularity is the share of rows that have the most common number of cells, if that is above 1.
func regularity(rows []sampled) float64 {
	widths, most := map[int]int{}, 0
	for _, row := range rows {
		if len(row.cells) > 1 {
			widths[len(row.cells)]++
			most = max(most, widths[len(row.cells)])
		}
	}
	return float64(most) / float64(max(len(rows), 1))
}

func mostCommon(head, delimiters []byte) byte {
	return slices.MaxFunc(delimiters, func(a, b byte) int { return bytes.Count(head, []byte{a}) - bytes.Count(head, []byte{b}) })
}

func count(cells []string, is func(string) bool) int {
	n := 0
	for _, cell := range cells {
		if is(cell) {
			n++
		}
	}
	return n
}

func isFilled(cell string) bool { return cell != "" }
func isNumber(cell string) bool { return readingOf(cell) != notNumber }

func holdsName(cells, names []string) bool {
	return slices.ContainsFunc(cells, func(cell string) bool {
		return cell != "" && !isNumber(cell) &&
			slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, cell) })
	})
}

// firstOfTable passes over titles and comments, and returns the index of the table's first row.
func firstOfTable(rows []sampled, known []string) int {
	filled := make([]int, len(rows))
	for i, row := range rows {
		filled[i] = count(row.cells, isFilled)
	}
	typical := slices.Sorted(slices.Values(filled))[len(rows)/2]
	width := len(rows[len(rows)/2].cells)
	for i, row := range rows[:len(rows)-1] {
		next := rows[i+1].cells
		named := holdsName(row.cells, known)
		switch {
		case named && len(row.cells) == width && !holdsName(next, known),
			width == 2 && len(row.cells) == 2 && row.cells[0] == "": // an unnamed index and one column
			return i
		case 2*filled[i] <= typical &&
			(len(row.cells) != width || count(row.cells, isNumber) == 0 || isHeader(next, rows[i+2:], known)):
			// Too little for a header, and not a sparse row of data.
		case filled[i+1] > filled[i]-count(row.cells, isNumber) && count(next, isNumber) == 0 &&
			(holdsName(next, known) || headsNumbers(next, rows[i+2:])):
			// A fuller header follows.
		case len(row.cells) != width && !named && i+2 < len(rows) &&
			slices.ContainsFunc(rows[i+1:min(i+10, len(rows)-1)], func(r sampled) bool {
				return len(r.cells) == width && count(r.cells, isNumber) == 0 && headsNumbers(r.cells, rows[len(rows)/2:])
			}):
			// A title that happens to hold delimiters.
		default:
			return i
		}
	}
	return len(rows) - 1
}

// headsNumbers reports whether a row has text above a column of numbers.
func headsNumbers(cells []string, below []sampled) bool {
	for column, cell := range cells {
		if IsMissing(cell) || isNumber(cell) {
			continue
		}
		numbers := 0
		for _, row := range below {
			if column < len(row.cells) && isNumber(row.cells[column]) {
				numbers++
			}
		}
		if 2*numbers > len(below) {
			return true
		}
	}
	return false
}

func isHeader(cells []string, below []sampled, known []string) bool {
	if holdsName(cells, known) || count(cells, isNumber) == 0 || headsNumbers(cells, below) {
		return true
	}
	// pandas numbers the columns that have no names, after an unnamed index and perhaps before a label.
	numbered := cells
	if numbered[0] == "" {
		numbered = numbered[1:]
	}
	run := 0
	for run < len(numbered) && numbered[run] == strconv.Itoa(run) {
		run++
	}
	return run >= 3 && count(numbered[run:], isNumber) == 0
}
