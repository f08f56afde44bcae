package engine

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/graphtrain/graphtrain/internal/events"
	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/machine"
	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/rundir"
	"github.com/graphtrain/graphtrain/internal/words"
)

// series is a directory of event files with one unit of x. TensorBoard purges a directory as a whole,
// so steps and epochs cannot share one.
type series string

const (
	trainSteps  series = "train"
	evalSteps   series = "eval"
	trainEpochs series = "epochs/train"
	evalEpochs  series = "epochs/eval"
)

// recorder writes a run's event files. A nil recorder, as workers other than the chief have, writes nothing.
type recorder struct {
	dir string
	// firstX is where each series goes on. Whatever an earlier start wrote from there on is forgotten.
	firstX  map[series]int
	writers map[series]*events.Writer
	// unprojected writes the latest evaluation's embeddings, if they are still to be written.
	unprojected func()
	projectedAt time.Time
}

func newRecorder(dir string, loop rundir.Loop) *recorder {
	return &recorder{dir: dir, writers: map[series]*events.Writer{}, firstX: map[series]int{
		trainSteps: loop.Step + 1, evalSteps: loop.EvalStep + 1, trainEpochs: loop.Epoch + 1, evalEpochs: loop.Epoch + 1,
	}}
}

// start purges what was written after the checkpoint, and writes the graph and the settings.
func (rec *recorder) start(graph *ir.Graph, manifest *rundir.Manifest, withSettings bool) error {
	for s := range rec.firstX {
		if _, err := os.Stat(filepath.Join(rec.dir, string(s))); err == nil {
			if err := rec.write(s, func(*events.Writer) error { return nil }); err != nil {
				return err
			}
		}
	}
	def, err := ir.Marshal(graph.DefWithShapes())
	if err != nil {
		return err
	}
	if err := rec.write(trainSteps, func(w *events.Writer) error { return w.Graph(def) }); err != nil {
		return err
	}
	settings := manifest.Describe()
	hparams := map[string]any{}
	var rows [][]string
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		rows, hparams[name] = append(rows, []string{name, settings[name]}), settings[name]
		if number, err := strconv.ParseFloat(settings[name], 64); err == nil && name != "model" {
			hparams[name] = number
		}
	}
	if withSettings {
		table := events.Table(program.SettingsTag, []string{"setting", "value"}, rows)
		if err := rec.values(trainSteps, rec.firstX[trainSteps], table); err != nil {
			return err
		}
	}
	return events.WriteHParams(rec.dir, hparams)
}

// write opens a series on first use, so that a run without a test set has no empty one in TensorBoard.
func (rec *recorder) write(s series, f func(*events.Writer) error) error {
	if rec == nil {
		return nil
	}
	if rec.writers[s] == nil {
		w, err := events.Create(filepath.Join(rec.dir, string(s)), int64(rec.firstX[s]))
		if err != nil {
			return err
		}
		rec.writers[s] = w
	}
	return f(rec.writers[s])
}

func (rec *recorder) values(s series, x int, values ...*pb.Summary_Value) error {
	if len(values) == 0 {
		return nil
	}
	return rec.write(s, func(w *events.Writer) error { return w.Values(int64(x), values...) })
}

func (rec *recorder) summary(s series, x int, serialized []byte) error {
	if len(serialized) == 0 {
		return nil
	}
	return rec.write(s, func(w *events.Writer) error { return w.Summary(int64(x), serialized) })
}

func (rec *recorder) scalars(s series, x int, scalars map[string]float64) error {
	prefix := ""
	if s == trainEpochs || s == evalEpochs {
		prefix = "epoch/"
	}
	var values []*pb.Summary_Value
	for _, tag := range slices.Sorted(maps.Keys(scalars)) {
		values = append(values, events.Scalar(prefix+tag, float32(scalars[tag])))
	}
	return rec.values(s, x, values...)
}

func (rec *recorder) step(step int, scalars, details []byte) error {
	if err := rec.summary(trainSteps, step, scalars); err != nil {
		return err
	}
	return rec.summary(trainSteps, step, details)
}

func (rec *recorder) epoch(e EpochResult) error {
	return errors.Join(rec.scalars(trainEpochs, e.Epoch, e.Train), rec.scalars(evalEpochs, e.Epoch, e.Eval))
}

func (rec *recorder) evaluation(
	step int, p *program.Program, e *machine.Evaluation, classes []string, notef func(string, ...any),
) error {
	if rec == nil {
		return nil
	}
	var values []*pb.Summary_Value
	for i, m := range p.Metrics[:min(len(p.Metrics), len(e.Sums))] { // folds have sums only for the last epoch
		switch sums, n := e.Sums[i], len(e.Sums[i])/4; m.Kind {
		case program.ConfusionMetric:
			shown, err := events.ConfusionMatrix(m.Tag, classNames(classes, m.Shape[0]), sums)
			if err != nil {
				notef("warning: the confusion matrix %q is not shown at step %d: %v", m.Tag, step, err)
			}
			values = append(values, shown...)
		case program.PRCurveMetric:
			values = append(values, events.PRCurve(m.Tag, sums[:n], sums[n:2*n], sums[2*n:3*n], sums[3*n:]))
		case program.ScalarMetric: // among e.Values
		}
	}
	if err := rec.scalars(evalSteps, step, e.Values); err != nil {
		return err
	}
	if err := errors.Join(rec.summary(evalSteps, step, e.Details), rec.values(evalSteps, step, values...)); err != nil {
		return err
	}
	// The projector's files are replaced by each evaluation, and can cost more than a short epoch. Training is worth more than they are.
	rec.unprojected = func() {
		if err := rec.projector(p.Embeddings, e.Embedded, classes); err != nil {
			notef("warning: the projector is not updated at step %d: %v", step, err)
		}
	}
	if time.Since(rec.projectedAt) >= projectorInterval {
		rec.project()
	}
	return nil
}

const projectorInterval = 10 * time.Second

func (rec *recorder) project() {
	if rec != nil && rec.unprojected != nil {
		rec.unprojected()
		rec.unprojected, rec.projectedAt = nil, time.Now()
	}
}

func (rec *recorder) projector(declared []program.Embedding, embedded []machine.Embedded, classes []string) error {
	var embeddings []events.Embedding
	for i, e := range embedded {
		if len(e.Vectors) == 0 {
			continue
		}
		shown := events.Embedding{Name: declared[i].Tag, Dim: e.Width, Values: e.Vectors}
		for _, label := range e.Labels {
			name := strconv.Itoa(int(label))
			if label >= 0 && int(label) < len(classes) {
				name = classes[label]
			}
			shown.Labels = append(shown.Labels, name)
		}
		embeddings = append(embeddings, shown)
	}
	if len(embeddings) == 0 {
		return nil
	}
	return events.WriteProjector(filepath.Join(rec.dir, string(evalSteps)), embeddings)
}

// classNames numbers the classes of a matrix that is not over the data's own.
func classNames(classes []string, count int) []string {
	if len(classes) == count {
		return classes
	}
	return words.Numbered(count)
}

func (rec *recorder) sync() error { return rec.each((*events.Writer).Sync) }

func (rec *recorder) close() error {
	rec.project()
	return rec.each((*events.Writer).Close)
}

// each returns the first error: on a full disk, every writer has the same.
func (rec *recorder) each(f func(*events.Writer) error) (first error) {
	if rec == nil {
		return nil
	}
	for _, w := range rec.writers {
		if err := f(w); first == nil {
			first = err
		}
	}
	return first
}
