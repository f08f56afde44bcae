package serve

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/job"
)

// soak has 64 callers send texts, and bad requests among them, while between is called again and again until it returns false.
// Each answer must be the one that a lone caller got, but for rounding. It counts them, and those that are not the very same.
func soak(c *client, between func() bool) (all, inexact int64) {
	var bodies, alone []string
	for i := range 50 {
		text := strings.Repeat("my card has not arrived ", i%7) + strings.Repeat("good ", i%5) + strconv.Itoa(i)
		bodies = append(bodies, `{"instances": [`+strings.Repeat(`"why was I charged twice", `, i%10/8)+strconv.Quote(text)+`]}`)
		status, answer, _ := c.call(predictPath, bodies[i])
		require.Equal(c.t, 200, status, answer)
		alone = append(alone, answer)
	}
	bad := []string{`{"instances": [`, `{"instances": ["a", null]}`, `{"instances": [{"tokens": [99999999], "tokens_lengths": 1}]}`}
	var answers, differing, wrong atomic.Int64
	var callers sync.WaitGroup
	ctx, stop := context.WithCancel(c.t.Context())
	for caller := range 64 {
		callers.Go(func() {
			for i := caller; ctx.Err() == nil; i++ {
				if i%97 == 0 {
					c.expect(400, "error", predictPath, bad[i/97%len(bad)])
				}
				_, answer, _ := c.call(predictPath, bodies[i%len(bodies)])
				if answers.Add(1); answer != alone[i%len(bodies)] {
					if differing.Add(1); !isClose(answer, alone[i%len(bodies)]) && wrong.Add(1) == 1 {
						c.t.Errorf("alone: %.300s\namong others: %.300s", alone[i%len(bodies)], answer)
					}
				}
			}
		})
	}
	for between() {
	}
	stop()
	callers.Wait()
	assert.Zero(c.t, wrong.Load(), "of %d answers", answers.Load())
	return answers.Load(), differing.Load()
}

var number = regexp.MustCompile(`-?\d[\d.]*(e[-+]?\d+)?`)

// isClose lets the numbers in two texts differ by a millionth.
func isClose(a, b string) bool {
	return number.ReplaceAllString(a, "0") == number.ReplaceAllString(b, "0") &&
		slices.EqualFunc(number.FindAllString(a, -1), number.FindAllString(b, -1), func(a, b string) bool {
			x, _ := strconv.ParseFloat(a, 64)
			y, _ := strconv.ParseFloat(b, 64)
			return math.Abs(x-y) <= 1e-6
		})
}

// exporter returns a directory with one export of the run, and what adds another.
func exporter(t testing.TB, run string) (dir string, export func()) {
	model, err := engine.Load(run)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, model.Close()) })
	dir = t.TempDir()
	export = func() {
		_, err := model.Export(dir)
		require.NoError(t, err)
	}
	export()
	return dir, export
}

func (c *client) await(path, contains string) {
	require.Eventually(c.t, func() bool {
		_, answer, _ := c.call(path, "")
		return strings.Contains(answer, contains)
	}, time.Minute, 10*time.Millisecond, contains)
}

func TestManyCallersGetALoneCallersAnswersAcrossReloads(t *testing.T) {
	dir, export := exporter(t, textRun)
	c := start(t, dir, Config{Poll: 10 * time.Millisecond})
	soak(c, func() bool {
		export()
		c.await("/v1/models/m", `"version":"2"`)
		require.NoError(t, os.Mkdir(filepath.Join(dir, "3"), 0o777))
		require.NoError(t, os.WriteFile(filepath.Join(dir, "3", "saved_model.pb"), []byte("damaged"), 0o666))
		c.await("/metrics", `graphtrain_reloads_total{result="failed"}`)
		export()
		c.await("/v1/models/m", `"version":"4"`)
		return false
	})
}

func TestARunIsFollowedAsItTrains(t *testing.T) {
	var rows []map[string]any
	for i := range 100 {
		rows = append(rows, map[string]any{"x": i % 13, "y": float64(i%13) + 0.5})
	}
	spec := job.Spec{Rows: rows, Label: "y", Model: "mlp", Dir: t.TempDir(), Training: engine.Config{Epochs: 9, MaxSteps: 2}}
	spec.Reading.Folds = 1
	_, err := job.Train(t.Context(), spec)
	require.NoError(t, err)
	c := start(t, spec.Dir, Config{Poll: 10 * time.Millisecond})
	_, before, version := c.call(predictPath, `{"instances": [{"x": 1}]}`)
	assert.Equal(t, "2", version)
	spec.Training.MaxSteps = 4
	_, err = job.Train(t.Context(), spec)
	require.NoError(t, err)
	c.await("/v1/models/m", `"version":"4"`)
	_, after, _ := c.call(predictPath, `{"instances": [{"x": 1}]}`)
	assert.NotEqual(t, before, after)
}

// BenchmarkSoak is that test for two minutes, with a reload every few seconds. SOAK_RUN names another run of text.
func BenchmarkSoak(b *testing.B) {
	dir, _ := exporter(b, cmp.Or(os.Getenv("SOAK_RUN"), textRun))
	c := start(b, dir, Config{})
	self, err := procfs.Self()
	require.NoError(b, err)
	var resident []int
	began := time.Now()
	answers, inexact := soak(c, func() bool {
		next := len(resident) + 2
		require.NoError(b, os.Rename(filepath.Join(dir, strconv.Itoa(next-1)), filepath.Join(dir, strconv.Itoa(next))))
		c.await("/v1/models/m", fmt.Sprintf(`"version":"%d"`, next))
		time.Sleep(3 * time.Second)
		stat, err := self.Stat()
		require.NoError(b, err)
		resident = append(resident, stat.ResidentMemory()/1e6)
		return time.Since(began) < 2*time.Minute
	})
	b.Log("resident MB after each reload:", resident)
	b.ReportMetric(float64(answers), "answers")
	b.ReportMetric(float64(inexact), "inexact")
}
