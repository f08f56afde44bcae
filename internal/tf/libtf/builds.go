package libtf

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/third_party/libtensorflow"
)

// The routes by which the library is installed.
const (
	Conda   = "conda"
	Archive = "archive"
)

// ErrNoSuchBuild reports options that no pinned build meets, on any machine.
var ErrNoSuchBuild = errors.New("no such build of libtensorflow")

type pins struct {
	ArchiveBase string `json:"archive_base"`
	Builds      []build
}

type build struct {
	Version, Route string
	GPU            bool
	Platform       string // GOOS/GOARCH; empty leaves it to conda
	CUDA, CuDNN    string
	Packages       []string
	File, SHA256   string
}

func readPins() (p pins, err error) {
	err = json.Unmarshal([]byte(libtensorflow.Pins), &p)
	return p, err
}

func (b build) device() string {
	if b.GPU {
		return "gpu"
	}
	return "cpu"
}

// name is also the installation's directory.
func (b build) name() string {
	return strings.Join([]string{"libtensorflow", b.Version, b.device(), b.Route}, "-")
}

// choose returns the first build that meets the options and that this machine can install.
func (p pins) choose(o Options, platform string, haveConda bool) (build, error) {
	matches := slices.DeleteFunc(slices.Clone(p.Builds), func(b build) bool {
		version := o.Version == "" || strings.HasPrefix(b.Version+".", o.Version+".")
		return !version || b.GPU != o.GPU || o.Route != "" && o.Route != b.Route
	})
	if len(matches) == 0 {
		var offers []string
		for _, b := range p.Builds {
			offers = append(offers, fmt.Sprintf("%s for %s from %s", b.Version, b.device(), b.Route))
		}
		slices.Sort(offers)
		return build{}, fmt.Errorf("%w; there are: %s", ErrNoSuchBuild, strings.Join(slices.Compact(offers), ", "))
	}
	matches = slices.DeleteFunc(matches, func(b build) bool { return b.Platform != "" && b.Platform != platform })
	if len(matches) == 0 {
		return build{}, fmt.Errorf("that build of libtensorflow is not made for %s: install one yourself and set %s to its file",
			platform, EnvVar)
	}
	for _, b := range matches {
		if haveConda || b.Route != Conda {
			return b, nil
		}
	}
	return build{}, fmt.Errorf("on %s, libtensorflow %s comes only from conda-forge: put micromamba, mamba or conda on the PATH",
		platform, matches[0].Version)
}
