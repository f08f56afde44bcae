package summaries

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/internal/events"
	"github.com/graphtrain/graphtrain/internal/pb"
)

func setBlockSize(t *testing.T, size int) {
	usual := blockSize
	blockSize = size
	t.Cleanup(func() { blockSize = usual })
}

// The two passes must give what purging a list in memory gives, wherever the blocks and the files end.
func TestRestartsAgainstPurgingInMemory(t *testing.T) {
	dir := t.TempDir()
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		setBlockSize(t, 1+random.IntN(8))
		var log []*pb.Event
		var standing []Point
		var step int64
		seenStart := false
		for i := range 40 {
			step += []int64{1, 1, 1, 1, 2, 0, 0, -1, -4}[random.IntN(9)]
			if random.IntN(10) == 0 {
				log = append(log, startEvent(step))
				standing = slices.DeleteFunc(standing, func(p Point) bool { return seenStart && p.Step >= step })
				seenStart = true
				continue
			}
			var values []*pb.Summary_Value
			for range 1 + random.IntN(2) {
				tag := string(rune('a' + random.IntN(3)))
				values = append(values, events.Scalar(tag, float32(i)))
				standing = slices.DeleteFunc(standing, func(p Point) bool { return p.Tag == tag && p.Step >= step })
				standing = append(standing, Point{".", tag, step, 1, float32(i)})
			}
			log = append(log, valuesEvent(step, values...))
		}
		split := random.IntN(len(log))
		writeFile(t, dir, "tfevents.1", encode(t, log[:split]...))
		writeFile(t, dir, "tfevents.2", encode(t, log[split:]...))
		var want []string
		for _, p := range standing {
			want = append(want, describe(p))
		}
		require.Equal(t, want, mustRead(t, dir, Query{}), "blocks of %d: %v", blockSize, log)
	}
}

// Writing each step twice makes as many restarts as there are steps.
func TestMemoryDoesNotGrowWithPointsOrRestarts(t *testing.T) {
	setBlockSize(t, 1000)
	const steps = 100_000
	dir := t.TempDir()
	w, err := Create(dir, 0)
	require.NoError(t, err)
	for i := range int64(2 * steps) {
		require.NoError(t, w.Scalar("loss", i/2, 0))
	}
	require.NoError(t, w.Close())

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	count := 0
	for range Scalars(t.Context(), dir, Query{}) {
		count++
	}
	runtime.ReadMemStats(&after)
	assert.Equal(t, steps, count)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(8*steps))
}
