// Package tftest helps tests that need the real libtensorflow.
package tftest

import (
	"testing"

	"github.com/graphtrain/graphtrain/internal/tf"
)

// Load loads libtensorflow, or fails the test with the places tried and the fix.
func Load(t testing.TB) {
	t.Helper()
	if err := tf.Load(); err != nil {
		t.Fatalf("this test needs libtensorflow, which `make test` installs: %v", err)
	}
}
