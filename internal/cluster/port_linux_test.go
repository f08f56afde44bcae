//go:build namespaces

package cluster_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/internal/cluster"
	"github.com/graphtrain/graphtrain/internal/cluster/divert"
)

// tcpPorts lists what listens in this process's network namespace, from the kernel's own tables.
func tcpPorts() (ports []uint64, err error) {
	const listening = 10
	proc, err := procfs.NewFS("/proc/self")
	if err != nil {
		return nil, err
	}
	v4, err := proc.NetTCP() //nolint:staticcheck // netlink would be a module more, for one test
	v6, _ := proc.NetTCP6()  //nolint:staticcheck // likewise; a kernel may have no IPv6
	for _, socket := range slices.Concat(v4, v6) {
		if socket.St == listening {
			ports = append(ports, socket.LocalPort)
		}
	}
	return ports, err
}

// callWithoutSecret opens gRPC to the next worker, and returns all that comes back before that hangs up.
func callWithoutSecret(dial func(network, address string) (net.Conn, error), rank int) ([]byte, error) {
	conn, err := dial("tcp", hostOf(1-rank)+":2222")
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	// HTTP/2's preface and empty settings, which a gRPC server answers with its own settings.
	if _, err := io.WriteString(conn, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00"); err != nil {
		return nil, err
	}
	return io.ReadAll(conn)
}

// reportExposure prints what can be seen of a running worker, and then shows that the job goes on.
func reportExposure() error {
	listed, listErr := os.ReadFile("/proc/self/environ")
	fmt.Println("secret in the process list", strings.Contains(string(listed), secret[:8]))
	g, err := cluster.Join()
	if err != nil {
		return err
	}
	inherited, childErr := exec.Command("env").Output()
	fmt.Println("secret in a child", strings.Contains(string(inherited), secret[:8]))
	ports, portsErr := tcpPorts()
	fmt.Println("ports", ports)
	plain, plainErr := callWithoutSecret(net.Dial, g.Rank())
	encrypted, tlsErr := callWithoutSecret(func(network, address string) (net.Conn, error) {
		return tls.Dial(network, address, &tls.Config{InsecureSkipVerify: true})
	}, g.Rank())
	fmt.Printf("answers %q %q\n", plain, strings.Trim(string(encrypted), "\x00"))
	sum := []float64{1}
	err = g.Sum(sum)
	fmt.Println("sum", sum)
	return errors.Join(listErr, childErr, portsErr, plainErr, tlsErr, err, g.Close())
}

func TestAWorkerShowsNothingToThoseWithoutTheSecret(t *testing.T) {
	t.Parallel()
	temporary := filepath.Join(t.TempDir(), strings.Repeat("longer than a socket's address ", 4))
	require.NoError(t, os.Mkdir(temporary, 0o700))
	for _, w := range startJob(t, 2, task{Program: "exposure"}, "TMPDIR="+temporary) {
		w.exits(0)
		assert.Equal(t, []string{"in the process list false", "in a child false"}, w.said("secret"))
		assert.Equal(t, []string{"[2222]"}, w.said("ports"))
		assert.Equal(t, []string{`"" ""`}, w.said("answers"))
		assert.Equal(t, []string{"[2]"}, w.said("sum"))
	}
	left, err := os.ReadDir(temporary)
	require.NoError(t, err)
	assert.Empty(t, left)
}

// startUndivertedServers listens as a library would that makes its own system calls, as Go does.
func startUndivertedServers() error {
	var server net.Listener
	_, err := divert.Start(0, 2, func(addresses []string) (err error) {
		_, port, _ := net.SplitHostPort(addresses[0])
		server, err = net.Listen("tcp", ":"+port)
		return err
	})
	ports, portsErr := tcpPorts()
	fmt.Println("refused", ports, err)
	return errors.Join(portsErr, server.Close())
}

func TestAServerThatOpensATCPPortIsRefusedAndShut(t *testing.T) {
	t.Parallel()
	w := newNetwork(t, 2).start(0, task{Program: "undiverted"})
	w.exits(0)
	assert.Regexp(t, `^\[\[\] this build of TensorFlow does not keep to the private socket`, w.said("refused"))
}

func TestWorkersWithoutAGoodSecretDoNotStart(t *testing.T) {
	t.Parallel()
	for _, task := range []task{runs(runSpec{Dir: "run", Epochs: 1}), {Args: []string{"--data", "not read yet.csv"}}} {
		for _, value := range []string{"", "hunter2"} {
			w := newNetwork(t, 2).start(0, task, "GRAPHTRAIN_SECRET="+value)
			assert.Regexp(t, "`openssl rand -hex 32`, and set GRAPHTRAIN_SECRET", w.exits(1))
			assert.NotContains(t, w.exits(1), "hunter2")
		}
	}
}

func TestWorkersWithDifferentSecretsBothSaySo(t *testing.T) {
	t.Parallel()
	n, spec := newNetwork(t, 2), runs(runSpec{Dir: "run", Epochs: 1})
	chief, other := n.start(0, spec), n.start(1, spec, "GRAPHTRAIN_SECRET=0"+secret)
	assert.Contains(t, chief.exits(1), "worker 0 (10.0.0.2:2222) does not have this worker's secret")
	assert.Contains(t, other.exits(1), "chief 0 (10.0.0.1:2222) does not have this worker's secret")
	assert.NoDirExists(t, filepath.Join(chief.dir, "run"))
}

func TestTheTrainCommandIgnoresProxiesAndKeepsTheSecretToItself(t *testing.T) {
	t.Parallel()
	env := []string{"GRAPHTRAIN_JOIN_TIMEOUT=" + (patience - 10*time.Second).String(), "TF_GRPC_DEFAULT_OPTIONS=grpc.max_metadata_size=16384"}
	for _, name := range []string{"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "grpc_proxy"} {
		env = append(env, name+"=http://127.0.0.1:3128") // nothing listens there
	}
	command := task{Args: strings.Fields("--model mlp --hidden 8 --max-steps 3 --threads 1 --device cpu --logdir run --verbose")}
	workers := startJob(t, 2, command, append(env, "no_proxy=", "NO_PROXY=")...)
	for _, w := range workers {
		assert.NotContains(t, w.exits(0)+strings.Join(w.lines, "\n"), secret[:8])
	}
	run := os.DirFS(filepath.Join(workers[0].dir, "run"))
	require.NoError(t, fs.WalkDir(run, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(run, path)
		assert.False(t, strings.Contains(string(content), secret[:8]), path)
		return err
	}))
}
