package cli

import (
	"bufio"
	"fmt"
	"strings"

	"github.com/graphtrain/graphtrain/cli/internal/pointfmt"
)

// textColumns aligns rows of text. Its columns fit the first rows, and widen if later ones need it.
type textColumns struct {
	// right picks the columns to align on the right. It may be nil.
	right  func(column int) bool
	widths []int
}

func (c *textColumns) write(out *bufio.Writer, rows [][]string) {
	for _, row := range rows {
		for i, cell := range row {
			if i == len(c.widths) {
				c.widths = append(c.widths, 0)
			}
			c.widths[i] = max(c.widths[i], pointfmt.Width(cell))
		}
	}
	for _, row := range rows {
		padded := make([]string, len(row))
		for i, cell := range row {
			cell = pointfmt.Printable(cell)
			gap := strings.Repeat(" ", c.widths[i]-pointfmt.Width(cell))
			if padded[i] = cell + gap; c.right != nil && c.right(i) {
				padded[i] = gap + cell
			}
		}
		fmt.Fprintln(out, strings.TrimRight(strings.Join(padded, "  "), " "))
	}
}

// shortened cuts the middle out of a long name, since long names often differ only at one end.
func shortened(name string) string {
	const head, tail = 20, 15
	if runes := []rune(name); len(runes) > head+3+tail {
		return string(runes[:head]) + "..." + string(runes[len(runes)-tail:])
	}
	return name
}
