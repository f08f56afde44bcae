package fuse_test

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/testkit/kerneltest"
)

func TestNormalize(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := kerneltest.New(t)
		shape := []int{rapid.IntRange(1, 300).Draw(t, "batch"), rapid.IntRange(1, 200).Draw(t, "pixels"),
			rapid.IntRange(1, 5).Draw(t, "channels")}
		pixels := make([]uint8, program.Size(shape))
		for i := range pixels {
			pixels[i] = uint8(g.Random.Uint32())
		}
		along := shape[rapid.IntRange(2, 3).Draw(t, "scalar"):]
		x := g.Op("Cast", ir.Attrs{"DstT": dtype.Float32}, g.Feed(data.Of(pixels, shape...)))
		compare(g, g.Op("Mul", nil, g.Op("Sub", nil, x, g.Input(along...)), g.Input(along...))).uses("+Normalize")
	})
}

func TestPadAndSlice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g, shape := kerneltest.New(t), drawImages(t)
		amounts := append([]int{0, 0}, rapid.SliceOfN(rapid.IntRange(0, 9), 6, 6).Draw(t, "amounts")...)
		padded := g.Op("Pad", nil, g.Input(shape...), g.Ints(amounts, 4, 2))
		begin := []int{0, amounts[3], amounts[5], amounts[7]}
		sliced := g.Op("Slice", nil, padded, g.Ints(begin), g.Ints([]int{-1, shape[1], -1, shape[3]}))
		compare(g, padded, sliced).uses("+Crop", "+Crop")
	})
}

func TestStridedSlice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g, shape, stride := kerneltest.New(t), drawImages(t), drawPair(t, 3, "stride")
		begin := g.Ints([]int{0, rapid.IntRange(0, shape[1]-1).Draw(t, "top"), rapid.IntRange(0, shape[2]-1).Draw(t, "left"), 0})
		end, strides := g.Ints(shape), g.Ints([]int{1, stride[0], stride[1], 1})
		attrs := ir.Attrs{"begin_mask": rapid.IntRange(0, 15).Draw(t, "mask"), "end_mask": 1}
		y := g.Op("StridedSlice", attrs, g.Input(shape...), begin, end, strides)
		compare(g, y, g.Op("StridedSliceGrad", attrs, g.Ints(shape), begin, end, strides, y)).uses("+Crop", "+CropGrad")
	})
}

func TestSlicesOfTheBatchOrBackwardsKeepStockOps(t *testing.T) {
	g := kerneltest.New(t)
	x, zeros := g.Input(4, 5, 5, 8), g.Ints([]int{0, 0, 0, 0})
	compare(g,
		g.Op("Slice", nil, x, zeros, g.Ints([]int{2, -1, -1, -1})),
		g.Op("Pad", nil, x, g.Ints([]int{0, 1, 0, 0, 0, 0, 0, 0}, 4, 2)),
		g.Op("StridedSlice", ir.Attrs{"end_mask": 14}, x, zeros, g.Ints([]int{2, 0, 0, 0}), g.Ints([]int{1, 1, 1, 1})),
		g.Op("StridedSlice", ir.Attrs{"begin_mask": 15, "end_mask": 15}, x, zeros, zeros, g.Ints([]int{1, -1, 1, 1})),
	).uses("Slice", "Pad", "StridedSlice", "StridedSlice")
}
