package cli

import (
	"bytes"
	"fmt"
	"math"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/job"
)

func TestTheBarFitsEveryWindow(t *testing.T) {
	p := position{epoch: 3, epochs: 10, step: 94, steps: 470, loss: 0.41, rate: 1234, secondsLeft: 200}
	assert.Equal(t, "epoch  3/10  [==        ]   94/470  loss 0.4100  1,234 examples/s  3m20s left", p.bar(79))
	assert.Equal(t, "epoch  3/10  loss 0.4100  3m20s left", p.bar(39))
	for width := range 200 {
		assert.LessOrEqual(t, len(p.bar(width)), width)
	}
}

func TestLinesReplaceTheBarAndHoldNoControlCharacters(t *testing.T) {
	var screen bytes.Buffer
	c := newConsole(&screen, &screen)
	c.drawBar("bar")
	fmt.Fprint(c, "a \x1b[2J")
	fmt.Fprint(c, "name\nrest")
	c.flush()
	assert.Equal(t, "\rbar\x1b[K\r\x1b[Ka \\x1b[2Jname\nrest\n", screen.String())
}

func TestTheJSONLogStaysValidWithoutFiniteNumbers(t *testing.T) {
	line := jsonLine("epoch", "two\nlines",
		fields{"time": "now", "x": math.Inf(-1), "train": map[string]float64{"a": math.NaN(), "b": 1}})
	assert.JSONEq(t, `{"event": "epoch", "message": "two\nlines", "time": "now", "x": "-Inf", "train": {"a": "NaN", "b": 1}}`,
		string(line))
}

func TestAShellReadsPrintedCommandsBack(t *testing.T) {
	words := []string{"runs/a-1", "my run", "it's", "$HOME", "*", "~", "", "a\nb\\n'", "\x1b[2J", "caf\xe9", "é", "a\"\tb"}
	command := shellCommand(append([]string{"printf", "%s|"}, words...)...)
	assert.NotRegexp(t, `[\x00-\x1f]`, command)
	out, err := exec.Command("bash", "-c", command).Output()
	require.NoError(t, err)
	assert.Equal(t, strings.Join(words, "|")+"|", string(out))
}

func TestAPipeGetsALineInALongEpochFromTheChiefAlone(t *testing.T) {
	for worker, want := range []string{"epoch 1/2  step  7/50  loss 0.5000\n", ""} {
		var stdout, stderr bytes.Buffer
		report := &trainingReport{console: newConsole(&stdout, &stderr), config: engine.Config{Epochs: 2}}
		report.begin(engine.Status{StepsPerEpoch: 50, Worker: worker, Workers: 2})
		stderr.Reset()
		report.shown = time.Now().Add(-lineInterval)
		for step := 7; step < 10; step++ {
			require.NoError(t, report.step(nil, engine.StepResult{Epoch: 1, Step: step, Loss: 0.5, Examples: 1}))
		}
		assert.Equal(t, want, stderr.String())

		require.NoError(t, report.epoch(nil, engine.EpochResult{Epoch: 1}))
		report.end(&job.Result{})
		assert.Equal(t, worker == 0, stdout.Len() > 0)
	}
}

func TestBenchComparesTheFirstTenthWithTheLast(t *testing.T) {
	timer, now := &stepTimer{steps: 20, result: &benchResult{}}, time.Now()
	timer.timed.add(now, 0)
	for step := 1; step <= 20; step++ { // the second half takes three times as long
		now = now.Add(time.Duration(1+2*((step-1)/10)) * time.Second)
		assert.Equal(t, step == 20, timer.count(now, 6))
	}
	r := timer.result
	assert.Equal(t, []float64{3, 6, 2}, []float64{r.ExamplesPerSec, r.Early.ExamplesPerSec, r.Late.ExamplesPerSec})
}
