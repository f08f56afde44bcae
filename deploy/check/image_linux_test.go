package check

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// image is what the Dockerfile adds to its base, built with the CPU library under a directory
// that stands for the container's "/".
type image struct {
	root   string
	stages []instructions.Stage
}

func buildImage(t *testing.T) image {
	require.Zero(t, os.Geteuid(), "run this test as root: it changes user and makes namespaces")
	im := image{root: t.TempDir(), stages: parseDockerfile(t)}
	for _, dir := range []string{im.root, filepath.Dir(im.root)} {
		require.NoError(t, os.Chmod(dir, 0o755))
	}
	require.Contains(t, runLines(im.stages...), "make image-root DESTDIR=/image ")
	output, err := exec.Command("make", "-C", checkout, "image-root", "DESTDIR="+im.root).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return im
}

func (im image) path(word string) string {
	if filepath.IsAbs(word) {
		return filepath.Join(im.root, word)
	}
	return word
}

// command runs the entrypoint as the engine would: as process 1, as the image's user,
// with no home, no network and only the given environment.
func (im image) command(t *testing.T, c container, args ...string) *exec.Cmd {
	words := slices.Concat(lastCommand[*instructions.EntrypointCommand](t, im.stages).CmdLine, c.Args, args)
	for i, word := range words {
		words[i] = im.path(word)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	cmd.Dir = im.path(lastCommand[*instructions.WorkdirCommand](t, im.stages).Path)
	cmd.Env = []string{"HOME=/"}
	for _, pair := range lastCommand[*instructions.EnvCommand](t, im.stages).Env {
		cmd.Env = append(cmd.Env, pair.Key+"="+im.path(pair.Value))
	}
	for _, variable := range c.Env {
		cmd.Env = append(cmd.Env, variable.Name+"="+variable.Value)
	}
	user := new(syscall.Credential)
	_, err := fmt.Sscanf(lastCommand[*instructions.UserCommand](t, im.stages).User, "%d:%d", &user.Uid, &user.Gid)
	require.NoError(t, err)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: user, Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNET}
	return cmd
}

func (im image) run(t *testing.T, status int, c container, args ...string) string {
	t.Helper()
	cmd := im.command(t, c, args...)
	output, err := cmd.CombinedOutput()
	require.Equal(t, status, cmd.ProcessState.ExitCode(), "%v: %v\n%s", cmd.Args, err, output)
	return string(output)
}

// steps returns the steps that have a training loss so far.
func (im image) steps(t *testing.T, logdir string) (steps []string) {
	output, _ := im.command(t, container{}, "scalars", logdir, "--run", "train", "--tag", "loss", "--format", "csv").Output()
	for line := range strings.Lines(string(output)) {
		if fields := strings.Split(line, ","); fields[0] == "train" {
			steps = append(steps, fields[2])
		}
	}
	return steps
}

func countTo(n int) (steps []string) {
	for step := range n {
		steps = append(steps, strconv.Itoa(step+1))
	}
	return steps
}

func TestImageWithTheCPULibrary(t *testing.T) {
	im := buildImage(t)

	t.Run("default command", func(t *testing.T) {
		assert.Contains(t, im.run(t, 0, container{}, "doctor"), im.path("/opt/libtensorflow/"))
		c := container{Args: lastCommand[*instructions.CmdCommand](t, im.stages).CmdLine}
		assert.Contains(t, im.run(t, 1, c), "GPU", "no quiet fall back to the CPU")
		im.run(t, 0, c, "--device", "cpu", "--max-steps", "5")
		runs, err := filepath.Glob(im.path("/runs/resnet-*"))
		require.NoError(t, err)
		require.Len(t, runs, 1)
		assert.Equal(t, countTo(5), im.steps(t, "/runs/"+filepath.Base(runs[0])))
	})

	// With no network, `--data fashion-mnist` reads Debian's dataset-fashion-mnist.
	t.Run("TFJob's settings", func(t *testing.T) {
		c := readPods(t)["TFJob"].Spec.Containers[0]
		im.run(t, 0, c, "--device", "cpu", "--max-steps", "1")
		assert.Equal(t, countTo(1), im.steps(t, c.logdir(t)))
	})

	t.Run("Job resumes after SIGTERM", func(t *testing.T) {
		c := readPods(t)["Job"].Spec.Containers[0]
		first := im.command(t, c, "--device", "cpu")
		var log strings.Builder
		first.Stdout, first.Stderr = &log, &log
		require.NoError(t, first.Start())
		for deadline := time.Now().Add(time.Minute); len(im.steps(t, c.logdir(t))) == 0 && time.Now().Before(deadline); {
			time.Sleep(100 * time.Millisecond)
		}
		require.NoError(t, first.Process.Signal(syscall.SIGTERM))
		require.EqualError(t, first.Wait(), "exit status 143", &log)
		assert.FileExists(t, im.path(c.logdir(t)+"/checkpoints/checkpoint"))
		for line := range strings.Lines(log.String()) {
			assert.True(t, json.Valid([]byte(line)), "not JSON: %s", line)
		}

		stopped := len(im.steps(t, c.logdir(t)))
		output := im.run(t, 0, c, "--device", "cpu", "--max-steps", strconv.Itoa(stopped+2))
		assert.Regexp(t, fmt.Sprintf(`"event":"start".*"step":%d\b`, stopped), output)
		assert.Equal(t, countTo(stopped+2), im.steps(t, c.logdir(t)))
	})
}
