//go:build interop

package interop

import (
	"bytes"
	"context"
	"encoding/binary"
	"html"
	"image/png"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/graphtrain/graphtrain/internal/events"
	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/summaries"
)

var awkwardCells = []string{"a|b", "<b>bold</b>", "*x* _y_ `z`", "[link](to) ![image](of)", `&amp; \ batch_size`, "# 温度"}

func TestTensorBoardShowsWhatEventsWrites(t *testing.T) {
	logdir := t.TempDir()
	writeRestartedRuns(t, logdir)
	writeEveryTab(t, filepath.Join(logdir, "wide"), map[string]any{"model": "cnn", "width": 64, "rate": float32(0.1)}, 0.75)
	writeEveryTab(t, filepath.Join(logdir, "deep"), map[string]any{"model": "resnet", "depth": 20, "nesterov": true}, 0.5)

	inBothLoaders(t, logdir, func(t *testing.T, board *tensorBoard) {
		for name, check := range map[string]func(require.TestingT, *tensorBoard){
			"text": checkTextTab, "confusion": checkConfusionMatrix, "pr curve": checkPRCurvesTab,
			"graph": checkGraphsTab, "hparams": checkHParamsTab, "projector": checkProjectorTab,
			"restarts": func(t require.TestingT, board *tensorBoard) { checkRestarts(t, board, logdir) },
		} {
			t.Run(name, func(t *testing.T) { eventually(t, func(c *assert.CollectT) { check(c, board) }) })
		}
		t.Run("live, with no flush", func(t *testing.T) {
			run := filepath.Base(filepath.Dir(t.TempDir()))
			w, err := summaries.Create(filepath.Join(logdir, run), 0)
			require.NoError(t, err)
			defer w.Close()
			require.NoError(t, w.Scalar("zero", 0, 0))
			eventually(t, func(c *assert.CollectT) {
				_, values := board.scalars(c, run, "zero")
				assert.Equal(c, []float32{0}, values)
			})
		})
	})
}

// writeRestartedRuns writes curves whose values say which start wrote them.
func writeRestartedRuns(t *testing.T, logdir string) {
	start := func(run string, first, last int64, value float32, keep func(size int64) int64) {
		dir := filepath.Join(logdir, run)
		w, err := events.Create(dir, first)
		require.NoError(t, err)
		for x := first; x <= last; x++ {
			require.NoError(t, w.Values(x, events.Scalar("loss", value)))
		}
		require.NoError(t, w.Close())
		files, err := os.ReadDir(dir)
		require.NoError(t, err)
		info, err := files[len(files)-1].Info()
		require.NoError(t, err)
		require.NoError(t, os.Truncate(filepath.Join(dir, info.Name()), keep(info.Size())))
	}
	whole := func(size int64) int64 { return size }
	tornTail := func(size int64) int64 { return size - 7 }
	versionAndAHalf := func(int64) int64 { return 50 }
	empty := func(int64) int64 { return 0 }

	start("restarted", 1, 0, 0, versionAndAHalf)
	start("restarted", 1, 9, 1, tornTail)
	start("restarted", 3, 9, 9, versionAndAHalf)
	start("restarted", 3, 9, 9, empty)
	start("restarted", 3, 7, 2, tornTail)
	start("restarted", 5, 6, 3, whole)
}

func checkRestarts(t require.TestingT, board *tensorBoard, logdir string) {
	steps, values := board.scalars(t, "restarted", "loss")
	assert.Equal(t, []int64{1, 2, 3, 4, 5, 6}, steps)
	assert.Equal(t, []float32{1, 1, 2, 2, 3, 3}, values)
	var ours []float32
	for p, err := range summaries.Scalars(context.Background(), logdir, summaries.Query{Runs: []string{"restarted"}}) {
		require.NoError(t, err)
		ours = append(ours, p.Value)
	}
	assert.Equal(t, values, ours)
}

func writeEveryTab(t *testing.T, run string, hparams map[string]any, accuracy float32) {
	require.NoError(t, events.WriteHParams(run, map[string]any{"replaced": true}))
	require.NoError(t, events.WriteHParams(run, hparams))

	byEpoch, err := events.Create(filepath.Join(run, "epochs", "eval"), 1)
	require.NoError(t, err)
	require.NoError(t, byEpoch.Values(1, events.Scalar("epoch/accuracy", accuracy)))
	require.NoError(t, byEpoch.Close())

	eval := filepath.Join(run, "eval")
	w, err := events.Create(eval, 1)
	require.NoError(t, err)
	graph, err := proto.Marshal(&pb.GraphDef{Node: []*pb.NodeDef{{Name: "conv/kernel", Op: "VarHandleOp"}}})
	require.NoError(t, err)
	trace, err := proto.Marshal(&pb.RunMetadata{StepStats: &pb.StepStats{DevStats: []*pb.DeviceStepStats{
		{Device: "/device:CPU:0", NodeStats: []*pb.NodeExecStats{{NodeName: "conv/kernel", AllEndRelMicros: 42}}},
	}}})
	require.NoError(t, err)
	confusion, err := events.ConfusionMatrix("confusion", []string{"cat", "dog"}, []float64{3, 1, 0, 2})
	require.NoError(t, err)
	require.NoError(t, w.Graph(graph))
	require.NoError(t, w.RunMetadata(1, "step 1", trace))
	require.NoError(t, w.Values(1, confusion...))
	require.NoError(t, w.Values(1,
		events.Text("note", "**bold**"),
		events.Table("settings", awkwardCells, [][]string{awkwardCells}),
		events.PRCurve("pr", []float64{4, 3, 1}, []float64{4, 1, 0}, []float64{0, 3, 4}, []float64{0, 1, 3})))
	require.NoError(t, w.Close())
	require.NoError(t, events.WriteProjector(eval, []events.Embedding{
		{Name: "embeddings", Dim: 2, Values: []float32{1, 0.1, -3, 4e-9, 5, 6}, Labels: []string{"a\tb", "", "温度"}},
	}))
}

