package input

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

func TestManyImagesAreCheckedOnOpeningOnlyIfAsked(t *testing.T) {
	like := tensor.Schema{Fields: []tensor.Field{{Name: tensor.ImageField, DType: dtype.Uint8, Shape: []int{2, 2, 1}}}}
	for _, c := range []struct {
		bytes   int64
		options dataset.Options
		checked bool
	}{
		{checkedImageBytes, dataset.Options{}, true},
		{checkedImageBytes + 1, dataset.Options{}, false},
		{checkedImageBytes + 1, dataset.Options{CheckAll: true}, true},
		{checkedImageBytes + 1, dataset.Options{SkipBad: true}, true},
	} {
		images := &Images{Load: func(int, func(int) []byte) error { return errors.New("unreadable") }}
		images.Add(2, 2, false, false, c.bytes)
		c.options.Schema = &like
		part := &dataset.Part{Count: 1, Inputs: images, Place: func(int) string { return "a.png" }}
		r := dataset.NewRequest(t.Context(), c.options)
		_, err := dataset.ForPrediction(r, "images", []*dataset.Part{part})
		assert.Equal(t, c.checked, err != nil, "%+v: %v", c, err)
		assert.NoError(t, r.Pool.Close())
	}
}
