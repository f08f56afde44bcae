//go:build namespaces

package engine_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/engine"
)

// TestFullDisk fills a small file system at different points of a run, in a mount namespace of its own.
func TestFullDisk(t *testing.T) {
	disk := os.Getenv(childDir)
	if disk == "" {
		cmd := childTest(t, t.TempDir())
		cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
		if os.Geteuid() != 0 {
			cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER
			cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
			cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
		}
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "this test needs root or unprivileged user namespaces\n%s", output)
		return
	}
	want := trainedStripes(t)
	require.NoError(t, syscall.Mount("tmpfs", disk, "tmpfs", 0, ""))
	resize := func(pages uint64) {
		require.NoError(t, syscall.Mount("tmpfs", disk, "tmpfs", syscall.MS_REMOUNT, fmt.Sprintf("nr_blocks=%d", pages)))
	}
	config := frequentlySaved(filepath.Join(disk, "run"))
	var failures []string
	// The disk has spare pages left at the given step. Step 0 is before the run is opened.
	for _, full := range []struct{ step, spare int }{{0, 1}, {0, 6}, {0, 30}, {8, 0}, {8, 2}, {13, 0}, {13, 3}, {20, 6}} {
		require.NoError(t, os.RemoveAll(config.Dir))
		fill := func(step int) {
			var usage syscall.Statfs_t
			require.NoError(t, syscall.Statfs(disk, &usage))
			if step == full.step {
				resize(usage.Blocks - usage.Bfree + uint64(full.spare))
			}
		}
		fill(0)
		config.OnStep = func(_ *engine.Run, result engine.StepResult) error { fill(result.Step); return nil }
		err := engine.Train(t.Context(), stripesModel, config)
		require.Error(t, err, "%+v", full)
		require.Regexp(t, `(?is)`+regexp.QuoteMeta(config.Dir)+`.*no space left on device.*make room`, err.Error())
		failures = append(failures, err.Error())
		if full.step > 0 {
			last := checkpointIn(t, config.Dir, "last")
			require.Empty(t, last.Warnings)
			require.GreaterOrEqual(t, last.Loop.Step, full.step/checkpointSteps*checkpointSteps)
		}

		resize(10_000)
		config.OnStep = nil
		require.NoError(t, engine.Train(t.Context(), stripesModel, config))
		requireSameRun(t, want, config.Dir)
	}
	assert.Contains(t, strings.Join(failures, "\n"), "cannot write a checkpoint")
	assert.Contains(t, strings.Join(failures, "\n"), "tfevents")
	assert.NotRegexp(t, `OOM|\[\[|tempstate`, strings.Join(failures, "\n"))
}
