package pointfmt

import (
	"strings"

	"github.com/graphtrain/graphtrain/summaries"
)

type csvFormat struct {
	run      lastText[string]
	tag      tagTexts[string]
	step     lastText[int64]
	wallTime wallTimes
}

func (f *csvFormat) points(dst []byte, points []summaries.Point, first bool) []byte {
	if first {
		dst = append(dst, "run,tag,step,wall_time,value\n"...)
	}
	for i := range points {
		p := &points[i]
		dst = append(append(dst, f.run.of(p.Run, appendCSVField)...), ',')
		dst = append(append(dst, f.tag.of(p.Tag, csvField)...), ',')
		dst = append(append(dst, f.step.of(p.Step, appendInt)...), ',')
		dst = append(f.wallTime.append(dst, p.WallTime), ',')
		dst = append(appendNumber(dst, float64(p.Value), 32), '\n')
	}
	return dst
}

func (*csvFormat) end(dst []byte) []byte { return dst }

func appendCSVField(dst []byte, text string) []byte { return append(dst, csvField(text)...) }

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
