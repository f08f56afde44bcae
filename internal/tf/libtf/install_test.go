package libtf

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/internal/download"
)

// emptyMachine gives a test a cache of its own, and returns the directory of installations.
func emptyMachine(t *testing.T) string {
	cache := t.TempDir()
	t.Setenv(download.CacheEnvVar, cache)
	t.Setenv(EnvVar, "")
	t.Setenv("CONDA_PREFIX", "")
	return filepath.Join(cache, "libtensorflow")
}

func pin(name string, content []byte) pinnedFile {
	return pinnedFile{name, fmt.Sprintf("%x", sha256.Sum256(content))}
}

// loopback serves an archive laid out like Google's.
type loopback struct {
	pins     pins
	requests atomic.Int64
	hang     atomic.Bool // send half, then nothing
}

func newLoopback(t *testing.T) *loopback {
	archive := tarball(t,
		tar.Header{Typeflag: tar.TypeDir, Name: "./"},
		symlink("./"+libraryIn(""), "real.2"), symlink("./lib/real.2", "real.2.18.0"), regular("./lib/real.2.18.0"),
		regular("./include/tensorflow/c/c_api.h"))
	l := new(loopback)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		l.requests.Add(1)
		assert.Equal(t, "/2.18.0/lib.tar.gz", r.URL.Path)
		w.Header().Set("Content-Length", strconv.Itoa(len(archive)))
		if l.hang.Load() {
			_, _ = w.Write(archive[:len(archive)/2])
			w.(http.Flusher).Flush()
			<-r.Context().Done()
			return
		}
		_, _ = w.Write(archive)
	}))
	t.Cleanup(server.Close)
	l.pins = pins{ArchiveBase: server.URL, Builds: []build{{
		Version: "2.18.0", Route: Archive, pinnedFile: pin("2.18.0/lib.tar.gz", archive),
	}}}
	return l
}

func (l *loopback) interrupt(t *testing.T, o Options) {
	l.hang.Store(true)
	defer l.hang.Store(false)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	o.Progress = func(_, _ int64) { cancel() }
	_, err := l.pins.install(ctx, o)
	require.ErrorIs(t, err, context.Canceled)
}

func requireFound(t *testing.T) {
	t.Helper()
	place := Places()[0]
	require.NoError(t, place.Problem)
	content, err := os.ReadFile(place.Path)
	require.NoError(t, err)
	require.Equal(t, "./lib/real.2.18.0", string(content))
}

func TestSimultaneousInstallsFetchOnce(t *testing.T) {
	root, server := emptyMachine(t), newLoopback(t)
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			path, err := server.pins.install(t.Context(), Options{})
			assert.NoError(t, err)
			assert.Equal(t, Places()[0].Path, path)
		})
	}
	group.Wait()
	requireFound(t)
	assert.EqualValues(t, 1, server.requests.Load())
	assert.NoDirExists(t, filepath.Join(root, currentLink, ".download"))
}

func TestInterruptedInstallIsNotFound(t *testing.T) {
	root, server := emptyMachine(t), newLoopback(t)
	dir := filepath.Join(root, server.pins.Builds[0].name())
	server.interrupt(t, Options{})
	assert.Error(t, Places()[0].Problem)
	assert.NoDirExists(t, dir)

	// A killed process cleans nothing up, and may have begun on the library itself.
	require.NoError(t, os.MkdirAll(filepath.Join(dir, "lib"), 0o755))
	require.NoError(t, os.WriteFile(libraryIn(dir), []byte("half"), 0o644))
	require.NoError(t, makeCurrent(dir))
	assert.Error(t, Places()[0].Problem)

	_, err := server.pins.install(t.Context(), Options{})
	require.NoError(t, err)
	requireFound(t)

	server.interrupt(t, Options{Force: true})
	requireFound(t)
}

func TestWrongChecksumInstallsNothing(t *testing.T) {
	emptyMachine(t)
	server := newLoopback(t)
	server.pins.Builds[0].SHA256 = fmt.Sprintf("%064d", 0)
	_, err := server.pins.install(t.Context(), Options{})
	assert.ErrorIs(t, err, download.ErrChecksum)
	assert.Error(t, Places()[0].Problem)
}

