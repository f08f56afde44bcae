package kernels_test

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"math"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/machine"
	"github.com/graphtrain/graphtrain/internal/machine/tuning"
	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/testkit/kerneltest"
)

// The sums were taken with AVX2, whose values package fuse checks. `make arm-check` and `make asan` run this with NEON
// and with the code for AVX-512. A change to the order of a sum changes them all alike.
func TestEveryProcessorGivesTheSameBits(t *testing.T) {
	product := func(a, b bool, rows, depth, columns int) call {
		c := matMul.withShape(0, rows, depth).withShape(1, depth, columns).withShape(2, columns)
		if a {
			c = c.withShape(0, depth, rows).withAttr("transpose_a", true)
		}
		if b {
			c = c.withShape(1, columns, depth).withAttr("transpose_b", true)
		}
		return c.withAttr("curve", ir.Gelu)
	}
	wide, heads := []int{3, 11, 10, 21}, []int{2, 45, 3, 19}
	larger := []call{
		product(false, false, 301, 270, 37), product(false, true, 3, 75, 40), product(false, false, 2, 19, 43),
		product(true, false, 29, 2100, 18), product(false, true, 50, 33, 70),
		conv.withShape(0, wide...).withShape(1, 3, 3, 21, 35).withShape(2, 35),
		convGrad.withShape(0, wide...).withShape(1, 3, 3, 21, 35).withShape(2, 3, 9, 8, 35),
		convGrad.withShape(0, wide...).withShape(1, 2, 2, 21, 35).withShape(2, 3, 10, 9, 35),
		{"BatchNorm", ir.Attrs{"epsilon": 1e-3, "slope": 1.0, "curve": ir.Silu}, [][]int{wide, {21}, {21}}},
		{"RowNorm", rowNorm.attrs, [][]int{{9, 77}, {9, 77}, {77}, {77}}},
		{"RowNormGrad", rowNormGrad.attrs, [][]int{{9, 77}, {77}, {9, 77}}},
		{"AttentionGrad", attention.attrs, [][]int{heads, heads, heads, heads}},
		crossEntropy.withShape(1, 5, 101).withShape(4, 101),
	}
	// AVX-512 takes one to four panels at a time, and each number in blocks of rows of its own.
	var panels []call
	for columns := 16; columns <= 150; columns += 17 {
		panels = append(panels, product(false, false, 335, 20, columns), product(true, false, 47, 300, columns))
	}
	var integers []call
	for _, c := range slices.Concat(larger[:5], panels, []call{crossEntropy.withShape(0, 3, 45).withShape(1, 45, 101).withShape(4, 101)}) {
		integers = append(integers, c.withAttr("integers", true))
	}
	for name, c := range map[string]struct {
		calls []call
		want  string
	}{
		"small": {soundCalls, "d481e537"}, "larger": {larger, "79347f3a"}, "panels": {panels, "0fe37557"}, "integers": {integers, "a9f47cab"},
	} {
		sum, each := crc32.NewIEEE(), ""
		for _, call := range c.calls {
			results, err := call.run(t)
			require.NoError(t, err, call.op)
			for _, result := range results {
				for i, value := range data.Values[float32](result) {
					if math.IsNaN(float64(value)) { // as from a negative variance; its sign is the processor's choice
						data.Values[float32](result)[i] = 0
					}
				}
				_, _ = sum.Write(result.Bytes())
			}
			each += fmt.Sprintf(" %s %08x", call.op, sum.Sum32())
		}
		assert.Equal(t, c.want, fmt.Sprintf("%08x", sum.Sum32()), "%s:%s", name, each)
	}
}

// A process chooses its instructions once, so the paths of older processors each take a process of their own.
func TestOlderInstructionsGiveTheSameBits(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("only x86-64 has a choice of instructions")
	}
	for _, without := range []string{"vnni", "avx512", "avx512,vnni"} {
		t.Run(without, func(t *testing.T) {
			t.Parallel()
			child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^Test(EveryProcessor|PackedWeightsHaveTheSameBits)")
			child.Env = append(os.Environ(), "GRAPHTRAIN_KERNELS_WITHOUT="+without)
			output, err := child.CombinedOutput()
			require.NoError(t, err, "%s", output)
			assert.Equal(t, 2, bytes.Count(output, []byte("--- PASS")), "%s", output)
		})
	}
}

// BenchmarkSleeps counts how often a thread goes to sleep for each job of two tasks, in a pool of 64 threads.
func BenchmarkSleeps(b *testing.B) {
	g := kerneltest.New(b)
	of := func(count int) machine.Call {
		x := g.Add(ir.Const("x", make([]float32, count), count)).Out(0)
		return machine.Call{Targets: []string{g.Op("GraphtrainCurve", ir.Attrs{"curve": ir.Silu, "threads": 64}, x).Node.Name}}
	}
	const taskFloats = 4096
	all, two := of(64*taskFloats), of(2*taskFloats)
	config := tuning.SessionConfig(1, true)
	config.GraphOptions.OptimizerOptions = &pb.OptimizerOptions{OptLevel: pb.OptimizerOptions_L0} // or the op is folded away
	session, err := machine.NewSession("", config)
	require.NoError(b, err)
	defer session.Close()
	require.NoError(b, session.Import(g.Def("")))
	_, err = session.Run(all)
	require.NoError(b, err)
	var before, after syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &before))
	for b.Loop() {
		_, err = session.Run(two)
		require.NoError(b, err)
	}
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &after))
	b.ReportMetric(float64(after.Nvcsw-before.Nvcsw)/float64(b.N), "sleeps/job")
}
