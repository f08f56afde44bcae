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

func specialToken(id int, content string) object {
	return object{"id": id, "content": content, "special": true, "single_word": false, "lstrip": false, "rstrip": false, "normalized": false}
}
