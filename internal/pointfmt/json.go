package pointfmt

import (
	"fmt"
	"math"
	"strconv"

	"github.com/graphtrain/graphtrain/summaries"
)

// jsonFormat writes one array with a point on each line. Commas lead, so that a line is whole as soon as its
// point is known, which matters when following.
type jsonFormat struct {
	run      lastText[string]
	tag      tagTexts[[]byte]
	wallTime lastText[float64]
	rows     int
}

func newJSON() *jsonFormat {
	f := &jsonFormat{}
	f.run.format = appendJSONString
	f.tag.escape = func(tag string) []byte { return appendJSONString(nil, tag) }
	f.wallTime.format = func(dst []byte, seconds float64) []byte { return appendJSONNumber(dst, seconds, 64) }
	return f
}

func (f *jsonFormat) points(dst []byte, points []summaries.Point, _ bool) []byte {
	for i := range points {
		p := &points[i]
		lead := byte(',')
		if f.rows++; f.rows == 1 {
			lead = '['
		}
		dst = append(append(append(dst, lead), `{"run":`...), f.run.of(p.Run)...)
		dst = append(append(dst, `,"tag":`...), f.tag.of(p.Tag)...)
		dst = strconv.AppendInt(append(dst, `,"step":`...), p.Step, 10)
		dst = append(append(dst, `,"wall_time":`...), f.wallTime.of(p.WallTime)...)
		dst = appendJSONNumber(append(dst, `,"value":`...), float64(p.Value), 32)
		dst = append(dst, "}\n"...)
	}
	return dst
}

func (f *jsonFormat) end(dst []byte) []byte {
	if f.rows == 0 {
		dst = append(dst, '[')
	}
	return append(dst, "]\n"...)
}

// appendJSONNumber writes NaN and the infinities, which JSON lacks, as strings.
func appendJSONNumber(dst []byte, v float64, bits int) []byte {
	if math.IsNaN(v) || math.IsInf(v, 0) {
		return append(appendNumber(append(dst, '"'), v, bits), '"')
	}
	return appendNumber(dst, v, bits)
}

// appendJSONString also escapes the control characters that encoding/json lets through to a terminal.
func appendJSONString(dst []byte, text string) []byte {
	dst = append(dst, '"')
	for _, r := range text {
		if r == '"' || r == '\\' {
			dst = append(dst, '\\', byte(r))
		} else if isControl(r) {
			dst = fmt.Appendf(dst, `\u%04x`, r)
		} else {
			dst = append(dst, string(r)...)
		}
	}
	return append(dst, '"')
}
