package tuning

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestThreads(t *testing.T) {
	assert.Equal(t, 37, Threads(37))
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	assert.Equal(t, 1, Threads(0))
	runtime.GOMAXPROCS(runtime.NumCPU() + 3)
	assert.LessOrEqual(t, Threads(0), runtime.NumCPU())
}