// shownText returns the HTML that the Text tab shows, and what stands in its table cells.
func shownText(t require.TestingT, board *tensorBoard, tag string) (page string, cells []string) {
	var entries []struct{ Text string }
	board.getJSON(t, &entries, "/data/plugin/text/text", "run", "wide/eval", "tag", tag)
	require.Len(t, entries, 1)
	for _, match := range regexp.MustCompile(`<t[hd]>([^<]*)</t[hd]>`).FindAllStringSubmatch(entries[0].Text, -1) {
		cells = append(cells, html.UnescapeString(match[1]))
	}
	return entries[0].Text, cells
}

func checkTextTab(t require.TestingT, board *tensorBoard) {
	page, _ := shownText(t, board, "note")
	assert.Equal(t, "<p><strong>bold</strong></p>", page)
	_, cells := shownText(t, board, "settings")
	assert.Equal(t, append(awkwardCells, awkwardCells...), cells)
}

func checkConfusionMatrix(t require.TestingT, board *tensorBoard) {
	_, cells := shownText(t, board, "confusion/table")
	assert.Equal(t, []string{"true ↓ predicted →", "cat", "dog", "recall", "cat", "3", "1", "75.0%", "dog", "0", "2", "100.0%"}, cells)
	var images []struct{ Query string }
	board.getJSON(t, &images, "/data/plugin/images/images", "run", "wide/eval", "tag", "confusion")
	require.Len(t, images, 1)
	query, err := url.ParseQuery(images[0].Query)
	require.NoError(t, err)
	_, err = png.Decode(bytes.NewReader(board.get(t, "/data/plugin/images/individualImage", "blob_key", query.Get("blob_key"))))
	assert.NoError(t, err)
}

func checkPRCurvesTab(t require.TestingT, board *tensorBoard) {
	type curve struct {
		Precision, Recall, Thresholds []float64
		TrueNegatives                 []int `json:"true_negatives"`
	}
	var curves map[string][]curve
	board.getJSON(t, &curves, "/data/plugin/pr_curves/pr_curves", "run", "wide/eval", "tag", "pr")
	assert.Equal(t, []curve{{[]float64{0.5, 0.75, 1}, []float64{1, 0.75, 0.25}, []float64{0, 0.5, 1}, []int{0, 3, 4}}},
		curves["wide/eval"])
}

func checkGraphsTab(t require.TestingT, board *tensorBoard) {
	assert.Contains(t, string(board.get(t, "/data/plugin/graphs/graph", "run", "wide/eval")), `name: "conv/kernel"`)
	assert.Contains(t, string(board.get(t, "/data/plugin/graphs/run_metadata", "run", "wide/eval", "tag", "step 1")),
		"all_end_rel_micros: 42")
}

func checkHParamsTab(t require.TestingT, board *tensorBoard) {
	type named struct{ Name string }
	var experiment struct{ HparamInfos []named }
	board.getJSON(t, &experiment, "/data/plugin/hparams/experiment", "request", "{}")
	assert.ElementsMatch(t, []named{{"model"}, {"width"}, {"rate"}, {"depth"}, {"nesterov"}}, experiment.HparamInfos)

	type metric struct {
		Name  struct{ Group, Tag string }
		Value float64
	}
	type group struct {
		Name         string
		Hparams      map[string]any
		MetricValues []metric
	}
	var answer struct{ SessionGroups []group }
	board.getJSON(t, &answer, "/data/plugin/hparams/session_groups", "request",
		`{"allowedStatuses":["STATUS_UNKNOWN"],"sliceSize":10}`)
	accuracy := struct{ Group, Tag string }{"epochs/eval", "epoch/accuracy"}
	assert.Equal(t, []group{
		{"deep", map[string]any{"model": "resnet", "depth": 20.0, "nesterov": true}, []metric{{accuracy, 0.5}}},
		{"wide", map[string]any{"model": "cnn", "width": 64.0, "rate": 0.1}, []metric{{accuracy, 0.75}}},
	}, answer.SessionGroups)
}

func checkProjectorTab(t require.TestingT, board *tensorBoard) {
	var tabs map[string]struct{ Enabled bool }
	board.getJSON(t, &tabs, "/data/plugins_listing")
	assert.True(t, tabs["projector"].Enabled)
	query := []string{"run", "wide/eval", "name", "embeddings"}
	want, err := binary.Append(nil, binary.LittleEndian, []float32{1, 0.1, -3, 4e-9, 5, 6})
	require.NoError(t, err)
	assert.Equal(t, want, board.get(t, "/data/plugin/projector/tensor", query...))
	assert.Equal(t, "a b\n(blank)\n温度\n", string(board.get(t, "/data/plugin/projector/metadata", query...)))
}
