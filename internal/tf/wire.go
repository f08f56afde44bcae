package tf

import (
	"iter"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

// outsideInputs lists the inputs in a serialized GraphDef that name no node of it.
// It passes over damage, which TensorFlow's own parser then reports.
func outsideInputs(graphDef []byte) []string {
	const graphNode, nodeName, nodeInput = 1, 1, 3
	defined, inputs := map[string]bool{}, map[string]bool{}
	for number, node := range DelimitedFields(graphDef) {
		if number != graphNode {
			continue
		}
		for number, value := range DelimitedFields(node) {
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

// DelimitedFields yields the strings and messages of a protocol buffer, by field number, up to any damage.
// proto.Unmarshal would take 12 ms for the list of ops, and add 13 ms to the 48 of importing a ResNet's graph.
func DelimitedFields(message []byte) iter.Seq2[protowire.Number, []byte] {
	return func(yield func(protowire.Number, []byte) bool) {
		for rest := message; ; {
			number, kind, size := protowire.ConsumeField(rest)
			if size < 0 {
				return
			}
			value, _ := protowire.ConsumeBytes(rest[protowire.SizeTag(number):size])
			if kind == protowire.BytesType && !yield(number, value) {
				return
			}
			rest = rest[size:]
		}
	}
}
