package pointfmt

import (
	"cmp"
	"strings"
)

// Field is one value of a record. The zero Field is a missing value.
type Field struct {
	Text string
	// Literal marks a number or a boolean, which CSV and JSON leave bare.
	Literal bool
}

// Records writes named columns in the format "table", "csv" or "json". It is for results that fit in memory.
func Records(format string, names []string, records [][]Field) string {
	header := make([]Field, len(names))
	for i, name := range names {
		header[i].Text = name
	}
	rows := append([][]Field{header}, records...)
	switch format {
	case "json":
		return jsonRecords(names, records)
	case "csv":
		return joinFields(rows, ",", func(_ int, f Field) string {
			if f.Literal {
				return f.Text
			}
			return CSVField(f.Text)
		})
	}
	widths := make([]int, len(names))
	for _, row := range rows {
		for i, f := range row {
			widths[i] = max(widths[i], Width(f.Text))
		}
	}
	return joinFields(rows, "  ", func(i int, f Field) string {
		c := newCell(cmp.Or(f.Text, "-"))
		if i == len(names)-1 {
			return c.text
		}
		return c.text + strings.Repeat(" ", max(0, widths[i]-c.width))
	})
}

func joinFields(rows [][]Field, separator string, write func(column int, f Field) string) string {
	var out strings.Builder
	for _, row := range rows {
		for i, f := range row {
			if i > 0 {
				out.WriteString(separator)
			}
			out.WriteString(write(i, f))
		}
		out.WriteByte('\n')
	}
	return out.String()
}

func jsonRecords(names []string, records [][]Field) string {
	var objects []string
	for _, record := range records {
		var members []string
		for i, f := range record {
			value := cmp.Or(f.Text, "null")
			if isFinite := f.Text != "NaN" && !strings.HasSuffix(f.Text, "Inf"); f.Text != "" && (!f.Literal || !isFinite) {
				value = JSONString(f.Text)
			}
			members = append(members, JSONString(names[i])+":"+value)
		}
		objects = append(objects, "{"+strings.Join(members, ",")+"}\n")
	}
	return "[" + strings.Join(objects, ",") + "]\n"
}
