package data

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/graphtrain/graphtrain/data/internal/random"
)

func TestMain(m *testing.M) {
	// A seed on the command line is parsed later, and wins.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// numbered has images of 3×11 pixels, whose values differ within an image and between images.
func numbered(t require.TestingT, count, channels int) Source {
	pixels, labels := make([]uint8, count*33*channels), make([]int32, count)
	for i := range pixels {
		pixels[i] = uint8(1 + i%251)
	}
	for i := range labels {
		labels[i] = int32(i)
	}
	source, err := FromTensors(Batch{"image": Of(pixels, count, 3, 11, channels), "label": Of(labels)})
	require.NoError(t, err)
	return source
}

func TestShardsAndWorkersAddUpToOneLoader(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		source := numbered(r, rapid.IntRange(1, 40).Draw(r, "examples"), 1)
		config := LoaderConfig{
			BatchSize: rapid.IntRange(1, 50).Draw(r, "batch"), Shuffle: true, Seed: rapid.Uint64().Draw(r, "seed"),
			Augment: Augment{Flip: true, Shift: 1}, Workers: 1,
		}
		want := collect(t, source, "image", config, 2, 0)
		first := rapid.IntRange(0, (source.Len()-1)/config.BatchSize).Draw(r, "first batch")
		config.Shards, config.Workers = rapid.IntRange(1, 5).Draw(r, "shards"), rapid.IntRange(1, 4).Draw(r, "workers")
		got := make([]float32, len(want))
		for config.Shard = range config.Shards {
			loader, err := NewLoader(source, config)
			require.NoError(r, err)
			batch := first
			for shard, err := range loader.Epoch(t.Context(), 2, first) {
				require.NoError(r, err)
				require.Equal(r, max(shard.Count, 1), shard.Batch["image"].Shape()[0])
				copy(got[(batch*config.BatchSize+shard.Offset)*33:],
					Values[float32](shard.Batch["image"].Rows(0, shard.Count).Convert(Float32)))
				batch++
			}
			require.Equal(r, loader.Len(), batch)
		}
		require.Equal(r, want[first*config.BatchSize*33:], got[first*config.BatchSize*33:])
	})
}

func TestEveryEpochIsANewOrderOfEveryExample(t *testing.T) {
	source, config := numbered(t, 50, 1), LoaderConfig{BatchSize: 8, Shuffle: true, Seed: 7}
	first, second := collect(t, source, "label", config, 1, 0), collect(t, source, "label", config, 2, 0)
	assert.ElementsMatch(t, counting(50), first)
	assert.ElementsMatch(t, counting(50), second)
	assert.NotEqual(t, first, second)
	config.Seed++
	assert.NotEqual(t, first, collect(t, source, "label", config, 1, 0))
}

// Old runs resume exactly only while these hold.
func TestRandomNumbersNeverChange(t *testing.T) {
	s := random.Stream(0)
	assert.Equal(t, uint64(0xe220a8397b1dcdaf), s.Next(), "SplitMix64's first output")
	config := LoaderConfig{BatchSize: 4, Shuffle: true, Seed: 1, Augment: Augment{Flip: true, Shift: 1}}
	assert.Equal(t, "[7 5 1 4 2 0 9 6 8 3]", fmt.Sprint(collect(t, numbered(t, 10, 1), "label", config, 1, 0)))
	assert.Equal(t, "[197 196 195 194 193 192 191 190 189 188 0]",
		fmt.Sprint(collect(t, numbered(t, 10, 1), "image", config, 1, 0)[44:55]))
}

func TestAugmentationGivesEveryShiftAndFlipAndNothingElse(t *testing.T) {
	for _, channels := range []int{1, 2, 3} {
		source := numbered(t, 1, channels)
		original, allowed, seen := all(t, source, "image"), map[string]bool{}, map[string]bool{}
		for variant := range 18 {
			want := make([]float32, len(original))
			for i := range want {
				x, y := i/channels%11-(variant%3-1), i/channels/11-(variant/3%3-1)
				if variant >= 9 {
					x = 10 - x
				}
				if x >= 0 && x < 11 && y >= 0 && y < 3 {
					want[i] = original[(y*11+x)*channels+i%channels]
				}
			}
			allowed[fmt.Sprint(want)] = true
		}
		for epoch := range 200 {
			seen[fmt.Sprint(collect(t, source, "image",
				LoaderConfig{BatchSize: 1, Augment: Augment{Flip: true, Shift: 1}}, epoch+1, 0))] = true
		}
		assert.Equal(t, allowed, seen)
		assert.Len(t, collect(t, source, "image", LoaderConfig{BatchSize: 1, Augment: Augment{Shift: 99}}, 1, 0), len(original))
	}
}

type ownSource func(index int, into Batch) error

func (ownSource) Len() int                           { return 20 }
func (s ownSource) Read(index int, into Batch) error { return s(index, into) }
func (ownSource) Schema() Schema {
	return Schema{Classes: []string{"a", "b"},
		Fields: []Field{{Name: "features", DType: Float32, Shape: []int{1}}, {Name: "label", DType: Int32}}}
}

func TestFaultsOfAUsersSourceBecomeErrors(t *testing.T) {
	for want, fault := range map[string]func(Batch) error{
		"no such row":             func(Batch) error { return errors.New("no such row") },
		"source panicked: boom":   func(Batch) error { panic("boom") },
		"label 2 is out of range": func(b Batch) error { Values[int32](b["label"])[0] = 2; return nil },
		`"features" is NaN`:       func(b Batch) error { Values[float32](b["features"])[0] = float32(math.NaN()); return nil },
		"but the schema says":     func(b Batch) error { b["label"] = Scalar(int64(1)); return nil },
		`set "labels"`:            func(b Batch) error { b["labels"] = Scalar(int32(1)); return nil },
	} {
		loader, err := NewLoader(ownSource(func(index int, into Batch) error {
			if index < 9 {
				return nil
			}
			return fault(into)
		}), LoaderConfig{BatchSize: 8, Workers: 3})
		require.NoError(t, err)
		var errs []error
		for _, err := range loader.Epoch(t.Context(), 1, 0) {
			errs = append(errs, err)
		}
		require.Len(t, errs, 2)
		assert.NoError(t, errs[0])
		assert.ErrorContains(t, errs[1], "example 9: ")
		assert.ErrorContains(t, errs[1], want)
	}
}

