package job

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyTheGoodEndOfTheFoldsIntervalMoves(t *testing.T) {
	for tag, want := range map[string][]float64{"accuracy": {0.5, 0.77}, "rmse": {0.46, 0.75}} {
		interval := []float64{0.5, 0.75}
		allowForMoreExamples(tag, interval)
		assert.InDeltaSlice(t, want, interval, 1e-12, tag)
	}
}
