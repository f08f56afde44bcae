package libtf

import (
	"archive/zip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/internal/download"
)

// cudaDir holds the contents of all of NVIDIA's wheels, and each wheel's own directory beside it is a link to it.
// The libraries open each other by name along search paths that have gaps: TensorFlow 2.21's lacks cuSOLVER.
const cudaDir = "nvidia/cuda"

// wheelLayout says which of a wheel's thousands of files are needed, and where they go.
var wheelLayout = []struct {
	from *regexp.Regexp
	to   string
}{
	{regexp.MustCompile(`^tensorflow/(libtensorflow_(?:cc|framework)\.(?:so\.2|2\.dylib))$`), "lib/$1"},
	{regexp.MustCompile(`^tensorflow\.libs/[^/]+$`), "$0"}, // OpenMP, on Arm
	{regexp.MustCompile(`^tensorflow/(include/(?:tensorflow/c/\w+|xla/tsl/c/\w+|.*/ctstring\w*)\.h)$`), "$1"},
	{regexp.MustCompile(`^tensorflow/(?:include/)?(LICENSE|THIRD_PARTY_NOTICES\.txt)$`), "licenses/tensorflow/$1"},
	{regexp.MustCompile(`^nvidia/\w+/(lib/[^/]+\.so[.\d]*|bin/ptxas|nvvm/libdevice/[^/]+\.bc)$`), cudaDir + "/$1"},
	{regexp.MustCompile(`^(nvidia_\w+)-[^/]+\.dist-info/(?:licenses/)?(?i:(license[^/]*))$`), "licenses/$1/$2"},
}

// installWheels unpacks TensorFlow's wheel, and for a GPU NVIDIA's, into dir.
func (p pins) installWheels(ctx context.Context, o Options, m machine, b build, dir string) error {
	// After a failure the downloads stay, so that the next try goes on from there.
	scratch := filepath.Join(filepath.Dir(dir), ".wheels")
	if err := errors.Join(os.MkdirAll(scratch, 0o755), os.MkdirAll(dir, 0o755)); err != nil {
		return err
	}
	wheels := []pinnedFile{b.pinnedFile}
	for _, set := range b.NVIDIA {
		wheels = append(wheels, p.NVIDIA[set]...)
	}
	for i, wheel := range wheels {
		var err error
		source := o.Wheel // which identifyWheel has checked
		if i > 0 || source == "" {
			if source, err = m.obtainWheel(ctx, o, wheel, scratch); err != nil {
				return err
			}
		}
		if err := unpackWheel(ctx, source, dir); err != nil {
			return fmt.Errorf("unpack %s: %w", source, err)
		}
	}
	for _, name := range []string{"libtensorflow_cc", "libtensorflow_framework"} {
		if file := filepath.Join(dir, "lib", sharedObject(name, runtime.GOOS)); exists(file) {
			if err := stripSymbols(file); err != nil {
				return fmt.Errorf("strip %s: %w", file, err)
			}
		}
	}
	return errors.Join(os.Symlink(sharedObject("libtensorflow_cc", runtime.GOOS), libraryIn(dir)), os.RemoveAll(scratch))
}

// obtainWheel takes a wheel from beside the one that the user named, from an earlier try, or from the index.
func (m *machine) obtainWheel(ctx context.Context, o Options, wheel pinnedFile, scratch string) (string, error) {
	if beside := filepath.Join(filepath.Dir(o.Wheel), wheel.File); o.Wheel != "" && exists(beside) {
		return beside, wheel.verify(beside)
	}
	if earlier := filepath.Join(scratch, wheel.File); wheel.verify(earlier) == nil {
		return earlier, nil
	}
	source, err := m.fetchWheel(ctx, o, wheel, scratch)
	if err == nil && strings.HasSuffix(source, ".whl") {
		err = wheel.verify(source)
	}
	return source, err
}

func (f pinnedFile) verify(path string) error {
	sum, err := sumOf(path)
	if err == nil && sum != f.SHA256 {
		return fmt.Errorf("%w: the SHA-256 of %s is %s, not %s; fetch it again", download.ErrChecksum, path, sum, f.SHA256)
	}
	return err
}

func sumOf(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	return fmt.Sprintf("%x", sum.Sum(nil)), err
}

