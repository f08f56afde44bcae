package models

import (
	"fmt"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
)

// Block builds one block of a residual network, in a scope of the given name.
type Block func(name string, x gb.Tensor, filters, stride int) gb.Tensor

// Stages builds the scopes "stage1", "stage2" and so on, each with its count of blocks.
// Every stage after the first doubles the filters, and halves the image in its first block.
func Stages(x gb.Tensor, block Block, filters int, counts ...int) gb.Tensor {
	for stage, count := range counts {
		scope := x.Graph().Enter(fmt.Sprintf("stage%d", stage+1))
		for i := range count {
			stride := 1
			if stage > 0 && i == 0 {
				stride = 2
			}
			x = block(fmt.Sprintf("block%d", i+1), x, filters<<stage, stride)
		}
		scope.Leave()
	}
	return x
}

// Residual makes the parts of a residual network (He et al. 2015). Its methods Basic and Bottleneck are each a [Block].
type Residual struct {
	Norm nn.BatchNorm
	// Project makes a shortcut that changes the shape a 1×1 convolution, as in the ImageNet networks.
	// Without it, such a shortcut skips pixels and adds channels of zeros, as in the CIFAR networks.
	Project bool
}

// Conv is a convolution without bias, and then batch norm.
func (r Residual) Conv(name string, x gb.Tensor, filters, size, stride int) gb.Tensor {
	defer x.Graph().Enter(name).Leave()
	// Centered windows line up with the pixels that a shortcut keeps.
	conv := nn.Conv{Filters: filters, Size: size, Stride: stride, Padding: nn.Centered, NoBias: true, Init: nn.FanInUniform}
	return r.Norm.Apply("norm", conv.Apply("conv", x))
}

// Basic is the block of two 3×3 convolutions.
func (r Residual) Basic(name string, x gb.Tensor, filters, stride int) gb.Tensor {
	defer x.Graph().Enter(name).Leave()
	y := r.Conv("a", x, filters, 3, stride).Relu()
	y = r.Conv("b", y, filters, 3, 1)
	return y.Add(r.Shortcut("shortcut", x, filters, stride)).Relu()
}

// Bottleneck is the block of a 1×1, a 3×3 and a 1×1 convolution. Its output has four times filters channels.
func (r Residual) Bottleneck(name string, x gb.Tensor, filters, stride int) gb.Tensor {
	defer x.Graph().Enter(name).Leave()
	y := r.Conv("a", x, filters, 1, 1).Relu()
	y = r.Conv("b", y, filters, 3, stride).Relu()
	y = r.Conv("c", y, 4*filters, 1, 1)
	return y.Add(r.Shortcut("shortcut", x, 4*filters, stride)).Relu()
}

// Shortcut brings a block's input to the shape of its output. It returns x itself if that has the shape already.
func (r Residual) Shortcut(name string, x gb.Tensor, channels, stride int) gb.Tensor {
	g, added := x.Graph(), channels-x.Dim(3)
	switch {
	case added == 0 && stride == 1:
		return x
	case r.Project:
		return r.Conv(name, x, channels, 1, stride)
	case added < 0:
		g.Failf("a shortcut cannot go from %d channels down to %d; set Residual.Project", x.Dim(3), channels)
	}
	defer g.Enter(name).Leave()
	if stride > 1 {
		const everyAxis = 0b1111
		none, strides := gb.Const(g, make([]int32, 4)), gb.Const(g, []int32{1, int32(stride), int32(stride), 1})
		x = g.Op("StridedSlice", gb.Attrs{"begin_mask": everyAxis, "end_mask": everyAxis}, x, none, none, strides)[0]
	}
	return x.Pad(3, added/2, added-added/2)
}
