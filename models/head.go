package models

import (
	"cmp"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/task"
)

// Head ends a network with the dense layer "logits", and trains it on the input "label".
//
// For classes the loss is cross-entropy, and the outputs are "classes" and "probabilities". It records "accuracy",
// "top5_accuracy" from 100 classes up, a confusion matrix, PR curves and the features for the projector.
//
// For numbers the loss is the mean squared error of the standardised label, and the output is "values".
// That and the recorded "mae" and "rmse" are in the label's own units. Gradients are clipped to a norm of 1.
// Where the label's [gb.Scaling] says so, no value is below 0, or the layer gives a logarithm and the loss is a deviance.
type Head struct {
	Optimizer gb.Optimizer
	// Smoothing is the label smoothing, for classes only.
	Smoothing float64
}

// Apply takes features of shape [Batch, width], and returns what a model function returns.
//
// Features of shape [Batch, members, width] are those of an ensemble. Training minimises the mean of the members'
// own losses, and all else is of the mean of their values, or of their probabilities with any smoothing taken out again.
func (h Head) Apply(features gb.Tensor) gb.Spec {
	return taskOf(features.Graph()).Head(features, task.HeadOptions{Optimizer: h.Optimizer, Smoothing: h.Smoothing})
}

// taskOf goes by the classes where the data names no task.
func taskOf(g *gb.Graph) task.Task {
	if g.Task() == "" && g.Classes() > 0 {
		return task.Classification
	}
	return cmp.Or(task.Named(g.Task()), task.Regression)
}
