package tf

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"golang.org/x/sys/cpu"
	"golang.org/x/sys/unix"

	"github.com/graphtrain/graphtrain/internal/download"
)

// KeepCompiledPrograms has XLA store what it compiles in the cache, for later processes. It must precede the process's
// first session. Without a cache that can be written, nothing is stored.
func KeepCompiledPrograms() { keepCompiledPrograms() }

var keepCompiledPrograms = sync.OnceFunc(func() {
	cache, err := download.CacheDir()
	if err != nil {
		return
	}
	// TensorFlow tells the files apart by the program alone, not by what compiled it, or for what.
	key := sha256.Sum256(fmt.Append(nil, Path(), Version(), Cards(), cpu.X86, cpu.ARM64, os.Getenv("XLA_FLAGS"), os.Getenv("NVIDIA_TF32_OVERRIDE")))
	dir := filepath.Join(cache, "xla", fmt.Sprintf("%x", key[:8]))
	if os.MkdirAll(dir, 0o700) == nil && unix.Access(dir, unix.W_OK) == nil {
		_ = defaultFlag("TF_XLA_FLAGS", "--tf_xla_persistent_cache_directory", strconv.Quote(dir)) // the name is a valid one
	}
})
