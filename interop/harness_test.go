//go:build interop

// Package interop checks graphtrain against Python TensorFlow and the real TensorBoard. Run it with "make interop".
package interop

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const patience = 3 * time.Minute

// pythonCommand prepares a run of the interpreter that has TensorFlow and TensorBoard.
func pythonCommand(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	python := os.Getenv("GRAPHTRAIN_PYTHON")
	require.NotEmpty(t, python, `run "make interop", or set GRAPHTRAIN_PYTHON to a Python that has TensorFlow and TensorBoard`)
	cmd := exec.Command(python, args...)
	cmd.Env = append(os.Environ(), "TF_CPP_MIN_LOG_LEVEL=2", "PYTHONUNBUFFERED=1", "PYTHONDONTWRITEBYTECODE=1")
	return cmd
}

// runPython runs a script, named relative to this directory, and returns its standard output.
func runPython(t *testing.T, script string, args ...string) []byte {
	t.Helper()
	cmd := pythonCommand(t, append([]string{script}, args...)...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%s:\n%s", script, &stderr)
	return out
}

// runPythonJSON runs a script that prints JSON, and decodes that into result.
func runPythonJSON(t *testing.T, result any, script string, args ...string) {
	t.Helper()
	out := runPython(t, script, args...)
	require.NoError(t, json.Unmarshal(out, result), "%s printed:\n%s", script, out)
}

// loader is one of TensorBoard's two readers of event files, which differ in their rules for restarts.
type loader string

const (
	pythonLoader loader = "python"
	rustLoader   loader = "rust"
)

// inBothLoaders runs check as a subtest for each loader. A start costs seconds, so check much in one.
func inBothLoaders(t *testing.T, logdir string, check func(t *testing.T, board *tensorBoard)) {
	t.Helper()
	for _, l := range []loader{pythonLoader, rustLoader} {
		t.Run(string(l), func(t *testing.T) { check(t, startTensorBoard(t, logdir, l)) })
	}
}

// tensorBoard is a running server.
type tensorBoard struct {
	URL string // with no final slash
}

var boardAddress = regexp.MustCompile(`TensorBoard \S+ at (http://127\.0\.0\.1:\d+)`)

// startTensorBoard serves logdir on loopback until the test ends. It keeps every scalar, and looks for new events
// every second. It returns before all is loaded, so wrap the first assertions in eventually.
func startTensorBoard(t *testing.T, logdir string, l loader) *tensorBoard {
	t.Helper()
	cmd := pythonCommand(t, "-m", "tensorboard.main", "--logdir", logdir, "--host", "127.0.0.1", "--port", "0",
		fmt.Sprintf("--load_fast=%t", l == rustLoader), "--reload_interval", "1", "--samples_per_plugin", "scalars=1000000")
	cmd.Env = append(cmd.Env, "TMPDIR="+t.TempDir()) // a killed server leaves files there
	log, err := os.Create(filepath.Join(t.TempDir(), "tensorboard.log"))
	require.NoError(t, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // the Rust loader is a child process
	require.NoError(t, cmd.Start())
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		<-exited
		if output, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("TensorBoard printed:\n%s", output)
		}
	})
	for deadline := time.After(patience); ; {
		output, err := os.ReadFile(log.Name())
		require.NoError(t, err)
		if match := boardAddress.FindSubmatch(output); match != nil {
			return &tensorBoard{URL: string(match[1])}
		}
		select {
		case <-exited:
			t.Fatal("TensorBoard exited")
		case <-deadline:
			t.Fatal("TensorBoard did not start")
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// eventually repeats check until it passes, for as long as TensorBoard may need to load.
func eventually(t *testing.T, check func(c *assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, 30*time.Second, 200*time.Millisecond)
}

// get fetches a path such as "/data/runs". Its query is given as names and values in turn.
func (b *tensorBoard) get(t require.TestingT, path string, query ...string) []byte {
	values := url.Values{}
	for i := 0; i < len(query); i += 2 {
		values.Add(query[i], query[i+1])
	}
	client := http.Client{Timeout: patience}
	response, err := client.Get(b.URL + path + "?" + values.Encode())
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, response.StatusCode, "%s %v: %s", path, query, body)
	return body
}

// getJSON is get, with the answer decoded into result.
func (b *tensorBoard) getJSON(t require.TestingT, result any, path string, query ...string) {
	body := b.get(t, path, query...)
	require.NoError(t, json.Unmarshal(body, result), "%s: %s", path, body)
}

// scalars returns a curve of finite values, as the Scalars tab gets it.
func (b *tensorBoard) scalars(t require.TestingT, run, tag string) (steps []int64, values []float32) {
	var points [][3]float64
	b.getJSON(t, &points, "/data/plugin/scalars/scalars", "run", run, "tag", tag)
	for _, p := range points {
		steps, values = append(steps, int64(p[1])), append(values, float32(p[2]))
	}
	return steps, values
}
