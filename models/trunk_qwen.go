package models

import (
	"cmp"
	"encoding/json"
	"slices"
)

// qwenTrunk builds Qwen 2 and 2.5, which are Llama with biases on the queries, keys and values,
// and Qwen 3, which normalises each head's queries and keys instead (Yang et al., 2024 and 2025).
func qwenTrunk(c trunkConfig) (*Trunk, error) {
	s := struct {
		llamaSettings
		Slides bool     `json:"use_sliding_window"`
		Layers []string `json:"layer_types"`
	}{llamaSettings: llamaSettings{
		Vocabulary: 151936, Width: 4096, Depth: 32, Heads: 32, Hidden: 22016, Positions: 32768, Epsilon: 1e-6, Activation: "silu",
	}}
	class, names := "Qwen2ForCausalLM", llamaNames
	if c.Transformers == "qwen3" {
		class, s.HeadSize = "Qwen3ForCausalLM", 128
		names.queryNorm, names.keyNorm = "self_attn.q_norm", "self_attn.k_norm"
	} else if c.Transformers != "qwen2" {
		return nil, nil
	}
	err := json.Unmarshal(c.text, &s)
	s.Window = 0 // which counts only with use_sliding_window
	shape, unsupported := s.shape()
	slides := s.Slides || slices.Contains(s.Layers, "sliding_attention")
	if err := cmp.Or(err, unsupported, checkSetting("use_sliding_window", slides, false)); err != nil {
		return nil, err
	}
	shape.headNorm, shape.projectionBias = c.Transformers == "qwen3", c.Transformers == "qwen2"
	return newTextTrunk(llamaHead(class), shape, s.Activation, names)
}
