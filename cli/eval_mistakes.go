package cli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/graphtrain/graphtrain/cli/internal/contactsheet"
	"github.com/graphtrain/graphtrain/cli/internal/pointfmt"
	"github.com/graphtrain/graphtrain/data"
)

const (
	defaultMistakesOnSheet = 32
	mostMistakesOnSheet    = 256
)

// mistake is an example that the model got wrong. truth and guess are class indices, or a regression's values.
type mistake struct {
	index        int
	truth, guess float64
	// The probabilities that the model gave to the two classes.
	pTruth, pGuess float64
	// badness orders the mistakes: the cross-entropy, or the size of the miss.
	badness float64
	// image is kept only for a contact sheet.
	image data.Tensor
}

// worstMistakes keeps the worst examples of an evaluation as its batches go by.
type worstMistakes struct {
	source     data.Source
	limit      int
	keepImages bool

	seen, wrong      int
	hasProbabilities bool
	kept             []mistake
}

func (w *worstMistakes) classes() []string { return w.source.Schema().Classes }

func (w *worstMistakes) add(batch, outputs data.Batch) error {
	judge := w.judgeClasses
	if len(w.classes()) == 0 {
		judge = judgeValues
	}
	judged, err := judge(data.Values[float32](batch["label"].Convert(data.Float32)), outputs)
	if err != nil {
		return err
	}
	for row, m := range judged {
		if m.index = w.seen + row; m.guess == m.truth {
			continue
		}
		if math.IsNaN(m.badness) {
			m.badness = math.Inf(1)
		}
		if w.wrong++; w.keepImages {
			pixels := batch["image"].Rows(row, row+1) // the loader will use its memory again
			m.image = data.Zeros(pixels.DType(), pixels.Shape()...)
			copy(m.image.Bytes(), pixels.Bytes())
		}
		if w.kept = append(w.kept, m); len(w.kept)/2 >= w.limit {
			w.kept = w.worst()
		}
	}
	w.seen += len(judged)
	return nil
}

// worst returns the mistakes in order. Equally bad ones stay in the order of the data.
func (w *worstMistakes) worst() []mistake {
	slices.SortFunc(w.kept, func(a, b mistake) int { return cmp.Or(cmp.Compare(b.badness, a.badness), a.index-b.index) })
	return w.kept[:min(len(w.kept), w.limit)]
}

func (w *worstMistakes) judgeClasses(labels []float32, outputs data.Batch) ([]mistake, error) {
	logits := outputs["logits"]
	if _, given := outputs["probabilities"]; !given && slices.Equal(logits.Shape(), []int{len(labels), len(w.classes())}) {
		outputs["probabilities"] = softmax(logits)
	}
	p := sortOutputs(outputs, len(labels))
	if len(p.classes) != len(labels) {
		return nil, errors.New(`--mistakes needs the model's choice for each example: an output "classes", "probabilities" or "logits"`)
	}
	w.hasProbabilities = len(p.probabilities) == len(labels)
	judged := make([]mistake, len(labels))
	for row, label := range labels {
		m := mistake{truth: float64(label), guess: float64(p.classes[row])}
		if w.hasProbabilities {
			m.pTruth, m.pGuess = p.probability(row, int(m.truth)), p.probability(row, int(m.guess))
			m.badness = -math.Log(m.pTruth)
		}
		judged[row] = m
	}
	return judged, nil
}

func softmax(logits data.Tensor) data.Tensor {
	values := slices.Clone(data.Values[float64](logits.Convert(data.Float64)))
	for row := range slices.Chunk(values, logits.Shape()[1]) {
		top, sum := slices.Max(row), 0.0
		for i, logit := range row {
			row[i] = math.Exp(logit - top)
			sum += row[i]
		}
		for i := range row {
			row[i] /= sum
		}
	}
	return data.Of(values, logits.Shape()...)
}

func judgeValues(labels []float32, outputs data.Batch) ([]mistake, error) {
	values := data.Values[float32](outputs["values"].Convert(data.Float32))
	if len(values) != len(labels) {
		return nil, errors.New(`--mistakes needs the model's guess for each example: an output "values", in the label's units`)
	}
	judged := make([]mistake, len(labels))
	for row, label := range labels {
		truth, guess := float64(label), float64(values[row])
		judged[row] = mistake{truth: truth, guess: guess, badness: math.Abs(guess - truth)}
	}
	return judged, nil
}

