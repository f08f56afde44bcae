package summaries

import (
	"encoding/binary"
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
	first := len(d.block)
	if d.decodePlain(event) {
		return nil
	}
	d.block = d.block[:first]
	return d.decodeFields(event)
}

func (d *decoder) decodeFields(event []byte) error {
	first := len(d.block)
	var step int64
	var wallTime float64
	f := fields{message: event}
	for f.next() {
		switch f.key {
		case eventWallTime:
			wallTime = math.Float64frombits(f.number)
		case eventStep:
			step = int64(f.number)
		case eventSummary:
			f.malformed = !d.decodeSummary(f.bytes)
		case eventSessionLog:
			if findField(f.bytes, sessionLogStatus).number == uint64(pb.SessionLog_START) {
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

// decodePlain is a short cut, four times as quick, for the events that fill most logs: a time, a step and
// simple values of known tags, in that order. For anything else it returns false, perhaps after some entries.
func (d *decoder) decodePlain(event []byte) bool {
	if len(event) < 10 || event[0] != eventWallTime || event[9] != eventStep {
		return false
	}
	wallTime := math.Float64frombits(binary.LittleEndian.Uint64(event[1:]))
	step, size := binary.Uvarint(event[10:])
	if size <= 0 || len(event) <= 10+size || event[10+size] != eventSummary {
		return false
	}
	values := event[11+size:]
	length, size := binary.Uvarint(values)
	if size <= 0 || length != uint64(len(values)-size) {
		return false
	}
	for values = values[size:]; len(values) > 0; {
		// summaryValue, length, valueTag, length, the tag, valueSimple, four bytes.
		if len(values) < 4 {
			return false
		}
		tagEnd := 4 + int(values[3])
		end := tagEnd + 5
		if end > len(values) || values[0] != summaryValue || int(values[1]) != end-2 || values[1] >= 0x80 ||
			values[2] != valueTag || values[tagEnd] != valueSimple {
			return false
		}
		s := d.find(values[4:tagEnd])
		if s == nil {
			return false
		}
		d.append(entry{s, int64(step), wallTime, math.Float32frombits(binary.LittleEndian.Uint32(values[tagEnd+1:]))})
		values = values[end:]
	}
	return true
}

func (d *decoder) decodeSummary(summary []byte) (ok bool) {
	f := fields{message: summary}
	for f.next() {
		if f.key == summaryValue && !d.decodeValue(f.bytes) {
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
			tag = f.bytes
		case valueSimple:
			value, isSimple = math.Float32frombits(uint32(f.number)), true
		case valueNodeName:
			nodeName = f.bytes
		case valueTensor:
			tensor = f.bytes
		case valueMetadata:
			metadata = f.bytes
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
	d.append(entry{series: s, value: value})
	return true
}

func (d *decoder) append(e entry) {
	if d.previous.successor != e.series {
		d.previous.successor = e.series
	}
	d.previous = e.series
	if e.series.selected {
		d.block = append(d.block, e)
	}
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
	name := findField(pluginData.bytes, pluginDataName)
	return string(name.bytes) == "scalars"
}
