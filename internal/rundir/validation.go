package rundir

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/graphtrain/graphtrain/internal/safetensors"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/rawmem"
)

const validationFile = "folds.json"

// Validation is what a run's folds scored. They belong to one length of the run.
type Validation struct {
	Length Length `json:"length"`
	// StoppedAt is the step up to which they were trained, if the run was stopped before any epoch had its scores.
	StoppedAt int          `json:"stopped_at,omitempty"`
	Folds     []FoldResult `json:"folds"`
}

// FoldResult is what a fold's model scored on the examples that it held out.
type FoldResult struct {
	// Examples are indices in the training set.
	Examples []int `json:"examples"`
	// Epochs holds each epoch's scores, or nil for one that was not evaluated.
	Epochs []map[string]Number `json:"epochs"`
	// The rest is of the last epoch: each example's task.Outcome, each metric's statistics, and each batch's loss.
	Outcomes []Numbers `json:"outcomes"`
	Sums     []Numbers `json:"sums"`
	Losses   Numbers   `json:"losses"`
}

// Numbers are stored as their bytes, in base 64.
type Numbers []float64

// MarshalJSON writes little-endian float64s.
func (n Numbers) MarshalJSON() ([]byte, error) { return json.Marshal(rawmem.Bytes([]float64(n))) }

// UnmarshalJSON reads what MarshalJSON wrote.
func (n *Numbers) UnmarshalJSON(text []byte) error {
	var raw []byte
	err := json.Unmarshal(text, &raw)
	*n = make(Numbers, len(raw)/8)
	copy(rawmem.Bytes([]float64(*n)), raw)
	return err
}

// Sums adds up each metric's statistics over the folds.
func (v *Validation) Sums() (sums [][]float64) {
	for i, first := range v.Folds[0].Sums {
		sums = append(sums, slices.Clone(first))
		for _, fold := range v.Folds[1:] {
			for j, x := range fold.Sums[i] {
				sums[i][j] += x
			}
		}
	}
	return sums
}

// WriteValidation replaces the file whole.
func (d *Dir) WriteValidation(v *Validation) error {
	text, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return d.WriteFile(validationFile, text)
}

// ReadValidation returns nil if no fold has finished.
func (d *Dir) ReadValidation() (*Validation, error) {
	path, v := filepath.Join(d.Path, validationFile), &Validation{}
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err = cmp.Or(err, json.Unmarshal(text, v)); err == nil && slices.ContainsFunc(v.Folds, func(f FoldResult) bool {
		return len(f.Epochs) < 1 || v.StoppedAt == 0 && len(f.Epochs) != v.Length.Epochs || len(f.Sums) != len(v.Folds[0].Sums) || f.Outcomes != nil && len(f.Outcomes) != len(f.Examples)
	}) {
		err = errors.New("its parts do not fit together")
	}
	if err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", path, err)
	}
	return v, nil
}

// Temperature is that of a checkpoint's probabilities, or 1 if they were not calibrated.
func (d *Dir) Temperature(checkpoint string) float64 {
	if c := d.Manifest.Calibration; c.Temperature > 0 {
		if saved, err := d.ReadCheckpoint(checkpoint, nil); err == nil && saved.Loop.Step == c.Step {
			return c.Temperature
		}
	}
	return 1
}

// Mean returns an epoch's scores, weighted by the folds' sizes. The scores where a run stopped count as epoch 1.
func (v *Validation) Mean(epoch int) map[string]float64 {
	means, weights := map[string]float64{}, map[string]float64{}
	for _, fold := range v.Folds {
		for tag, value := range fold.Epochs[epoch-1] {
			if tag == "rmse" {
				value *= value
			}
			means[tag] += float64(value) * float64(len(fold.Examples))
			weights[tag] += float64(len(fold.Examples))
		}
	}
	for tag := range means {
		if means[tag] /= weights[tag]; tag == "rmse" {
			means[tag] = math.Sqrt(means[tag])
		}
	}
	return means
}

func foldFile(number int) string { return fmt.Sprintf("fold-%d.safetensors", number) }

// WriteFoldWeights keeps the weights of a fold's model. Folds count from 1.
func (d *Dir) WriteFoldWeights(number int, weights map[string]tensor.Tensor) error {
	return safetensors.WriteFile(filepath.Join(d.Path, foldFile(number)), weights)
}

// ReadFoldWeights reads what WriteFoldWeights wrote.
func (d *Dir) ReadFoldWeights(number int) (map[string]tensor.Tensor, error) {
	weights, err := safetensors.ReadFile(filepath.Join(d.Path, foldFile(number)))
	if err != nil {
		return nil, fmt.Errorf("%w; to train the folds again, delete %s and repeat the training command", err, validationFile)
	}
	return weights, nil
}
