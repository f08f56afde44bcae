package tf_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/testkit/tftest"
	"github.com/graphtrain/graphtrain/internal/tf"
)

const squareNodes = `
	node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
	node { name: "y" op: "Square" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
	node { name: "text" op: "Placeholder" attr { key: "dtype" value { type: DT_STRING } } }
	node { name: "echo" op: "Identity" input: "text" attr { key: "T" value { type: DT_STRING } } }`

func serialize(t testing.TB, message proto.Message, text string) []byte {
	require.NoError(t, prototext.Unmarshal([]byte(text), message))
	data, err := proto.Marshal(message)
	require.NoError(t, err)
	return data
}

// fixture is a graph of squareNodes, with a session.
type fixture struct {
	*tf.Graph
	session          *tf.Session
	x, y, text, echo tf.Output
}

func newFixture(t testing.TB) fixture {
	tftest.Load(t)
	f := fixture{Graph: tf.NewGraph()}
	t.Cleanup(f.Close)
	require.NoError(t, f.Import(serialize(t, &pb.GraphDef{}, squareNodes)))
	var err error
	for name, output := range map[string]*tf.Output{"x": &f.x, "y:0": &f.y, "text": &f.text, "echo": &f.echo} {
		*output, err = f.Output(name)
		require.NoError(t, err)
	}
	f.session, err = tf.NewSession(f.Graph, nil)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, f.session.Close()) })
	return f
}

func (f fixture) evaluate(t testing.TB, fetch tf.Output, x float32) float32 {
	value, err := tf.TensorOf([]float32{x})
	require.NoError(t, err)
	defer value.Close()
	results, err := f.session.Run(tf.Call{Feeds: []tf.Output{f.x}, Values: []*tf.Tensor{value}, Fetches: []tf.Output{fetch}})
	require.NoError(t, err)
	defer tf.CloseAll(results)
	return tf.View[float32](results[0])[0]
}

func one(outputs ...tf.Output) []tf.Input { return []tf.Input{{Outputs: outputs}} }

func assertCode(t *testing.T, want tf.Code, err error) {
	t.Helper()
	var failure *tf.Error
	if assert.ErrorAs(t, err, &failure) {
		assert.Equal(t, want, failure.Code, failure.Message)
	}
}

func TestGraphGrowsUnderASession(t *testing.T) {
	f := newFixture(t)
	assert.EqualValues(t, 9, f.evaluate(t, f.y, 3))

	sum, err := f.Add(tf.OpSpec{
		Type: "AddN", Name: "sum", Device: "/device:CPU:0",
		Inputs: []tf.Input{{Outputs: []tf.Output{f.x, f.y}, List: true}}, Control: []tf.Operation{f.y.Op},
	})
	require.NoError(t, err)
	assert.EqualValues(t, 12, f.evaluate(t, sum.Output(0), 3))
	found, _ := f.Operation("sum")
	assert.True(t, found == sum)
	assert.Equal(t, "AddN", sum.Type())
	assert.Equal(t, "sum:0", sum.Output(0).String())
	assert.Equal(t, dtype.Float32, sum.Output(0).DType())

	require.NoError(t, f.Import(serialize(t, &pb.GraphDef{},
		`node { name: "minus" op: "Neg" input: "sum" input: "^y" attr { key: "T" value { type: DT_FLOAT } } }`)))
	minus, err := f.Output("minus")
	require.NoError(t, err)
	assert.EqualValues(t, -12, f.evaluate(t, minus, 3))

	serialized, err := f.Def()
	require.NoError(t, err)
	var def pb.GraphDef
	require.NoError(t, proto.Unmarshal(serialized, &def))
	assert.Equal(t, []string{"sum", "^y"}, def.GetNode()[5].GetInput())
}

func TestShapes(t *testing.T) {
	f := newFixture(t)
	_, known := f.Shape(f.x)
	assert.False(t, known)
	require.NoError(t, f.SetShape(f.x, []int{-1, 3}))
	dims, known := f.Shape(f.x)
	assert.True(t, known)
	assert.Equal(t, []int{-1, 3}, dims)
	assertCode(t, tf.InvalidArgument, f.SetShape(f.x, []int{2, 4}))
	assertCode(t, tf.InvalidArgument, f.SetShape(f.x, []int{-2, 3}))

	require.NoError(t, f.SetShape(f.text, nil))
	dims, known = f.Shape(f.text)
	assert.True(t, known)
	assert.Empty(t, dims)
}

