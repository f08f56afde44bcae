package graphbuild

import "github.com/graphtrain/graphtrain/internal/graph/program"

// Tokens describes the data's text: the ids in "tokens" are below vocabulary, and an example has at most maxLength.
// Both are 0 if the data has no Tokenization.
func (g *Graph) Tokens() (vocabulary, maxLength int) {
	g.askedForData = true
	return g.setting.Vocabulary, g.setting.MaxLength
}

// Token is one entry of a vocabulary.
type Token struct {
	// Text is in lower case, and starts with a space where it starts a word. It may hold only some bytes of a character.
	Text string
	// Share is the share of the training texts that have the token.
	Share float64
}

// Vocabulary lists the tokens by their ids. It is empty unless they were learned from the training texts,
// for a regression or at most 300 classes.
func (g *Graph) Vocabulary() (tokens []Token) {
	if g.askedForData = true; g.setting.Tokens == nil {
		return nil
	}
	known, err := g.setting.Tokens()
	if err != nil {
		g.Failf("%v", err)
	}
	for _, token := range known {
		tokens = append(tokens, Token(token))
	}
	return tokens
}

// Cached is for a language model's keys and values, of shape [Batch, length, ...]. While text is generated, "tokens" holds
// only the new ones, and Cached returns t after the values that it had for the earlier ones. At any other time it returns t.
func (t Tensor) Cached() Tensor {
	g := t.Graph()
	shape := t.Shape()
	if len(shape) < 2 || shape[1] != Batch || !isStatic(shape[2:]) {
		g.Failf("Cached needs the shape [Batch, length, ...], with a length that varies, but got %v", t)
	}
	if g.mode != Predict {
		return t
	}
	size := append([]int{-1, 0}, shape[2:]...)
	empty := t.StopGradient().apply("Slice", nil, g.ints(make([]int, len(shape))...), g.ints(size...))
	past := Tensor{g, g.node("cache", "PlaceholderWithDefault", Attrs{"shape": shape}, empty).Out(0)}
	joined := past.Concat(1, t)
	g.out.Caches = append(g.out.Caches, program.Cache{Past: past.v.String(), Joined: joined.v.String()})
	return joined
}
