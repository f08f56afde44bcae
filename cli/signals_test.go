package cli

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// trainingProcess is the program mine, with both of its outputs as one JSON log.
type trainingProcess struct {
	t    *testing.T
	cmd  *exec.Cmd
	pipe *os.File
	log  *bufio.Scanner
}

func tablesDir(t *testing.T) string {
	t.Parallel()
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "small.csv"), twoClassTable(8), 0o666))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "large.csv"), twoClassTable(10000), 0o666))
	return dir
}

func startTraining(t *testing.T, dir string, args ...string) *trainingProcess {
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), "mine", append(args, "--log-format", "json")...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, writer, writer
	require.NoError(t, cmd.Start())
	require.NoError(t, writer.Close())
	require.NoError(t, reader.SetDeadline(time.Now().Add(2*time.Minute)))
	t.Cleanup(func() { _, _ = cmd.Wait(), reader.Close() })
	return &trainingProcess{t, cmd, reader, bufio.NewScanner(reader)}
}

// await returns the next event of a kind. Every line before it must be JSON too.
func (p *trainingProcess) await(event string) (line fields) {
	p.t.Helper()
	for line["event"] != event {
		require.True(p.t, p.log.Scan(), "no %q event; the last was %v", event, line)
		line = nil
		require.NoError(p.t, json.Unmarshal(p.log.Bytes(), &line), p.log.Text())
	}
	return line
}

func (p *trainingProcess) signal(s syscall.Signal) { require.NoError(p.t, p.cmd.Process.Signal(s)) }

func (p *trainingProcess) status() int {
	_ = p.cmd.Wait() // the status says it all
	return p.cmd.ProcessState.ExitCode()
}

func TestASignalStopsTrainingWhereItResumes(t *testing.T) {
	dir := tablesDir(t)
	args := []string{"--data", "large.csv", "--epochs", "1000", "--profile", "3"}
	first := startTraining(t, dir, args...)
	logdir, _ := first.await("start")["logdir"].(string)
	first.await("profile")
	args = append(args, "--logdir", logdir)

	second := startTraining(t, dir, args...)
	assert.Regexp(t, "another process|in use", second.await("error")["message"])
	assert.Equal(t, exitFailed, second.status())

	first.signal(syscall.SIGINT)
	first.await("stopping")
	stopped := first.await("stopped")
	assert.Regexp(t, `To resume:\n  \S*mine --data large.csv .* --logdir `+logdir+`$`, stopped["message"])
	assert.Equal(t, 130, first.status())

	// As with Ctrl-C on `train | tee`, the reader is gone before the checkpoint.
	third := startTraining(t, dir, args...)
	assert.Equal(t, stopped["step"], third.await("start")["step"])
	require.NoError(t, third.pipe.Close())
	third.signal(syscall.SIGTERM)
	assert.Equal(t, 143, third.status())
}

func TestASignalDuringEvaluationLeavesItForTheNextStart(t *testing.T) {
	dir := tablesDir(t)
	args := []string{"--data", "small.csv", "--eval-data", "large.csv", "--epochs", "1", "--logdir", "run", "--profile", "4"}
	p := startTraining(t, dir, args...)
	p.await("profile") // of the epoch's last step
	p.signal(syscall.SIGTERM)
	assert.EqualValues(t, 4, p.await("stopped")["step"])
	assert.Equal(t, 143, p.status())

	p = startTraining(t, dir, args...)
	assert.Contains(t, p.await("epoch")["eval"], "accuracy")
	result := p.await("result")
	assert.EqualValues(t, 4, result["step"])
	assert.Equal(t, true, result["finished"])
	assert.Zero(t, p.status())
}

func TestASecondSignalExitsAtOnce(t *testing.T) {
	p := startTraining(t, tablesDir(t), "--model", "stuck", "--data", "small.csv")
	p.await("stuck")
	p.signal(syscall.SIGINT)
	go func() { // until one is late enough not to count as an echo
		for time.Sleep(signalEcho); p.cmd.Process.Signal(syscall.SIGTERM) == nil; {
			time.Sleep(signalEcho)
		}
	}()
	assert.Equal(t, 143, p.status())
}
