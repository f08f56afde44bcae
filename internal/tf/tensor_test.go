package tf_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/testkit/tftest"
	"github.com/graphtrain/graphtrain/internal/tf"
)

func roundTrip[T tf.Element](t *testing.T, want dtype.DType, values []T, shape ...int) {
	tensor, err := tf.TensorOf(values, shape...)
	require.NoError(t, err)
	assert.Equal(t, want, tensor.DType())
	assert.True(t, slices.Equal(shape, tensor.Shape()))
	assert.Equal(t, values, tf.View[T](tensor))
	assert.Len(t, tensor.Bytes(), len(values)*want.Size())
	assert.Panics(t, func() { tensor.Strings() })
	tensor.Close()
	tensor.Close()
	assert.Nil(t, tf.View[T](tensor))
}

func TestTensorsKeepTheirValues(t *testing.T) {
	tftest.Load(t)
	roundTrip(t, dtype.Float32, []float32{1.5})
	roundTrip(t, dtype.Float32, []float32(nil), 0, 3)
	roundTrip(t, dtype.Float64, []float64{math.Pi, -1}, 2)
	roundTrip(t, dtype.Int32, []int32{1, 2, 3, 4}, 1, 1, 1, 1, 1, 2, 1, 2)
	roundTrip(t, dtype.Int64, []int64{math.MinInt64}, 1)
	roundTrip(t, dtype.Uint8, []uint8{0, 255}, 2, 1)
	roundTrip(t, dtype.Uint64, []uint64{math.MaxUint64})
	roundTrip(t, dtype.Bool, []bool{true, false}, 2)
	tf.CloseAll([]*tf.Tensor{nil})
}

func TestFetchedStringsOutliveTheFedOnes(t *testing.T) {
	f := newFixture(t)
	for _, values := range [][]string{{"", "a\x00\xff", strings.Repeat("long", 1000)}, {}} {
		fed, err := tf.StringTensor(values, len(values))
		require.NoError(t, err)
		results, err := f.session.Run(tf.Call{Feeds: []tf.Output{f.text}, Values: []*tf.Tensor{fed}, Fetches: []tf.Output{f.echo}})
		require.NoError(t, err)
		fed.Close()
		assert.Equal(t, values, results[0].Strings())
		assert.Panics(t, func() { tf.View[uint8](results[0]) })
		tf.CloseAll(results)
	}
}

func TestBadTensorsAreErrors(t *testing.T) {
	tftest.Load(t)
	for _, shape := range [][]int{{-1}, {1 << 40, 1 << 40}, {0, 1 << 40, 1 << 40}, slices.Repeat([]int{1}, 255)} {
		_, err := tf.NewTensor(dtype.Float32, shape)
		assertCode(t, tf.InvalidArgument, err)
	}
	_, err := tf.NewTensor(dtype.String, []int{1 << 55}) // more than any address space
	assertCode(t, tf.ResourceExhausted, err)
	_, err = tf.NewTensor(dtype.Resource, nil)
	assertCode(t, tf.InvalidArgument, err)
	_, err = tf.TensorOf([]float32{1, 2})
	assert.EqualError(t, err, "shape [] holds 1 values, but 2 were given")
}
