// Package table holds rows of cells for any format of tables, and reads CSV, TSV, JSON, Excel and Parquet files as people save them.
package table

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/graphtrain/graphtrain/internal/store"
)

// Table is the rows of a file, read on demand.
type Table struct {
	// Name is the file's name, fit for a message.
	Name    string
	Columns []Column
	// Headed is false if the file has no header. The columns are then column1, column2 and so on.
	Headed bool
	// Notes tell of lines that are not part of the table.
	Notes []string
	// Advice, if set, goes after an error about a column that is not there.
	Advice string
	// Blob holds the cells, in a form that does not depend on how the file was saved.
	Blob store.Blob

	numbers   map[string]int // of the columns by name, from 1
	index     rowIndex
	summaries summaryRows
	// subheaderLine is that of the header's second row, or 0.
	subheaderLine int
}

// New makes an empty table, whose numbers have a decimal point. A column without a name is called by its number.
func New(name string, header []string) (*Table, error) {
	t := &Table{Name: name, Headed: true, numbers: map[string]int{}}
	for i, name := range header {
		if name = strings.TrimSpace(name); name == "" { // JSON and Parquet keep the spaces of a header such as "a, b"
			name = "column" + strconv.Itoa(i+1)
		}
		name = norm.NFC.String(name)
		if earlier := t.numbers[name]; earlier > 0 {
			return nil, fmt.Errorf("columns %d and %d are both named %.80q: rename one", earlier, i+1, name)
		}
		t.numbers[name] = i + 1
		t.Columns = append(t.Columns, Column{Name: name, mark: point})
	}
	return t, nil
}

// Rename gives the columns other names, which differ.
func (t *Table) Rename(names []string) {
	clear(t.numbers)
	for i, name := range names {
		t.Columns[i].Name, t.numbers[name] = name, i+1
	}
}

// Names returns the names of the columns.
func (t *Table) Names() []string {
	names := make([]string, len(t.Columns))
	for i := range t.Columns {
		names[i] = t.Columns[i].Name
	}
	return names
}

// Find returns the column with a name, in any case if none has it exactly, or -1.
func (t *Table) Find(name string) int {
	name = norm.NFC.String(strings.TrimSpace(name))
	if number := t.numbers[name]; number > 0 {
		return number - 1
	}
	return slices.IndexFunc(t.Columns, func(c Column) bool { return strings.EqualFold(c.Name, name) })
}

// CheckMark fails if a column's numbers could be read in two ways.
func (t *Table) CheckMark(column int) error { return t.CheckMarkLike(column, false) }

// CheckMarkLike is CheckMark for a run, whose decimal commas are a hint that a file of one column lacks.
func (t *Table) CheckMarkLike(column int, hadCommas bool) error {
	c := &t.Columns[column]
	if c.mark != 0 && (!hadCommas || !c.markAssumed) {
		return nil
	}
	return fmt.Errorf("%s:%d: %q in column %.80q is ambiguous, as its mark may be a decimal mark or group thousands: "+
		"say which is the decimal mark with --decimal '.' or --decimal ','", t.Name, c.ambiguous.line, c.ambiguous.cell, c.Name)
}

func (t *Table) notef(format string, args ...any) {
	t.Notes = append(t.Notes, fmt.Sprintf(format, args...))
}
