package models

import (
	"fmt"
	"math"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/task"
)

const (
	vggBlocks      = 5
	embeddingWidth = 128
	leakySlope     = 0.2
)

// VGGCenter is "vgg-center": five VGG blocks and an embedding, trained with cross-entropy and a [CenterLoss].
// It records "batch_acc", "streaming_acc", "total_loss", "center_loss" and "xent_loss" beside what a [Head]
// records, and has the outputs "classes", "probabilities" and "embeddings".
func VGGCenter() gb.Definition {
	filtersOption := widthOption(16)
	weightOption := gb.Option[float64]{Name: "center-weight", Default: 0.5, Usage: "weight of the center loss"}
	return gb.Definition{
		Name:    "vgg-center",
		About:   "VGG blocks and an embedding, with a center loss",
		Options: []gb.Flag{filtersOption, weightOption, momentumOption, smoothingOption},
		Build: func(g *gb.Graph) gb.Spec {
			filters, norm, weight := width(g, filtersOption), nn.BatchNorm{Momentum: normMomentum(g)}, weightOption.Get(g)
			if weight < 0 {
				weightOption.Refuse(g, "it must be 0 or more")
			}
			x := images(g, "vgg-center", 4)
			for i := range vggBlocks {
				conv := nn.Conv{Filters: filters << i, Size: 3, NoBias: true, Init: nn.HeUniform}
				if i == 0 {
					conv.Penalty = nn.L1(1e-5)
				}
				x = vggBlock(fmt.Sprintf("block%d", i+1), x, conv, norm)
			}
			x = nn.GlobalAvgPool{}.Apply("pool", x)
			embeddings := nn.Dense{Units: embeddingWidth, Init: nn.HeUniform}.Apply("embedding", x)
			if taskOf(g) != task.Classification {
				g.Failf("vgg-center needs one class for each example, but the task is %s", taskOf(g).Name())
			}
			head := Head{Smoothing: fraction(g, smoothingOption)}.Apply(embeddings)
			outputs, xent := head.Outputs, head.Loss
			outputs["embeddings"] = embeddings

			defer g.Enter("loss").Leave()
			probabilities, labels := outputs["probabilities"], g.Data("label").Cast(gb.Int32).Reshape(gb.Batch)
			center := CenterLoss("center", embeddings, labels, g.Classes())
			loss := xent.Add(center.Scale(weight))
			g.Scalar("xent_loss", xent)
			g.Scalar("center_loss", center)
			g.Scalar("total_loss", loss.Add(g.Penalties()))
			g.Scalar("batch_acc", nn.Accuracy(probabilities, labels))
			nn.RecordStreamingAccuracy("streaming_acc", probabilities, labels)
			g.Histogram("embeddings", embeddings)
			return gb.Spec{Loss: loss, Optimizer: opt.Adam{Rate: opt.Staircase(fittedRate(g, 1e-3, math.Sqrt), 2000, 0.5)},
				Outputs: outputs}
		},
	}
}

func vggBlock(name string, x gb.Tensor, conv nn.Conv, norm nn.BatchNorm) gb.Tensor {
	defer x.Graph().Enter(name).Leave()
	x = norm.Apply("norm1", conv.Apply("conv1", x)).LeakyRelu(leakySlope)
	x = norm.Apply("norm2", conv.Apply("conv2", x)).LeakyRelu(leakySlope)
	return nn.MaxPool{Size: 2}.Apply("pool", x)
}

// CenterLoss is the mean squared difference between embeddings and the centers of their classes (Wen et al. 2016).
// The centers are the state "centers". Each training step moves them a tenth of the way to the batch's embeddings.
func CenterLoss(name string, embeddings, labels gb.Tensor, classes int) gb.Tensor {
	g := embeddings.Graph()
	defer g.Enter(name).Leave()
	centers := g.State("centers", gb.Zeros, classes, embeddings.Dim(-1))
	offsets := embeddings.Sub(centers.Value().Gather(labels))
	counts := labels.OneHot(classes).Sum(0).Reshape(classes, 1)
	pull := offsets.SegmentSum(labels, classes).Div(counts.AddScalar(1))
	centers.Update(centers.Value().Add(pull.Scale(0.1)))
	return offsets.Square().Mean()
}
