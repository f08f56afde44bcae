package machine

import (
	"github.com/graphtrain/graphtrain/internal/graph/fuse"
	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/kernels"
)

// Fuse rewrites g in place to use our own CPU kernels, if this machine can run them, on that many threads.
// The nodes in keep retain their name and meaning.
func Fuse(g *ir.Graph, keep map[string]bool, threads int) error {
	if !kernels.Available() {
		return nil
	}
	kernels.SetThreads(threads)
	if err := kernels.Register(); err != nil {
		return err
	}
	return fuse.Apply(g, keep)
}
