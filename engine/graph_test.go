package engine_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/graphtrain/graphtrain/engine"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/models"
)

func TestTheTopLevelOfAnExportedGraphReadsLikeTheArchitecture(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, engine.ExportGraph(models.ResNet().Build, dir))
	assert.Empty(t, curvesIn(t, dir), "no step is run")

	var groups []string
	entries := 0
	for _, node := range graphIn(t, dir).GetNode() {
		if group, _, _ := strings.Cut(node.GetName(), "/"); !slices.Contains(groups, group) {
			groups = append(groups, group)
		}
		if node.GetOp() == "Conv2D" {
			assert.Len(t, node.GetAttr()["_output_shapes"].GetList().GetShape()[0].GetDim(), 4)
		}
		if strings.HasPrefix(node.GetName(), "stage2/") &&
			slices.ContainsFunc(node.GetInput(), func(in string) bool { return strings.HasPrefix(in, "stage1/") }) {
			entries++
		}
		assert.Less(t, proto.Size(node.GetAttr()["value"]), 100, "%s holds data", node.GetName())
	}
	assert.Subset(t, groups, []string{"inputs", "stage1", "stage2", "stage3", "logits", "gradients", "optimizer", "summaries"})
	assert.Equal(t, 1, entries, "TensorBoard shows a shape only on a single edge")
	assert.LessOrEqual(t, len(groups), 24, "%v", groups)
}

func TestGraphFormatsHoldTheSameGraph(t *testing.T) {
	schema := stripes(3, 3, 1).Schema()
	config := engine.GraphConfig{Dir: t.TempDir(), Mode: gb.Predict, Schema: &schema, Options: map[string]string{"filters": "2"}}
	description, err := engine.ExportGraphWith(stripesModel, config)
	require.NoError(t, err)
	assert.Equal(t, 3*3*2+2*2+72*3+3, description.Parameters)
	assert.Equal(t, []engine.Layer{{"conv", []int{-1, 6, 6, 2}, 18}, {"norm", []int{-1, 6, 6, 2}, 4}, {"dropout", []int{-1, 72}, 0},
		{"logits", []int{-1, 3}, 219}},
		description.Layers)

	want := graphIn(t, config.Dir)
	assert.False(t, slices.ContainsFunc(want.GetNode(),
		func(n *pb.NodeDef) bool { return strings.HasPrefix(n.GetName(), "gradients") }))
	for format, unmarshal := range map[string]func([]byte, proto.Message) error{"pb": proto.Unmarshal, "pbtxt": prototext.Unmarshal} {
		config.Format = format
		description, err := engine.ExportGraphWith(stripesModel, config)
		require.NoError(t, err)
		contents, err := os.ReadFile(description.Path)
		require.NoError(t, err)
		var got pb.GraphDef
		require.NoError(t, unmarshal(contents, &got))
		assert.True(t, proto.Equal(want, &got), format)
	}
}

func TestExportingAGraphIntoARunKeepsItsCurves(t *testing.T) {
	run := openRun(t, lineModel, engine.Config{})
	stepOnce(t, run, lineBatch(1))
	require.NoError(t, run.Close())
	before := curvesIn(t, run.Status().Dir)
	require.NoError(t, engine.ExportGraph(lineModel, run.Status().Dir+"/train"))
	assert.Equal(t, before, curvesIn(t, run.Status().Dir))
}

func TestTheDescriptionHasLayersButNoLossesOrMetrics(t *testing.T) {
	description, err := engine.ExportGraphWith(func(g *gb.Graph) gb.Spec {
		x := nn.MaxPool{Size: 2}.Apply("shrink", g.Data("image"))
		logits := nn.GlobalAvgPool{}.Apply("pool", nn.Conv{Filters: 10, Size: 1}.Apply("conv", x))
		g.Scalar("accuracy", nn.Accuracy(logits, g.Data("label")))
		return gb.Spec{Loss: nn.CrossEntropy(logits, g.Data("label")), Optimizer: models.Recipe(0.1),
			Outputs: gb.Named{"logits": logits}}
	}, engine.GraphConfig{})
	require.NoError(t, err)
	assert.Equal(t, []engine.Layer{{"shrink", []int{-1, 14, 14, 1}, 0}, {"conv", []int{-1, 14, 14, 10}, 20},
		{"pool", []int{-1, 10}, 0}}, description.Layers)

	for _, model := range []gb.Definition{models.MLP(), models.VGGCenter()} {
		description, err := engine.ExportGraphWith(model.Build, engine.GraphConfig{})
		require.NoError(t, err)
		assert.Equal(t, "logits", description.Layers[len(description.Layers)-1].Name, model.Name)
	}
}

func TestAShapeAndAClassCountStandInForTheData(t *testing.T) {
	description, err := engine.ExportGraphWith(models.MLP().Build, engine.GraphConfig{InputShape: []int{5}, Classes: 3})
	require.NoError(t, err)
	assert.Equal(t, 6*256+257*128+129*3, description.Parameters)

	for want, config := range map[string]engine.GraphConfig{
		"height, width and channels": {InputShape: []int{28, 28}},
		"from 1 to 2^20":             {Classes: -1},
		"either a Schema":            {Classes: 3, Schema: new(stripes(3, 3, 1).Schema())},
	} {
		_, err := engine.ExportGraphWith(models.MLP().Build, config)
		assert.ErrorContains(t, err, want)
	}
}
