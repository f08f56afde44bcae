package pretrained

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
)

// `make interop` checks the meaning of these fields against the libraries' pixels.
func TestPublishedSettingsAreRead(t *testing.T) {
	const imageNet = `"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]`
	mean, std, half := [3]float64{123.675, 116.28, 103.53}, [3]float64{58.395, 57.12, 57.375}, [3]float64{127.5, 127.5, 127.5}
	for _, c := range []struct {
		config, processor string
		want              data.Preprocessing
	}{
		{`{"architecture": "resnet18", "pretrained_cfg": {"crop_pct": 0.95}}`, "",
			data.Preprocessing{Resize: 235, Filter: "bicubic", Size: 224, RoundToEven: true, Mean: mean, Std: std}},
		{`{"architecture": "resnet34", "interpolation": "bilinear", "input_size": [3, 160, 160], "crop_mode": "squash"}`, "",
			data.Preprocessing{Resize: 182, Squash: true, Filter: "bilinear", Size: 160, RoundToEven: true, Mean: mean, Std: std}},
		{`{"model_type": "resnet"}`, `{"feature_extractor_type": "ConvNextFeatureExtractor", "size": 224, ` + imageNet + `}`,
			data.Preprocessing{Resize: 256, Filter: "bicubic", Size: 224, Mean: mean, Std: std}},
		{`{"model_type": "resnet"}`, `{"size": {"shortest_edge": 384}}`,
			data.Preprocessing{Resize: 384, Squash: true, Filter: "bicubic", Size: 384, Mean: half, Std: half}},
		{`{"model_type": "vit"}`, `{"size": 224}`,
			data.Preprocessing{Resize: 224, Squash: true, Filter: "bilinear", Size: 224, Mean: half, Std: half}},
		{`{"model_type": "vit"}`, `{"image_processor_type": "ViTImageProcessorFast", "do_normalize": false, "crop_size": null}`,
			data.Preprocessing{Resize: 224, Squash: true, Filter: "bilinear", Size: 224, Std: [3]float64{255, 255, 255}}},
		{`{"model_type": "dinov2"}`, `{"size": {"shortest_edge": 256}, "crop_size": {"height": 224, "width": 224}, ` + imageNet + `}`,
			data.Preprocessing{Resize: 256, Filter: "bicubic", Size: 224, Mean: mean, Std: std}},
	} {
		m, err := New(Source{Config: []byte(c.config), Preprocessor: []byte(c.processor)})
		require.NoError(t, err)
		got := m.Preprocessing
		assert.InDeltaSlice(t, c.want.Mean[:], got.Mean[:], 1e-9)
		assert.InDeltaSlice(t, c.want.Std[:], got.Std[:], 1e-9)
		got.Mean, got.Std = c.want.Mean, c.want.Std
		assert.Equal(t, c.want, got)
	}
}

func TestEverySizeSurvivesAnExport(t *testing.T) {
	usual := data.Preprocessing{Resize: 235, Filter: "bilinear", Size: 224, Std: [3]float64{255, 255, 255}}
	assert.Equal(t, 167, usual.WithSize(160).Resize)
	for size := 8; size < 600; size++ {
		p := usual.WithSize(size)
		p.Squash = size%2 == 0
		text, err := json.Marshal(forTransformers(p))
		require.NoError(t, err)
		got, err := transformersPreprocessing(text, "ResNet")
		require.NoError(t, err)
		require.Equal(t, p, got)

		p.RoundToEven = true
		text, err = json.Marshal(forTimm(p))
		require.NoError(t, err)
		got, err = timmPreprocessing(text)
		require.NoError(t, err)
		require.Equal(t, p, got)
	}
}
