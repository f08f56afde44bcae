package graphbuild

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

const (
	normalOp = "StatelessRandomNormalV2"
	philox   = 1
	// philoxBlock is the number of values that one increment of the counter yields.
	philoxBlock = 4
)

type randomState struct {
	offset, examples Tensor
	draws            map[string]int
}

// Uniform returns random values from 0 up to 1, in the shape of like.
//
// A draw depends on the seed, the step, the scope's path and the example's position in the global
// batch, and on nothing else. So a resumed run, one split among workers, or a batch that is padded further draws the
// same values. In Predict mode each call draws fresh values, unless the caller gives a seed.
func (g *Graph) Uniform(like Tensor) Tensor { return g.draw("StatelessRandomUniformV2", like) }

// Normal is Uniform for the standard normal distribution.
func (g *Graph) Normal(like Tensor) Tensor { return g.draw(normalOp, like) }

// nextDraw takes the scope's next key, and returns a function that samples its stream from a block on.
func (g *Graph) nextDraw(op string, dt DType) (sample func(shape, firstBlock Tensor) Tensor) {
	path := g.scopePath()
	digest := keyFor(g.setting.Seed, fmt.Sprintf("%s#%d", path, g.random.draws[path]))
	g.random.draws[path]++
	key := g.constant(ir.Const("key", []uint64{binary.LittleEndian.Uint64(digest[:])}, 1))
	return func(shape, firstBlock Tensor) Tensor {
		if g.mode == Predict { // the engine mixes each call's seed into the key
			return g.op(op, Attrs{"dtype": dt}, shape, key, g.constant(ir.Const("counter", []uint64{0, 0}, 2)), g.int(philox))
		}
		counter := g.op("Pack", nil, firstBlock, g.stepCount()).apply("Bitcast", Attrs{"type": dtype.Uint64})
		return g.op(op, Attrs{"dtype": dt}, shape, key, counter, g.int(philox))
	}
}

func (g *Graph) draw(op string, like Tensor) Tensor {
	g.checkOwner(like)
	if g.mode != Predict && !like.hasStaticShape() && slices.ContainsFunc(g.inputs, input.isRagged) {
		return g.raggedDraw(op, like)
	}
	sample := g.nextDraw(op, Float32)
	if like.hasStaticShape() || g.mode == Predict {
		return sample(like.shapeTensor(), Const(g, []int64{0}))
	}

	// Each example owns whole blocks of the random stream, so a shard can skip to its first example.
	offset, examples := g.batchPosition()
	divideUp := func(a, b Tensor) Tensor { return a.Add(b).AddScalar(-1).apply("FloorDiv", nil, b) }
	size := like.apply("Size", nil)
	each := divideUp(size, examples)
	blocks := divideUp(each, g.int(philoxBlock))
	values := sample(g.op("Pack", nil, examples, blocks.Scale(philoxBlock)), offset.Mul(blocks.Cast(Int64)))
	values = values.apply("Slice", nil, g.ints(0, 0), g.op("Pack", nil, examples, each))
	// Neither Slice copies unless it has something to cut off.
	return values.Reshape(Batch).apply("Slice", nil, g.ints(0), size.Expand(0)).reshapeLike(like)
}

// batchPosition returns where this share of the batch starts, and how many examples it has.
func (g *Graph) batchPosition() (offset, examples Tensor) {
	if r := &g.random; r.offset.IsZero() {
		if len(g.inputs) == 0 {
			g.Failf("a random draw of varying size needs an Input to take the batch size from")
		}
		defer g.in(ir.Compute, "inputs")()
		zero := Const(g, []int64{0})
		r.offset = Tensor{g, g.node("offset", "PlaceholderWithDefault", Attrs{"shape": []int{}}, zero).Out(0)}
		r.examples = g.inputs[0].fed.shapeTensor().Gather(g.int(0))
		g.out.Offset = r.offset.v.String()
	}
	return g.random.offset, g.random.examples
}

// stepCount returns the number of steps finished before this one.
func (g *Graph) stepCount() Tensor { return g.names[program.StepVariable].variable.read }

func keyFor(seed uint64, path string) [32]byte {
	return sha256.Sum256(append(binary.LittleEndian.AppendUint64(nil, seed), path...))
}

func randomSource(seed uint64, path string) *rand.Rand {
	key := keyFor(seed, path)
	return rand.New(rand.NewPCG(binary.LittleEndian.Uint64(key[:]), binary.LittleEndian.Uint64(key[8:])))
}
