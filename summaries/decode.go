package summaries

import (
	"math"

	"github.com/graphtrain/graphtrain/internal/pb"
)

// entry is a point, or a session start.
type entry struct {
	series   *series
	step     int64
	wallTime float64
	value    float32
}

// series is one tag of one run. The run's session starts form a series too.
type series struct {
	tag   string
	start *series // the run's session starts

	// Only the decoder uses these.
	selected      bool
	scalarTensors bool    // TensorFlow 2 may name the plugin with a tag's first tensor only
	successor     *series // what came next the last time

	// The goroutine that uses the blocks writes this all the time, so it has a cache line of its own.
	history *history
}

func (s *series) isStart() bool { return s == s.start }

// decoder finds the entries in one run's events, and appends them to block.
type decoder struct {
	block     []entry
	tags      *filter
	series    map[string]*series
	start     *series
	previous  *series
	seenStart bool
}

func newDecoder(tags *filter) *decoder {
	start := &series{history: &history{}}
	start.start = start
	return &decoder{tags: tags, series: map[string]*series{}, start: start, previous: start}
}

// rewind prepares for decoding the same events again, with the same result.
func (d *decoder) rewind() {
	d.seenStart = false
	for _, s := range d.series {
		s.scalarTensors = false
	}
}

// decode appends all of an event's entries, or none.
func (d *decoder) decode(event []byte) error {
	var step int64
	var wallTime float64
	first := len(d.block)
	f := fields{message: event}
	for f.next() {
		switch f.key {
		case eventWallTime:
			wallTime = math.Float64frombits(f.number)
		case eventStep:
			step = int64(f.number)
		case eventSummary:
			f.malformed = !d.decodeSummary(f.bytes())
		case eventSessionLog:
			if findField(f.bytes(), sessionLogStatus).number == uint64(pb.SessionLog_START) {
				if d.seenStart { // as in TensorBoard, the first start restarts nothing
					d.block = append(d.block, entry{series: d.start})
				}
				d.seenStart = true
			}
		}
	}
	if f.malformed {
		d.block = d.block[:first]
		return errMalformed
	}
	for i := first; i < len(d.block); i++ {
		d.block[i].step, d.block[i].wallTime = step, wallTime
	}
	return nil
}

func (d *decoder) decodeSummary(summary []byte) (ok bool) {
	f := fields{message: summary}
	for f.next() {
		if f.key == summaryValue && !d.decodeValue(f.bytes()) {
			return false
		}
	}
	return !f.malformed
}

func (d *decoder) decodeValue(message []byte) (ok bool) {
	var tag, nodeName, tensor, metadata []byte
	var value float32
	var isSimple bool
	f := fields{message: message}
	for f.next() {
		switch f.key {
		case valueTag:
			tag = f.bytes()
		case valueSimple:
			value, isSimple = math.Float32frombits(uint32(f.number)), true
		case valueNodeName:
			nodeName = f.bytes()
		case valueTensor:
			tensor = f.bytes()
		case valueMetadata:
			metadata = f.bytes()
		}
	}
	if f.malformed {
		return false
	}
	if len(tag) == 0 {
		tag = nodeName
	}
	s := d.find(tag)
	switch {
	case isSimple:
		if s == nil {
			s = d.add(string(tag))
		}
	case tensor == nil:
		return true
	default:
		if s == nil || !s.scalarTensors {
			if !namesScalarsPlugin(metadata) {
				return true
			}
			if s == nil {
				s = d.add(string(tag))
			}
			s.scalarTensors = true
		}
		if value, ok = scalarOf(tensor); !ok {
			return true
		}
	}
	if d.previous.successor != s {
		d.previous.successor = s
	}
	d.previous = s
	if s.selected {
		d.block = append(d.block, entry{series: s, value: value})
	}
	return true
}

// find returns a tag's series, or nil. Tags mostly come round in the same order, which saves hashing them.
func (d *decoder) find(tag []byte) *series {
	if guess := d.previous.successor; guess != nil && guess.tag == string(tag) {
		return guess
	}
	return d.series[string(tag)]
}

func (d *decoder) add(tag string) *series {
	s := &series{tag: tag, start: d.start, selected: d.tags.selects(tag), history: &history{}}
	d.series[tag] = s
	return s
}

func namesScalarsPlugin(metadata []byte) bool {
	pluginData := findField(metadata, metadataPluginData)
	name := findField(pluginData.bytes(), pluginDataName)
	return string(name.bytes()) == "scalars"
}
