// Package pretrained brings models of images and text from Hugging Face or from a folder, and writes tuned ones back.
//
// It reads what timm and transformers save, for [models.Families] and [models.TextFamilies]: config.json, the preprocessing
// settings or tokenizer, and weights in safetensors. Downloads share the cache and the HF_* variables of Python's clients.
package pretrained

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/data"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/models"
	"github.com/graphtrain/graphtrain/pretrained/internal/hub"
)

const preprocessorFile = "preprocessor_config.json"

// The ways of tuning a model.
const (
	// TuneHead trains only the new head. The run must freeze [models.TrunkScope].
	TuneHead = "head"
	// TuneAll trains everything, with a lower rate for the trunk.
	TuneAll = "all"
	// TuneLoRA trains a transformer's [models.Adapter] matrices, and any new head. The run must freeze [models.TrunkScope].
	TuneLoRA = "lora"
)

// Source says where a model came from, and holds all of it but the weights. It can be stored as JSON.
type Source struct {
	// Name is a Hugging Face name, or the absolute path of a folder.
	Name string `json:"name"`
	// Revision is the commit. A folder has none.
	Revision string `json:"revision,omitempty"`
	// Ref is the branch, tag or commit that was asked for, if any.
	Ref string `json:"ref,omitempty"`
	// Config is config.json, and Preprocessor is transformers' preprocessor_config.json, or for text its tokenizer_config.json.
	Config       json.RawMessage `json:"config"`
	Preprocessor json.RawMessage `json:"preprocessor,omitempty"`
	// Files has a text model's other small files by their paths, such as chat_template.jinja and generation_config.json.
	Files map[string]string `json:"files,omitempty"`
}

// String returns the name with its revision, as [Open] takes it.
func (s Source) String() string {
	if s.Revision == "" {
		return s.Name
	}
	return s.Name + "@" + s.Revision
}

// Model is a pretrained network without its classifier.
type Model struct {
	Source Source
	// Preprocessing is how the model's images were prepared. [Model.Export] writes it as it then stands.
	Preprocessing data.Preprocessing
	// Tokenization is nil for a model of images. [Open] gives it its tokenizer, and [Model.Export] writes that.
	Tokenization *data.Tokenization
	// Progress, if set, is told how much of a file [Model.Weights] has downloaded.
	Progress func(file string, done, total int64)

	trunk *models.Trunk
	repo  *hub.Repo // nil after New
	// weightFiles, if set, waits for a search that has already begun.
	weightFiles func() ([]string, error)
}

// Open takes a folder, or a Hugging Face name with an optional "@revision". It reads no weights.
func Open(ctx context.Context, name string) (m *Model, err error) {
	repo, err := hub.Open(ctx, name, func(file string, done, total int64) {
		if m != nil && m.Progress != nil {
			m.Progress(file, done, total)
		}
	})
	if err != nil {
		return nil, err
	}
	if m, err = open(ctx, repo, name); err == nil {
		m.repo = repo
	}
	return m, err
}

func open(ctx context.Context, repo *hub.Repo, name string) (_ *Model, err error) {
	source := Source{Name: repo.Name, Revision: repo.Commit}
	if ref, asked := strings.CutPrefix(name, repo.Name+"@"); asked {
		source.Ref = ref
	}
	if source.Config, err = repo.Read(ctx, hub.ConfigFile); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w; give a model that timm or transformers saved", err)
	} else if err != nil {
		return nil, err
	}
	trunk, err := models.NewTrunk(source.Config)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source.Name, err)
	}
	if trunk.Text != nil {
		return openText(ctx, repo, source, trunk)
	}
	if isTransformers(trunk) {
		if source.Preprocessor, err = repo.Read(ctx, preprocessorFile); errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%w, which says how to prepare images; save the model's image processor beside it", err)
		} else if err != nil {
			return nil, err
		}
	}
	return New(source)
}

// New returns the model that [Open] gave for a source. It needs no network, cache or folder.
// A source holds no tokenizer, so give a model of text the Tokenization of its run.
func New(source Source) (*Model, error) {
	trunk, err := models.NewTrunk(source.Config)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source.Name, err)
	}
	m := &Model{Source: source, trunk: trunk}
	if trunk.Text != nil {
		if err := m.describeText(); err != nil {
			return nil, fmt.Errorf("%s: %w", source.Name, err)
		}
		return m, nil
	}
	file := hub.ConfigFile
	if isTransformers(trunk) {
		file = preprocessorFile
		m.Preprocessing, err = transformersPreprocessing(source.Preprocessor, trunk.Processor)
	} else {
		m.Preprocessing, err = timmPreprocessing(source.Config)
	}
	if err == nil {
		err = tensor.CheckPreprocessing(m.Preprocessing)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: cannot prepare images as %s says: %w; correct the file, or choose another model",
			source.Name, file, err)
	}
	return m, nil
}

func isTransformers(trunk *models.Trunk) bool { return trunk.Class != "" }

// Family returns the name of the model's family, such as "ResNet".
func (m *Model) Family() string { return m.trunk.Family }

// DefaultTune is the way of tuning that suits the model.
func (m *Model) DefaultTune() string { return m.trunk.DefaultTune }

// Definition is the model that `train --pretrained` trains: see [models.Trunk.Definition].
func (m *Model) Definition(tune string, head func(features gb.Tensor) gb.Spec) gb.Definition {
	d := m.trunk.Definition(path.Base(m.Source.Name), tune, head)
	build := d.Build
	d.Build = func(g *gb.Graph) gb.Spec {
		defer requireWeights(g)
		return build(g)
	}
	return d
}

// Embedding gives a vector for each text or image of the data: see [models.Trunk.Embedding].
func (m *Model) Embedding(g *gb.Graph) gb.Tensor {
	defer requireWeights(g)
	return m.trunk.Embedding(g)
}

func requireWeights(g *gb.Graph) { g.RequireWeights(models.TrunkScope) }

// Features maps images of shape [Batch, height, width, 3], normalised as in [data.Preprocessing], to the features
// [Batch, width] that the model's own classifier read. Its variables lie in the scope [models.TrunkScope],
// and the run must have this model as its engine.Config.Pretrained.
//
// An encoder of text takes the input "tokens" instead, and gives [models.Trunk.MeanFeatures].
func (m *Model) Features(input gb.Tensor) gb.Tensor {
	g := input.Graph()
	defer requireWeights(g)
	if m.trunk.Text == nil {
		return m.trunk.Features(input)
	}
	if !slices.Contains(g.Fields(), tensor.TokensField) || input != g.Data(tensor.TokensField) {
		g.Failf("a pretrained %s takes the data's own %q, but got %v", m.Family(), tensor.TokensField, input)
	}
	return m.trunk.MeanFeatures(g)
}
