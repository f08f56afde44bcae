package libtf

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// findConda returns the quickest conda client on the PATH, or "".
func findConda() string {
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
}

func installConda(ctx context.Context, conda string, b build, dir string) error {
	args := []string{"create", "--yes", "--quiet", "--prefix", dir, "--override-channels", "--channel", "conda-forge"}
	command := exec.CommandContext(ctx, conda, append(args, b.Packages...)...)
	command.WaitDelay = time.Second // its children may hold the output open
	command.Env = os.Environ()
	if b.GPU && os.Getenv("CONDA_OVERRIDE_CUDA") == "" {
		// Login nodes and image builds have no driver for conda to find.
		command.Env = append(command.Env, "CONDA_OVERRIDE_CUDA="+b.CUDA)
	}
	if home := os.Getenv("HOME"); unix.Access(home, unix.W_OK) != nil {
		// The clients keep their package cache in the home directory.
		home = dir + ".home"
		if err := os.MkdirAll(home, 0o700); err != nil {
			return err
		}
		defer os.RemoveAll(home)
		command.Env = append(command.Env, "HOME="+home)
	}
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s could not install %s (%w):\n%s\ntry again, or take Google's archive with `train setup --from archive`",
			filepath.Base(conda), b.Packages[0], err, lastLines(string(output), 20))
	}
	return nil
}

func lastLines(text string, n int) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}
