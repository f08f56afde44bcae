package summaries

import (
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/graphtrain/graphtrain/internal/events"
	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/record"
)

const fixtures = "../testdata/events"

func valuesEvent(step int64, values ...*pb.Summary_Value) *pb.Event {
	return &pb.Event{WallTime: 1, Step: step, What: &pb.Event_Summary{Summary: &pb.Summary{Value: values}}}
}

func scalarEvent(tag string, step int64, value float32) *pb.Event {
	return valuesEvent(step, events.Scalar(tag, value))
}

func startEvent(step int64) *pb.Event {
	return &pb.Event{Step: step, What: &pb.Event_SessionLog{SessionLog: &pb.SessionLog{Status: pb.SessionLog_START}}}
}

func encode(t require.TestingT, all ...*pb.Event) (file []byte) {
	for _, event := range all {
		payload, err := proto.Marshal(event)
		require.NoError(t, err)
		file = record.Append(file, payload)
	}
	return file
}

func writeFile(t require.TestingT, dir, name string, contents []byte) string {
	path := filepath.Join(dir, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o777))
	require.NoError(t, os.WriteFile(path, contents, 0o666))
	return path
}

func describe(p Point) string { return fmt.Sprint(p.Run, " ", p.Tag, " ", p.Step, " ", p.Value) }

// read returns each point as "run tag step value".
func read(path string, query Query) (points []string, err error) {
	for p, err := range Scalars(context.Background(), path, query) {
		if err != nil {
			return points, err
		}
		points = append(points, describe(p))
	}
	return points, nil
}

func mustRead(t require.TestingT, path string, query Query) []string {
	points, err := read(path, query)
	require.NoError(t, err)
	return points
}

func TestReadsOtherFrameworks(t *testing.T) {
	for run, want := range map[string][]string{
		"tf1":         {". loss 1 0.25", ". loss 2 0.5", ". loss 3 10.75", ". loss 4 11"},
		"keras/train": {". epoch_loss 0 4", ". epoch_learning_rate 0 0", ". epoch_loss 1 4", ". epoch_learning_rate 1 0"},
		"keras/validation": {". evaluation_loss_vs_iterations 1 9", ". epoch_loss 0 9",
			". evaluation_loss_vs_iterations 2 9", ". epoch_loss 1 9"},
		"pytorch": {". loss 0 0", ". loss 1 1", ". loss 2 4", ". loss 3 5", ". loss 4 6", ". new_style 0 0.5",
			". new_style 1 0.5"},
		"tf2": {
			". loss 0 0", ". loss 1 0.1", ". loss 2 NaN", ". loss 3 +Inf", ". loss 4 -Inf",
			". types 0 -3", ". types 1 -4", ". types 2 -5", ". types 3 -6", ". types 4 -7", ". types 5 -8",
		},
	} {
		assert.Equal(t, want, mustRead(t, filepath.Join(fixtures, run), Query{}), run)
	}
	assert.Len(t, mustRead(t, fixtures, Query{Runs: []string{"tf1", "pytorch"}, Tags: []string{"loss"}, Raw: true}), 7+7)
}

func TestTensorsInTypedLists(t *testing.T) {
	dims := func(sizes ...int64) *pb.TensorShapeProto {
		shape := &pb.TensorShapeProto{}
		for _, size := range sizes {
			shape.Dim = append(shape.Dim, &pb.TensorShapeProto_Dim{Size: size})
		}
		return shape
	}
	for want, tensor := range map[string]*pb.TensorProto{
		"1.5 true":           {Dtype: pb.DataType_DT_FLOAT, FloatVal: []float32{1.5}, TensorShape: dims(1, 1)},
		"0 true":             {Dtype: pb.DataType_DT_FLOAT},
		"-2 true":            {Dtype: pb.DataType_DT_INT32, IntVal: []int32{-2}},
		"1e+10 true":         {Dtype: pb.DataType_DT_INT64, Int64Val: []int64{1e10}},
		"1 true":             {Dtype: pb.DataType_DT_BOOL, BoolVal: []bool{true}},
		"65504 true":         {Dtype: pb.DataType_DT_HALF, HalfVal: []int32{0x7bff}},
		"5.9604645e-08 true": {Dtype: pb.DataType_DT_HALF, HalfVal: []int32{1}},
		"-Inf true":          {Dtype: pb.DataType_DT_HALF, HalfVal: []int32{0xfc00}},
		"0 false":            {Dtype: pb.DataType_DT_FLOAT, FloatVal: []float32{1, 2}, TensorShape: dims(2)},
	} {
		encoded, err := proto.Marshal(tensor)
		require.NoError(t, err)
		assert.Equal(t, want, fmt.Sprint(scalarOf(encoded)))
	}
}

