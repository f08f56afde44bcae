package models_test

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/testkit/gradcheck"
	"github.com/graphtrain/graphtrain/models"
	"github.com/graphtrain/graphtrain/summaries"
)

type options = map[string]string

func imageSetting(side, channels, classes int, given options) program.Setting {
	return program.Setting{
		Fields: []program.Field{{Name: "image", DType: data.Uint8, Shape: []int{side, side, channels}},
			{Name: "label", DType: data.Int32}},
		Classes: classes, TotalSteps: 100, Options: given,
	}
}

func TestParameterCountsAreThePublishedOnes(t *testing.T) {
	for _, c := range []struct {
		model   gb.Definition
		setting program.Setting
		want    int
	}{
		{models.ResNet(), imageSetting(28, 1, 10, nil), 269_434},
		{models.ResNet(), imageSetting(32, 3, 10, nil), 269_722},
		{models.ResNet(), imageSetting(32, 3, 10, options{"depth": "56"}), 853_018},
		{models.CNN(), imageSetting(28, 1, 10, nil), 3_274_634},
		{models.MLP(), imageSetting(28, 1, 10, nil), 785*256 + 257*128 + 129*10},
		{models.ResNet18(), imageSetting(224, 3, 1000, nil), 11_689_512},
		{models.ResNet34(), imageSetting(224, 3, 1000, nil), 21_797_672},
		{models.ResNet50(), imageSetting(224, 3, 1000, nil), 25_557_032},
	} {
		built, err := gradcheck.Build(t, c.model.Build, c.setting)
		require.NoError(t, err)
		assert.Equal(t, c.want, built.Parameters(), c.model.Name)
		if c.setting.Classes == 1000 {
			last := slices.IndexFunc(built.Layers, func(l program.Layer) bool { return l.Path == "stage4" })
			assert.Equal(t, []int{7, 7}, built.Layers[last].Shape[1:3], c.model.Name)
			assert.Len(t, built.Eval.Metrics, 2, "a confusion matrix, and one PR curve for all classes")
		}
	}
}

func settingFor(model gb.Definition) program.Setting {
	s := imageSetting(9, 3, 3, nil)
	if model.Name == "tabular" {
		s.Fields[0] = program.Field{Name: "features", DType: gb.Float32, Shape: []int{3}}
		s.Features = []program.Feature{{Quantiles: []float32{0, 1, 5}}, {}, {Categories: 7}}
	}
	if model.Name == "text" || model.Language {
		s.Fields[0], s.Vocabulary, s.MaxLength = program.Field(tensor.TokenField("tokens")), 9, 5
	}
	if model.Name == "forecast" {
		s.Task, s.Classes, s.Fields = "forecast", 0, nil
		for name, shape := range map[string][]int{"past": {5}, "ahead": {2, 9}, "base": {2}, "naive": {2}, "scale": {3}, "observed": {2}, "label": {2}} {
			s.Fields = append(s.Fields, program.Field{Name: name, DType: gb.Float32, Shape: shape})
		}
	}
	if model.Language {
		s.Fields[1], s.Classes = program.Field(tensor.TokenField("next_tokens")), 0
	}
	return s
}

func TestEveryModelOffersTheOptionsItReadsAndHasAReadableTopLevel(t *testing.T) {
	for _, model := range models.All() {
		built, err := gradcheck.Build(t, model.Build, settingFor(model))
		require.NoError(t, err, model.Name)
		var offered []string
		for _, flag := range append(model.Options, opt.Options()...) {
			name, _, _ := flag.Flag()
			offered = append(offered, name)
		}
		assert.ElementsMatch(t, offered, slices.Collect(maps.Keys(built.Options)), model.Name)

		groups := map[string]bool{}
		for _, n := range built.Train.Graph.Nodes {
			group, _, inside := strings.Cut(n.Name, "/")
			assert.True(t, inside || n.Name == program.StepVariable, "%s of %s is in no scope", n.Name, model.Name)
			groups[group] = true
		}
		assert.LessOrEqual(t, len(groups), 24, model.Name)
		assert.True(t, groups["logits"] || groups["forecast"] || model.Language, model.Name)
		for _, input := range built.Predict.Inputs {
			assert.NotRegexp(t, "label|next_tokens", input.Name, "%s must predict without labels", model.Name)
		}
	}
}

// stripes has two classes of noisy 8×8 image: with bright rows, and with bright columns.
func stripes(t *testing.T, examples int, seed uint64) data.Source {
	t.Helper()
	random := rand.New(rand.NewPCG(seed, 0))
	pixels, labels := make([]float32, examples*64), make([]int32, examples)
	for i := range pixels {
		class := i / 64 % 2
		labels[i/64], pixels[i] = int32(class), float32(2*(i>>(3*class)&1)-1)+0.3*float32(random.NormFloat64())
	}
	source, err := data.FromTensors(data.Batch{"image": data.Of(pixels, examples, 8, 8, 1), "label": data.Of(labels)})
	require.NoError(t, err)
	return source
}

func train(t *testing.T, model gb.Definition, config engine.Config) *engine.Run {
	t.Helper()
	config.Dir = t.TempDir()
	run, err := engine.OpenWith(t.Context(), model.Build, config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, run.Close()) })
	require.NoError(t, run.Train(t.Context()))
	return run
}

func TestModelsLearn(t *testing.T) {
	for _, c := range []struct {
		model gb.Definition
		given options
	}{
		{models.ResNet(), options{"depth": "8", "width": "4", "dropout": "0.1", "label-smoothing": "0.1"}},
		{models.CNN(), options{"width": "2"}},
		{models.MLP(), options{"hidden": "8"}},
		{models.ResNet18(), options{"width": "4"}},
	} {
		t.Run(c.model.Name, func(t *testing.T) {
			run := train(t, c.model, engine.Config{Train: stripes(t, 800, 1), Eval: stripes(t, 40, 2), BatchSize: 16,
				Epochs: 1, Options: c.given})
			assert.Greater(t, run.Status().Eval["accuracy"], 0.94)
		})
	}
}

func TestVGGCenterRecordsEveryScalarOnEveryStep(t *testing.T) {
	run := train(t, models.VGGCenter(), engine.Config{
		Train: stripes(t, 640, 1), Eval: stripes(t, 40, 2), BatchSize: 16, Epochs: 1, Options: options{"width": "2", "lr": "0.01"},
	})
	centers, err := run.Weights("loss/center/centers")
	require.NoError(t, err)
	assert.Positive(t, slices.Max(data.Values[float32](centers["loss/center/centers"])))
	outputs, err := run.Predict(t.Context(), data.Batch{"image": data.Zeros(data.Float32, 3, 8, 8, 1)})
	require.NoError(t, err)
	for name, shape := range map[string][]int{"classes": {3}, "probabilities": {3, 2}, "embeddings": {3, 128}} {
		assert.Equal(t, shape, outputs[name].Shape(), name)
	}
	require.NoError(t, run.Close())

	curves := map[string][]float64{}
	for point, err := range summaries.Scalars(t.Context(), run.Status().Dir, summaries.Query{Runs: []string{"train"}}) {
		require.NoError(t, err)
		curves[point.Tag] = append(curves[point.Tag], float64(point.Value))
	}
	for _, tag := range []string{"batch_acc", "streaming_acc", "total_loss", "center_loss", "xent_loss"} {
		require.Len(t, curves[tag], 40, tag)
	}
	sum := 0.0
	for i, total := range curves["total_loss"] {
		sum += curves["batch_acc"][i]
		assert.InDelta(t, sum/float64(i+1), curves["streaming_acc"][i], 1e-6)
		assert.InDelta(t, curves["loss"][i], total, 1e-6)
		penalty := total - curves["xent_loss"][i] - 0.5*curves["center_loss"][i]
		assert.True(t, penalty > 1e-5 && penalty < 1e-3, "the L1 penalty is %v", penalty)
	}
	assert.Less(t, curves["total_loss"][39], curves["total_loss"][0]/4)
}

// standardised gives a source's label the mean and deviation that a reader of tables would.
type standardised struct{ data.Source }

func (s standardised) Schema() data.Schema {
	schema := s.Source.Schema()
	schema.Fields = slices.Clone(schema.Fields)
	schema.Fields[1].Mean, schema.Fields[1].Std = []float32{1000}, []float32{50}
	return schema
}

