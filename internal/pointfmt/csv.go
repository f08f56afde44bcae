package pointfmt

import (
	"strconv"
	"strings"

	"github.com/graphtrain/graphtrain/summaries"
)

type csvFormat struct {
	run      lastText[string]
	tag      tagTexts[string]
	wallTime lastText[float64]
}

func newCSV() *csvFormat {
	f := &csvFormat{}
	f.run.format = func(dst []byte, run string) []byte { return append(dst, csvField(run)...) }
	f.tag.escape = csvField
	f.wallTime.format = func(dst []byte, seconds float64) []byte { return appendNumber(dst, seconds, 64) }
	return f
}

func (f *csvFormat) points(dst []byte, points []summaries.Point, first bool) []byte {
	if first {
		dst = append(dst, "run,tag,step,wall_time,value\n"...)
	}
	for i := range points {
		p := &points[i]
		dst = append(append(dst, f.run.of(p.Run)...), ',')
		dst = append(append(dst, f.tag.of(p.Tag)...), ',')
		dst = append(strconv.AppendInt(dst, p.Step, 10), ',')
		dst = append(append(dst, f.wallTime.of(p.WallTime)...), ',')
		dst = append(appendNumber(dst, float64(p.Value), 32), '\n')
	}
	return dst
}

func (*csvFormat) end(dst []byte) []byte { return dst }

// csvField keeps text from acting in a terminal or a spreadsheet, where an apostrophe marks a cell as text.
func csvField(text string) string {
	text = Printable(text)
	if trimmed := []rune(strings.TrimSpace(text)); len(trimmed) > 0 && strings.ContainsRune("=+-@＝＋－＠", trimmed[0]) {
		text = "'" + text
	}
	if strings.ContainsAny(text, `,;"`) {
		return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
	}
	return text
}
