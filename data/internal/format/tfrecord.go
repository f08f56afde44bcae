package format

import (
	"cmp"
	"errors"
	"math"
	"path/filepath"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/input"
	"github.com/graphtrain/graphtrain/data/internal/tfexample"
	"github.com/graphtrain/graphtrain/internal/array"
	"github.com/graphtrain/graphtrain/internal/rawlabel"
)

// tfRecordFiles reads records of tf.Example.
type tfRecordFiles struct{}

func (tfRecordFiles) recognises(start fileStart) bool { return tfexample.Is(start.head) }

func (tfRecordFiles) add(r *dataset.Request, found *collection, paths []string) error {
	addFiles(r, found, paths, filepath.Base, readRecords)
	return nil
}

// readRecords indexes one TFRecord file.
func readRecords(r *dataset.Request, path string) (*dataset.Part, error) {
	in, err := r.Pool.Open(r.Ctx, path)
	if err != nil {
		return nil, err
	}
	options := tfexample.Options{Input: r.Input, Label: r.Label, NoLabels: r.NoLabels, Reject: r.Reject}
	if r.Schema != nil {
		options.LikelyInput, options.LikelyLabel = r.Schema.InputName, r.Schema.LabelName
	}
	f, err := tfexample.Read(in, options)
	if errors.Is(err, tfexample.ErrNoLabel) {
		return nil, unlabelledError{err}
	} else if err != nil {
		return nil, err
	}
	p := &dataset.Part{
		Name: f.Name, Count: f.Len(), Place: f.Place, InputName: f.Input, LabelName: f.Label,
		Labels: rawlabel.Column{Texts: f.Texts, Numbers: f.Numbers, Indices: f.Texts == nil && !f.FloatLabels},
		Digest: func() ([]byte, error) { return f.Digest(), nil },
	}
	f.Texts, f.Numbers = nil, nil
	if p.Count > 0 && !r.NoLabels {
		r.Notef("reading the features %.200q and %.80q (--input, --label)", f.Input, f.Label)
	}
	if f.Array != nil {
		a := input.Array{Array: f.Array}
		if a.Type == array.Uint8 && a.HoldsFeatures(r) {
			a.Shape = squareShape(a.Elements(), cmp.Or(r.Channels, 1), a.Shape)
			a.Shape = squareShape(a.Elements(), cmp.Or(r.Channels, 3), a.Shape)
		}
		p.Inputs = a
		return p, nil
	}
	images := &input.Images{Load: func(index int, resize func(int) []byte) error {
		return f.Blob.Read(resize(int(f.Images[index].Size)), f.Images[index].Offset)
	}}
	for _, image := range f.Images {
		images.Add(int(image.Height), int(image.Width), image.Colour, image.Deep, int64(image.Size))
	}
	p.Inputs = images
	return p, nil
}

// squareShape returns the shape of a square image with count values, or otherwise if there is none.
func squareShape(count, channels int, otherwise []int) []int {
	if side := int(math.Sqrt(float64(count / channels))); side > 1 && side*side*channels == count {
		return []int{side, side, channels}
	}
	return otherwise
}
