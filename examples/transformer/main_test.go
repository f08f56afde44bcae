package main

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/summaries"
)

// bigramEntropy is the lowest loss of any model that sees only the previous character.
func bigramEntropy(text string) (entropy float64) {
	pairs, singles := map[string]float64{}, map[byte]float64{}
	for i := range len(text) - 1 {
		pairs[text[i:i+2]]++
		singles[text[i]]++
	}
	for pair, count := range pairs {
		entropy -= count * math.Log(count/singles[pair[0]]) / float64(len(text)-1)
	}
	return entropy
}

func TestItLearnsFromContextAndCannotSeeAhead(t *testing.T) {
	const lines = 3000
	dir, text := t.TempDir(), madeUpText(lines)
	written, err := learn(t.Context(), dir, text, 1)
	require.NoError(t, err)
	assert.Contains(t, written, " has a ")

	var losses []float64
	for point, err := range summaries.Scalars(t.Context(), dir, summaries.Query{Runs: []string{"eval"}, Tags: []string{"loss"}}) {
		require.NoError(t, err)
		losses = append(losses, float64(point.Value))
	}
	require.Len(t, losses, 1)
	assert.Less(t, losses[0], 0.6*bigramEntropy(text))
	// Each line holds three free choices, which no honest model can predict.
	assert.Greater(t, losses[0], lines*math.Log(5*4*4)/float64(len(text)))

}
