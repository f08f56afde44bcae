package cli

import (
	"bufio"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/graphtrain/graphtrain/cli/internal/pointfmt"
	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/task"
)

// mostValuesInTable is the number of an output's values that a table has room for.
const mostValuesInTable = 10

// recordWriter writes results as they come, as a table, as CSV, or as a JSON array with a record on each line.
type recordWriter struct {
	out     *bufio.Writer
	note    func(string)
	format  task.Format
	written int
	header  []string
	columns textColumns
}

func newRecordWriter(cmd *cobra.Command, format string) *recordWriter {
	return &recordWriter{out: bufio.NewWriter(cmd.OutOrStdout()), note: notesTo(cmd), format: task.Format(format)}
}

func (w *recordWriter) writeAll(records []task.Record) error {
	return cmp.Or(w.write(records), w.close(false))
}

func (w *recordWriter) write(records []task.Record) error {
	var rows [][]string
	for _, record := range records {
		if w.written++; w.format == task.JSON {
			text, _ := record.MarshalJSON() // never fails
			fmt.Fprintf(w.out, "%c%s\n", "[,"[min(w.written-1, 1)], text)
			continue
		}
		header, cells := w.flatten(record)
		if w.header == nil {
			w.header, rows = header, append(rows, w.cells(header))
		} else if !slices.Equal(header, w.header) {
			return fmt.Errorf("the model's outputs change shape at %s, so they fit no columns; use --format json", cells[0])
		}
		rows = append(rows, cells)
	}
	if w.format == task.Table {
		w.columns.write(w.out, rows)
		return w.out.Flush()
	}
	for _, cells := range rows {
		fmt.Fprintln(w.out, strings.Join(cells, ","))
	}
	return w.out.Flush()
}

// close ends the JSON array, after a failure too, unless there is nothing that a script could take for a result.
func (w *recordWriter) close(succeeded bool) error {
	if w.format == task.JSON && w.written > 0 {
		fmt.Fprintln(w.out, "]")
	} else if w.format == task.JSON && succeeded {
		fmt.Fprintln(w.out, "[]")
	}
	return w.out.Flush()
}

// flatten gives each value of a tensor a column.
func (w *recordWriter) flatten(record task.Record) (header, cells []string) {
	for _, f := range record {
		values := []any{f.Value}
		if t, ok := f.Value.(data.Tensor); ok {
			values = task.Elements(t)
		}
		for i, value := range values {
			name := f.Name
			if i == mostValuesInTable && w.format == task.Table {
				if w.header == nil {
					w.note(fmt.Sprintf("warning: the table shows %d of the %d values of %q; --format csv and json have all", i, len(values), name))
				}
				break
			} else if len(values) > 1 {
				name = fmt.Sprintf("%s[%d]", name, i)
			}
			header, cells = append(header, name), append(cells, w.cell(value))
		}
	}
	return header, cells
}

func (w *recordWriter) cells(texts []string) (cells []string) {
	for _, text := range texts {
		cells = append(cells, w.cell(text))
	}
	return cells
}

// cell makes a user's text safe for a spreadsheet. A number is no text, so its minus sign stays one.
func (w *recordWriter) cell(value any) string {
	inTable := w.format == task.Table
	switch v := value.(type) {
	case nil:
		return map[bool]string{true: "-"}[inTable]
	case []string:
		return w.cell(strings.Join(v, ";"))
	case string:
		if !inTable {
			return pointfmt.CSVField(v)
		}
	case task.Probability:
		if inTable {
			return strconv.FormatFloat(float64(v), 'f', 4, 64)
		}
		return w.cell(float32(v))
	case float32:
		return string(words.AppendNumber(nil, float64(v), 32))
	case float64:
		return string(words.AppendNumber(nil, v, 64))
	}
	return fmt.Sprint(value)
}

// rounded keeps four decimals for a person to read.
func (w *recordWriter) rounded(x float64) any {
	if w.format == task.Table {
		return strconv.FormatFloat(x, 'f', 4, 64)
	}
	return float32(x)
}

// notesTo prints notes on a command's standard error.
func notesTo(cmd *cobra.Command) func(string) {
	return func(note string) { fmt.Fprintln(cmd.ErrOrStderr(), pointfmt.Printable(note)) }
}
