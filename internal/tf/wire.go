package tf

import (
	"encoding/binary"
	"iter"
	"strings"
)

// outsideInputs lists the inputs in a serialized GraphDef that name no node of it.
// It passes over damage, which TensorFlow's own parser then reports.
func outsideInputs(graphDef []byte) []string {
	const graphNode, nodeName, nodeInput = 1, 1, 3
	defined, inputs := map[string]bool{}, map[string]bool{}
	for number, node := range delimitedFields(graphDef) {
		if number != graphNode {
			continue
		}
		for number, value := range delimitedFields(node) {
			switch number {
			case nodeName:
				defined[string(value)] = true
			case nodeInput:
				inputs[string(value)] = true
			}
		}
	}
	var outside []string
	for input := range inputs {
		if name, _ := splitOutputName(strings.TrimPrefix(input, "^")); !defined[name] {
			outside = append(outside, input)
		}
	}
	return outside
}

// delimitedFields yields the strings and messages of a protocol buffer, by field number.
func delimitedFields(message []byte) iter.Seq2[uint64, []byte] {
	const varint, delimited = 0, 2
	return func(yield func(uint64, []byte) bool) {
		for {
			tag, tagSize := binary.Uvarint(message)
			if tagSize <= 0 {
				return
			}
			value, valueSize := binary.Uvarint(message[tagSize:])
			if valueSize <= 0 {
				return
			}
			message = message[tagSize+valueSize:]
			if tag&7 == varint {
				continue
			}
			if tag&7 != delimited || value > uint64(len(message)) || !yield(tag>>3, message[:value]) {
				return
			}
			message = message[value:]
		}
	}
}
