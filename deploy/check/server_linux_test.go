package check

import (
	"bufio"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheCPUImageServes(t *testing.T) {
	const token = "0123456789abcdef"
	im := buildImage(t, cpuFile)
	require.NoError(t, os.CopyFS(im.path("/data"), os.DirFS(checkout+"testdata/runs/text-1/export")))
	c := container{Args: lastCommand[*instructions.CmdCommand](t, im.stages).CmdLine}
	assert.Contains(t, im.run(t, 2, c), "Set GRAPHTRAIN_TOKEN")
	assert.NotContains(t, host(t, "readelf", "-SW", im.path("/opt/libtensorflow/current/lib/libtensorflow.so")), ".symtab")

	c.Env = []variable{{Name: "GRAPHTRAIN_TOKEN", Value: token}}
	server := im.command(t, c)
	log, err := server.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, server.Start())
	lines := bufio.NewScanner(log)
	for lines.Scan() && !strings.HasPrefix(lines.Text(), "POST to") {
		t.Log(lines.Text())
	}
	inItsNetwork := func(words ...string) string {
		return host(t, append([]string{"nsenter", "--net", "--target", strconv.Itoa(server.Process.Pid)}, words...)...)
	}
	inItsNetwork("ip", "link", "set", "lo", "up")
	call := func(path string, more ...string) string {
		return inItsNetwork(append([]string{"curl", "-sS", "--noproxy", "*", "http://127.0.0.1:8501" + path}, more...)...)
	}
	const predict, body = "/v1/models/model:predict", `{"instances": ["my card"]}`
	assert.JSONEq(t, `{"status": "ok"}`, call("/healthz"))
	assert.Contains(t, call(predict, "-d", body), "needs its token")
	assert.Contains(t, call(predict, "-d", body, "-H", "Authorization: Bearer "+token), `{"predictions":[{"input":"instance 1","class":`)
	require.NoError(t, server.Process.Signal(syscall.SIGTERM))
	assert.NoError(t, server.Wait())
}