// unpackWheel copies what wheelLayout names from a wheel, or from a directory of its contents.
func unpackWheel(ctx context.Context, source, dir string) error {
	contents := os.DirFS(source)
	if info, err := os.Stat(source); err != nil || !info.IsDir() {
		zipped, err := zip.OpenReader(source)
		if err != nil {
			return err
		}
		defer zipped.Close()
		contents = zipped
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	room := int64(maxUnpacked)
	return fs.WalkDir(contents, ".", func(name string, entry fs.DirEntry, err error) error {
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		if entry.IsDir() && path.Dir(name) == path.Dir(cudaDir) {
			return errors.Join(root.MkdirAll(cudaDir, 0o755), root.Symlink(path.Base(cudaDir), name))
		}
		target := placeOf(name)
		if target == "" || entry.IsDir() {
			return nil
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if room -= info.Size(); room < 0 {
			return fmt.Errorf("it unpacks to more than %d GiB", maxUnpacked>>30)
		}
		return copyEntry(contents, name, root, target)
	})
}

// placeOf returns where a wheel's file goes in the installation, or "".
func placeOf(name string) string {
	for _, rule := range wheelLayout {
		if rule.from.MatchString(name) {
			return rule.from.ReplaceAllString(name, rule.to)
		}
	}
	return ""
}

func copyEntry(contents fs.FS, name string, root *os.Root, target string) error {
	file, err := contents.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	var mode os.FileMode
	if path.Base(path.Dir(target)) == "bin" {
		mode = 0o755
	}
	if err := errors.Join(root.MkdirAll(path.Dir(target), 0o755), writeFile(root, target, mode, file)); err != nil {
		return fmt.Errorf("entry %q: %w", name, err)
	}
	return nil
}

var (
	wheelMetadata = regexp.MustCompile(`^(tensorflow\w*)-(\d+\.\d+\.\w+)\.dist-info/WHEEL$`)
	wheelTags     = map[string]*regexp.Regexp{
		"linux/amd64":  regexp.MustCompile(`linux\w*_x86_64`),
		"linux/arm64":  regexp.MustCompile(`linux\w*_aarch64`),
		"darwin/amd64": regexp.MustCompile(`macosx\w*_x86_64`),
		"darwin/arm64": regexp.MustCompile(`macosx\w*_arm64`),
	}
)

// identifyWheel returns the build in the user's wheel. Wheels for other Pythons and patch releases serve as well as
// the pinned ones, but are installed under a name of their own.
func (p pins) identifyWheel(o Options, platform string) (build, error) {
	project, version, err := describeWheel(o.Wheel, platform)
	if err != nil {
		return build{}, err
	}
	b := build{Version: version, GPU: o.GPU}
	switch {
	case !b.isVersion(o.Version):
		return build{}, fmt.Errorf("it holds TensorFlow %s, not %s; leave out --tf-version", version, o.Version)
	case o.GPU && project == "tensorflow_cpu":
		return build{}, errors.New("it is built for the CPU only; --gpu needs the wheel named tensorflow")
	}
	pinned, err := p.matching(Options{Version: b.release(), Route: Pip, GPU: o.GPU}, platform)
	if errors.Is(err, ErrNoSuchBuild) {
		return build{}, fmt.Errorf("it holds TensorFlow %s; the known releases are %s", version, strings.Join(Versions(), ", "))
	} else if err != nil {
		return build{}, err
	}
	if i := slices.IndexFunc(p.Builds, func(b build) bool { return b.File == filepath.Base(o.Wheel) }); i >= 0 {
		if err := p.Builds[i].verify(o.Wheel); err != nil || p.Builds[i].GPU == o.GPU {
			return p.Builds[i], err
		}
		b.SHA256 = p.Builds[i].SHA256
	} else if b.SHA256, err = sumOf(o.Wheel); err != nil {
		return build{}, err
	} else {
		o.say("no checksum is pinned for %s; its SHA-256 is %s", filepath.Base(o.Wheel), b.SHA256)
	}
	b.Route, b.NVIDIA = "wheel-"+b.SHA256[:8], pinned[0].NVIDIA
	return b, nil
}

// describeWheel goes by a wheel's contents, as a browser may have renamed it.
func describeWheel(file, platform string) (project, version string, err error) {
	wheel, err := zip.OpenReader(file)
	if errors.Is(err, zip.ErrFormat) {
		return "", "", errors.New("it is not a wheel, or it is cut short; fetch it again")
	} else if err != nil {
		return "", "", err
	}
	defer wheel.Close()
	for _, entry := range wheel.File {
		match := wheelMetadata.FindStringSubmatch(entry.Name)
		if match == nil {
			continue
		}
		metadata, err := fs.ReadFile(wheel, entry.Name)
		if err != nil {
			return "", "", err
		}
		if tag, known := wheelTags[platform]; !known || !tag.Match(metadata) {
			return "", "", fmt.Errorf("it is not made for %s", platform)
		}
		if _, err := fs.Stat(wheel, "tensorflow/"+sharedObject("libtensorflow_cc", runtime.GOOS)); err == nil {
			return match[1], match[2], nil
		}
	}
	return "", "", errors.New("it holds no libtensorflow; `pip download --no-deps tensorflow` fetches a wheel that does")
}
