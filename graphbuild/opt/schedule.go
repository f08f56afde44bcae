package opt

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Schedule gives the learning rate for each step. The zero Schedule is the optimizer's usual constant rate.
type Schedule struct {
	peak, warmup float64
	decay        decay
}

// decay is the course of a schedule, apart from its peak and its warm-up.
type decay struct {
	text       string // as the option "schedule" spells it
	factor     func(step, warmup, total int) float64
	needsTotal bool
	problem    string
}

// Constant keeps the rate as it is.
func Constant(rate float64) Schedule {
	return Schedule{peak: rate, decay: decay{text: "constant", factor: func(_, _, _ int) float64 { return 1 }}}
}

// Cosine lowers the rate to 0 along half a cosine wave, over the run's length.
func Cosine(rate float64) Schedule {
	return overRun("cosine", rate, func(done float64) float64 { return (1 + math.Cos(math.Pi*done)) / 2 })
}

// Linear lowers the rate to 0 along a straight line, over the run's length.
func Linear(rate float64) Schedule {
	return overRun("linear", rate, func(done float64) float64 { return 1 - done })
}

func overRun(text string, rate float64, curve func(done float64) float64) Schedule {
	factor := func(step, warmup, total int) float64 {
		return curve(min(1, float64(max(0, step-1-warmup))/float64(max(1, total-warmup))))
	}
	return Schedule{peak: rate, decay: decay{text: text, factor: factor, needsTotal: true}}
}

// Staircase multiplies the rate by factor each time that the given number of steps has passed.
func Staircase(rate float64, steps int, factor float64) Schedule {
	d := decay{text: fmt.Sprintf("staircase:%d,%v", steps, factor)}
	d.factor = func(step, _, _ int) float64 { return math.Pow(factor, float64((step-1)/max(1, steps))) }
	if steps < 1 || !(factor > 0 && factor <= 1) {
		d.problem = "a staircase needs at least 1 step, and a factor above 0 and at most 1"
	}
	return Schedule{peak: rate, decay: d}
}

// Piecewise starts at rate. Once n steps have passed, the rate is rate * factors[n]; the factors do not compound.
func Piecewise(rate float64, factors map[int]float64) Schedule {
	factors = maps.Clone(factors)
	steps := slices.Sorted(maps.Keys(factors))
	var d decay
	pieces := make([]string, len(steps))
	for i, step := range steps {
		pieces[i] = fmt.Sprintf("%d=%v", step, factors[step])
		if step < 1 || !nonNegative(factors[step]) {
			d.problem = "a piecewise schedule needs steps of at least 1, and factors of at least 0"
		}
	}
	d.text = "piecewise:" + strings.Join(pieces, ",")
	d.factor = func(step, _, _ int) float64 {
		if passed, _ := slices.BinarySearch(steps, step); passed > 0 {
			return factors[steps[passed-1]]
		}
		return 1
	}
	return Schedule{peak: rate, decay: d}
}

// Custom multiplies rate by a function of your own. Steps count from 1, and total is the
// run's length, or 0 if that is not known. For a run to resume exactly, it must depend on nothing else.
func Custom(rate float64, factor func(step, total int) float64) Schedule {
	d := decay{text: "custom", factor: func(step, _, total int) float64 { return factor(step, total) }}
	if factor == nil {
		d.problem = "a custom schedule needs a function"
	}
	return Schedule{peak: rate, decay: d}
}

// Warmup returns the schedule with the rate first rising from 0 along a straight line. A length below 1 is a share
// of the run, and any other a number of steps. [Cosine] and [Linear] start to fall when the warm-up ends.
func (s Schedule) Warmup(length float64) Schedule {
	s.warmup = length
	return s
}

// At returns the rate for a step, counted from 1, in a run of total steps. It is 0 for the zero Schedule.
func (s Schedule) At(step, total int) float64 {
	if s.decay.factor == nil {
		return 0
	}
	warmup := s.warmup
	if warmup < 1 {
		warmup *= float64(total)
	}
	steps := int(min(math.Round(warmup), math.MaxInt32))
	rate := s.peak * s.decay.factor(step, steps, total)
	if step < steps {
		rate *= float64(step) / float64(steps)
	}
	return rate
}

const scheduleForms = "constant, cosine, linear, staircase:STEPS,FACTOR or piecewise:STEP=FACTOR,..."

func parseDecay(text string) decay {
	kind, args, _ := strings.Cut(text, ":")
	switch {
	case text == "constant":
		return Constant(1).decay
	case text == "cosine":
		return Cosine(1).decay
	case text == "linear":
		return Linear(1).decay
	case kind == "staircase":
		if steps, factor, ok := parsePair(args, ","); ok {
			return Staircase(1, steps, factor).decay
		}
		return decay{problem: "write it as staircase:STEPS,FACTOR, such as staircase:8000,0.5"}
	case kind == "piecewise":
		factors := map[int]float64{}
		for pair := range strings.SplitSeq(args, ",") {
			step, factor, ok := parsePair(pair, "=")
			if _, repeated := factors[step]; !ok || repeated {
				return decay{problem: "write it as piecewise:STEP=FACTOR,... with each step once, " +
					"such as piecewise:32000=0.1,48000=0.01"}
			}
			factors[step] = factor
		}
		return Piecewise(1, factors).decay
	}
	return decay{problem: "it must be " + scheduleForms}
}

func parsePair(text, separator string) (steps int, factor float64, ok bool) {
	left, right, _ := strings.Cut(text, separator)
	steps, stepsErr := strconv.Atoi(strings.TrimSpace(left))
	factor, factorErr := strconv.ParseFloat(strings.TrimSpace(right), 64)
	return steps, factor, stepsErr == nil && factorErr == nil
}

// nonNegative is false for NaN, and for what would be infinite as a float32.
func nonNegative(x float64) bool { return x >= 0 && x <= math.MaxFloat32 }
