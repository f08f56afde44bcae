package machine

import (
	"math"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"golang.org/x/sys/unix"
)

// memoryLimit returns the most bytes that this process could hold, swap included, and words for what sets that limit.
func memoryLimit() (limit float64, source string) {
	limit = math.Inf(1)
	var system unix.Sysinfo_t
	if unix.Sysinfo(&system) != nil {
		return limit, ""
	}
	swap := float64(system.Totalswap) * float64(system.Unit)
	limit, source = float64(system.Totalram)*float64(system.Unit)+swap, "this machine has"
	if group, err := memlimit.FromCgroup(); err == nil && float64(group)+swap < limit {
		limit, source = float64(group)+swap, "this container or job is limited to"
	}
	var addresses unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_AS, &addresses) == nil && float64(addresses.Cur) < limit {
		limit, source = float64(addresses.Cur), "ulimit -v allows"
	}
	return limit, source
}
