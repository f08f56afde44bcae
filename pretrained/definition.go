package pretrained

import (
	"math"
	"path"
	"strconv"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/models"
)

// The ways of tuning a model.
const (
	// TuneHead trains only the new head. The run must freeze [models.TrunkScope].
	TuneHead = "head"
	// TuneAll trains everything, with a lower rate for the trunk.
	TuneAll = "all"
)

// tuning is a recipe for AdamW with a cosine schedule.
type tuning struct {
	batchSize int
	// rate is the head's at that batch size, and trunkShare the trunk's share of it.
	rate, trunkShare, decay float64
	// The default run sees this many examples, within these numbers of epochs.
	examples, fewestEpochs, mostEpochs int
}

func (m *Model) tuning(tune string) tuning {
	switch {
	case tune == TuneHead:
		return tuning{batchSize: 32, rate: 0.003, decay: 1, examples: 30_000, fewestEpochs: 10, mostEpochs: 50}
	case m.Family() == "ResNet":
		return tuning{batchSize: 16, rate: 0.01, trunkShare: 0.1, examples: 14_000, fewestEpochs: 3, mostEpochs: 15}
	}
	return tuning{batchSize: 16, rate: 0.001, trunkShare: 0.01, examples: 14_000, fewestEpochs: 3, mostEpochs: 15}
}

// DefaultTune is the way that suits the model. A transformer's features serve as they are, and cost most to train.
func (m *Model) DefaultTune() string {
	if m.Family() == "ResNet" {
		return TuneAll
	}
	return TuneHead
}

// Definition is the model that `train --pretrained` trains: a [models.Head] on the features, with the recipe for a way of tuning.
func (m *Model) Definition(tune string) gb.Definition {
	t := m.tuning(tune)
	tuneOption := gb.Option[string]{Name: "tune", Default: tune}
	dropout := gb.Option[float64]{Name: "dropout", Usage: "share of the features dropped in training"}
	smoothing := gb.Option[float64]{Name: "label-smoothing", Usage: "share of each label spread over all classes"}
	d := gb.Definition{
		Name:      path.Base(m.Source.Name),
		Options:   []gb.Flag{tuneOption, dropout, smoothing},
		BatchSize: t.batchSize,
		Epochs: func(examples int) int {
			return min(max((t.examples+examples-1)/examples, t.fewestEpochs), t.mostEpochs)
		},
		Build: func(g *gb.Graph) gb.Spec {
			tuneOption.Get(g) // so that the run records it
			features := nn.Dropout{Rate: share(g, dropout)}.Apply("dropout", m.Features(g.Data("image")))
			return models.Head{Optimizer: t.optimizer(g), Smoothing: share(g, smoothing)}.Apply(features)
		},
	}
	if tune == TuneAll {
		d.Flip, d.Crop = true, 0.4
	}
	return d
}

func (t tuning) optimizer(g *gb.Graph) gb.Optimizer {
	rate := t.rate
	if size := g.Plan().BatchSize; size > 0 {
		rate *= math.Sqrt(float64(size) / float64(t.batchSize))
		rate, _ = strconv.ParseFloat(strconv.FormatFloat(rate, 'g', 2, 64), 64)
	}
	const warmup = 0.1
	return opt.AdamW{Rate: opt.Cosine(rate).Warmup(warmup), WeightDecay: t.decay, Groups: []opt.Group{
		{Match: models.TrunkScope, RateScale: t.trunkShare},
	}}
}

func share(g *gb.Graph, o gb.Option[float64]) float64 {
	value := o.Get(g)
	if value < 0 || value >= 1 {
		o.Refuse(g, "it must be at least 0 and below 1")
	}
	return value
}