func TestNamesThatMatchNothing(t *testing.T) {
	_, err := read(fixtures, Query{Runs: []string{"keras/*"}, Tags: []string{"los", "epoch_*"}})
	require.ErrorIs(t, err, ErrNoMatch)
	assert.EqualError(t, err, `no match for the scalar tag "los" in ../testdata/events; it has "epoch_learning_rate", "epoch_loss", "evaluation_loss_vs_iterations"`)
	_, err = read(fixtures, Query{Runs: []string{"keras"}, Tags: []string{"loss"}})
	assert.ErrorContains(t, err, `run "keras" in ../testdata/events; it has "keras/train", "keras/validation", "pytorch"`)
	_, err = read(t.TempDir(), Query{})
	assert.ErrorContains(t, err, "no event files in")
	_, err = read(filepath.Join(fixtures, "absent"), Query{Follow: true})
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestFindsRunsAsPeopleKeepThem(t *testing.T) {
	dir, elsewhere := t.TempDir(), t.TempDir()
	contents := encode(t, scalarEvent("x", 1, 2))
	file := writeFile(t, elsewhere, "renamed.log", contents)
	writeFile(t, elsewhere, "a.tfevents", contents)
	writeFile(t, dir, "tfevents [1]/events.out.tfevents.1", contents)
	for _, companion := range []string{"._events.out.tfevents.1", ".events.out.tfevents.1.crc",
		"events.out.tfevents.1:Zone.Identifier"} {
		writeFile(t, dir, companion, []byte("not an event file at all"))
	}
	for name, target := range map[string]string{"linked": elsewhere, "loop": dir, "dangling.tfevents": "absent"} {
		require.NoError(t, os.Symlink(target, filepath.Join(dir, name)))
	}
	assert.Equal(t, []string{"linked x 1 2", "tfevents [1] x 1 2"}, mustRead(t, dir, Query{}))
	assert.Equal(t, []string{". x 1 2"}, mustRead(t, file, Query{}))
}

func TestFollow(t *testing.T) {
	dir := t.TempDir()
	backlog := encode(t, scalarEvent("x", 1, 0), scalarEvent("x", 1, 1))
	whole := slices.Concat(backlog, encode(t, scalarEvent("x", 2, 2)))
	ctx, cancel := context.WithCancel(t.Context())
	changes := []func(){
		func() { writeFile(t, dir, "a/tfevents.1", whole[:len(whole)-5]) },
		func() { writeFile(t, dir, "a/tfevents.1", whole) },
		func() {
			writeFile(t, dir, "a/tfevents.2", encode(t, scalarEvent("x", 2, 3)))
			writeFile(t, dir, "b/tfevents.1", encode(t, scalarEvent("y", 1, 4)))
		},
		cancel,
	}
	var log []string
	query := Query{Tags: []string{"x", "y"}, Follow: true, CaughtUp: func(notFound error) {
		log = append(log, fmt.Sprint("all found: ", notFound == nil))
		changes[0]()
		changes = changes[1:]
	}}
	for p, err := range Scalars(ctx, dir, query) {
		if err != nil {
			log = append(log, err.Error())
		} else {
			log = append(log, describe(p))
		}
	}
	assert.Equal(t, []string{
		"all found: false", "a x 1 1", "all found: false", "a x 2 2", "all found: false",
		"a x 2 3", "b y 1 4", "all found: true", "context canceled",
	}, log)
}

func TestLeavingTheLoopEarly(t *testing.T) {
	setBlockSize(t, 1)
	count := 0
	for range Scalars(t.Context(), fixtures, Query{}) {
		if count++; count == 2 {
			break
		}
	}
	assert.Equal(t, 2, count)
	assert.PanicsWithValue(t, "mine", func() {
		for range Scalars(t.Context(), fixtures, Query{}) {
			panic("mine")
		}
	})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var last error
	for _, last = range Scalars(ctx, fixtures, Query{}) {
		cancel()
	}
	assert.ErrorIs(t, last, context.Canceled)
}

func TestWriterResumes(t *testing.T) {
	dir := t.TempDir()
	for first, last := range []int64{5, 2} {
		w, err := Create(dir, int64(first))
		require.NoError(t, err)
		for step := int64(first); step <= last; step++ {
			require.NoError(t, w.Scalar("x", step, float32(first)))
		}
		require.NoError(t, w.Text("note", last, "text"))
		require.ErrorContains(t, w.Scalar("", 0, float32(math.NaN())), "want a name")
		require.NoError(t, w.Flush())
		assert.Len(t, mustRead(t, dir, Query{}), int(last)+1)
		require.NoError(t, w.Close())
	}
	assert.Equal(t, []string{". x 0 0", ". x 1 1", ". x 2 1"}, mustRead(t, dir, Query{}))
}
