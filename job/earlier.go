package job

import (
	"encoding/json"

	"github.com/graphtrain/graphtrain/pretrained"
)

// dropUnheededSettings removes what releases before tensor.WholeTables passed over in a model's files. Their runs were
// tuned without those settings, so refusing one would lock the run, and following one would change its model.
func dropUnheededSettings(source *pretrained.Source) {
	var config struct {
		Type string `json:"model_type"`
	}
	_ = json.Unmarshal(source.Config, &config) // pretrained.New reports the damage
	ofFamily := map[string][]string{
		"gpt2": {"num_attention_heads"}, "distilbert": {"num_attention_heads"},
		"llama": {"rope_scaling", "partial_rotary_factor", "sliding_window", "type"},
	}
	source.Config = withoutKeys(source.Config, append(ofFamily[config.Type], "is_causal", "quantization_config", "auto_map")...)
	if source.Preprocessor = withoutKeys(source.Preprocessor, "do_pad", "pad_size", "default_to_square"); config.Type == "resnet" {
		source.Preprocessor = withoutKeys(source.Preprocessor, "do_center_crop")
	}
}

// withoutKeys removes keys from a JSON object, and from the rotary settings within it.
func withoutKeys(text json.RawMessage, keys ...string) json.RawMessage {
	const rotary = "rope_parameters"
	var object map[string]json.RawMessage
	if json.Unmarshal(text, &object) != nil || object == nil {
		return text
	}
	for _, key := range keys {
		delete(object, key)
	}
	if inner, ok := object[rotary]; ok {
		object[rotary] = withoutKeys(inner, keys...)
	}
	text, _ = json.Marshal(object) // its values came from JSON
	return text
}
