package engine_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/models"
)

// scaledNormModel normalises w·x, and pushes w up by 1 on each step, so moving averages always trail far behind.
func scaledNormModel(g *gb.Graph) gb.Spec {
	w := g.Param("w", gb.Ones).Value()
	x := nn.Dropout{Rate: 0.5}.Apply("dropout", g.Data("x").Mul(w))
	y := nn.BatchNorm{Momentum: 0.99}.Apply("norm", x)
	kept := nn.BatchNorm{Frozen: true}.Apply("frozen", x)
	g.Scalar("centre", y.Mean())
	return gb.Spec{
		Loss:      y.Add(kept).Mean().Scale(0).Sub(w),
		Optimizer: opt.SGD{Rate: opt.Constant(1)},
		Outputs:   gb.Named{"y": y},
	}
}

// scaledNormConfig has x = 0 to 15, whose mean is 7.5, and whose variance is 68/3 with Bessel's correction.
func scaledNormConfig(t *testing.T) engine.Config {
	values := make([]float32, 16)
	for i := range values {
		values[i] = float32(i)
	}
	source := sourceOf(t, data.Batch{"x": data.Of(values, 16, 1)})
	return engine.Config{Dir: t.TempDir(), Train: source, Eval: source, BatchSize: 4, Epochs: 2}
}

func TestCurveAndCheckpointUseStatisticsOfTheirOwnWeights(t *testing.T) {
	for _, c := range []struct {
		ema      float64
		maxSteps int
		suffix   string
	}{{}, {maxSteps: 6}, {ema: 0.5, suffix: "/moving_average"}} {
		config := scaledNormConfig(t)
		config.EMA, config.MaxSteps = c.ema, c.maxSteps
		run := openRun(t, scaledNormModel, config)
		require.NoError(t, run.Train(t.Context()))
		assert.InDelta(t, 0, run.Status().Eval["centre"], 1e-5)

		saved := checkpointIn(t, config.Dir, "last").Tensors
		value := func(name string) float64 { return float64(data.Values[float32](saved[name])[0]) }
		w := value("w" + c.suffix)
		assert.Greater(t, w, 5.0)
		assert.InEpsilon(t, 7.5*w, value("norm/moving_mean"+c.suffix), 1e-5)
		assert.InEpsilon(t, 68.0/3*w*w, value("norm/moving_variance"+c.suffix), 1e-5)
		assert.Equal(t, []float64{0, 1}, []float64{value("frozen/moving_mean"), value("frozen/moving_variance")})
	}
}

func TestPredictingBetweenStepsMeasuresButChangesNoVariable(t *testing.T) {
	run := openRun(t, scaledNormModel, scaledNormConfig(t))
	middle := data.Batch{"x": data.Of([]float32{7.5}, 1, 1)}
	predict := func() float32 {
		outputs, err := run.Predict(t.Context(), middle)
		require.NoError(t, err)
		return data.Values[float32](outputs["y"])[0]
	}
	for range 2 {
		stepOnce(t, run, data.Batch{"x": data.Of([]float32{1, 2}, 2, 1)})
		before := weightOf(t, run, "norm/moving_mean")
		assert.InDelta(t, 0, predict(), 1e-5)
		assert.Equal(t, before, weightOf(t, run, "norm/moving_mean"))
	}
	one := data.Of([]float32{1})
	require.NoError(t, run.SetWeights(map[string]data.Tensor{"w": data.Scalar[float32](1), "norm/moving_mean": one,
		"norm/moving_variance": one}))
	assert.InDelta(t, 6.5, predict(), 1e-3, "statistics that are set are kept")
}

// BenchmarkStatisticsShare reports what measuring batch norm's statistics adds to an epoch's steps, for resnet on the sample.
func BenchmarkStatisticsShare(b *testing.B) {
	set, err := data.Open(b.Context(), "", data.Options{})
	require.NoError(b, err)
	defer set.Close()
	var began time.Time
	var steps, measuring time.Duration
	one := data.Batch{"image": data.Zeros(data.Uint8, 1, 28, 28, 1)}
	config := engine.Config{Dir: b.TempDir(), Train: set.Train, MaxBatchSize: 128, Epochs: b.N + 1}
	config.OnEpoch = func(*engine.Run, engine.EpochResult) error {
		began = time.Now()
		return nil
	}
	config.OnStep = func(run *engine.Run, step engine.StepResult) error {
		if step.Step%run.Status().StepsPerEpoch != 0 {
			return nil
		}
		ended := time.Now()
		_, err := run.Predict(b.Context(), one)
		if step.Epoch > 1 { // the first prepares the graphs
			steps, measuring = steps+ended.Sub(began), measuring+time.Since(ended)
		}
		return err
	}
	require.NoError(b, engine.Train(b.Context(), models.ResNet().Build, config))
	b.ReportMetric(100*measuring.Seconds()/steps.Seconds(), "%-of-steps")
}
