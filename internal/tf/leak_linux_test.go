package tf_test

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/tf"
)

func residentMiB(t *testing.T) int {
	debug.FreeOSMemory()
	statm, err := os.ReadFile("/proc/self/statm")
	require.NoError(t, err)
	var size, resident int
	_, err = fmt.Sscan(string(statm), &size, &resident)
	require.NoError(t, err)
	return resident * os.Getpagesize() >> 20
}

// Each round passes a MiB through every path that allocates, so any one leak adds 200 MiB.
func TestNativeMemoryIsFreed(t *testing.T) {
	f := newFixture(t)
	numbers, text := make([]float32, 1<<18), strings.Repeat("x", 1<<20)
	note := map[string][]byte{"_note": serialize(t, &pb.AttrValue{}, `s: "`+text+`"`)}
	round := func() {
		x, err := tf.TensorOf(numbers, len(numbers))
		require.NoError(t, err)
		words, err := tf.StringTensor([]string{text})
		require.NoError(t, err)
		call := tf.Call{Feeds: []tf.Output{f.x, f.text}, Values: []*tf.Tensor{x, words}, Fetches: []tf.Output{f.y, f.echo}}
		results, err := f.session.Run(call)
		require.NoError(t, err)
		tf.CloseAll(append(results, x, words))

		g, imported := tf.NewGraph(), tf.NewGraph()
		defer g.Close()
		defer imported.Close()
		_, err = g.Add(tf.OpSpec{Type: "NoOp", Name: "good", Attrs: note})
		require.NoError(t, err)
		_, err = g.Add(tf.OpSpec{Type: "Neg", Name: "bad", Attrs: note})
		require.Error(t, err)
		def, err := g.Def()
		require.NoError(t, err)
		require.NoError(t, imported.Import(def))
		s, err := tf.NewSession(imported, nil)
		require.NoError(t, err)
		require.NoError(t, s.Close())
	}
	for range 20 {
		round()
	}
	memory, tensors := residentMiB(t), tf.LiveTensors()
	for range 200 {
		round()
	}
	assert.Less(t, residentMiB(t)-memory, 120)
	assert.Equal(t, tensors, tf.LiveTensors())
}
