package data

import (
	"cmp"
	"errors"
	"math"

	"github.com/graphtrain/graphtrain/data/internal/tfexample"
	"github.com/graphtrain/graphtrain/internal/array"
)

// readRecords indexes one TFRecord file.
func (o *opener) readRecords(path string) (*piece, error) {
	in, err := o.pool.Open(o.ctx, path)
	if err != nil {
		return nil, err
	}
	options := tfexample.Options{Input: o.Input, Label: o.Label, NoLabels: o.noLabels, Reject: o.reject}
	if o.Like != nil {
		options.LikelyInput, options.LikelyLabel = o.Like.InputName, o.Like.LabelName
	}
	f, err := tfexample.Read(in, options)
	if errors.Is(err, tfexample.ErrNoLabel) {
		return nil, unlabelledError{err}
	} else if err != nil {
		return nil, err
	}
	p := &piece{
		name: f.Name, count: f.Len(), place: f.Place, array: f.Array, inputName: f.Input, labelName: f.Label,
		labels: labels{texts: f.Texts, numbers: f.Numbers, indices: f.Texts == nil && !f.FloatLabels},
		digest: func() ([]byte, error) { return f.Digest(), nil },
	}
	f.Texts, f.Numbers = nil, nil
	if p.count > 0 && !o.noLabels {
		o.notef("reading the features %.200q and %.80q (--input, --label)", f.Input, f.Label)
	}
	if a := f.Array; a != nil {
		if a.Type == array.Uint8 && o.holdsFeatures(p) {
			a.Shape = squareShape(a.Elements(), cmp.Or(o.Channels, 1), a.Shape)
			a.Shape = squareShape(a.Elements(), cmp.Or(o.Channels, 3), a.Shape)
		}
		return p, nil
	}
	p.pictures = &pictures{load: func(index int, resize func(int) []byte) error {
		return f.Blob.Read(resize(int(f.Images[index].Size)), f.Images[index].Offset)
	}}
	for _, image := range f.Images {
		p.pictures.add(int(image.Height), int(image.Width), image.Colour, int64(image.Size))
	}
	return p, nil
}

// squareShape returns the shape of a square image with count values, or otherwise if there is none.
func squareShape(count, channels int, otherwise []int) []int {
	if side := int(math.Sqrt(float64(count / channels))); side > 1 && side*side*channels == count {
		return []int{side, side, channels}
	}
	return otherwise
}
