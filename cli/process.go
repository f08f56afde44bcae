package cli

import (
	"fmt"
	"os"
	"runtime"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

var initialised = time.Now()

// sinceProcessStart returns seconds. Where Linux says when the process started, it includes loading the program.
func sinceProcessStart() float64 {
	sinceInit := time.Since(initialised).Seconds()
	// A longer wait was not ours: a shell did other things before it became this program.
	const longestLoad = 1
	if age := processAge(); age > sinceInit && age < sinceInit+longestLoad {
		return age
	}
	return sinceInit
}

// processAge is in seconds, to a hundredth, or 0 if it is not known.
func processAge() float64 {
	const ticksPerSecond = 100
	// procfs reads no uptime, and its StartTime rounds the time of boot to a second: that was 0.59 s off, for a load of 0.04.
	uptime, _ := os.ReadFile("/proc/uptime")
	self, err := procfs.Self()
	var now float64
	if _, unread := fmt.Sscan(string(uptime), &now); err != nil || unread != nil {
		return 0
	}
	stat, err := self.Stat()
	if err != nil {
		return 0
	}
	return now - float64(stat.Starttime)/ticksPerSecond
}

// residentMB returns the resident memory now and at its peak. Without /proc, both are the peak by getrusage,
// which also counts that of the process that started this one.
func residentMB() (now, peak float64) {
	if self, err := procfs.Self(); err == nil {
		if status, err := self.NewStatus(); err == nil {
			return float64(status.VmRSS) / 1e6, float64(status.VmHWM) / 1e6
		}
	}
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only on wrong arguments
	if peak = float64(usage.Maxrss) / 1e6; runtime.GOOS != "darwin" {
		peak *= 1024
	}
	return peak, peak
}
