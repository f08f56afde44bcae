//go:build linux

package engine_test

import (
	"bufio"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/engine"
)

var kills = flag.Int("kills", 6, "the number of times that TestCrashes kills a training process")

const (
	// childDir marks a test binary that another test has started, and names the directory for it.
	childDir        = "ENGINE_TEST_DIR"
	checkpointSteps = 3
)

func childTest(t *testing.T, dir string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), childDir+"="+dir)
	return cmd
}

func frequentlySaved(dir string) engine.Config {
	config := stripesConfig(dir)
	config.CheckpointSteps, config.Keep = checkpointSteps, 2
	return config
}

// TestCrashes kills training at seeded random points, and compares each run that then finishes with an uninterrupted one.
func TestCrashes(t *testing.T) {
	if dir := os.Getenv(childDir); dir != "" {
		trainAndReport(t, dir)
		return
	}
	want := trainedStripes(t)
	random := rand.New(rand.NewPCG(4, 2))
	killed, inWrites, runs := 0, 0, 0
	for killed < *kills {
		victim := victim{dir: filepath.Join(t.TempDir(), "run")}
		for killed < *kills && victim.run(t, random) {
			killed++
			if writingCheckpoint(victim.dir) {
				inWrites++
			}
		}
		victim.run(t, nil)
		requireSameRun(t, want, victim.dir)
		left, err := os.ReadDir(filepath.Join(victim.dir, "checkpoints"))
		require.NoError(t, err)
		assert.LessOrEqual(t, len(left), 1+2*5, "the list, two kept, the best, and two whose deletion the last kill cut short")
		runs++
	}
	t.Logf("%d kills in %d runs, %d of them inside a checkpoint's write", killed, runs, inWrites)
}

func trainAndReport(t *testing.T, dir string) {
	config := frequentlySaved(dir)
	config.OnNote = func(note string) { fmt.Println("note", note) }
	config.OnStep = func(_ *engine.Run, result engine.StepResult) error {
		fmt.Println("step", result.Step)
		return nil
	}
	fmt.Println("opening")
	run := openRun(t, stripesModel, config)
	fmt.Println("from", run.Status().Step)
	require.NoError(t, run.Train(t.Context()))
}

// victim is a run directory, and the last step that any process reported in it.
type victim struct {
	dir     string
	reached int
}

// run starts training, kills it at a random point unless random is nil, and reports whether the kill came in time.
func (v *victim) run(t *testing.T, random *rand.Rand) (killed bool) {
	cmd := childTest(t, v.dir)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	cmd.Stderr = cmd.Stdout
	require.NoError(t, cmd.Start())

	killAtLine, kill := -1, func() {}
	if random != nil {
		killAtLine, kill = v.planKill(random, cmd.Process)
	}
	var output []string
	saved := max(0, v.reached-1) / checkpointSteps * checkpointSteps
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		line, step := lines.Text(), 0
		if len(output) == killAtLine {
			kill()
		}
		output = append(output, line)
		require.NotContains(t, line, "warning", "a kill must never damage a checkpoint")
		if _, err := fmt.Sscanf(line, "from %d", &step); err == nil {
			require.GreaterOrEqual(t, step, saved, "a finished checkpoint was lost")
		} else if _, err := fmt.Sscanf(line, "step %d", &step); err == nil {
			v.reached = max(v.reached, step)
		}
	}
	err = cmd.Wait()
	killed = cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL
	require.True(t, killed || err == nil, "%v\n%s", err, strings.Join(output, "\n"))
	return killed
}

// planKill picks the line of output after which to strike, and how: after a short wait, or as a checkpoint's files appear.
func (v *victim) planKill(random *rand.Rand, process *os.Process) (line int, kill func()) {
	line, wait := 1+random.IntN(14), time.Duration(random.IntN(8000))*time.Microsecond
	inWrite := random.IntN(2) == 0
	if random.IntN(8) == 0 { // while it opens the run
		line, wait, inWrite = 0, 60*wait, false
	}
	return line, func() {
		if inWrite {
			for limit := time.Now().Add(200 * time.Millisecond); !writingCheckpoint(v.dir) && time.Now().Before(limit); {
				time.Sleep(20 * time.Microsecond)
			}
			wait /= 16
		}
		time.Sleep(wait)
		_ = process.Kill() // it may have finished
	}
}

// writingCheckpoint reports whether there are checkpoint files that the list does not name.
func writingCheckpoint(dir string) bool {
	list, _ := os.ReadFile(filepath.Join(dir, "checkpoints", "checkpoint"))
	files, _ := os.ReadDir(filepath.Join(dir, "checkpoints"))
	return slices.ContainsFunc(files, func(f os.DirEntry) bool {
		name, _, _ := strings.Cut(f.Name(), ".")
		return strings.HasPrefix(name, "ckpt-") && !strings.Contains(string(list), `"`+name+`"`)
	})
}
