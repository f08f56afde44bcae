package rundir

import (
	"encoding/json"
	"math"
	"strconv"
)

// Loop is all that the training loop remembers. It is stored inside each checkpoint.
type Loop struct {
	// Step and Epoch count finished ones.
	Step  int `json:"step"`
	Epoch int `json:"epoch"`
	// Batch is the number of batches done in the current epoch. If that is all of them, the epoch's evaluation is pending.
	Batch int `json:"batch"`

	// Examples, Sums and Statistics cover the current epoch. Sums holds each scalar times its batch's size.
	Examples   int                 `json:"examples"`
	Sums       map[string]Number   `json:"sums"`
	Statistics map[string][]Number `json:"statistics"`
	// Metrics holds each metric's value over the current epoch so far.
	Metrics map[string]Number `json:"metrics"`

	// EvalStep is the step of the last recorded evaluation, or -1.
	EvalStep int `json:"eval_step"`
	// Eval holds that evaluation's results, and Train those of the last finished epoch.
	Eval  map[string]Number `json:"eval"`
	Train map[string]Number `json:"train"`
	// Untuned holds a language model's held-out scores before its first step.
	Untuned map[string]Number `json:"untuned,omitempty"`
	// NeverPredicted lists the classes that the evaluation had examples of, and never answered with.
	NeverPredicted []int `json:"never_predicted,omitempty"`

	Best *Best `json:"best"`
	// JudgedByEval is set once a run without a test set has ended an epoch with an evaluation of its own.
	JudgedByEval bool `json:"judged_by_eval,omitempty"`
	// Mark is the monitored value at the last improvement by more than the minimum. SinceMark counts the
	// checks since then, and SinceCut those since then or since the last cut in the rate.
	Mark         *Number `json:"mark"`
	SinceMark    int     `json:"since_mark"`
	SinceCut     int     `json:"since_cut"`
	RateScale    float64 `json:"rate_scale"`
	StoppedEarly bool    `json:"stopped_early"`
	// LossMark is Mark for the loss, where that counts as an improvement too.
	LossMark *Number `json:"loss_mark,omitempty"`
	// WarmedUp is set once the rate has stopped rising.
	WarmedUp bool `json:"warmed_up,omitempty"`
	// After the step CoolDownFrom, early stopping takes the rate to 0 in CoolDownSteps.
	CoolDownFrom  int `json:"cool_down_from,omitempty"`
	CoolDownSteps int `json:"cool_down_steps,omitempty"`
}

// NewLoop returns the state before the first step.
func NewLoop() Loop {
	loop := Loop{EvalStep: -1, RateScale: 1}
	loop.StartEpoch()
	return loop
}

// StartEpoch forgets the current epoch's position and sums.
func (l *Loop) StartEpoch() {
	l.Batch, l.Examples = 0, 0
	l.Sums, l.Statistics, l.Metrics = map[string]Number{}, map[string][]Number{}, map[string]Number{}
}

// CooledDown reports whether early stopping has taken the rate to 0.
func (l *Loop) CooledDown() bool {
	return l.CoolDownSteps > 0 && l.Step >= l.CoolDownFrom+l.CoolDownSteps
}

// Best is the epoch with the best monitored value.
type Best struct {
	Value Number `json:"value"`
	Epoch int    `json:"epoch"`
	// Checkpoint is empty until that epoch's checkpoint is written.
	Checkpoint string `json:"checkpoint"`
	// Loss decides between epochs of the same Value, if that is a count of examples such as the accuracy.
	Loss Number `json:"loss,omitempty"`
}

// Number is a float64 whose JSON form also holds NaN and the infinities, as strings.
type Number float64

// MarshalJSON writes digits that read back to the same bits.
func (n Number) MarshalJSON() ([]byte, error) {
	f := float64(n)
	text := strconv.FormatFloat(f, 'g', -1, 64)
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return json.Marshal(text)
	}
	return []byte(text), nil
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (n *Number) UnmarshalJSON(text []byte) error {
	s := string(text)
	if unquoted, err := strconv.Unquote(s); err == nil {
		s = unquoted
	}
	f, err := strconv.ParseFloat(s, 64)
	*n = Number(f)
	return err
}