// namer returns what turns a truth or a guess into words.
func (w *worstMistakes) namer() func(float64) string {
	names := distinctNames(w.classes())
	return func(value float64) string {
		if value >= 0 && value < float64(len(names)) {
			return names[int(value)]
		}
		return strconv.FormatFloat(value, 'g', 7, 32)
	}
}

func (w *worstMistakes) writeText(out *bufio.Writer) {
	worst, name := w.worst(), w.namer()
	if len(worst) == 0 {
		fmt.Fprintln(out, "\nThe model makes no mistake.")
		return
	}
	regression, rows := len(w.classes()) == 0, [][]string{{"input", "true", "predicted"}}
	switch {
	case regression:
		fmt.Fprintf(out, "\nThe largest misses (%d of %d examples):\n", len(worst), w.seen)
		rows[0] = append(rows[0], "miss")
	case w.hasProbabilities:
		fmt.Fprintf(out, "\nThe worst mistakes (%d of %d), by the probability of the true class:\n", len(worst), w.wrong)
		rows[0] = append(rows[0], "p(predicted)", "p(true)")
	default:
		fmt.Fprintf(out, "\nThe first mistakes (%d of %d), since the model gives no probabilities:\n", len(worst), w.wrong)
	}
	for _, m := range worst {
		row := []string{data.Name(w.source, m.index), shortened(name(m.truth)), shortened(name(m.guess))}
		if regression {
			row = append(row, fmt.Sprintf("%+.7g", float32(m.guess-m.truth)))
		} else if w.hasProbabilities {
			row = append(row, fmt.Sprintf("%.4f", m.pGuess), fmt.Sprintf("%.4f", m.pTruth))
		}
		rows = append(rows, row)
	}
	(&textColumns{right: func(column int) bool { return column > 2 || regression && column > 0 }}).write(out, rows)
}

func (w *worstMistakes) writeJSON(out *bufio.Writer) {
	worst, name := w.worst(), w.namer()
	number := func(v float64) string { return pointfmt.JSONNumber(float64(float32(v)), 32) }
	writeJSONList(out, "mistakes", len(worst), func(i int) string {
		m := worst[i]
		text := `{"input": ` + pointfmt.JSONString(data.Name(w.source, m.index))
		if len(w.classes()) == 0 {
			return text + fmt.Sprintf(`, "true": %s, "predicted": %s, "miss": %s}`, number(m.truth),
				number(m.guess), number(m.guess-m.truth))
		}
		text += fmt.Sprintf(`, "true": %d, "predicted": %d, "true_class": %s, "predicted_class": %s`,
			int(m.truth), int(m.guess), pointfmt.JSONString(name(m.truth)), pointfmt.JSONString(name(m.guess)))
		if w.hasProbabilities {
			text += fmt.Sprintf(`, "true_probability": %s, "predicted_probability": %s`, number(m.pTruth), number(m.pGuess))
		}
		return text + "}"
	})
}

// cells returns the kept images for a contact sheet, of which there must be one.
func (w *worstMistakes) cells() []contactsheet.Cell {
	worst, name := w.worst(), w.namer()
	// They are drawn as one batch, so that all are on one scale.
	images := data.Zeros(worst[0].image.DType(), append([]int{len(worst)}, worst[0].image.Shape()[1:]...)...)
	for i, m := range worst {
		copy(images.Rows(i, i+1).Bytes(), m.image.Bytes())
	}
	shard := data.Shard{Batch: data.Batch{"image": images, "label": data.Zeros(data.Int32, len(worst))}}
	cells := contactSheetCells(shard, w.source.Schema())
	for i, m := range worst {
		cells[i].Caption = "true: " + name(m.truth)
		guess := "guess: " + name(m.guess)
		if w.hasProbabilities {
			guess = fmt.Sprintf("guess: %.0f%% %s", 100*m.pGuess, name(m.guess)) // a long name loses its end
		}
		cells[i].Notes = []string{guess, filepath.Base(data.Name(w.source, m.index))}
	}
	return cells
}
