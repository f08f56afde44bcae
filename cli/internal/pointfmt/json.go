package pointfmt

import (
	"math"

	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/summaries"
)

// jsonFormat writes one array with a point on each line. Commas lead, so that a line is whole as soon as its
// point is known, which matters when following.
type jsonFormat struct {
	series seriesTexts[[]byte]
	moment lastText[moment]
	rows   int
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
		dst = words.AppendJSONNumber(dst, float64(p.Value), 32)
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

func jsonSeries(run, tag string) []byte {
	return words.AppendJSONString(append(words.AppendJSONString([]byte(`{"run":`), run), `,"tag":`...), tag)
}

func (f *jsonFormat) appendMoment(dst []byte, m moment) []byte {
	dst = append(appendInt(append(dst, `,"step":`...), m.step), `,"wall_time":`...)
	return append(words.AppendJSONNumber(dst, math.Float64frombits(m.wallTime), 64), `,"value":`...)
}
