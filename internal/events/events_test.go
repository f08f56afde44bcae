package events

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"image/png"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/record"
)

func fileNames(t require.TestingT, dir string) (names []string) {
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func readEvents(t require.TestingT, dir string) (events []*pb.Event) {
	for _, name := range fileNames(t, dir) {
		contents, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		for r := record.NewReader(bytes.NewReader(contents), len(contents)); ; {
			payload, err := r.Next()
			if errors.Is(err, io.EOF) {
				break
			}
			require.NoError(t, err)
			event := &pb.Event{}
			require.NoError(t, proto.Unmarshal(payload, event))
			events = append(events, event)
		}
	}
	return events
}

func create(t *testing.T, dir string, firstX int64) *Writer {
	w, err := Create(dir, firstX)
	require.NoError(t, err)
	t.Cleanup(func() { _ = w.Close() })
	return w
}

func TestWriterRecordsEachKindOfEvent(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "train")
	w := create(t, dir, 7)
	require.Len(t, readEvents(t, dir), 2, "the version and the start are written at once")
	summary := &pb.Summary{Value: []*pb.Summary_Value{Scalar("zero", 0)}}
	serialized, err := proto.Marshal(summary)
	require.NoError(t, err)
	require.NoError(t, errors.Join(w.Graph([]byte("g")), w.Summary(7, serialized), w.Values(-8, Scalar("zero", 0)),
		w.RunMetadata(9, "step 9", []byte("m")), w.Close(), w.Close()))

	want := []*pb.Event{
		{What: &pb.Event_FileVersion{FileVersion: "brain.Event:2"}},
		{Step: 7, What: &pb.Event_SessionLog{SessionLog: &pb.SessionLog{Status: pb.SessionLog_START}}},
		{What: &pb.Event_GraphDef{GraphDef: []byte("g")}},
		{Step: 7, What: &pb.Event_Summary{Summary: summary}},
		{Step: -8, What: &pb.Event_Summary{Summary: summary}},
		{Step: 9,
			What: &pb.Event_TaggedRunMetadata{TaggedRunMetadata: &pb.TaggedRunMetadata{Tag: "step 9", RunMetadata: []byte("m")}}},
	}
	got := readEvents(t, dir)
	require.Len(t, got, len(want))
	for i, event := range got {
		assert.InDelta(t, time.Now().Unix(), event.GetWallTime(), 600)
		event.WallTime = 0
		assert.True(t, proto.Equal(want[i], event), "%v", event)
	}
	assert.ErrorIs(t, w.Summary(10, serialized), os.ErrClosed)
}

func TestEachFileSortsLast(t *testing.T) {
	for _, earlier := range []string{"events.out.tfevents.5000000000.zzz", "events.out.tfevents.9999999999.zzz", "x.tfevents"} {
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, earlier), nil, 0o666))
		for x := range int64(3) {
			require.NoError(t, create(t, dir, x).Close())
		}
		assert.Equal(t, earlier, fileNames(t, dir)[0])
		events := readEvents(t, dir)
		assert.Equal(t, []int64{0, 1, 2}, []int64{events[1].GetStep(), events[3].GetStep(), events[5].GetStep()})
	}
}

func TestEventsFromManyGoroutinesArriveWithoutAFlush(t *testing.T) {
	dir := t.TempDir()
	w := create(t, dir, 0)
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for x := range int64(2000) {
				assert.NoError(t, w.Values(x, Scalar("loss", 1)))
			}
		})
	}
	group.Wait()
	assert.EventuallyWithT(t, func(c *assert.CollectT) { assert.Equal(c, 8002, len(readEvents(c, dir))) }, time.Minute,
		200*time.Millisecond)
}

func TestAFailedBackgroundWriteIsSticky(t *testing.T) {
	w := create(t, t.TempDir(), 0)
	readOnly, err := os.Open(w.file.Name())
	require.NoError(t, err)
	w.mu.Lock()
	require.NoError(t, w.file.Close())
	w.file = readOnly
	w.mu.Unlock()
	require.Eventually(t, func() bool { return w.Graph(nil) != nil }, time.Minute, 50*time.Millisecond)
	for _, err := range []error{w.Flush(), w.Sync(), w.Close()} {
		assert.ErrorContains(t, err, readOnly.Name())
	}
}

func textOf(value *pb.Summary_Value) string { return string(value.GetTensor().GetStringVal()[0]) }

