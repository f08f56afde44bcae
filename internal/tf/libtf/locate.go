// Package libtf finds and installs libtensorflow. It does not load it.
package libtf

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/sys/cpu"

	"github.com/graphtrain/graphtrain/internal/download"
)

// EnvVar names the library file, and turns the search off.
const EnvVar = "GRAPHTRAIN_LIBTENSORFLOW"

const (
	// currentLink, beside the installations, points at the one set up last.
	currentLink = "current"
	// completeFile is written into an installation last.
	completeFile = ".graphtrain-complete"
)

// Place is somewhere that the library may be.
type Place struct {
	Path    string // absolute, or a bare name for the system loader
	Source  string // why we look there
	Problem error  // if not nil, why it must not be loaded
}

// Places lists where to look for the library, in order.
func Places() []Place {
	places := searchOrder()
	if runtime.GOARCH == "amd64" && !cpu.X86.HasAVX2 {
		for i, place := range places {
			if place.Problem == nil && needsAVX2(place.Path) {
				places[i].Problem = errors.New("this build needs AVX2, which this processor lacks; " +
					"try `train setup --from pip`")
			}
		}
	}
	return places
}

// needsAVX2 reads conda's record of the processor that it installed for. A home directory that is
// shared with an older machine would otherwise crash there, inside dlopen.
func needsAVX2(library string) bool {
	if !filepath.IsAbs(library) {
		return false
	}
	records, _ := fs.Glob(os.DirFS(prefixOf(library)), "conda-meta/_x86_64-microarch-level-[34]-*.json")
	return len(records) > 0
}

func searchOrder() []Place {
	if path := os.Getenv(EnvVar); path != "" {
		absolute, err := filepath.Abs(path)
		return []Place{{Path: absolute, Source: "from " + EnvVar, Problem: err}}
	}
	places := append(besideProgram(), cachedPlace())
	if prefix := os.Getenv("CONDA_PREFIX"); filepath.IsAbs(prefix) {
		places = append(places, Place{Path: libraryIn(prefix), Source: "the active conda environment"})
	}
	for _, name := range libraryNames() {
		places = append(places, Place{Path: name, Source: "the system loader"})
	}
	return places
}

// besideProgram finds a library that was shipped with the program: in its directory, or in lib there.
func besideProgram() []Place {
	program, err := os.Executable()
	home := filepath.Dir(program)
	if err != nil || isShared(home) {
		return nil
	}
	for _, dir := range []string{home, filepath.Join(home, "lib")} {
		for _, name := range append(libraryNames(), sharedObject("libtensorflow_cc", runtime.GOOS)) {
			if path := filepath.Join(dir, name); exists(path) && !isShared(dir) {
				return []Place{{Path: path, Source: "beside the program"}}
			}
		}
	}
	return nil
}

// isShared is true of a directory such as /tmp, where any user could leave a library.
func isShared(dir string) bool {
	info, err := os.Stat(dir)
	return err != nil || info.Mode()&0o002 != 0
}

func cachedPlace() Place {
	const source = "where `train setup` installs"
	root, err := cacheRoot()
	if err != nil {
		return Place{Path: "the cache directory", Source: source, Problem: err}
	}
	current, err := os.Readlink(filepath.Join(root, currentLink))
	dir := filepath.Join(root, current)
	if err != nil || !isComplete(dir) {
		return Place{Path: root, Source: source, Problem: errors.New("nothing is installed")}
	}
	return Place{Path: libraryIn(dir), Source: source}
}

func cacheRoot() (string, error) {
	cache, err := download.CacheDir()
	return filepath.Join(cache, "libtensorflow"), err
}

func isComplete(dir string) bool {
	return exists(filepath.Join(dir, completeFile)) && exists(libraryIn(dir))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// CUDADir returns the directory of the CUDA compiler's files that came with a library, or "".
// Without Python, TensorFlow does not find them by itself.
func CUDADir(library string) string {
	prefix := prefixOf(library)
	for _, dir := range []string{prefix, filepath.Join(prefix, "nvidia", "cuda_nvcc")} { // conda's layout, and the wheels'
		if filepath.IsAbs(library) && exists(filepath.Join(dir, "nvvm", "libdevice")) {
			return dir
		}
	}
	return ""
}

func sharedObject(name, goos string) string {
	if goos == "darwin" {
		return name + ".2.dylib"
	}
	return name + ".so.2"
}

func prefixOf(library string) string { return filepath.Dir(filepath.Dir(library)) }

func libraryIn(prefix string) string { return filepath.Join(prefix, "lib", libraryNames()[0]) }

func libraryNames() []string {
	if runtime.GOOS == "darwin" {
		return []string{"libtensorflow.dylib", "libtensorflow.2.dylib"}
	}
	return []string{"libtensorflow.so", "libtensorflow.so.2"}
}
