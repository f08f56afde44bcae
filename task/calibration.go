package task

import (
	"math"

	"github.com/graphtrain/graphtrain/internal/tensor"
)

// FitTemperature returns the number by which a classifier's logits must be divided, so that on held-out examples it is as
// sure as it is right. It is 1 for other tasks.
func FitTemperature(s *tensor.Schema, outcomes []Outcome) float64 {
	const widest, mostExamples = 2.5, 10_000
	if Of(s) != Classification || len(outcomes) == 0 || len(outcomes[0]) <= allLogs {
		return 1
	}
	// The prior keeps a few examples, all of them right, from making the model certain.
	cost := func(logTemperature float64) float64 {
		sum := logTemperature * logTemperature
		for i := 0; i < len(outcomes); i += 1 + len(outcomes)/mostExamples {
			sum -= math.Log(max(tempered(outcomes[i], trueProbability, math.Exp(logTemperature)), 1e-9))
		}
		return sum
	}
	low, high := -widest, widest
	for high-low > 0.005 {
		if third := (high - low) / 3; cost(low+third) < cost(high-third) {
			high -= third
		} else {
			low += third
		}
	}
	return math.Round(100*math.Exp((low+high)/2)) / 100
}

// Temper changes a classifier's outcomes to those of its model at a temperature.
func Temper(s *tensor.Schema, outcomes []Outcome, temperature float64) {
	for _, o := range outcomes {
		if Of(s) == Classification && len(o) > allLogs {
			o[trueProbability], o[chosenProbability] = tempered(o, trueProbability, temperature), tempered(o, chosenProbability, temperature)
		}
	}
}

func tempered(o Outcome, place int, temperature float64) float64 {
	sum := 0.0
	for _, log := range o[allLogs:] {
		sum += math.Exp(log / temperature)
	}
	return math.Pow(o[place], 1/temperature) / sum
}
