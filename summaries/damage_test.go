package summaries

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/graphtrain/graphtrain/internal/events"
	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/record"
)

func TestTornTailsAreNotErrors(t *testing.T) {
	dir := t.TempDir()
	good, torn := encode(t, scalarEvent("x", 1, 1)), encode(t, scalarEvent("x", 2, 9))
	writeFile(t, dir, "tfevents.2", encode(t, scalarEvent("x", 3, 3)))
	tails := [][]byte{make([]byte, 100), slices.Concat(torn[:20], make([]byte, 100))}
	for cut := range torn {
		tails = append(tails, torn[:cut])
	}
	for _, tail := range tails {
		writeFile(t, dir, "tfevents.1", slices.Concat(good, tail))
		assert.Equal(t, []string{". x 1 1", ". x 3 3"}, mustRead(t, dir, Query{}))
	}
}

func TestCorruptionIsReportedAfterTheGoodPoints(t *testing.T) {
	dir := t.TempDir()
	good, bad := encode(t, scalarEvent("x", 1, 1)), encode(t, scalarEvent("x", 0, 9))
	writeFile(t, dir, "b/tfevents", good)
	damaged := [][]byte{make([]byte, 50), record.Append(nil, []byte("\xff not an event"))}
	for i := range bad {
		damaged = append(damaged, bytes.Clone(bad))
		damaged[len(damaged)-1][i] ^= 0x10
	}
	for _, middle := range damaged {
		file := writeFile(t, dir, "a/tfevents", slices.Concat(good, middle, bad))
		for _, query := range []Query{{}, {Raw: true}, {Follow: true}} {
			points, err := read(dir, query)
			assert.Equal(t, []string{"a x 1 1", "b x 1 1"}, points)
			var corrupt *CorruptError
			require.ErrorAs(t, err, &corrupt)
			assert.ErrorContains(t, err, fmt.Sprintf("%s: offset %d: ", file, len(good)))
		}
	}
}

func TestFilesOfOtherKindsAreNamed(t *testing.T) {
	for contents, want := range map[string]string{
		"\x1f\x8b\x08 and so on, gzipped": "compressed file; unpack it",
		"Wall time,Step,Value\n":          "not an event file",
	} {
		_, err := read(writeFile(t, t.TempDir(), "tfevents\x1b[2J", []byte(contents)), Query{})
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, `tfevents\x1b[2J"`)
	}
}

func TestLargeRecordsAreStreamed(t *testing.T) {
	large := make([]byte, 2*largeRecord)
	image := &pb.Summary_Value{Tag: "image", Value: &pb.Summary_Value_Image{Image: &pb.Summary_Image{EncodedImageString: large}}}
	graph := encode(t, &pb.Event{What: &pb.Event_GraphDef{GraphDef: large}})
	contents := slices.Concat(graph,
		encode(t, valuesEvent(1, events.Scalar("x", 1), image, events.Scalar("y", 2)), scalarEvent("x", 2, 3)))
	dir := t.TempDir()
	file := writeFile(t, dir, "tfevents", slices.Concat(contents, graph[:len(graph)-1]))

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	assert.Equal(t, []string{". x 1 1", ". y 1 2", ". x 2 3"}, mustRead(t, file, Query{}))
	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(largeRecord))

	contents[len(graph)+1000] ^= 1
	_, err := read(writeFile(t, dir, "tfevents", contents), Query{})
	assert.ErrorContains(t, err, fmt.Sprintf("offset %d: corrupt", len(graph)))
}

func fixtureFiles(f *testing.F) (files [][]byte) {
	paths, err := filepath.Glob(fixtures + "/*/*tfevents*")
	require.NoError(f, err)
	require.NotEmpty(f, paths)
	for _, path := range paths {
		contents, err := os.ReadFile(path)
		require.NoError(f, err)
		files = append(files, contents)
	}
	return files
}

// FuzzFile checks that the restart rules only ever drop points, and change no error.
func FuzzFile(f *testing.F) {
	for _, contents := range fixtureFiles(f) {
		f.Add(contents)
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, contents []byte) {
		writeFile(t, dir, "tfevents", contents)
		raw, rawErr := read(dir, Query{Raw: true})
		standing, err := read(dir, Query{})
		require.Equal(t, rawErr, err)
		require.Subset(t, raw, standing)
	})
}

// FuzzEvent gets past the checksums, and compares our decoder with the protobuf library's.
func FuzzEvent(f *testing.F) {
	for _, contents := range fixtureFiles(f) {
		r := record.NewReader(bytes.NewReader(contents), len(contents))
		for payload, err := r.Next(); err == nil; payload, err = r.Next() {
			f.Add(bytes.Clone(payload))
		}
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		decodeTwice := func(payload []byte) (points []string, err error) { // the second time may take the short cut
			d := newDecoder(newFilter("tag", nil))
			if err = d.decode(payload); err == nil {
				d.rewind()
				err = d.decode(payload)
			}
			for _, e := range d.block {
				points = append(points, fmt.Sprint(e.series.tag, e.step, e.wallTime, e.value))
			}
			return points, err
		}
		points, _ := decodeTwice(payload)
		require.Equal(t, points[:len(points)/2], points[len(points)/2:])
		_, _ = shrinkMessage(io.NewSectionReader(bytes.NewReader(payload), 0, int64(len(payload))), eventSummary) // must not panic

		event := &pb.Event{}
		if (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(payload, event) != nil {
			return
		}
		var want []string
		for _, v := range event.GetSummary().GetValue() {
			if v.GetTensor() != nil || v.GetTag() == "" {
				return
			} else if _, ok := v.GetValue().(*pb.Summary_Value_SimpleValue); ok {
				want = append(want, fmt.Sprint(v.GetTag(), event.GetStep(), event.GetWallTime(), v.GetSimpleValue()))
			}
		}
		canonical, err := proto.Marshal(event)
		require.NoError(t, err)
		points, err = decodeTwice(canonical)
		require.NoError(t, err)
		require.Equal(t, slices.Repeat(want, 2), append([]string{}, points...))
	})
}
