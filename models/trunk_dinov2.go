package models

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"strings"

	gb "github.com/graphtrain/graphtrain/graphbuild"
)

// dinoV2Trunk builds DINOv2 (Oquab et al. 2023): a ViT with scaled branches, which takes images of any size.
func dinoV2Trunk(c trunkConfig) (*Trunk, error) {
	if c.Transformers != "dinov2" {
		return nil, nil
	}
	settings := struct {
		viTShape
		Ratio     float64 `json:"mlp_ratio"`
		Gated     bool    `json:"use_swiglu_ffn"`
		MaskToken bool    `json:"use_mask_token"`
	}{baseViT(14, 1e-6), 4, false, true}
	err := json.Unmarshal(c.text, &settings)
	s := settings.viTShape
	s.Hidden, s.scaled = int(float64(s.Width)*settings.Ratio), true
	if err := cmp.Or(err, checkSetting("use_swiglu_ffn", settings.Gated, false), s.check()); err != nil {
		return nil, err
	}

	t := &Trunk{Width: 2 * s.Width, Classifier: "classifier", Class: "Dinov2ForImageClassification",
		Prefix: "dinov2.", Processor: "BitImageProcessor", smallest: s.Patch,
		Modules: strings.NewReplacer("attention.query", "q_proj", "attention.value", "v_proj")}
	names := transformersViTNames
	names.norm1, names.norm2, names.expand, names.reduce = "norm1", "norm2", "mlp.fc1", "mlp.fc2"
	s.complete(t, names)
	for i := range s.Depth {
		for _, branch := range []int{1, 2} {
			t.store(fmt.Sprintf("block%d/scale%d", i+1, branch),
				fmt.Sprintf(names.block+"layer_scale%d.lambda1", i, branch), nil, s.Width)
		}
	}
	if settings.MaskToken {
		t.storeUnused("embeddings.mask_token", 1, s.Width)
	}
	t.embeddingWidth = s.Width // the class token
	t.features = func(x gb.Tensor, a adapters) gb.Tensor {
		tokens := s.encode(x, a, false)
		return tokens.Slice(1, 0, 1).Reshape(gb.Batch, s.Width).Concat(1, tokens.Slice(1, 1, tokens.Dim(1)).Mean(1))
	}
	return t, nil
}

// resizePositions stretches the embeddings of a square of patches, [1, side*side, width], to another grid.
func resizePositions(positions gb.Tensor, side, rows, columns int) gb.Tensor {
	if rows == side && columns == side {
		return positions
	}
	g, width := positions.Graph(), positions.Dim(2)
	grid := bicubic(g, side, rows).MatMul(positions.Reshape(side, side*width))
	grid = bicubic(g, side, columns).MatMul(grid.Reshape(rows, side, width))
	return grid.Reshape(1, rows*columns, width)
}

// bicubic returns the matrix [to, from] of PyTorch's bicubic interpolation. TensorFlow's own op has another kernel.
func bicubic(g *gb.Graph, from, to int) gb.Tensor {
	const a = -0.75
	matrix := make([]float32, to*from)
	for i := range to {
		centre := (float64(i)+0.5)*float64(from)/float64(to) - 0.5
		for tap := range 4 {
			j := int(math.Floor(centre)) - 1 + tap
			d := math.Abs(centre - float64(j))
			weight := ((a+2)*d-(a+3))*d*d + 1
			if d > 1 {
				weight = a * (((d-5)*d+8)*d - 4)
			}
			matrix[i*from+min(max(j, 0), from-1)] += float32(weight)
		}
	}
	return gb.Const(g, matrix, to, from)
}
