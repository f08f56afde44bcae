package models

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
)

// viTShape is a vision transformer (Dosovitskiy et al. 2020), with the keys of transformers' config.json.
type viTShape struct {
	Width      int     `json:"hidden_size"`
	Depth      int     `json:"num_hidden_layers"`
	Heads      int     `json:"num_attention_heads"`
	Hidden     int     `json:"intermediate_size"`
	Image      int     `json:"image_size"`
	Patch      int     `json:"patch_size"`
	Epsilon    float64 `json:"layer_norm_eps"`
	Activation string  `json:"hidden_act"`
	Channels   int     `json:"num_channels"`
	Bias       bool    `json:"qkv_bias"`

	// scaled multiplies each branch by a learned vector before it is added.
	scaled bool
}

func baseViT(patch int, epsilon float64) viTShape {
	return viTShape{
		Width: 768, Depth: 12, Heads: 12, Hidden: 3072, Image: 224, Patch: patch,
		Epsilon: epsilon, Activation: "gelu", Channels: 3, Bias: true,
	}
}

// viTNames holds a library's modules. Those after block are inside one, and a single qkv holds all three layers.
type viTNames struct {
	patches, classToken, positions, norm string
	block                                string
	qkv                                  []string
	norm1, output, norm2, expand, reduce string
}

var transformersViTNames = viTNames{
	patches: "embeddings.patch_embeddings.projection", classToken: "embeddings.cls_token",
	positions: "embeddings.position_embeddings", norm: "layernorm",
	block: "encoder.layer.%d.",
	qkv:   []string{"attention.attention.query", "attention.attention.key", "attention.attention.value"},
	norm1: "layernorm_before", output: "attention.output.dense",
	norm2: "layernorm_after", expand: "intermediate.dense", reduce: "output.dense",
}

var viTModules = strings.NewReplacer("encoder.layer.", "layers.", "attention.query", "q_proj", "attention.value", "v_proj")

var timmViTNames = viTNames{
	patches: "patch_embed.proj", classToken: "cls_token", positions: "pos_embed", norm: "norm",
	block: "blocks.%d.",
	qkv:   []string{"attn.qkv"},
	norm1: "norm1", output: "attn.proj", norm2: "norm2", expand: "mlp.fc1", reduce: "mlp.fc2",
}

// Longer names, such as vit_base_patch16_clip_224, are other architectures.
var timmViTName = regexp.MustCompile(`^(?:vit|deit)_(tiny|small|base|large)_patch(8|16|32)_(224|384)$`)

func viTTrunk(c trunkConfig) (*Trunk, error) {
	var s viTShape
	var err error
	t, names := &Trunk{Classifier: "classifier", Class: "ViTForImageClassification", Prefix: "vit."}, transformersViTNames
	t.Processor, t.Modules = "ViTImageProcessor", viTModules
	switch match := timmViTName.FindStringSubmatch(c.Timm); {
	case c.Transformers == "vit":
		s = baseViT(16, 1e-12)
		err = json.Unmarshal(c.text, &s)
	case match != nil:
		t, names = &Trunk{Classifier: "head"}, timmViTNames
		s, err = timmViT(c, match[1], match[2], match[3])
	default:
		return nil, nil
	}
	if err := cmp.Or(err, s.check()); err != nil {
		return nil, err
	}
	s.complete(t, names)
	t.Width, t.Size = s.Width, s.Image
	t.features = func(x gb.Tensor, a adapters) gb.Tensor { return s.encode(x, a, true).Reshape(gb.Batch, s.Width) }
	return t, nil
}

func timmViT(c trunkConfig, size, patch, image string) (viTShape, error) {
	s, ratio := baseViT(0, 1e-6), 4.0
	s.Patch, _ = strconv.Atoi(patch)
	s.Image, _ = strconv.Atoi(image)
	s.Heads = map[string]int{"tiny": 3, "small": 6, "base": 12, "large": 16}[size]
	s.Width = 64 * s.Heads
	if size == "large" {
		s.Depth = 24
	}
	err := c.timmArguments("token", map[string]any{
		"embed_dim": &s.Width, "depth": &s.Depth, "num_heads": &s.Heads, "mlp_ratio": &ratio,
		"img_size": &s.Image, "patch_size": &s.Patch,
	})
	s.Hidden = int(float64(s.Width) * ratio)
	return s, err
}

