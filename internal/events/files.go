package events

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	fileVersion = "brain.Event:2"
	filePrefix  = "events.out.tfevents."
)

var (
	usualFileName = regexp.MustCompile(`^events\.out\.tfevents\.(\d{10})`)
	unsafeInAName = regexp.MustCompile(`[^A-Za-z0-9_-]`)
)

// createLastFile creates an event file that sorts after all others in dir, because TensorBoard loads files in
// name order and its Python loader never goes back.
func createLastFile(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	last := ""
	for _, entry := range entries {
		if strings.Contains(entry.Name(), "tfevents") {
			last = max(last, entry.Name())
		}
	}
	path := filepath.Join(dir, nameAfter(last, time.Now().Unix()))
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
}

// nameAfter returns a file name that sorts after last, even if that was written in this second or by a host
// whose clock is ahead.
func nameAfter(last string, seconds int64) string {
	if match := usualFileName.FindStringSubmatch(last); match != nil {
		lastSeconds, _ := strconv.ParseInt(match[1], 10, 64) // ten digits always fit
		seconds = max(seconds, lastSeconds+1)
	}
	host, err := os.Hostname()
	if err != nil {
		host = "unknown"
	}
	name := fmt.Sprintf("%s%010d.%s.%d.0", filePrefix, seconds, unsafeInAName.ReplaceAllString(host, "-"), os.Getpid())
	if name <= last {
		return last + ".1"
	}
	return name
}
