package models

import (
	"math"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/task"
)

// The ways of tuning a trunk, which package pretrained describes.
const tuneHead, tuneAll, tuneLoRA = "head", "all", "lora"

// tuning is a recipe for AdamW with a cosine schedule.
type tuning struct {
	batchSize int
	// rate is the head's at that batch size, and trunkShare the trunk's share of it.
	rate, trunkShare, decay float64
	// The default run sees this many examples, within these numbers of epochs.
	examples, fewestEpochs, mostEpochs int
}

// tunings has a family's recipe for each way of tuning.
type tunings struct{ head, all, lora tuning }

// imageTunings takes what differs between the families of images: the rates for training everything.
func imageTunings(rate, trunkShare float64) tunings {
	return tunings{
		head: tuning{batchSize: 32, rate: 0.003, decay: 1, examples: 30_000, fewestEpochs: 10, mostEpochs: 50},
		all:  tuning{batchSize: 16, rate: rate, trunkShare: trunkShare, examples: 14_000, fewestEpochs: 3, mostEpochs: 15},
		lora: tuning{batchSize: 16, rate: 0.001, examples: 14_000, fewestEpochs: 3, mostEpochs: 15},
	}
}

// encoderTunings gives a wider trunk a lower rate.
func encoderTunings(width int) tunings {
	return tunings{
		head: tuning{batchSize: 32, rate: 0.003, decay: 0.1, examples: 100_000, fewestEpochs: 10, mostEpochs: 50},
		all: tuning{batchSize: 32, rate: 0.002, trunkShare: min(0.1, 0.1*math.Pow(384/float64(width), 2)), decay: 0.01,
			examples: 25_000, fewestEpochs: 2, mostEpochs: 10},
		lora: tuning{batchSize: 32, rate: 0.002, decay: 0.01, examples: 40_000, fewestEpochs: 3, mostEpochs: 15},
	}
}

func languageTunings() tunings {
	adapters := tuning{batchSize: 4, rate: 0.001, examples: 1000, fewestEpochs: 1, mostEpochs: 5}
	all := tuning{batchSize: 4, rate: 0.00005, trunkShare: 1, examples: 1000, fewestEpochs: 1, mostEpochs: 3}
	return tunings{head: adapters, all: all, lora: adapters} // the build refuses head
}

// Definition is a [Head] on the trunk's features, or a language model that is used as [GPT] is,
// with the family's recipe for a way of tuning: "head", "all" or "lora". head, unless it is nil, takes the place of Head.
func (t *Trunk) Definition(name, tune string, head func(features gb.Tensor) gb.Spec) gb.Definition {
	recipe, language := t.tunings.all, t.Text != nil && t.Text.Language
	switch tune {
	case tuneHead:
		recipe = t.tunings.head
	case tuneLoRA:
		recipe = t.tunings.lora
	}
	tuneOption := gb.Option[string]{Name: "tune", Default: tune}
	rank := gb.Option[int]{Name: "lora-rank", Default: 8}
	layers := gb.Option[string]{Name: "lora-layers", Default: allLayers}
	d := gb.Definition{
		Name:      name,
		Options:   []gb.Flag{tuneOption, rank, layers, dropoutOption, smoothingOption},
		Language:  language,
		BatchSize: recipe.batchSize,
		Epochs: func(examples int) int {
			return min(max((recipe.examples+examples-1)/examples, recipe.fewestEpochs), recipe.mostEpochs)
		},
		Build: func(g *gb.Graph) gb.Spec {
			tuneOption.Get(g) // so that the run records it
			trunk := t
			if tune == tuneLoRA {
				if len(t.Adapters) == 0 {
					tuneOption.Refuse(g, "adapters need a transformer, and this is a "+t.Family+"; use head or all")
				}
				if trunk = t.WithAdapters(bounded(g, rank, t.Adapters[0].In)); language {
					trunk = trunk.adaptingOnly(g, layers)
				}
			}
			var features gb.Tensor
			switch {
			case language && tune == tuneHead:
				tuneOption.Refuse(g, "a language model has no new head; use lora or all")
			case language && head != nil:
				g.Failf("a language model takes no head of your own; give --pretrained a model of images, or an encoder of text")
			case language:
				return trunk.LanguageModel(g, recipe.optimizer(g))
			case trunk.Text == nil:
				features = trunk.Features(g.Data("image"))
			case taskOf(g) == task.Tagging:
				features = trunk.TokenFeatures(g)
			case tune == tuneHead:
				features = trunk.MeanFeatures(g)
			default:
				features = trunk.PooledFeatures(g)
			}
			features = nn.Dropout{Rate: fraction(g, dropoutOption)}.Apply("dropout", features)
			var spec gb.Spec
			if head == nil {
				spec = Head{Smoothing: fraction(g, smoothingOption)}.Apply(features)
			} else {
				spec = head(features)
			}
			if spec.Optimizer == nil && spec.Objectives == nil {
				spec.Optimizer = recipe.optimizer(g)
			}
			if trunk.Text != nil && tune != tuneHead {
				spec.ClipNorm = 1
			}
			return spec
		},
	}
	if tune != tuneHead && t.Text == nil {
		d.Flip, d.Crop = true, 0.4
	}
	return d
}

func (t tuning) optimizer(g *gb.Graph) gb.Optimizer {
	const warmup = 0.1
	rate := t.rate
	if size := g.Plan().BatchSize; size > 0 {
		rate = twoDigits(rate * math.Sqrt(float64(size)/float64(t.batchSize)))
	}
	return opt.AdamW{Rate: opt.Cosine(rate).Warmup(warmup), WeightDecay: t.decay, Groups: []opt.Group{
		{Match: TrunkScope, RateScale: t.trunkShare},
	}}
}
