package models

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
)

var modernBERTNames = textNames{
	tokens: "embeddings.tok_embeddings", embeddingNorm: "embeddings.norm", norm: "final_norm",
	block: "layers.%d.", joined: "attn.Wqkv", output: "attn.Wo", norm1: "attn_norm",
	gateAndExpand: "mlp.Wi", reduce: "mlp.Wo", norm2: "mlp_norm",
}

var modernBERTExtras = regexp.MustCompile(`^(head|decoder)\.`)

type modernBERTSettings struct {
	Vocabulary     int                       `json:"vocab_size"`
	Width          int                       `json:"hidden_size"`
	Depth          int                       `json:"num_hidden_layers"`
	Heads          int                       `json:"num_attention_heads"`
	Hidden         int                       `json:"intermediate_size"`
	Positions      int                       `json:"max_position_embeddings"`
	Epsilon        float64                   `json:"norm_eps"`
	Activation     string                    `json:"hidden_activation"`
	Window         int                       `json:"local_attention"`
	GlobalEvery    int                       `json:"global_attn_every_n_layers"`
	Layers         []string                  `json:"layer_types"`
	GlobalBase     float64                   `json:"global_rope_theta"`
	LocalBase      float64                   `json:"local_rope_theta"`
	Rotary         map[string]rotarySettings `json:"rope_parameters"`
	Scaling        rotarySettings            `json:"rope_scaling"`
	NormBias       bool                      `json:"norm_bias"`
	AttentionBias  bool                      `json:"attention_bias"`
	HiddenBias     bool                      `json:"mlp_bias"`
	Pooling        string                    `json:"classifier_pooling"`
	HeadActivation string                    `json:"classifier_activation"`
	HeadBias       bool                      `json:"classifier_bias"`
}

// modernBERTTrunk builds ModernBERT (Warner et al., 2024), in most of whose blocks a token sees only those near it.
func modernBERTTrunk(c trunkConfig) (*Trunk, error) {
	if c.Transformers != "modernbert" {
		return nil, nil
	}
	s := modernBERTSettings{
		Vocabulary: 50368, Width: 768, Depth: 22, Heads: 12, Hidden: 1152, Positions: 8192, Epsilon: 1e-5, Activation: "gelu",
		Window: 128, GlobalEvery: 3, GlobalBase: 160_000, LocalBase: 10_000, Pooling: "cls", HeadActivation: "gelu",
	}
	err := json.Unmarshal(c.text, &s)
	global, globalErr := cmp.Or(s.Scaling, s.Rotary["full_attention"]).layer(s.GlobalBase)
	local, localErr := cmp.Or(s.Scaling, s.Rotary["sliding_attention"]).layer(s.LocalBase)
	if err := cmp.Or(err, globalErr, localErr, s.check()); err != nil {
		return nil, err
	}
	shape := transformer{
		vocabulary: s.Vocabulary, width: s.Width, depth: s.Depth, heads: s.Heads, hidden: s.Hidden, positions: s.Positions,
		rotary: &global, epsilon: s.Epsilon, preNorm: true, embeddingNorm: true, joined: true, gated: true, noBias: true, noOffset: true,
		local: func(block int) (*nn.Rotary, int) {
			if s.Layers == nil && block%s.GlobalEvery == 0 || s.Layers != nil && s.Layers[block] != "sliding_attention" {
				return &global, 0
			}
			return &local, s.Window / 2
		},
	}
	t := &Trunk{Classifier: "classifier", Class: "ModernBertForSequenceClassification", Prefix: "model.", Extras: modernBERTExtras,
		Text: &TextTrunk{pooler: s.head(shape)}}
	t.Text.PlainPooler = func(pooling string) map[string]any {
		return map[string]any{"classifier_pooling": pooling, "classifier_activation": "linear", "classifier_bias": false}
	}
	return newTextTrunk(t, shape, s.Activation, modernBERTNames)
}

func (s modernBERTSettings) check() error {
	switch {
	case s.Layers != nil && len(s.Layers) != s.Depth:
		return errors.New("its layer_types does not have one for each layer")
	case s.Pooling != "cls" && s.Pooling != "mean":
		return fmt.Errorf("its classifier_pooling is %.40q", s.Pooling)
	case activations[s.HeadActivation] == nil:
		return fmt.Errorf("its classifier_activation is %.40q", s.HeadActivation)
	}
	return cmp.Or(checkSizes("windows and their spacing", 1<<24, s.Window/2, s.GlobalEvery), checkSetting("norm_bias", s.NormBias, false),
		checkSetting("attention_bias", s.AttentionBias, false), checkSetting("mlp_bias", s.HiddenBias, false))
}

func (s modernBERTSettings) head(shape transformer) pooler {
	return pooler{
		module: "head.dense", normModule: "head.norm", noBias: !s.HeadBias, mean: s.Pooling == "mean", forTokens: true,
		activation: func(x gb.Tensor) gb.Tensor { return shape.norm(PoolerScope+"_norm", activations[s.HeadActivation](x)) },
	}
}
