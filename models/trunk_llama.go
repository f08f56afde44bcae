package models

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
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
}

// llamaTrunk builds Llama (Touvron et al., 2023), the architecture of SmolLM2.
func llamaTrunk(c trunkConfig) (*Trunk, error) {
	if c.Transformers != "llama" {
		return nil, nil
	}
	s := struct {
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
	}{Vocabulary: 32000, Width: 4096, Depth: 32, Heads: 32, Hidden: 11008, Positions: 2048, Epsilon: 1e-6, Activation: "silu"}
	err := json.Unmarshal(c.text, &s)
	rotary := cmp.Or(s.Scaling, s.Rotary)
	base := cmp.Or(rotary.Base, s.Base, 10_000)
	if base < 0 {
		err = fmt.Errorf("its rope_theta is %v", base)
	}
	if err := cmp.Or(err,
		checkSetting("rope_type", cmp.Or(rotary.Type, rotary.OldType, "default"), "default"),
		checkSetting("partial_rotary_factor", cmp.Or(rotary.Share, s.Share, 1), 1),
		checkSetting("sliding_window", min(cmp.Or(s.Window, s.Positions), s.Positions), s.Positions),
		checkSetting("attention_bias", s.AttentionBias, false), checkSetting("mlp_bias", s.HiddenBias, false),
	); err != nil {
		return nil, err
	}
	t := &Trunk{Classifier: "lm_head", Class: "LlamaForCausalLM", Prefix: "model.", Extras: llamaExtras,
		Text: &TextTrunk{DepthKey: "num_hidden_layers"}}
	return newTextTrunk(t, transformer{
		vocabulary: s.Vocabulary, width: s.Width, depth: s.Depth, hidden: s.Hidden,
		heads: s.Heads, groups: s.Groups, headSize: s.HeadSize, positions: s.Positions, rotaryBase: base, epsilon: s.Epsilon,
		causal: true, preNorm: true, gated: true, rmsNorm: true, noBias: true, untied: !s.Tied,
	}, s.Activation, llamaNames)
}
