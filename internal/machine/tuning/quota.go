package tuning

import (
	"fmt"
	"io/fs"
	"math"
	"path"
	"slices"
	"strings"
)

// quotaCores returns the tightest CPU quota of the process's control group and its ancestors, rounded up
// to whole cores. Without one it returns math.MaxInt.
func quotaCores(root fs.FS) int {
	read := func(name string) string {
		content, _ := fs.ReadFile(root, name) // a missing file sets no limit
		return strings.TrimSpace(string(content))
	}
	cores := math.MaxInt
	for line := range strings.Lines(read("proc/self/cgroup")) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 {
			continue
		}
		unified := fields[1] == ""
		if !unified && !slices.Contains(strings.Split(fields[1], ","), "cpu") {
			continue
		}
		for group := path.Join("/", fields[2]); ; group = path.Dir(group) {
			limit := read(path.Join("sys/fs/cgroup", group, "cpu.max"))
			if dir := path.Join("sys/fs/cgroup/cpu", group); !unified {
				limit = read(dir+"/cpu.cfs_quota_us") + " " + read(dir+"/cpu.cfs_period_us")
			}
			var quota, period int
			if _, err := fmt.Sscan(limit, &quota, &period); err == nil && quota > 0 && period > 0 {
				cores = min(cores, (quota+period-1)/period)
			}
			if group == "/" {
				break
			}
		}
	}
	return cores
}
