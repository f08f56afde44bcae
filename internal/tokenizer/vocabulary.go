package tokenizer

import (
	"encoding/json"
	"strings"
)

// VocabularyFile is all that an older BERT has of its tokenizer: a token on each line.
const VocabularyFile = "vocab.txt"

// FromVocabulary returns the tokenizer.json that transformers makes of a [VocabularyFile], before any [Settings].
func FromVocabulary(lines []byte) []byte {
	vocabulary, added, id := map[string]int{}, []object{}, 0
	for line := range strings.Lines(string(lines)) {
		vocabulary[strings.TrimRight(line, "\r\n")] = id
		id++
	}
	for _, token := range []string{"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"} {
		if id, found := vocabulary[token]; found {
			added = append(added, specialToken(id, token))
		}
	}
	framing := object{"type": "BertProcessing"}
	for role, token := range map[string]string{"cls": "[CLS]", "sep": "[SEP]"} {
		if id, found := vocabulary[token]; found { // Parse names one that is missing
			framing[role] = []any{token, id}
		}
	}
	file, _ := json.Marshal(object{ // it holds only text and numbers
		"version": "1.0", "added_tokens": added, "post_processor": framing,
		"normalizer": object{
			"type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true, "strip_accents": nil, "lowercase": true,
		},
		"pre_tokenizer": object{"type": "BertPreTokenizer"},
		"decoder":       object{"type": "WordPiece", "prefix": "##", "cleanup": true},
		"model": object{
			"type": "WordPiece", "vocab": vocabulary, "unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100,
		},
	})
	return file
}

// The two files that an older GPT-2 or RoBERTa has of its tokenizer.
const (
	TokensFile = "vocab.json"
	MergesFile = "merges.txt"
)

// FromMerges returns the tokenizer.json that transformers makes of those files, before any [Settings].
func FromMerges(tokens, merges []byte, forRoBERTa bool) []byte {
	var vocabulary map[string]int
	_ = json.Unmarshal(tokens, &vocabulary) // Parse reports the lack of a vocabulary
	pairs, added, special := []string{}, []object{}, []string{EndToken}
	for line := range strings.Lines(string(merges)) {
		if line = strings.TrimRight(line, "\r\n"); line != "" && !strings.HasPrefix(line, "#version") {
			pairs = append(pairs, line)
		}
	}
	step := object{"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true}
	file := object{"version": "1.0", "pre_tokenizer": step, "decoder": step, "model": object{"type": "BPE", "vocab": vocabulary, "merges": pairs}}
	if forRoBERTa {
		special = []string{"<s>", "<pad>", "</s>", "<unk>", "<mask>"}
		file["post_processor"] = object{
			"type": "RobertaProcessing", "cls": []any{"<s>", vocabulary["<s>"]}, "sep": []any{"</s>", vocabulary["</s>"]},
			"trim_offsets": true, "add_prefix_space": false,
		}
	}
	for _, token := range special {
		if id, found := vocabulary[token]; found {
			added = append(added, specialToken(id, token))
			added[len(added)-1]["lstrip"] = token == "<mask>"
		}
	}
	file["added_tokens"] = added
	text, _ := json.Marshal(file) // it holds only text and numbers
	return text
}

func specialToken(id int, content string) object {
	return object{"id": id, "content": content, "special": true, "single_word": false, "lstrip": false, "rstrip": false, "normalized": false}
}