func TestChosenDirKeepsItsFiles(t *testing.T) {
	emptyMachine(t)
	server, dir := newLoopback(t), t.TempDir()
	theirs := filepath.Join(dir, currentLink)
	require.NoError(t, os.WriteFile(theirs, nil, 0o644))
	_, err := server.pins.install(t.Context(), Options{Dir: dir})
	assert.ErrorContains(t, err, "not ours to replace")

	require.NoError(t, os.Rename(theirs, theirs+".txt"))
	_, err = server.pins.install(t.Context(), Options{Dir: dir, Force: true})
	require.NoError(t, err)
	assert.FileExists(t, theirs+".txt")
	assert.True(t, isComplete(filepath.Join(dir, currentLink)))
	assert.Error(t, Places()[0].Problem, "the cache is left alone")

	_, err = server.pins.install(t.Context(), Options{Dir: theirs + ".txt"})
	assert.ErrorContains(t, err, "choose a writable directory")
}

// fakeConda stands in for the client, whose fourth argument is the prefix. CI runs the real one.
func fakeConda(t *testing.T, script string) {
	tools := t.TempDir()
	script = "#!/bin/sh\nmkdir -p \"$4/lib\"\nlibrary=$4/" + libraryIn("") + "\n" + script
	require.NoError(t, os.WriteFile(filepath.Join(tools, "micromamba"), []byte(script), 0o755))
	t.Setenv("PATH", tools+":"+os.Getenv("PATH"))
}

func TestCondaWithoutAHome(t *testing.T) {
	emptyMachine(t)
	t.Setenv("HOME", "")
	fakeConda(t, `touch "$HOME/cache" && test -n "$HOME" && echo "$@" >"$library"`)
	for _, version := range []string{"2.19.1", "2.18.0", "2.19.1"} {
		_, err := Install(t.Context(), Options{Version: version, Route: Conda})
		require.NoError(t, err)
		arguments, err := os.ReadFile(Places()[0].Path)
		require.NoError(t, err)
		assert.Contains(t, string(arguments), "--override-channels --channel conda-forge libtensorflow="+version+"=cpu*")
	}
}

func TestCondaFailureIsQuoted(t *testing.T) {
	emptyMachine(t)
	fakeConda(t, `touch "$library"; echo "nothing provides it" >&2; exit 1`)
	_, err := Install(t.Context(), Options{Route: Conda})
	assert.ErrorContains(t, err, "nothing provides it")
	assert.ErrorContains(t, err, "--from archive")
	assert.Error(t, Places()[0].Problem)
}

// micromamba writes its progress to stdout and the solver's error to stderr, and with --quiet neither.
func TestSolversErrorIsShown(t *testing.T) {
	emptyMachine(t)
	fakeConda(t, `case "$*" in *--quiet*) ;; *) echo "Could not solve for environment specs" >&2; seq 1000 1100;; esac; exit 1`)
	_, err := Install(t.Context(), Options{Route: Conda})
	require.ErrorContains(t, err, "Could not solve for environment specs")
	assert.NotContains(t, err.Error(), "1100")
}

func TestBrokenBuildIsNeverInstalledAndIsReplaced(t *testing.T) {
	p, err := readPins()
	require.NoError(t, err)
	for _, b := range p.Builds {
		assert.Equal(t, b.Version == "2.19.1" && b.Route == Conda, slices.Contains(b.Packages, "libabseil<"+brokenAbseil), b.name())
	}
	emptyMachine(t)
	installed := func(abseil string) string {
		fakeConda(t, `echo `+abseil+` >"$library"; mkdir "$4/conda-meta"; cd "$4/conda-meta"
			touch libtensorflow-2.19.1-cpu_0.json libabseil-`+abseil+`-cxx17_0.json`)
		path, err := Install(t.Context(), Options{Route: Conda})
		require.NoError(t, err)
		library, err := os.ReadFile(path)
		require.NoError(t, err)
		return string(library)
	}
	assert.Equal(t, "20260107.1\n", installed("20260107.1"))
	assert.Equal(t, "20250512.1\n", installed("20250512.1"), "replaced")
	assert.Equal(t, "20250512.1\n", installed("20250814.0"), "already installed")
}

