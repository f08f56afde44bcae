package events

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The second event can be written only by a timer that was started again.
func TestEventsKeepArrivingWithoutAFlush(t *testing.T) {
	dir := t.TempDir()
	w := create(t, dir, 0)
	for step := int64(1); step <= 2; step++ {
		require.NoError(t, w.Values(step, Scalar("loss", 1)))
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			events := readEvents(c, dir)
			assert.Equal(c, step, events[len(events)-1].GetStep())
		}, 30*time.Second, 50*time.Millisecond)
	}
}
