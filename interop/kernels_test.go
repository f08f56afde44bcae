//go:build interop

package interop

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// The headers of the kernel API come only with Python's TensorFlow.
func TestKernelPrototypesMatchTensorFlowsHeaders(t *testing.T) {
	const findPackage = "import importlib.util; print(importlib.util.find_spec('tensorflow').submodule_search_locations[0])"
	include := strings.TrimSpace(string(runPython(t, "-c", findPackage))) + "/include"
	output, err := exec.Command("c++", "-std=c++17", "-fsyntax-only", "-I", include,
		"../internal/kernels/testdata/prototypes.cc").CombinedOutput()
	require.NoError(t, err, "%s", output)
}