func (s viTShape) check() error {
	const maxImage = 4096
	if err := cmp.Or(
		checkSetting("hidden_act", s.Activation, "gelu"),
		checkSetting("num_channels", s.Channels, 3),
		checkSetting("qkv_bias", s.Bias, true),
		checkSizes("depth", maxTrunkDepth, s.Depth),
		checkSizes("widths and heads", maxTrunkWidth, s.Width, s.Hidden, s.Heads),
		checkSizes("image size", maxImage, s.Image),
		checkSizes("patch size", s.Image, s.Patch),
	); err != nil {
		return err
	}
	if s.Width%s.Heads != 0 {
		return fmt.Errorf("its %d heads do not divide its width of %d", s.Heads, s.Width)
	}
	if s.Epsilon <= 0 {
		return fmt.Errorf("its layer_norm_eps is %v", s.Epsilon)
	}
	return nil
}

// side is the number of patches along the edge of the images that it was trained on.
func (s viTShape) side() int { return s.Image / s.Patch }

// encode returns the class token and then the patches, normalised. With classOnly, the last block skips the patches.
func (s viTShape) encode(images gb.Tensor, a adapters, classOnly bool) gb.Tensor {
	x := s.embed(images)
	for i := range s.Depth {
		x = s.block(fmt.Sprintf("block%d", i+1), x, a, classOnly && i == s.Depth-1)
	}
	return nn.LayerNorm{Epsilon: s.Epsilon}.Apply("norm", x)
}

func (s viTShape) embed(images gb.Tensor) gb.Tensor {
	g := images.Graph()
	defer g.Enter("embedding").Leave()
	patches := nn.Conv{Filters: s.Width, Size: s.Patch, Stride: s.Patch, Padding: nn.Valid}.Apply("patches", images)
	rows, columns := patches.Dim(1), patches.Dim(2)
	class := g.Param("class_token", nn.Normal(0.02), 1, 1, s.Width).Value()
	positions := g.Param("positions", nn.Normal(0.02), 1, 1+s.side()*s.side(), s.Width).Value()
	ofPatches := resizePositions(positions.Slice(1, 1, positions.Dim(1)), s.side(), rows, columns)
	// The padding makes room for the class token, which the sum then gives to every image.
	tokens := patches.Reshape(gb.Batch, rows*columns, s.Width).Pad(1, 1, 0)
	return tokens.Add(class.Add(positions.Slice(1, 0, 1)).Concat(1, ofPatches))
}

func (s viTShape) block(name string, x gb.Tensor, a adapters, classOnly bool) gb.Tensor {
	g := x.Graph()
	defer g.Enter(name).Leave()
	norm := nn.LayerNorm{Epsilon: s.Epsilon}
	scale := func(name string, branch gb.Tensor) gb.Tensor {
		if !s.scaled {
			return branch
		}
		return branch.Mul(g.Param(name, gb.Ones, s.Width).Value())
	}
	var memory gb.Tensor
	y := norm.Apply("norm1", x)
	if classOnly {
		memory, x, y = y, x.Slice(1, 0, 1), y.Slice(1, 0, 1)
	}
	x = x.Add(scale("scale1", a.within(name).attention("attention", y, memory, s.Heads)))
	y = nn.Dense{Units: s.Hidden}.Apply("expand", norm.Apply("norm2", x)).Gelu()
	return x.Add(scale("scale2", nn.Dense{Units: s.Width}.Apply("reduce", y)))
}

// complete gives a trunk its table and its recipes. A transformer's features serve as they are, and cost most to train.
func (s viTShape) complete(t *Trunk, names viTNames) {
	t.DefaultTune, t.tunings = tuneHead, imageTunings(0.001, 0.01)
	t.storeConv("embedding/patches", names.patches, 3, s.Width, s.Patch)
	t.store("embedding/patches/bias", names.patches+".bias", nil, s.Width)
	t.store("embedding/class_token", names.classToken, nil, 1, 1, s.Width)
	t.store("embedding/positions", names.positions, nil, 1, 1+s.side()*s.side(), s.Width)
	for i := range s.Depth {
		scope, module := fmt.Sprintf("block%d/", i+1), fmt.Sprintf(names.block, i)
		t.storeLayerNorm(scope+"norm1", module+names.norm1, s.Width)
		qkv := []string{scope + "attention/query", scope + "attention/key", scope + "attention/value"}
		joined := len(qkv) / len(names.qkv)
		for j, name := range names.qkv {
			t.storeDense(qkv[j*joined:][:joined], module+name, s.Width, s.Width)
		}
		t.storeDense([]string{scope + "attention/output"}, module+names.output, s.Width, s.Width)
		t.storeLayerNorm(scope+"norm2", module+names.norm2, s.Width)
		t.storeDense([]string{scope + "expand"}, module+names.expand, s.Width, s.Hidden)
		t.storeDense([]string{scope + "reduce"}, module+names.reduce, s.Hidden, s.Width)
	}
	t.storeLayerNorm("norm", names.norm, s.Width)
}
