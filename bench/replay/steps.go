package main

import (
	"fmt"
	"math/rand/v2"

	"github.com/graphtrain/graphtrain/data"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/models"
	"github.com/graphtrain/graphtrain/task"
)

// step is a model with the size of its batch: images of that side, or texts of that length.
type step struct {
	model          gb.Model
	options        map[string]string
	examples, side int
	length, tokens int
	classes        int
}

var adamW = opt.AdamW{Rate: opt.Constant(1e-3), WeightDecay: 0.01}

const (
	vitB = `{"model_type": "vit", "hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12, "intermediate_size": 3072,
		"image_size": 224, "patch_size": 16}`
	tinyViT = `{"model_type": "vit", "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16,
		"image_size": 8, "patch_size": 4}`
	miniLM = `{"model_type": "bert", "hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 12, "intermediate_size": 1536,
		"vocab_size": 30522, "max_position_embeddings": 512}`
	tinyBERT = `{"model_type": "bert", "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16,
		"vocab_size": 50, "max_position_embeddings": 64}`
	smolLM2 = `{"model_type": "llama", "hidden_size": 576, "num_hidden_layers": 30, "num_attention_heads": 9, "num_key_value_heads": 3,
		"intermediate_size": 1536, "vocab_size": 49152, "max_position_embeddings": 8192, "tie_word_embeddings": true}`
	tinyLlama = `{"model_type": "llama", "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 4, "num_key_value_heads": 2,
		"intermediate_size": 16, "vocab_size": 50, "max_position_embeddings": 1024, "tie_word_embeddings": true}`
)

var steps = map[string]step{
	"resnet":       {model: models.ResNet().Build, examples: 128, side: 32, classes: 10},
	"resnet50":     {model: models.ResNet50().Build, examples: 64, side: 224, classes: 1000},
	"vit-b":        {model: onTrunk(vitB), examples: 64, side: 224, classes: 1000},
	"encoder":      {model: onTrunk(miniLM), examples: 32, length: 128, tokens: 30522, classes: 10},
	"smollm2":      {model: onTrunk(smolLM2), examples: 8, length: 512, tokens: 49152},
	"smollm2-long": {model: onTrunk(smolLM2), examples: 1, length: 4096, tokens: 49152},

	"tiny-resnet":  {model: models.ResNet().Build, options: map[string]string{"depth": "8", "width": "4"}, examples: 6, side: 8, classes: 3},
	"tiny-vit":     {model: onTrunk(tinyViT), examples: 6, side: 8, classes: 3},
	"tiny-encoder": {model: onTrunk(tinyBERT), examples: 6, length: 20, tokens: 50, classes: 3},
	"tiny-llama":   {model: onTrunk(tinyLlama), examples: 3, length: 600, tokens: 50},
}

// onTrunk trains all of a pretrained architecture, or adapters on a language model.
func onTrunk(config string) gb.Model {
	return func(g *gb.Graph) gb.Spec {
		trunk, err := models.NewTrunk([]byte(config))
		switch {
		case err != nil:
			g.Failf("%v", err)
		case trunk.Text == nil:
			return models.Head{Optimizer: adamW}.Apply(trunk.Features(g.Data("image")))
		case trunk.Text.Language:
			return trunk.WithAdapters(8).LanguageModel(g, adamW)
		}
		return models.Head{Optimizer: adamW}.Apply(trunk.PooledFeatures(g))
	}
}

// build returns the model, and a random batch of that many examples. Its texts are shorter than the step's by cut.
func (s step) build(examples, cut int) (*program.Model, data.Batch, error) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(count, below int) []int32 {
		values := make([]int32, count)
		for i := range values {
			values[i] = random.Int32N(int32(below))
		}
		return values
	}
	setting := program.Setting{Classes: s.classes, TotalSteps: 1, Options: s.options, Vocabulary: s.tokens, MaxLength: s.length}
	batch := data.Batch{}
	add := func(f program.Field, t data.Tensor) { setting.Fields, batch[f.Name] = append(setting.Fields, f), t }
	addTexts := func(name string) {
		add(program.Field{Name: name, DType: data.Int32, Shape: []int{data.Varying}}, data.Of(draw(examples*(s.length-cut), s.tokens), examples, s.length-cut))
	}
	if s.side > 0 {
		image := program.Field{Name: "image", DType: data.Uint8, Shape: []int{s.side, s.side, 3}, Mean: []float32{128, 128, 128}, Std: []float32{74, 74, 74}}
		pixels := make([]uint8, examples*s.side*s.side*3)
		for i := range pixels {
			pixels[i] = uint8(random.Uint32())
		}
		add(image, data.Of(pixels, examples, s.side, s.side, 3))
	} else {
		addTexts("tokens")
	}
	if s.classes > 0 {
		setting.Task = task.Classification.Name()
		add(program.Field{Name: "label", DType: data.Int32}, data.Of(draw(examples, s.classes)))
	} else {
		addTexts("next_tokens")
	}
	model, err := s.model.Compile(setting)
	if err != nil {
		return nil, nil, fmt.Errorf("building the model: %w", err)
	}
	return model, batch, nil
}
