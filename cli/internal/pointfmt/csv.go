package pointfmt

import (
	"math"
	"regexp"
	"strings"

	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/summaries"
)

type csvFormat struct {
	series seriesTexts[string]
	moment lastText[moment]
}

func (f *csvFormat) points(dst []byte, points []summaries.Point, first bool) []byte {
	if first {
		dst = append(dst, "run,tag,step,wall_time,value\n"...)
	}
	for i := range points {
		p := &points[i]
		dst = append(dst, f.series.of(p, csvSeries)...)
		dst = append(dst, f.moment.of(momentOf(p), f.appendMoment)...)
		dst = append(words.AppendNumber(dst, float64(p.Value), 32), '\n')
	}
	return dst
}

func (*csvFormat) end(dst []byte) []byte { return dst }

func csvSeries(run, tag string) string { return CSVField(run) + "," + CSVField(tag) + "," }

func (f *csvFormat) appendMoment(dst []byte, m moment) []byte {
	dst = append(appendInt(dst, m.step), ',')
	return append(words.AppendNumber(dst, math.Float64frombits(m.wallTime), 64), ',')
}

// signedNumber matches what begins like a formula, but is only a number.
var signedNumber = regexp.MustCompile(`^[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)

// CSVField quotes text, and keeps it from acting in a terminal or a spreadsheet, where an apostrophe marks a cell as text.
func CSVField(text string) string {
	text = Printable(text)
	trimmed := []rune(strings.TrimSpace(text))
	if len(trimmed) > 0 && strings.ContainsRune("=+-@＝＋－＠", trimmed[0]) && !signedNumber.MatchString(text) {
		text = "'" + text
	}
	if strings.ContainsAny(text, `,;"`) {
		return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
	}
	return text
}
