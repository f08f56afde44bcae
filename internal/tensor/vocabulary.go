package tensor

import "math"

// shareSteps is the number of a stored share's steps in a factor of e.
const shareSteps = 16

// Token is graphbuild.Token.
type Token struct {
	Text  string
	Share float64
}

// CountTokens sets t.Shares from some texts.
func CountTokens(t *Tokenization, texts []string) error {
	parsed, err := TokenizerOf(t)
	if err != nil {
		return err
	}
	counts, lastSeen := make([]int, t.Vocabulary), make([]int, t.Vocabulary)
	for i, text := range texts {
		for _, id := range parsed.Encode(text) {
			if lastSeen[id] <= i {
				counts[id], lastSeen[id] = counts[id]+1, i+1
			}
		}
	}
	t.Shares = make([]byte, t.Vocabulary)
	for id, count := range counts {
		if count > 0 {
			t.Shares[id] = byte(min(1+math.Round(shareSteps*math.Log(float64(len(texts))/float64(count))), math.MaxUint8))
		}
	}
	return parsed.Err()
}

// Vocabulary lists the tokens of t by their ids, or returns nil if they were not counted.
func Vocabulary(t *Tokenization) ([]Token, error) {
	if t == nil || t.Shares == nil {
		return nil, nil
	}
	parsed, err := TokenizerOf(t)
	if err != nil {
		return nil, err
	}
	tokens := make([]Token, len(t.Shares))
	for id, stored := range t.Shares {
		if tokens[id].Text = parsed.Spelling(id); stored > 0 {
			tokens[id].Share = math.Exp(float64(1-int(stored)) / shareSteps)
		}
	}
	return tokens, nil
}
