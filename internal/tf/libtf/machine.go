package libtf

import (
	"context"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"
)

// firstBlackwell is the first compute capability that Google's builds cannot run on. conda-forge's can.
const firstBlackwell = 10.0

// machine is what decides between the routes.
type machine struct {
	platform     string // GOOS/GOARCH
	conda        string // the client's file, or ""
	wheelClients []wheelClient
	capability   float64 // of the newest GPU, or 0 if it is not known
}

func surveyMachine(ctx context.Context, gpu bool) machine {
	m := machine{platform: runtime.GOOS + "/" + runtime.GOARCH, conda: findConda(), wheelClients: findWheelClients(ctx)}
	if gpu {
		m.capability = newestCapability(ctx)
	}
	return m
}

func newestCapability(ctx context.Context) (newest float64) {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	// Login nodes and image builds have no driver, and so no answer.
	output, _ := exec.CommandContext(ctx, "nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader").Output()
	for line := range strings.Lines(string(output)) {
		if capability, err := strconv.ParseFloat(strings.TrimSpace(line), 64); err == nil {
			newest = max(newest, capability)
		}
	}
	return newest
}

func (m machine) canTake(route string) bool {
	return route == Archive || route == Conda && m.conda != "" || route == Pip && len(m.wheelClients) > 0
}

func (m machine) canRun(b build) bool { return b.Route == Conda || m.capability < firstBlackwell }

// LacksCodeFor reports whether a library is one of Google's that we installed, and a GPU of that compute capability is too new for it.
func LacksCodeFor(library string, capability float64) bool {
	prefix := prefixOf(library)
	return capability >= firstBlackwell && isComplete(prefix) && !exists(filepath.Join(prefix, "conda-meta"))
}