func TestGradients(t *testing.T) {
	f := newFixture(t)
	gradients, err := f.AddGradients("plain", []tf.Output{f.y}, []tf.Output{f.x}, nil)
	require.NoError(t, err)
	assert.Contains(t, gradients[0].String(), "plain/")
	assert.EqualValues(t, 2*3, f.evaluate(t, gradients[0], 3))

	gradients, err = f.AddGradients("", []tf.Output{f.y}, []tf.Output{f.x}, []tf.Output{f.y})
	require.NoError(t, err)
	assert.EqualValues(t, 2*3*9, f.evaluate(t, gradients[0], 3))

	stop, err := f.Add(tf.OpSpec{Type: "StopGradient", Name: "stop", Inputs: one(f.x)})
	require.NoError(t, err)
	gradients, err = f.AddGradients("stopped", []tf.Output{stop.Output(0)}, []tf.Output{f.x}, nil)
	require.NoError(t, err)
	assert.False(t, gradients[0].Valid())
}

func TestBadGraphsAreErrors(t *testing.T) {
	f, other := newFixture(t), newFixture(t)
	before, err := f.Def()
	require.NoError(t, err)
	garbage := map[string][]byte{"_note": {0xff}}
	for want, spec := range map[string]tf.OpSpec{
		"NoSuchOp":       {Type: "NoSuchOp", Name: "a"},
		"Duplicate":      {Type: "NoOp", Name: "x"},
		"a b":            {Type: "NoOp", Name: "a b"},
		"NUL":            {Type: "NoOp", Name: "a\x00b"},
		"never set":      {Type: "Neg", Name: "a", Inputs: one(tf.Output{})},
		"another graph":  {Type: "NoOp", Name: "a", Control: []tf.Operation{other.x.Op}},
		"no x:1":         {Type: "Neg", Name: "a", Inputs: one(f.x.Op.Output(1))},
		"not a list":     {Type: "Neg", Name: "a", Inputs: one()},
		"string":         {Type: "Neg", Name: "a", Inputs: one(f.text)},
		`"_note" of "a"`: {Type: "NoOp", Name: "a", Attrs: garbage},
		`"_note" of "b"`: {Type: "Neg", Name: "b", Inputs: one(f.x), Attrs: garbage},
	} {
		op, err := f.Add(spec)
		assert.ErrorContains(t, err, want, want)
		assert.ErrorAs(t, err, new(*tf.Error))
		assert.False(t, op.Valid())
	}
	assertCode(t, tf.InvalidArgument, f.Import([]byte{0x0a, 0xff}))
	assert.ErrorContains(t, f.Import(serialize(t, &pb.GraphDef{}, `node { name: "a" op: "NoOp" input: "^gone" }`)), "gone")
	after, err := f.Def()
	require.NoError(t, err)
	assert.Len(t, after, len(before))

	for name, code := range map[string]tf.Code{
		"": tf.NotFound, "z": tf.NotFound, "x:": tf.NotFound, "x\x00": tf.NotFound, "x:1": tf.OutOfRange, "x:-1": tf.OutOfRange,
	} {
		_, err := f.Output(name)
		assertCode(t, code, err)
	}
}

func TestClosedGraph(t *testing.T) {
	f := newFixture(t)
	f.Close()
	f.Close()
	assert.EqualValues(t, 4, f.evaluate(t, f.y, 2), "its session keeps it alive")
	require.NoError(t, f.session.Close())

	assert.Equal(t, "y:0", f.y.String())
	_, addErr := f.Add(tf.OpSpec{Type: "NoOp", Name: "late"})
	_, defErr := f.Def()
	_, outputErr := f.Output("x")
	_, sessionErr := tf.NewSession(f.Graph, nil)
	_, gradientErr := f.AddGradients("", []tf.Output{f.y}, []tf.Output{f.x}, nil)
	for _, err := range []error{addErr, defErr, outputErr, sessionErr, gradientErr, f.Import(nil), f.SetShape(f.x, nil)} {
		assert.ErrorIs(t, err, tf.ErrClosed)
	}
}