func TestTableKeepsCellsAsText(t *testing.T) {
	assert.Equal(t, "| batch_size | |\n| --- | --- |\n| &#60;b&#62;&#124; | &#95;a&#95;<br> \uFFFD |\n",
		textOf(Table("t", []string{"batch_size"}, [][]string{{"<b>|", "_a_\r\n\x1b\xff"}})))
}

func TestPRCurveRows(t *testing.T) {
	curve := PRCurve("pr", []float64{4, 0}, []float64{12, 0}, []float64{0, 12}, []float64{0, 4})
	assert.Equal(t, []float32{4, 0, 12, 0, 0, 12, 0, 4, 0.25, 0, 1, 0}, curve.GetTensor().GetFloatVal())
}

func TestConfusionMatrixStaysSmall(t *testing.T) {
	for _, n := range []int{1, 10, 31, 1000, 1500} {
		classes, counts := make([]string, n), make([]float64, n*n)
		for i := range n {
			classes[i] = fmt.Sprint("class ", i)
			counts[i*n+(i+1)%n] = float64(i)
			counts[i*n+i] = 5000
		}
		values, err := ConfusionMatrix("confusion", classes, counts)
		require.NoError(t, err)
		picture, err := png.Decode(bytes.NewReader(values[0].GetImage().GetEncodedImageString()))
		require.NoError(t, err)
		size := picture.Bounds().Size()
		assert.Less(t, max(size.X, size.Y), 1200)
		assert.Equal(t, shade(fraction(5000, 5000+float64(n-1))), picture.At(size.X-2*gap-1, size.Y-gap-1),
			"the last diagonal cell of %d", n)
		assert.Less(t, strings.Count(textOf(values[1]), "\n"), 60)
		if n > mostClassesInFull {
			assert.Contains(t, textOf(values[1]), fmt.Sprintf("--- |\n| class %d | class 0 | %d |", n-1, n-1))
		}
	}
	for _, counts := range [][]float64{nil, {1, 2}, {-1}, {math.NaN()}} {
		_, err := ConfusionMatrix("confusion", []string{"only"}, counts)
		assert.ErrorContains(t, err, `"confusion"`)
	}
}

func TestHParamsAreReplaced(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, WriteHParams(dir, map[string]any{"epochs": 1}))
	require.NoError(t, WriteHParams(dir, map[string]any{
		"epochs": 2, "rate": float32(0.1), "clip": math.Inf(1), "every": time.Minute, "flip": true,
		"name": "7", "decoded": json.Number("3"), "widths": []int{1, 2}, "unset": nil,
	}))
	events := readEvents(t, dir)
	require.Len(t, events, 2)
	data := &pb.HParamsPluginData{}
	require.NoError(t, proto.Unmarshal(events[1].GetSummary().GetValue()[0].GetMetadata().GetPluginData().GetContent(), data))
	got := map[string]any{}
	for name, value := range data.GetSessionStartInfo().GetHparams() {
		got[name] = value.AsInterface()
	}
	assert.Equal(t, map[string]any{
		"epochs": 2.0, "rate": 0.1, "clip": "+Inf", "every": "1m0s", "flip": true, "name": "7", "decoded": 3.0, "widths": "[1 2]",
	}, got)
}

func TestProjectorReplacesOrTouchesNothing(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, WriteProjector(dir, []Embedding{{"a", 1, []float32{1}, []string{"x"}}, {"b", 1, []float32{2}, nil}}))
	good := Embedding{"c", 2, []float32{0.1, 2, 3, 4}, nil}
	require.NoError(t, WriteProjector(dir, []Embedding{good}))
	for want, bad := range map[string]Embedding{
		"of 2 dimensions":       {"d", 2, []float32{1}, nil},
		"1 labels for 2 points": {"d", 1, []float32{1, 2}, []string{"x"}},
		"NaN in point 1":        {"d", 1, []float32{1, float32(math.NaN())}, nil},
		`two are named "c"`:     good,
	} {
		assert.ErrorContains(t, WriteProjector(dir, []Embedding{good, bad}), want)
	}
	assert.Equal(t, []string{"projector_0_vectors.tsv", "projector_config.pbtxt"}, fileNames(t, dir))
	vectors, err := os.ReadFile(filepath.Join(dir, "projector_0_vectors.tsv"))
	require.NoError(t, err)
	assert.Equal(t, "0.1\t2\n3\t4\n", string(vectors))
}

func BenchmarkSummary(b *testing.B) {
	w, err := Create(b.TempDir(), 0)
	require.NoError(b, err)
	summary := make([]byte, 100)
	for b.Loop() {
		_ = w.Summary(1, summary) // Close returns a failure
	}
	require.NoError(b, w.Close())
}