func TestMLPDoesRegressionInTheLabelsOwnUnits(t *testing.T) {
	const examples = 200
	features, labels := make([]float32, examples), make([]float32, examples)
	for i := range features {
		features[i] = 2*float32(i)/examples - 1
		labels[i] = 1000 + 80*features[i]
	}
	table, err := data.FromTensors(data.Batch{"features": data.Of(features, examples, 1), "label": data.Of(labels)})
	require.NoError(t, err)
	source := standardised{table}
	run := train(t, models.MLP(), engine.Config{Train: source, Eval: source, BatchSize: 7, Epochs: 2,
		Options: options{"hidden": "16"}})
	outputs, err := run.Predict(t.Context(), data.Batch{"features": data.Of(features, examples, 1)})
	require.NoError(t, err)
	var absolute, squared float64
	for i, value := range data.Values[float32](outputs["values"]) {
		miss := float64(value - labels[i])
		absolute, squared = absolute+math.Abs(miss)/examples, squared+miss*miss/examples
	}
	assert.Less(t, absolute, 4.0)
	assert.InDelta(t, absolute, run.Status().Eval["mae"], 1e-3)
	assert.InDelta(t, math.Sqrt(squared), run.Status().Eval["rmse"], 1e-3)
}

func TestDataThatAModelCannotUseIsExplained(t *testing.T) {
	table := imageSetting(1, 1, 3, nil)
	table.Fields[0] = program.Field{Name: "features", DType: data.Float32, Shape: []int{5}}
	for _, c := range []struct {
		model   gb.Definition
		setting program.Setting
		want    string
	}{
		{models.ResNet(), table, "resnet needs images, but the data has features, label; for a table, use the model tabular"},
		{models.CNN(), imageSetting(3, 1, 3, nil), "cnn needs images of at least 4×4 pixels, but these are 3×3"},
		{models.MLP(), imageSetting(3, 1, 1, nil), "a classifier needs at least 2 classes"},
		{models.MLP(), imageSetting(3, 1, 0, nil), "the data names no classes"},
		{models.VGGCenter(), imageSetting(8, 1, 0, nil), "vgg-center needs one class for each example"},
	} {
		_, err := gradcheck.Build(t, c.model.Build, c.setting)
		require.ErrorContains(t, err, c.want)
		assert.NotContains(t, err.Error(), ".go:", "the user has no line to change")
	}
}

func TestARefusalByHeadPointsAtTheUsersLine(t *testing.T) {
	var line int
	_, err := gradcheck.Build(t, func(g *gb.Graph) gb.Spec {
		features := g.Data("image").Cast(gb.Float32).Flatten()
		_, _, line, _ = runtime.Caller(0)
		return models.Head{Optimizer: models.Recipe(0.1)}.Apply(features)
	}, imageSetting(3, 1, 1, nil))
	assert.ErrorContains(t, err, fmt.Sprintf("models_test.go:%d: a classifier needs at least 2 classes", line+1))
}

func TestBadOptionsAreWrongUsage(t *testing.T) {
	for _, c := range []struct {
		model       gb.Definition
		name, value string
	}{
		{models.ResNet(), "depth", "21"}, {models.ResNet(), "depth", "2"}, {models.ResNet(), "depth", "6000002"},
		{models.ResNet(), "bn-momentum", "0"}, {models.ResNet18(), "width", "0"}, {models.CNN(), "width", "100000"},
		{models.CNN(), "dropout", "1"}, {models.MLP(), "hidden", "256,,"}, {models.MLP(), "label-smoothing", "-0.1"},
		{models.MLP(), "depth", "20"}, {models.VGGCenter(), "center-weight", "-1"},
	} {
		_, err := gradcheck.Build(t, c.model.Build, imageSetting(8, 1, 3, options{c.name: c.value}))
		var refusal *program.OptionError
		if assert.ErrorAs(t, err, &refusal, "%s=%s", c.name, c.value) {
			assert.Equal(t, c.name, refusal.Name)
		}
	}
}

func TestBlocksHaveTheRightGradients(t *testing.T) {
	gradcheck.Case{Shapes: gradcheck.Shapes{{gb.Batch, 3, 4, 2}}, F: func(_ *gb.Graph, x []gb.Tensor) gb.Tensor {
		return models.Residual{}.Shortcut("plain", x[0], 5, 2).Mul(models.Residual{Project: true}.Shortcut("projected", x[0], 5, 2))
	}}.Check(t)
	gradcheck.Case{Shapes: gradcheck.Shapes{{gb.Batch, 2}}, F: func(g *gb.Graph, x []gb.Tensor) gb.Tensor {
		return models.CenterLoss("center", x[0], gb.Const(g, []int32{1, 0, 1}), 3)
	}}.Check(t)
}
