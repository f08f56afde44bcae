package check

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/stretchr/testify/require"
)

// image is the Dockerfile's last stage, laid out in a directory.
type image struct {
	root          string
	stages        []instructions.Stage
	env           []string
	user, workdir string
}

// host runs a command in the checkout, outside the image.
func host(t *testing.T, words ...string) string {
	t.Helper()
	cmd := exec.Command(words[0], words[1:]...)
	var stderr strings.Builder
	cmd.Dir, cmd.Stderr = checkout, &stderr
	output, err := cmd.Output()
	require.NoError(t, err, "%v\n%s%s", words, output, &stderr)
	return strings.TrimSpace(string(output))
}

func buildImage(t *testing.T, file string) *image {
	require.Zero(t, os.Geteuid(), "run this test as root: it changes user and makes namespaces")
	tools := host(t, "scripts/tools.sh")
	host(t, "scripts/tools.sh", "debian")
	work, err := os.MkdirTemp(tools, "image-") // on the same file system, for hard links
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(work)) })
	im := &image{
		root: work + "/root", stages: parseDockerfile(t, file), user: "0:0", workdir: "/",
		env: []string{"HOME=/", "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
	}

	built, step := work+"/built", regexp.MustCompile(`make image-root DESTDIR=/image .*`).FindString(runLines(im.stages[0]))
	require.NotEmpty(t, step)
	if file == gpuFile { // what `make cuda-check` has installed spares `train setup` a second download
		host(t, "make", "cuda-library")
		require.NoError(t, os.MkdirAll(built+"/opt/libtensorflow", 0o755))
		host(t, "sh", "-c", `cp -al "$0"/libtensorflow-* "$1"`, tools+"/cuda", built+"/opt/libtensorflow")
	}
	host(t, "sh", "-c", strings.Replace(step, "/image", `"$0"`, 1), built)

	host(t, "cp", "-a", tools+"/debian", im.root)
	for _, command := range im.stages[len(im.stages)-1].Commands {
		switch c := command.(type) {
		case *instructions.RunCommand:
			output, err := im.buildStep(t, c).CombinedOutput()
			require.NoError(t, err, "%s\n%s", c, output)
		case *instructions.CopyCommand:
			require.Equal(t, []string{"build", "/image/", "/"}, slices.Concat([]string{c.From}, c.SourcePaths, []string{c.DestPath}))
			host(t, "cp", "-al", built+"/.", im.root)
		case *instructions.EnvCommand:
			for _, pair := range c.Env {
				im.env = append(im.env, pair.String())
			}
		case *instructions.UserCommand:
			im.user = c.User
		case *instructions.WorkdirCommand:
			im.workdir = c.Path
		}
	}
	return im
}

func (im *image) path(name string) string { return filepath.Join(im.root, name) }

func (im *image) buildStep(t *testing.T, run *instructions.RunCommand, env ...string) *exec.Cmd {
	require.True(t, run.PrependShell)
	// An engine lends a build its network and its names.
	host(t, "cp", "--remove-destination", "/etc/resolv.conf", "/etc/hosts", im.path("/etc"))
	return im.enter(t, "true", env, "sh", "-c", strings.Join(run.CmdLine, " "))
}

// command runs the entrypoint as the manifests would: with no network, and a read-only root but for /runs and /tmp.
func (im *image) command(t *testing.T, c container, args ...string) *exec.Cmd {
	var env []string
	for _, variable := range c.Env {
		env = append(env, variable.Name+"="+variable.Value)
	}
	const mounts = `mount --rbind "$0" "$0" && mount --bind "$0/runs" "$0/runs" && mount -t tmpfs tmp "$0/tmp" &&
		mount -o remount,bind,ro "$0"`
	cmd := im.enter(t, mounts, env, slices.Concat(lastCommand[*instructions.EntrypointCommand](t, im.stages).CmdLine, c.Args, args)...)
	cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWNET
	return cmd
}

// enter starts a program as process 1 and as the image's user, with the image's variables and env alone.
func (im *image) enter(t *testing.T, mounts string, env []string, words ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, "sh", slices.Concat(
		[]string{"-c", mounts + ` && mount -t proc proc "$0/proc" && mount -t sysfs -o ro sys "$0/sys" && exec "$@"`, im.root},
		[]string{"chroot", "--userspec", im.user, "--groups", "", im.root, "/usr/bin/env", "-i", "-C", im.workdir},
		im.env, env, words)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS}
	return cmd
}
