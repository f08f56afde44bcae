package check

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (im *image) run(t *testing.T, status int, c container, args ...string) string {
	t.Helper()
	cmd := im.command(t, c, args...)
	output, err := cmd.CombinedOutput()
	require.Equal(t, status, cmd.ProcessState.ExitCode(), "%v: %v\n%s", cmd.Args, err, output)
	return string(output)
}

// steps returns the steps that have a training loss so far.
func (im *image) steps(t *testing.T, logdir string) (steps []string) {
	output, _ := im.command(t, container{}, "scalars", logdir, "--run", "train", "--tag", "loss", "--format", "csv").Output()
	for line := range strings.Lines(string(output)) {
		if fields := strings.Split(line, ","); fields[0] == "train" {
			steps = append(steps, fields[2])
		}
	}
	return steps
}

func (im *image) awaitStep(t *testing.T, logdir string) {
	for deadline := time.Now().Add(time.Minute); len(im.steps(t, logdir)) == 0 && time.Now().Before(deadline); {
		time.Sleep(100 * time.Millisecond)
	}
}

func countTo(n int) (steps []string) {
	for step := range n {
		steps = append(steps, strconv.Itoa(step+1))
	}
	return steps
}

func TestImage(t *testing.T) {
	im := buildImage(t, gpuFile)
	require.NoError(t, os.CopyFS(im.path("/usr/share/datasets/fashion-mnist"), os.DirFS("/usr/share/datasets/fashion-mnist")))

	t.Run("only the driver is missing", func(t *testing.T) {
		output := im.run(t, 0, container{}, "doctor")
		assert.Regexp(t, `cuda +complete: .* from /opt/libtensorflow/\S+\ngpu +none: only the NVIDIA driver`, output)
		assert.Regexp(t, "^library", output, "TensorFlow's log is quiet")
		pythons, err := filepath.Glob(im.path("/usr/bin/python*"))
		require.NoError(t, err)
		assert.Empty(t, pythons)
	})

	check := lastCommand[*instructions.RunCommand](t, im.stages)
	t.Run("the build fails with the CPU's library", func(t *testing.T) {
		library := regexp.MustCompile(`library +(.+)/lib/`).FindStringSubmatch(host(t, "bin/train", "doctor"))
		require.NotNil(t, library)
		host(t, "cp", "-al", library[1]+"/.", im.path("/opt/cpu"))
		output, err := im.buildStep(t, check, "GRAPHTRAIN_LIBTENSORFLOW=/opt/cpu/lib/libtensorflow.so").CombinedOutput()
		assert.Error(t, err)
		assert.Contains(t, string(output), "built for the CPU only")
	})

	t.Run("a missing CUDA library is named", func(t *testing.T) {
		file := im.path("/opt/libtensorflow/current/nvidia/cuda/lib/libcusolver.so.11")
		require.NoError(t, os.Rename(file, file+".away"))
		defer func() { require.NoError(t, os.Rename(file+".away", file)) }()
		output, err := im.buildStep(t, check).CombinedOutput()
		assert.Error(t, err)
		assert.Contains(t, string(output), "libcusolver.so.11 is missing")
		assert.Contains(t, im.run(t, 1, container{}, "--device", "gpu"), "CUDA lacks libcusolver.so.11;")
	})

	t.Run("pretrained models are sought on the volume", func(t *testing.T) {
		model, commit := im.path("/runs/.cache/huggingface/hub/models--some--model"), strings.Repeat("a", 40)
		require.NoError(t, os.MkdirAll(model+"/snapshots/"+commit, 0o755))
		defer os.RemoveAll(im.path("/runs/.cache"))
		require.NoError(t, os.WriteFile(model+"/snapshots/"+commit+"/config.json", []byte(`{"model_type": "from_the_volume"}`), 0o644))
		withHome := container{Env: []variable{{Name: "HOME", Value: "/root"}}}
		assert.Contains(t, im.run(t, 1, withHome, "--pretrained", "some/model@"+commit), "from_the_volume")
	})

	t.Run("a crash is not wrong usage", func(t *testing.T) {
		cmd := im.command(t, container{}, "--model", "mlp", "--epochs", "1000", "--logdir", "/runs/crash")
		require.NoError(t, cmd.Start())
		im.awaitStep(t, "/runs/crash")
		require.NoError(t, cmd.Process.Signal(syscall.SIGABRT))
		assert.EqualError(t, cmd.Wait(), "exit status 134")
	})

	t.Run("default command", func(t *testing.T) {
		c := container{Args: lastCommand[*instructions.CmdCommand](t, im.stages).CmdLine}
		assert.Contains(t, im.run(t, 1, c), "only the NVIDIA driver", "no quiet fall back to the CPU")
		im.run(t, 0, c, "--device", "cpu", "--max-steps", "5")
		runs, err := filepath.Glob(im.path("/runs/resnet-*"))
		require.NoError(t, err)
		require.Len(t, runs, 1)
		assert.Equal(t, countTo(5), im.steps(t, "/runs/"+filepath.Base(runs[0])))
	})

	// With no network, `--data fashion-mnist` reads Debian's dataset-fashion-mnist.
	t.Run("the workers' settings", func(t *testing.T) {
		c := asWorker(t, 1, "9d41c7e02b6f85a3d0e7194c6b28fa53\n")
		c.Env = append(c.Env, variable{Name: "GRAPHTRAIN_JOIN_TIMEOUT", Value: "1s"})
		assert.Regexp(t, `worker 0 \S+ did not join`, im.run(t, 1, c, "--device", "cpu"), "it gets as far as waiting for the other")
		c.Env = append(c.Env, variable{Name: "TF_CONFIG"})
		im.run(t, 0, c, "--device", "cpu", "--max-steps", "1")
		assert.Equal(t, countTo(1), im.steps(t, c.logdir(t)))
	})

	t.Run("Job resumes after SIGTERM", func(t *testing.T) {
		c := readPods(t)["Job"].Spec.Containers[0]
		first := im.command(t, c, "--device", "cpu")
		var log strings.Builder
		first.Stdout, first.Stderr = &log, &log
		require.NoError(t, first.Start())
		im.awaitStep(t, c.logdir(t))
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
