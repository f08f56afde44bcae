package models

import (
	"cmp"
	"encoding/json"
	"regexp"
)

var gpt2Names = textNames{
	tokens: "wte", positions: "wpe", norm: "ln_f",
	block: "h.%d.", joined: "attn.c_attn", output: "attn.c_proj", norm1: "ln_1",
	expand: "mlp.c_fc", reduce: "mlp.c_proj", norm2: "ln_2",
	inputsFirst: true,
}

// gpt2Extras matches the causal masks that old files hold.
var gpt2Extras = regexp.MustCompile(`\.attn\.(masked_)?bias$`)

// gpt2Trunk builds GPT-2 (Radford et al., 2019).
func gpt2Trunk(c trunkConfig) (*Trunk, error) {
	if c.Transformers != "gpt2" {
		return nil, nil
	}
	s := struct {
		Vocabulary    int     `json:"vocab_size"`
		Width         int     `json:"n_embd"`
		Depth         int     `json:"n_layer"`
		Heads         int     `json:"n_head"`
		OtherHeads    int     `json:"num_attention_heads"` // which transformers takes for the same
		Hidden        int     `json:"n_inner"`
		Positions     int     `json:"n_positions"`
		Epsilon       float64 `json:"layer_norm_epsilon"`
		Activation    string  `json:"activation_function"`
		Tied          bool    `json:"tie_word_embeddings"`
		Scaled        bool    `json:"scale_attn_weights"`
		ScaledByDepth bool    `json:"scale_attn_by_inverse_layer_idx"`
	}{50257, 768, 12, 12, 0, 0, 1024, 1e-5, "gelu_new", true, true, false}
	err := json.Unmarshal(c.text, &s)
	if err := cmp.Or(err, checkSetting("scale_attn_weights", s.Scaled, true),
		checkSetting("scale_attn_by_inverse_layer_idx", s.ScaledByDepth, false)); err != nil {
		return nil, err
	}
	t := &Trunk{Classifier: "lm_head", Class: "GPT2LMHeadModel", Prefix: "transformer.", Extras: gpt2Extras,
		Text: &TextTrunk{DepthKey: "n_layer"}}
	return newTextTrunk(t, transformer{
		vocabulary: s.Vocabulary, width: s.Width, depth: s.Depth, hidden: cmp.Or(s.Hidden, 4*s.Width),
		heads:     cmp.Or(s.OtherHeads, s.Heads),
		positions: s.Positions, epsilon: s.Epsilon, causal: true, preNorm: true, joined: true, untied: !s.Tied,
	}, s.Activation, gpt2Names)
}
