package cli

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/graphtrain/graphtrain/internal/words"
)

// pace measures from the end of its first step, which may have waited for a checkpoint or for TensorFlow to start.
type pace struct {
	first, last     time.Time
	steps, examples int
}

func (p *pace) add(now time.Time, examples int) {
	if p.steps == 0 {
		p.first = now
	} else {
		p.examples += examples
	}
	p.last = now
	p.steps++
}

func (p *pace) seconds() float64 { return p.last.Sub(p.first).Seconds() }

// rate is in examples per second, and 0 until it is known.
func (p *pace) rate() float64 {
	if p.seconds() == 0 {
		return 0
	}
	return float64(p.examples) / p.seconds()
}

func (p *pace) secondsPerStep() float64 { return p.seconds() / float64(max(p.steps-1, 1)) }

// runningMean follows about the last 20 values, so that the bar's loss can be read.
type runningMean struct {
	value float64
	count int
}

func (m *runningMean) add(x float64) {
	m.count = min(m.count+1, 20)
	m.value += (x - m.value) / float64(m.count)
}

// position is where training stands. step and steps count within the epoch.
type position struct {
	epoch, epochs, step, steps int
	loss, rate, secondsLeft    float64
	evaluating                 bool
}

func epochLabel(epoch, epochs int) string {
	return fmt.Sprintf("epoch %*d/%d", len(strconv.Itoa(epochs)), epoch, epochs)
}

// parts returns the epoch, the step, the loss, the rate and the time left. Those not known yet are empty.
func (p position) parts() [5]string {
	parts := [5]string{
		epochLabel(p.epoch, p.epochs),
		fmt.Sprintf("%*d/%d", len(strconv.Itoa(p.steps)), p.step, p.steps),
		"loss " + words.Score(p.loss),
	}
	if p.rate > 0 {
		parts[3] = words.Rate(p.rate) + " examples/s"
	}
	if p.evaluating {
		parts[4] = "evaluating"
	} else if p.secondsLeft > 0 {
		parts[4] = shortDuration(p.secondsLeft) + " left"
	}
	return parts
}

func joinParts(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "  ")
}

func (p position) line() string {
	parts := p.parts()
	parts[1] = "step " + parts[1]
	return joinParts(parts[:]...)
}

// bar fits the position into width columns. A narrow window loses words, then the bar, then the least useful figures.
func (p position) bar(width int) string {
	const figures, longest = 70, 30 // the bar's length depends on the window alone, so it does not jitter
	parts := p.parts()
	epoch, step, loss, rate, left := parts[0], parts[1], parts[2], parts[3], parts[4]
	cells := min(max(width-figures, 10), longest)
	done := cells * p.step / p.steps
	bar := "[" + strings.Repeat("=", done) + strings.Repeat(" ", cells-done) + "]"
	shortRate := strings.Replace(rate, " examples", "", 1)
	for _, line := range []string{
		joinParts(epoch, bar, step, loss, rate, left),
		joinParts(epoch, bar, step, loss, shortRate, left),
		joinParts(epoch, step, loss, shortRate, left),
		joinParts(epoch, step, loss, left),
		joinParts(epoch, loss, left),
		joinParts(epoch, left),
	} {
		if len(line) <= width {
			return line
		}
	}
	return epoch[:max(0, min(len(epoch), width))]
}
