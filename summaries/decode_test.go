package summaries

import (
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/graphtrain/graphtrain/internal/events"
	"github.com/graphtrain/graphtrain/internal/pb"
)

// BenchmarkDecode gives the figures in wire.go and decode.go.
func BenchmarkDecode(b *testing.B) {
	summary := &pb.Summary{Value: []*pb.Summary_Value{events.Scalar("loss", 0.5)}}
	event, err := proto.Marshal(&pb.Event{WallTime: 1.7e9, Step: 1000, What: &pb.Event_Summary{Summary: summary}})
	require.NoError(b, err)
	d := newDecoder(newFilter("tag", nil))
	for name, decode := range map[string]func([]byte) error{
		"plain":           d.decode,
		"field by field":  d.decodeFields,
		"proto.Unmarshal": func(event []byte) error { return proto.Unmarshal(event, &pb.Event{}) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if d.block = d.block[:0]; decode(event) != nil {
					b.Fatal("malformed")
				}
			}
		})
	}
}
