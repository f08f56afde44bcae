package engine_test

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
)

func attending(g *gb.Graph) gb.Spec {
	x := nn.Attention{Heads: 2}.Apply("attention", g.Input("x", gb.Float32, gb.Batch, 3, 32))
	return gb.Spec{Loss: x.Square().Mean(), Optimizer: opt.SGD{Rate: opt.Constant(0.1)}}
}

func TestARunKeepsThePrecisionThatItBeganWith(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("integers are the default only where they are faster")
	}
	machineOf := func(config engine.Config) string {
		config.Device, config.TotalSteps = "cpu", 5
		run, err := engine.OpenWith(t.Context(), attending, config)
		require.NoError(t, err)
		_, err = run.Step(t.Context(), data.Batch{"x": data.Zeros(data.Float32, 2, 3, 32)})
		require.NoError(t, err)
		defer func() { require.NoError(t, run.Close()) }()
		return run.Status().Machine
	}
	for want, first := range map[string]engine.Config{
		`int16$`: {}, `threads?$`: {Precision: "float32"},
		`stock kernels, bfloat16$`: {Precision: "mixed", StockKernels: true}, // as all CPU runs in mixed once were
	} {
		first.Dir = t.TempDir()
		assert.Regexp(t, want, machineOf(first))
		assert.Regexp(t, want, machineOf(engine.Config{Dir: first.Dir}), "resumed")
	}
}
