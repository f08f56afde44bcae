package pretrained

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/internal/rawlabel"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/models"
	"github.com/graphtrain/graphtrain/pretrained/internal/hub"
	"github.com/graphtrain/graphtrain/task"
)

// Published returns the model as its authors left it, with its own head and labels, for engine.LoadPublished.
// One that has no head, and any with forEmbedding, has a vector for each example as its only output.
func (m *Model) Published(ctx context.Context, forEmbedding bool) (engine.Published, error) {
	p := engine.Published{Name: m.Source.Name, Schema: m.publishedInput()}
	var head headSettings
	err := m.Source.decode(hub.ConfigFile, &head)
	if err != nil {
		return p, fmt.Errorf("%s: %w", p.Name, err)
	}
	var table []models.StoredWeight
	switch kind := head.kind(); {
	case m.isLanguageModel() && forEmbedding:
		err = fmt.Errorf("it is a language model, which gives no vector for a text; choose an encoder such as %s", models.TextFamilies()[0].Example)
	case m.isLanguageModel():
		p.Schema.Task, p.BatchSize = task.Language.Name(), 4
		p.Schema.Fields = append(p.Schema.Fields, tensor.TokenField(tensor.NextTokensField))
		p.Build = func(g *gb.Graph) gb.Spec { return m.trunk.LanguageModel(g, nil) }
	case forEmbedding || kind == "":
		p.Build = func(g *gb.Graph) gb.Spec {
			return gb.Spec{Outputs: gb.Named{engine.EmbeddingOutput: m.Embedding(g)}}
		}
	case kind == "SequenceClassification" || kind == "ImageClassification":
		var outputs int
		outputs, err = head.describeLabels(&p.Schema)
		table, p.BatchSize = m.headTable(outputs), 32
		p.Build = func(g *gb.Graph) gb.Spec {
			if m.trunk.Text != nil {
				return models.Head{}.Apply(m.trunk.PooledFeatures(g))
			}
			return models.Head{}.Apply(m.trunk.Features(g.Data(tensor.ImageField)))
		}
	case kind == "TokenClassification":
		if _, err = head.describeLabels(&p.Schema); err == nil {
			table, err = m.publishTagger(&p)
		}
	default:
		err = fmt.Errorf("its head, for %.80s, is not supported; embed gives its vectors, and --pretrained trains a new head", kind)
	}
	if err != nil {
		return p, fmt.Errorf("%s: %w", p.Name, err)
	}
	// The weights' checksum takes as long as building the graph, so both go at once. Dense layers must be fetched before them.
	if m.repo != nil && (m.trunk.Text == nil || len(m.trunk.Text.DenseTables) == 0) {
		m = new(*m)
		m.weightFiles = sync.OnceValues(func() ([]string, error) { return m.repo.Weights(ctx) })
		go func() { _, _ = m.weightFiles() }() // Weights gets the result
	}
	p.Weights = func(add addWeight) error {
		if err := m.eachWeight(ctx, table, add); err != nil || p.Schema.Task != task.MultiLabel.Name() {
			return err
		}
		return add("labels/thresholds", data.Of(slices.Repeat([]float32{0.5}, len(p.Schema.Classes))), false) // as is usual in transformers
	}
	return p, nil
}

// publishedInput reads as much of a text as the model takes. A language model is scored in windows, as in training.
func (m *Model) publishedInput() data.Schema {
	const languageWindow = 256
	schema := m.Input()
	if schema.Version = tensor.WholeTables; schema.Tokenization != nil {
		t := new(*schema.Tokenization)
		if t.MaxLength = cmp.Or(t.MaxLength, t.Context); t.Language {
			t.MaxLength = min(t.Context, languageWindow)
		} else {
			t.Columns, t.AnyColumn, t.CutLongest = []string{"text"}, true, true
		}
		schema.Fields, schema.Tokenization = []data.Field{tensor.TokenField(tensor.TokensField)}, t
	}
	return schema
}

// headSettings is what config.json says about the head: first transformers' keys, and then timm's.
type headSettings struct {
	Architectures []string          `json:"architectures"`
	Names         map[string]string `json:"id2label"`
	Count         int               `json:"num_labels"`
	Problem       string            `json:"problem_type"`

	TimmCount int             `json:"num_classes"`
	TimmNames json.RawMessage `json:"label_names"`
}

// kind is the end of transformers' class, such as "SequenceClassification". It is empty for a model
// whose head, if it has one, served only its pretraining.
func (h headSettings) kind() string {
	if len(h.Architectures) == 0 && h.TimmCount > 0 {
		return "ImageClassification"
	}
	_, kind, _ := strings.Cut(cmp.Or(h.Architectures...), "For")
	if slices.Contains([]string{"MaskedLM", "PreTraining", "MaskedImageModeling"}, kind) {
		return ""
	}
	return kind
}

// describeLabels gives the schema its task and label, and returns the width of the head.
func (h headSettings) describeLabels(s *data.Schema) (outputs int, err error) {
	const transformersDefault = 2
	outputs = cmp.Or(len(h.Names), h.Count, h.TimmCount, transformersDefault)
	if outputs < 1 || outputs > rawlabel.MaxClasses {
		return 0, fmt.Errorf("%s gives it %d labels; save the model again", hub.ConfigFile, outputs)
	}
	if h.Problem == "regression" || outputs == 1 && h.Problem == "" {
		s.Task = task.Regression.Name()
		s.Fields = append(s.Fields, data.Field{Name: tensor.LabelField, DType: data.Float32, Shape: []int{outputs}})
		return outputs, nil
	}
	var listed []string
	if json.Unmarshal(h.TimmNames, &listed) != nil {
		_ = json.Unmarshal(h.TimmNames, &h.Names) // timm also takes them by index, or has none
	}
	classes := words.Numbered(outputs)
	for i := range classes {
		if name := h.Names[strconv.Itoa(i)]; name != "" {
			classes[i] = name
		} else if len(listed) == outputs {
			classes[i] = listed[i]
		} else if h.TimmCount == 0 {
			classes[i] = "LABEL_" + classes[i]
		}
	}
	label := data.Field{Name: tensor.LabelField, DType: data.Int32, Shape: []int{}}
	if s.Task, s.Classes = task.Classification.Name(), classes; h.Problem == "multi_label_classification" {
		s.Task, label.DType, label.Shape = task.MultiLabel.Name(), data.Float32, []int{outputs}
	}
	s.Fields = append(s.Fields, label)
	return outputs, nil
}
