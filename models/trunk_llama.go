package models

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"

	"github.com/graphtrain/graphtrain/graphbuild/nn"
)

var llamaNames = textNames{
	tokens: "embed_tokens", norm: "norm",
	block: "layers.%d.",
	query: "self_attn.q_proj", key: "self_attn.k_proj", value: "self_attn.v_proj",
	output: "self_attn.o_proj", norm1: "input_layernorm",
	gate: "mlp.gate_proj", expand: "mlp.up_proj", reduce: "mlp.down_proj", norm2: "post_attention_layernorm",
}

var llamaExtras = regexp.MustCompile(`rotary_emb\.inv_freq$`)

// rotarySettings are "rope_scaling" in older files, which then counts alone, and "rope_parameters" in newer ones.
type rotarySettings struct {
	Type    string  `json:"rope_type"`
	OldType string  `json:"type"`
	Base    float64 `json:"rope_theta"`
	Share   float64 `json:"partial_rotary_factor"`
	// These are for the type "llama3".
	Factor       float64 `json:"factor"`
	FewestTurns  float64 `json:"low_freq_factor"`
	MostTurns    float64 `json:"high_freq_factor"`
	FirstContext float64 `json:"original_max_position_embeddings"`
}

// layer takes the base that counts if the settings have none.
func (r rotarySettings) layer(base float64) (nn.Rotary, error) {
	layer, kind := nn.Rotary{Base: cmp.Or(r.Base, base)}, cmp.Or(r.Type, r.OldType, "default")
	if kind == "llama3" {
		if min(r.Factor, r.FewestTurns, r.MostTurns-r.FewestTurns, r.FirstContext) <= 0 {
			return layer, errors.New(`its rope_type is "llama3", but the settings of that are missing or out of order`)
		}
		kind, layer.Rescale = "default", r.slowDown
	}
	if layer.Base <= 0 {
		return layer, fmt.Errorf("its rope_theta is %v", layer.Base)
	}
	return layer, cmp.Or(checkSetting("rope_type", kind, "default"), checkSetting("partial_rotary_factor", cmp.Or(r.Share, 1), 1))
}

// slowDown is how Llama 3.1 takes longer texts. Pairs that turned only a few times within the first context are slowed
// by the factor, those that turned often are left alone, and those between get a mix.
func (r rotarySettings) slowDown(frequency float64) float64 {
	turns := r.FirstContext * frequency / (2 * math.Pi)
	kept := min(max((turns-r.FewestTurns)/(r.MostTurns-r.FewestTurns), 0), 1)
	return frequency * (kept + (1-kept)/r.Factor)
}

type llamaSettings struct {
	Vocabulary    int            `json:"vocab_size"`
	Width         int            `json:"hidden_size"`
	Depth         int            `json:"num_hidden_layers"`
	Heads         int            `json:"num_attention_heads"`
	Groups        int            `json:"num_key_value_heads"`
	HeadSize      int            `json:"head_dim"`
	Hidden        int            `json:"intermediate_size"`
	Positions     int            `json:"max_position_embeddings"`
	Epsilon       float64        `json:"rms_norm_eps"`
	Activation    string         `json:"hidden_act"`
	Base          float64        `json:"rope_theta"`
	Scaling       rotarySettings `json:"rope_scaling"`
	Rotary        rotarySettings `json:"rope_parameters"`
	Share         float64        `json:"partial_rotary_factor"`
	Window        int            `json:"sliding_window"`
	Tied          bool           `json:"tie_word_embeddings"`
	AttentionBias bool           `json:"attention_bias"`
	HiddenBias    bool           `json:"mlp_bias"`
}

// llamaTrunk builds Llama (Touvron et al., 2023), up to version 3.3. SmolLM2 has that architecture too.
func llamaTrunk(c trunkConfig) (*Trunk, error) {
	if c.Transformers != "llama" {
		return nil, nil
	}
	s := llamaSettings{Vocabulary: 32000, Width: 4096, Depth: 32, Heads: 32, Hidden: 11008, Positions: 2048, Epsilon: 1e-6, Activation: "silu"}
	err := json.Unmarshal(c.text, &s)
	shape, unsupported := s.shape()
	if err := cmp.Or(err, unsupported); err != nil {
		return nil, err
	}
	return newTextTrunk(llamaHead("LlamaForCausalLM"), shape, s.Activation, llamaNames)
}

func llamaHead(class string) *Trunk {
	return &Trunk{Classifier: "lm_head", Class: class, Prefix: "model.", Extras: llamaExtras, Text: &TextTrunk{DepthKey: "num_hidden_layers"}}
}

func (s llamaSettings) shape() (transformer, error) {
	settings := cmp.Or(s.Scaling, s.Rotary)
	settings.Share = cmp.Or(settings.Share, s.Share)
	rotary, err := settings.layer(cmp.Or(s.Base, 10_000))
	err = cmp.Or(err,
		checkSetting("sliding_window", min(cmp.Or(s.Window, s.Positions), s.Positions), s.Positions),
		checkSetting("attention_bias", s.AttentionBias, false), checkSetting("mlp_bias", s.HiddenBias, false))
	return transformer{
		vocabulary: s.Vocabulary, width: s.Width, depth: s.Depth, hidden: s.Hidden,
		heads: s.Heads, groups: s.Groups, headSize: s.HeadSize, positions: s.Positions, rotary: &rotary, epsilon: s.Epsilon,
		causal: true, preNorm: true, gated: true, rmsNorm: true, noBias: true, untied: !s.Tied,
	}, err
}
