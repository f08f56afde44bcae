package tf_test

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/testkit/tftest"
	"github.com/graphtrain/graphtrain/internal/tf"
)

func (f fixture) squareCall(t testing.TB, x float32) tf.Call {
	value, err := tf.TensorOf([]float32{x})
	require.NoError(t, err)
	t.Cleanup(value.Close)
	return tf.Call{Feeds: []tf.Output{f.x}, Values: []*tf.Tensor{value}, Fetches: []tf.Output{f.y}}
}

func TestBadCallsAreErrors(t *testing.T) {
	f, other := newFixture(t), newFixture(t)
	for want, spoil := range map[string]func(*tf.Call){
		"must feed":             func(c *tf.Call) { c.Feeds, c.Values = nil, nil },
		"0 values":              func(c *tf.Call) { c.Values = nil },
		"no value was given":    func(c *tf.Call) { c.Values[0] = nil },
		"closed":                func(c *tf.Call) { c.Values[0].Close() },
		"another graph":         func(c *tf.Call) { c.Fetches[0] = other.y },
		"never set":             func(c *tf.Call) { c.Targets = make([]tf.Operation, 1) },
		"Unparseable RunOption": func(c *tf.Call) { c.Options = []byte{0xff} },
		"string":                func(c *tf.Call) { c.Feeds[0], c.Fetches[0] = f.text, f.echo },
	} {
		call := f.squareCall(t, 1)
		spoil(&call)
		_, err := f.session.Run(call)
		assert.ErrorContains(t, err, want)
	}
	_, err := tf.NewSession(f.Graph, []byte{0xff})
	assertCode(t, tf.InvalidArgument, err)
	_, err = tf.NewSessionAt(f.Graph, "nonsense", nil)
	assertCode(t, tf.NotFound, err)
	_, err = tf.NewServer([]byte{0xff})
	assertCode(t, tf.InvalidArgument, err)
}

func TestRunReturnsATrace(t *testing.T) {
	f := newFixture(t)
	call := f.squareCall(t, 1)
	call.Options, call.Metadata = serialize(t, &pb.RunOptions{}, `trace_level: SOFTWARE_TRACE`), new([]byte)
	results, err := f.session.Run(call)
	require.NoError(t, err)
	tf.CloseAll(results)
	assert.Contains(t, string(*call.Metadata), "y = Square(")
}

func TestConcurrentRunsAndClose(t *testing.T) {
	f := newFixture(t)
	var started, finished sync.WaitGroup
	for x := range 4 {
		call := f.squareCall(t, float32(x))
		started.Add(1)
		start := sync.OnceFunc(started.Done)
		finished.Go(func() {
			defer start()
			for runs := 0; ; runs++ {
				results, err := f.session.Run(call)
				if errors.Is(err, tf.ErrClosed) || !assert.NoError(t, err) {
					return
				}
				assert.Equal(t, []float32{float32(x * x)}, tf.View[float32](results[0]))
				tf.CloseAll(results)
				if runs == 50 {
					start()
				}
			}
		})
	}
	started.Wait()
	require.NoError(t, f.session.Close())
	finished.Wait()
	_, err := f.session.Devices()
	assert.ErrorIs(t, err, tf.ErrClosed)
}

func TestLoadSavedModel(t *testing.T) {
	tftest.Load(t)
	dir := t.TempDir()
	_, _, _, err := tf.LoadSavedModel(dir, []string{"serve"}, nil)
	assertCode(t, tf.NotFound, err)

	model := serialize(t, &pb.SavedModel{}, `meta_graphs { meta_info_def { tags: "serve" } graph_def {`+squareNodes+`} }`)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "saved_model.pb"), model, 0o644))
	_, _, _, err = tf.LoadSavedModel(dir, []string{"train"}, nil)
	assertCode(t, tf.NotFound, err)

	g, s, meta, err := tf.LoadSavedModel(dir, []string{"serve"}, nil)
	require.NoError(t, err)
	defer g.Close()
	defer s.Close()
	assert.Contains(t, string(meta), "serve")
	f := fixture{Graph: g, session: s}
	f.x, _ = g.Output("x")
	f.y, _ = g.Output("y")
	assert.EqualValues(t, 25, f.evaluate(t, f.y, 5))
}

func BenchmarkRun(b *testing.B) {
	f := newFixture(b)
	call := f.squareCall(b, 2)
	b.ReportAllocs()
	for b.Loop() {
		results, err := f.session.Run(call)
		if err != nil {
			b.Fatal(err)
		}
		tf.CloseAll(results)
	}
}
