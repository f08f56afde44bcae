package job

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/internal/rundir"
)

// Model is a trained model in use. It is safe for concurrent use.
type Model struct {
	// Trained works on tensors, exports, and generates text.
	Trained *engine.Trained
	// OnNote receives what a person should know. If it is nil, warnings go to the default logger of log/slog.
	OnNote func(note string)

	noted  sync.Map
	recent recentRows
	// published is nil for a run or a SavedModel.
	published *engine.Published
	embeds    bool
}

// Load opens a run, which may still be training, a SavedModel, or a published model by its folder or its Hugging Face name.
// The caller closes it.
func Load(ctx context.Context, path string) (*Model, error) {
	return LoadWith(ctx, path, engine.LoadConfig{})
}

// LoadWith is Load with a choice of checkpoint, device and precision, or of vectors in place of predictions.
func LoadWith(ctx context.Context, path string, config engine.LoadConfig) (*Model, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if isPublished(path) {
		return loadPublished(ctx, path, config)
	}
	trained, err := engine.LoadWith(path, config)
	if errors.Is(err, fs.ErrNotExist) && !exists(path) {
		err = fmt.Errorf("%w, or a Hugging Face name such as OWNER/MODEL@main", err)
	}
	if err != nil {
		return nil, err
	}
	return &Model{Trained: trained, embeds: config.Embedding}, nil
}

// Close frees the model's memory.
func (m *Model) Close() error { return m.Trained.Close() }

// note tells each thing once.
func (m *Model) note(notes ...string) {
	for _, text := range notes {
		if _, told := m.noted.LoadOrStore(text, true); !told {
			tell(m.OnNote, text)
		}
	}
}

// Schema says how the model's inputs are read. For a model that has none, it goes by the shape of the one input.
func (m *Model) Schema() (data.Schema, error) {
	info := m.Trained.Info()
	if info.Schema != nil {
		return *info.Schema, nil
	}
	if len(info.Inputs) == 1 && len(info.Inputs[0].Shape) > 1 && slices.Min(info.Inputs[0].Shape[1:]) > 0 {
		switch shape := info.Inputs[0].Shape[1:]; {
		case len(shape) == 1:
			return data.Schema{Fields: []data.Field{{Name: "features", DType: data.Float32, Shape: shape}}}, nil
		case len(shape) == 3 && (shape[2] == 1 || shape[2] == 3):
			m.note("warning: " + info.Dir + " does not say how to prepare images, so their pixels run from 0 to 255, " +
				"and arrays are used as they are")
			return data.Schema{White: 255, Fields: []data.Field{{Name: "image", DType: data.Float32, Shape: shape}}}, nil
		}
	}
	return data.Schema{}, fmt.Errorf("%s does not say how to read files for it, "+
		"and its inputs %v are not one image or one vector of fixed size; feed it from Go, with engine.Load", info.Dir, info.Inputs)
}

// run opens the directory of a model that is no SavedModel.
func (m *Model) run(verb string) (*rundir.Dir, error) {
	info := m.Trained.Info()
	if m.published != nil {
		return nil, fmt.Errorf("cannot %s %s in this form: it is a published model, and no run; give a run directory", verb, info.Dir)
	}
	if info.Checkpoint == "" {
		return nil, fmt.Errorf("cannot %s %s: it is a SavedModel, which only predicts; give the run directory", verb, info.Dir)
	}
	return rundir.Open(info.Dir)
}