func TestASourceMayReplaceItsTensors(t *testing.T) {
	source := ownSource(func(index int, into Batch) error {
		into["features"] = Of([]float32{float32(index)})
		return nil
	})
	assert.Equal(t, counting(20), all(t, source, "features"))
}

func TestLeavingAnEpochStopsReading(t *testing.T) {
	var reading atomic.Int32
	loader, err := NewLoader(ownSource(func(index int, into Batch) error {
		defer reading.Add(-1)
		reading.Add(1)
		Values[float32](into["features"])[0] = float32(index)
		return nil
	}), LoaderConfig{BatchSize: 2})
	require.NoError(t, err)
	for first := range 10 {
		for shard, err := range loader.Epoch(t.Context(), 1, first) {
			require.NoError(t, err)
			assert.Equal(t, counting(20)[2*first:][:2], Values[float32](shard.Batch["features"]))
			break
		}
		assert.Zero(t, reading.Load())
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var errs []error
	for _, err := range loader.Epoch(ctx, 1, 0) {
		errs = append(errs, err)
		cancel()
	}
	assert.Equal(t, []error{nil, context.Canceled}, errs)
}

func TestStepsAllocateNothing(t *testing.T) {
	allocations := func(examples int) float64 {
		loader, err := NewLoader(numbered(t, examples, 1), LoaderConfig{BatchSize: 4, Shuffle: true, Augment: Augment{Flip: true}})
		require.NoError(t, err)
		return testing.AllocsPerRun(3, func() {
			for range loader.Epoch(t.Context(), 1, 0) {
				continue
			}
		})
	}
	assert.InDelta(t, allocations(40), allocations(4000), 20)
}

func TestBadTensorsAndSettingsAreRefused(t *testing.T) {
	two := Of([]float32{1, 2}, 2, 1)
	for want, batch := range map[string]Batch{
		"needs 6 values, got 2":              {"features": Of([]float32{1, 2}, 2, 3)},
		"negative dimension":                 {"features": Zeros(Float32, -1)},
		"too large":                          {"features": Zeros(Float32, 1<<40, 1<<40)},
		"has no rows 1 to 3":                 {"features": two.Rows(1, 3).Convert(Int32)},
		"never set":                          {"features": {}},
		"is a scalar":                        {"features": Scalar(int32(1))},
		"empty":                              {"features": Zeros(Float32, 0, 3)},
		`"label" has 1 examples`:             {"features": two, "label": Of([]int32{0})},
		"example 1: label 2 is out of range": {"features": two, "label": Of([]int64{0, 2})},
		"example 1: value 0":                 {"features": Of([]float64{1, math.Inf(1)})},
	} {
		_, err := FromTensors(batch, "a", "b")
		assert.ErrorContains(t, err, want)
	}
	for want, config := range map[string]LoaderConfig{
		"batch size": {}, "no shard 2 of 2": {BatchSize: 1, Shard: 2, Shards: 2}, "shift": {BatchSize: 1, Augment: Augment{Shift: -1}},
	} {
		_, err := NewLoader(numbered(t, 2, 1), config)
		assert.ErrorContains(t, err, want)
	}
}

func TestConvert(t *testing.T) {
	types := []DType{Float32, Float64, Int32, Int64, Uint8}
	for _, from := range types {
		for _, to := range types {
			assert.Equal(t, []int32{0, 7, 255}, Values[int32](Of([]uint8{0, 7, 255}).Convert(from).Convert(to).Convert(Int32)))
		}
		assert.Equal(t, []bool{false, true}, Values[bool](Of([]bool{false, true}).Convert(from).Convert(Bool)))
	}
	assert.Nil(t, Values[float32](Scalar(int32(1))))
}

func TestFingerprintFollowsTheContents(t *testing.T) {
	var seen []string
	for _, last := range []float32{0, 0, 1} {
		own := ownSource(func(index int, into Batch) error {
			Values[float32](into["features"])[0] = last * float32(index/19)
			return nil
		})
		slice, err := FromTensors(Batch{"features": Of(append(counting(100_000), last))})
		require.NoError(t, err)
		seen = append(seen, fingerprint(t, own), fingerprint(t, slice))
	}
	assert.Equal(t, seen[:2], seen[2:4])
	assert.Len(t, slices.Compact(slices.Sorted(slices.Values(seen))), 4)
}

func fingerprint(t *testing.T, source Source) string {
	t.Helper()
	sum, err := Fingerprint(source)
	require.NoError(t, err)
	return sum
}

// BenchmarkLoader times one batch of 128 images of the embedded sample.
func BenchmarkLoader(b *testing.B) {
	loader, err := NewLoader(open(b, "", Options{}).Train,
		LoaderConfig{BatchSize: 128, Shuffle: true, Augment: Augment{Flip: true, Shift: 2}})
	require.NoError(b, err)
	b.ResetTimer()
	for epoch, batches := 1, 0; batches < b.N; epoch++ {
		for _, err := range loader.Epoch(b.Context(), epoch, 0) {
			if batches++; err != nil || batches == b.N {
				require.NoError(b, err)
				break
			}
		}
	}
}
