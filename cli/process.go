package cli

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"
	"time"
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
	stat, _ := os.ReadFile("/proc/self/stat")
	uptime, _ := os.ReadFile("/proc/uptime")
	const startTimeField, ticksPerSecond = 19, 100 // counted from after the program's name
	after := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if len(after) <= startTimeField {
		return 0
	}
	var started, now float64
	if _, err := fmt.Sscan(after[startTimeField]+" "+string(uptime), &started, &now); err != nil {
		return 0
	}
	return now - started/ticksPerSecond
}

// memoryMB is the resident memory now or, where the system does not say, at its peak.
func memoryMB() float64 { return residentMB("VmRSS:") }

func peakMemoryMB() float64 { return residentMB("VmHWM:") }

// residentMB prefers /proc, since getrusage also counts the peak of the process that started this one.
func residentMB(field string) float64 {
	const kib = 1024
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), field)
	var size float64
	if _, err := fmt.Sscan(rest, &size); err == nil {
		return size * kib / 1e6
	}
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only on wrong arguments
	if runtime.GOOS == "darwin" {
		return float64(usage.Maxrss) / 1e6
	}
	return float64(usage.Maxrss) * kib / 1e6
}
