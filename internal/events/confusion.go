package events

import (
	"bytes"
	"cmp"
	"fmt"
	"image/png"
	"math"
	"slices"
	"strconv"

	"github.com/graphtrain/graphtrain/internal/pb"
)

const (
	mostClassesInFull = 30 // beyond this, nobody can read every count
	mostMistakes      = 50
)

// confusion is a square matrix with a row for each true class and a column for each predicted one.
type confusion struct {
	classes []string
	counts  []float64
	totals  []float64 // of each row
}

// ConfusionMatrix returns a heat map for the Images tab, named tag, and a table for the Text tab, named
// tag+"/table". counts[t*len(classes)+p] is the number of examples of class t that were predicted as p. With
// more than 30 classes, the table lists only the commonest mistakes.
func ConfusionMatrix(tag string, classes []string, counts []float64) ([]*pb.Summary_Value, error) {
	n := len(classes)
	if n == 0 || len(counts) != n*n {
		return nil, fmt.Errorf("confusion matrix %q: %d counts for %d classes; want one for each pair of classes", tag, len(counts), n)
	}
	matrix := confusion{classes, counts, make([]float64, n)}
	for i, count := range counts {
		if count < 0 || math.IsNaN(count) || math.IsInf(count, 0) {
			return nil, fmt.Errorf("confusion matrix %q: the count in row %d, column %d is %v", tag, i/n, i%n, count)
		}
		matrix.totals[i/n] += count
	}
	picture, err := drawHeatMap(matrix)
	var encoded bytes.Buffer
	if err == nil {
		err = (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(&encoded, picture)
	}
	if err != nil {
		return nil, fmt.Errorf("confusion matrix %q: %w", tag, err)
	}
	const rgb = 3
	size := picture.Bounds().Size()
	image := &pb.Summary_Image{Width: int32(size.X), Height: int32(size.Y), Colorspace: rgb, EncodedImageString: encoded.Bytes()}
	table := matrix.fullTable
	if n > mostClassesInFull {
		table = matrix.mistakesTable
	}
	return []*pb.Summary_Value{{Tag: tag, Value: &pb.Summary_Value_Image{Image: image}}, Text(tag+"/table", table())}, nil
}

func (c confusion) count(actual, predicted int) float64 {
	return c.counts[actual*len(c.classes)+predicted]
}

// share is the fraction of a true class that was predicted as another.
func (c confusion) share(actual, predicted int) float64 {
	return fraction(c.count(actual, predicted), c.totals[actual])
}

func (c confusion) fullTable() string {
	rows := make([][]string, len(c.classes))
	for actual, name := range c.classes {
		rows[actual] = []string{name}
		for predicted := range c.classes {
			rows[actual] = append(rows[actual], formatCount(c.count(actual, predicted)))
		}
		rows[actual] = append(rows[actual], formatShare(c.share(actual, actual)))
	}
	return markdownTable(slices.Concat([]string{"true ↓ predicted →"}, c.classes, []string{"recall"}), rows)
}

func (c confusion) mistakesTable() string {
	n := len(c.classes)
	var cells []int
	for i, count := range c.counts {
		if count > 0 && i/n != i%n {
			cells = append(cells, i)
		}
	}
	slices.SortFunc(cells, func(a, b int) int { return cmp.Or(cmp.Compare(c.counts[b], c.counts[a]), a-b) })
	var rows [][]string
	for _, i := range cells[:min(len(cells), mostMistakes)] {
		rows = append(rows, []string{c.classes[i/n], c.classes[i%n], formatCount(c.counts[i]), formatShare(c.share(i/n, i%n))})
	}
	return fmt.Sprintf("The commonest %d of %d kinds of mistake among %d classes.\n\n", len(rows), len(cells), n) +
		markdownTable([]string{"true", "predicted", "count", "share of the true class"}, rows)
}

// formatCount keeps two decimals of a count, which example weights can make fractional.
func formatCount(count float64) string {
	return strconv.FormatFloat(math.Round(count*100)/100, 'f', -1, 64)
}

func formatShare(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }
