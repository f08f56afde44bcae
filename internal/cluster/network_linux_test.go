//go:build namespaces

package cluster_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A worker listens on every interface, so no test starts one on the machine's own network.
// The tests run in a network namespace that holds only bridges, and each worker in another, wired to one of them.

const (
	isolatedVar = "CLUSTER_TEST_ISOLATED"
	taskVar     = "CLUSTER_TEST_TASK"
	secret      = "5f1c0be7a94d38266e07cb41d9f3a8527b60e4c1d2a9f8735c4e1b0a69d7f238"
	// patience bounds every wait, so that a hang is a failure with the worker's output.
	patience = 60 * time.Second
)

var errNotIsolated error

func TestMain(m *testing.M) {
	if encoded := os.Getenv(taskVar); encoded != "" {
		os.Exit(workerMain(encoded))
	}
	if os.Getenv(isolatedVar) == "" {
		var status int
		if status, errNotIsolated = rerunIsolated(); errNotIsolated == nil {
			os.Exit(status)
		}
	} else if err := exec.Command("ip", "link", "set", "lo", "up").Run(); err != nil {
		errNotIsolated = err
	}
	os.Exit(m.Run())
}

// rerunIsolated needs root or, failing that, a user namespace in which this user is root.
func rerunIsolated() (status int, err error) {
	runtime.LockOSThread() // Pdeathsig follows the thread
	for _, attr := range []*syscall.SysProcAttr{{Cloneflags: syscall.CLONE_NEWNET}, {
		Cloneflags:  syscall.CLONE_NEWNET | syscall.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}} {
		attr.Pdeathsig = syscall.SIGKILL
		cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
		cmd.Env = append(os.Environ(), isolatedVar+"=1", "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin")
		cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = os.Stdout, os.Stderr, attr
		if err = cmd.Start(); err == nil {
			_ = cmd.Wait()
			return cmd.ProcessState.ExitCode(), nil
		}
	}
	return 0, err
}

const isolationFix = "these tests need iproute2 and network namespaces: run them as root (in Docker, with --privileged), " +
	"or allow user namespaces (on Ubuntu, sysctl kernel.apparmor_restrict_unprivileged_userns=0)"

func ip(t testing.TB, format string, args ...any) {
	t.Helper()
	require.NoError(t, errNotIsolated, isolationFix)
	out, err := exec.Command("ip", strings.Fields(fmt.Sprintf(format, args...))...).CombinedOutput()
	require.NoError(t, err, "%s%s", out, isolationFix)
}

var interfaces atomic.Int32

func interfaceName() string { return fmt.Sprint("net", interfaces.Add(1)) }

// network is a bridge for one start of a job: a chief, and size-1 workers.
type network struct {
	t      testing.TB
	bridge string
	size   int
}

func newNetwork(t testing.TB, size int) network {
	n := network{t, interfaceName(), size}
	ip(t, "link add %s up type bridge", n.bridge)
	return n
}

func hostOf(rank int) string { return fmt.Sprint("10.0.0.", rank+1) }

// config is TF_CONFIG as Kubeflow writes it.
func (n network) config(rank int) string {
	var addresses []string
	for i := range n.size {
		addresses = append(addresses, hostOf(i)+":2222")
	}
	task := map[string]any{"type": "chief", "index": 0}
	if rank > 0 {
		task = map[string]any{"type": "worker", "index": rank - 1}
	}
	text, err := json.Marshal(map[string]any{
		"cluster": map[string]any{"chief": addresses[:1], "worker": addresses[1:]}, "task": task, "environment": "cloud",
	})
	require.NoError(n.t, err)
	return string(text)
}

// worker is a process in a network namespace of its own.
type worker struct {
	t    testing.TB
	cmd  *exec.Cmd
	link string
	// dir is its working directory, which starts empty.
	dir    string
	stderr bytes.Buffer
	ended  chan struct{}

	mu    sync.Mutex
	lines []string
}

func (n network) start(rank int, task task, env ...string) *worker {
	t := n.t
	encoded, err := json.Marshal(task)
	require.NoError(t, err)
	self, err := os.Executable()
	require.NoError(t, err)
	const script = `read wired && ip link set lo up && ip address add "$1/24" dev eth0 && ip link set eth0 up && exec "$2"`
	w := &worker{t: t, link: interfaceName(), dir: t.TempDir(), ended: make(chan struct{})}
	w.cmd = exec.Command("sh", "-c", script, "sh", hostOf(rank), self)
	w.cmd.Env = append(append(os.Environ(), taskVar+"="+string(encoded), "TF_CONFIG="+n.config(rank), "GRAPHTRAIN_SECRET="+secret), env...)
	w.cmd.Dir, w.cmd.Stderr = w.dir, &w.stderr
	w.cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	stdin, inErr := w.cmd.StdinPipe()
	stdout, outErr := w.cmd.StdoutPipe()
	require.NoError(t, errors.Join(inErr, outErr))
	require.NoError(t, w.cmd.Start())
	go func() {
		defer close(w.ended)
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			w.mu.Lock()
			w.lines = append(w.lines, lines.Text())
			w.mu.Unlock()
		}
		_ = w.cmd.Wait()
	}()
	t.Cleanup(w.kill)
	ip(t, "link add %s up master %s type veth peer name eth0 netns %d", w.link, n.bridge, w.cmd.Process.Pid)
	_, err = fmt.Fprintln(stdin)
	require.NoError(t, err)
	return w
}

// startJob starts every worker on the same task.
func startJob(t testing.TB, size int, task task, env ...string) []*worker {
	n, workers := newNetwork(t, size), make([]*worker, size)
	for rank := range workers {
		workers[rank] = n.start(rank, task, env...)
	}
	return workers
}

func (w *worker) kill() {
	_ = w.cmd.Process.Kill()
	<-w.ended
}

// cut drops the worker's packets in silence, as a broken switch does: its own link stays up.
func (w *worker) cut() { ip(w.t, "link set %s nomaster", w.link) }

// exits waits for the worker to end with a status, and returns its standard error.
func (w *worker) exits(status int) string {
	w.t.Helper()
	select {
	case <-w.ended:
	case <-time.After(patience):
		w.kill()
	}
	require.Equal(w.t, status, w.cmd.ProcessState.ExitCode(), w.stderr.String())
	return w.stderr.String()
}

// said returns the rest of each line so far that starts with a word.
func (w *worker) said(word string) (rests []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, line := range w.lines {
		if rest, ok := strings.CutPrefix(line, word+" "); ok {
			rests = append(rests, rest)
		}
	}
	return rests
}

// await polls for a condition while the worker runs.
func (w *worker) await(condition func() bool) {
	w.t.Helper()
	for deadline := time.After(patience); !condition(); {
		select {
		case <-time.After(5 * time.Millisecond):
			continue
		case <-deadline:
			w.kill()
		case <-w.ended:
		}
		require.FailNow(w.t, "the worker did not get far enough", w.stderr.String())
	}
}
