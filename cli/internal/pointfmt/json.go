package pointfmt

import (
	"fmt"
	"math"

	"github.com/graphtrain/graphtrain/summaries"
)

// jsonFormat writes one array with a point on each line. Commas lead, so that a line is whole as soon as its
// point is known, which matters when following.
type jsonFormat struct {
	series   seriesTexts[[]byte]
	moment   lastText[moment]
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
		dst = append(append(dst, lead), f.series.of(p, jsonSeries)...)
		dst = append(dst, f.moment.of(momentOf(p), f.appendMoment)...)
		dst = appendJSONNumber(dst, p.Value, appendValue)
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
func appendJSONNumber[F float32 | float64](dst []byte, v F, format func([]byte, F) []byte) []byte {
	if math.IsNaN(float64(v)) || math.IsInf(float64(v), 0) {
		return append(format(append(dst, '"'), v), '"')
	}
	return format(dst, v)
}

func jsonSeries(run, tag string) []byte {
	return appendJSONString(append(appendJSONString([]byte(`{"run":`), run), `,"tag":`...), tag)
}

func (f *jsonFormat) appendMoment(dst []byte, m moment) []byte {
	dst = append(appendInt(append(dst, `,"step":`...), m.step), `,"wall_time":`...)
	return append(appendJSONNumber(dst, math.Float64frombits(m.wallTime), f.wallTime.append), `,"value":`...)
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