func TestChoose(t *testing.T) {
	p, err := readPins()
	require.NoError(t, err)
	const pc, arm, mac = "linux/amd64", "linux/arm64", "darwin/arm64"
	for _, c := range []struct {
		options         Options
		platform, tools string
		capability      float64
		want            string
	}{
		{Options{}, pc, "pip conda", 0, "libtensorflow-2.22.1-cpu-pip tensorflow_cpu-"},
		{Options{}, pc, "conda", 0, "libtensorflow-2.19.1-cpu-conda"},
		{Options{}, pc, "", 0, "2.18.0/libtensorflow-cpu-linux-x86_64.tar.gz"},
		{Options{}, mac, "", 0, "2.18.0/libtensorflow-cpu-darwin-arm64.tar.gz"},
		{Options{}, mac, "pip conda", 0, "tensorflow-2.22.1-cp312-cp312-macosx_12_0_arm64.whl"},
		{Options{}, arm, "pip", 0, "tensorflow-2.22.1-cp312-cp312-manylinux_2_27_aarch64.whl"},
		{Options{Version: "2.21"}, pc, "pip conda", 0, "libtensorflow-2.21.0-cpu-pip"},
		{Options{Version: "2.19"}, pc, "pip conda", 0, "libtensorflow-2.19.1-cpu-conda"},
		{Options{Version: "2.18"}, pc, "pip conda", 0, "libtensorflow-2.18.0-cpu-conda"},
		{Options{Version: "2.18"}, pc, "pip", 0, "libtensorflow-2.18.1-cpu-pip"},
		{Options{Route: Archive}, pc, "pip conda", 0, "libtensorflow-2.18.0-cpu-archive"},
		{Options{GPU: true}, pc, "pip conda", 9.0, "libtensorflow-2.22.1-gpu-pip tensorflow-"},
		{Options{GPU: true}, pc, "pip conda", 12.0, "libtensorflow-2.19.1-gpu-conda"},
		{Options{GPU: true}, pc, "pip", 12.0, "libtensorflow-2.22.1-gpu-pip"},
		{Options{GPU: true}, pc, "conda", 0, "libtensorflow-2.19.1-gpu-conda"},
		{Options{GPU: true}, pc, "", 0, "2.18.0/libtensorflow-gpu-linux-x86_64.tar.gz"},
		{Options{GPU: true}, mac, "conda", 0, "not made for darwin/arm64"},
		{Options{}, arm, "", 0, "put pip or uv on the PATH, or name a wheel with --wheel, or put micromamba, mamba or conda"},
		{Options{Version: "2.20"}, pc, "conda", 0, "2.20.0 on linux/amd64, put pip or uv on the PATH, or name a wheel with --wheel\n"},
		{Options{Version: "2.1"}, pc, "conda", 0, "for cpu from conda: 2.19.1, 2.18.0\n"},
	} {
		m := machine{platform: c.platform, capability: c.capability}
		if strings.Contains(c.tools, "conda") {
			m.conda = "conda"
		}
		if strings.Contains(c.tools, "pip") {
			m.wheelClients = []wheelClient{{}}
		}
		builds, err := p.candidates(c.options, m)
		b := append(builds, build{})[0]
		assert.Contains(t, fmt.Sprintln(b.name(), b.File, err), c.want)
	}
}

func TestSearchOrder(t *testing.T) {
	root := emptyMachine(t)
	t.Setenv("CONDA_PREFIX", "/conda")
	var paths []string
	for _, place := range Places() {
		paths = append(paths, place.Path)
	}
	assert.Equal(t, append([]string{root, libraryIn("/conda")}, libraryNames()...), paths)

	t.Setenv(EnvVar, "/chosen.so")
	assert.Equal(t, []Place{{Path: "/chosen.so", Source: "from " + EnvVar}}, Places())
}

func TestCUDADir(t *testing.T) {
	prefix := t.TempDir()
	assert.Empty(t, CUDADir(libraryIn(prefix)))
	require.NoError(t, os.MkdirAll(filepath.Join(prefix, "nvvm", "libdevice"), 0o755))
	assert.Equal(t, prefix, CUDADir(libraryIn(prefix)))
}
