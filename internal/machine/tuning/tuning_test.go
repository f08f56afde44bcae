package tuning

import (
	"math"
	"runtime"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
)

func TestQuotaCores(t *testing.T) {
	const groups, top = "proc/self/cgroup", "sys/fs/cgroup/"
	for name, c := range map[string]struct {
		files map[string]string
		want  int
	}{
		"no control groups": {nil, math.MaxInt},
		"no quota":          {map[string]string{groups: "0::/\n", top + "cpu.max": "max 100000\n"}, math.MaxInt},
		"half a core":       {map[string]string{groups: "0::/\n", top + "cpu.max": "50000 100000\n"}, 1},
		"rounded up":        {map[string]string{groups: "0::/\n", top + "cpu.max": "250000 100000\n"}, 3},
		"a tighter parent": {map[string]string{
			groups: "0::/pod/app\n", top + "pod/cpu.max": "200000 100000\n", top + "pod/app/cpu.max": "800000 100000\n",
		}, 2},
		"version 1, with the host's path": {map[string]string{
			groups:                       "3:cpuset:/\n2:cpu,cpuacct:/docker/1f\n0::/\n",
			top + "cpu/cpu.cfs_quota_us": "400000\n", top + "cpu/cpu.cfs_period_us": "100000\n",
		}, 4},
		"version 1 without a quota": {map[string]string{
			groups: "1:cpu:/\n", top + "cpu/cpu.cfs_quota_us": "-1\n", top + "cpu/cpu.cfs_period_us": "100000\n",
		}, math.MaxInt},
	} {
		root := fstest.MapFS{}
		for file, content := range c.files {
			root[file] = &fstest.MapFile{Data: []byte(content)}
		}
		assert.Equal(t, c.want, quotaCores(root), name)
	}
}

func TestThreads(t *testing.T) {
	assert.Equal(t, 37, Threads(37))
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	assert.Equal(t, 1, Threads(0))
	runtime.GOMAXPROCS(runtime.NumCPU() + 3)
	assert.LessOrEqual(t, Threads(0), runtime.NumCPU())
}
