package pointfmt

import (
	"fmt"
	"math"

	"github.com/graphtrain/graphtrain/summaries"
)

// jsonFormat writes one array with a point on each line. Commas lead, so that a line is whole as soon as its
// point is known, which matters when following.
type jsonFormat struct {
	run      lastText[string]
	tag      tagTexts[[]byte]
	step     lastText[int64]
	wallTime wallTimes
	rows     int
}

func (f *jsonFormat) points(dst []byte, points []summaries.Point, _ bool) []byte {
	for i := range points {
		p := &points[i]
		lead := byte(',')
		if f.rows++; f.rows == 1 {
			lead = '['
		}
		dst = append(append(append(dst, lead), `{"run":`...), f.run.of(p.Run, appendJSONString)...)
		dst = append(append(dst, `,"tag":`...), f.tag.of(p.Tag, jsonString)...)
		dst = append(append(dst, `,"step":`...), f.step.of(p.Step, appendInt)...)
		dst = appendJSONNumber(append(dst, `,"wall_time":`...), p.WallTime, f.wallTime.append)
		dst = appendJSONNumber(append(dst, `,"value":`...), float64(p.Value), appendValue)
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
func appendJSONNumber(dst []byte, v float64, format func([]byte, float64) []byte) []byte {
	if math.IsNaN(v) || math.IsInf(v, 0) {
		return append(format(append(dst, '"'), v), '"')
	}
	return format(dst, v)
}

func appendValue(dst []byte, v float64) []byte { return appendNumber(dst, v, 32) }

func jsonString(text string) []byte { return appendJSONString(nil, text) }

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
