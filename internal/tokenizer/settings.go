package tokenizer

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
)

// Settings are what a model's other files say about its tokenizer. The keys are those of tokenizer_config.json.
type Settings struct {
	// These replace the settings of a BertNormalizer or a ByteLevel step, unless they are nil.
	Lowercase    *bool `json:"do_lower_case"`
	StripAccents *bool `json:"strip_accents"`
	SpaceChinese *bool `json:"tokenize_chinese_chars"`
	PrefixSpace  *bool `json:"add_prefix_space"`
	// Added are tokens by their ids, to add if the file lacks them.
	Added map[int]map[string]any `json:"added_tokens_decoder"`

	// Prompt goes before each text, which is then put in lower case if LowerFirst is set.
	Prompt     string `json:"-"`
	LowerFirst bool   `json:"-"`
}

// pipeline is the part of a file that Settings can change.
type pipeline struct {
	Normalizer   object
	PreTokenizer object
	Added        []object
}

// Apply returns a tokenizer.json that needs no other file. That is the same one if the settings change nothing,
// or if it is damaged, which [Parse] then explains.
func (s Settings) Apply(file []byte) []byte {
	var whole map[string]json.RawMessage
	var old, p pipeline
	if json.Unmarshal(file, &whole) != nil || whole == nil {
		return file
	}
	for _, to := range []*pipeline{&old, &p} {
		for key, part := range to.parts() {
			if text, given := whole[key]; given && json.Unmarshal(text, part) != nil {
				return file
			}
		}
	}
	if s.change(&p); reflect.DeepEqual(p, old) {
		return file
	}
	for key, part := range p.parts() {
		whole[key], _ = json.Marshal(part) // it came from JSON
	}
	file, _ = json.Marshal(whole)
	return file
}

func (p *pipeline) parts() map[string]any {
	return map[string]any{"normalizer": &p.Normalizer, "pre_tokenizer": &p.PreTokenizer, "added_tokens": &p.Added}
}

func (s Settings) change(p *pipeline) {
	set := func(step object, kind, key string, value *bool) {
		if step["type"] == kind && value != nil {
			step[key] = *value
		}
	}
	set(p.Normalizer, "BertNormalizer", "lowercase", s.Lowercase)
	set(p.Normalizer, "BertNormalizer", "strip_accents", s.StripAccents)
	set(p.Normalizer, "BertNormalizer", "handle_chinese_chars", s.SpaceChinese)
	set(p.PreTokenizer, "ByteLevel", "add_prefix_space", s.PrefixSpace)

	var steps []any
	if s.Prompt != "" {
		steps = append(steps, object{"type": "Prepend", "prepend": s.Prompt})
	}
	if s.LowerFirst {
		steps = append(steps, object{"type": "Lowercase"})
	}
	if steps != nil {
		if later, isSequence := p.Normalizer["normalizers"].([]any); isSequence {
			steps = append(steps, later...)
		} else if p.Normalizer != nil {
			steps = append(steps, p.Normalizer)
		}
		p.Normalizer = object{"type": "Sequence", "normalizers": steps}
	}

	for _, id := range slices.Sorted(maps.Keys(s.Added)) {
		content, _ := s.Added[id]["content"].(string)
		if !slices.ContainsFunc(p.Added, func(token object) bool { return token["content"] == content }) {
			token := object{"id": id, "single_word": false, "lstrip": false, "rstrip": false, "normalized": false, "special": false}
			maps.Copy(token, s.Added[id])
			p.Added = append(p.Added, token)
		}
	}
}

// IsSpecial reports whether a text is one of the special tokens.
func (t *Tokenizer) IsSpecial(text string) bool {
	ids := t.Encode(text)
	return len(ids) == 1 && t.special[ids[0]] && t.tokens[ids[0]] == text
}
