package pretrained

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/internal/rawlabel"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/models"
	"github.com/graphtrain/graphtrain/pretrained/internal/hub"
	"github.com/graphtrain/graphtrain/task"
)

// taggerClassifier is the last layer of every family's class ...ForTokenClassification.
const taggerClassifier = "classifier"

// unnamedTag is what transformers stores for a model that was trained without the names of its tags.
var unnamedTag = regexp.MustCompile(`^(LABEL_)?\d+$`)

// tags reports whether the model's head has a tag for each token.
func (m *Model) tags() bool { return m.Tokenization != nil && m.Tokenization.ByWords }

// labelsOf names the head's outputs. A tagger's classes are the types of its entities.
func (m *Model) labelsOf(classes []string) []string {
	if m.tags() {
		return rawlabel.TagsOf(classes)
	}
	return classes
}

// publishTagger turns a published classifier, whose classes are its tags, into a tagger. It returns the head's table.
func (m *Model) publishTagger(p *engine.Published) ([]models.StoredWeight, error) {
	s, names := &p.Schema, p.Schema.Classes
	if s.Tokenization == nil || len(names) < 2 {
		return nil, errors.New("its head has fewer than two tags, or its trunk reads no text; choose another model")
	}
	if !slices.ContainsFunc(names, func(name string) bool { return !unnamedTag.MatchString(name) }) {
		return nil, fmt.Errorf("its tags have no names, only %s and so on, so nothing says which of them mark entities; "+
			"in a copy of its folder, name them under id2label in %s, as O, B-PER and I-PER", names[0], hub.ConfigFile)
	}
	var exported struct {
		Joined []string `json:"joined_words"`
	}
	if err := m.Source.decode(tokenizerConfigFile, &exported); err != nil {
		return nil, err
	}
	s.Tokenization.Joined = exported.Joined
	s.Task, s.Classes, s.Tokenization.ByWords = task.Tagging.Name(), nil, true
	s.Fields[len(s.Fields)-1] = data.Field{Name: tensor.LabelField, DType: data.Float32, Shape: []int{data.Varying}}
	tags := make([]int, len(names))
	for i, name := range names {
		kind, begins, _ := rawlabel.SplitTag(name)
		if kind == "" {
			continue
		} else if !slices.Contains(s.Classes, kind) {
			s.Classes = append(s.Classes, kind)
		}
		prefix := map[bool]string{true: "B-", false: "I-"}[begins]
		tags[i] = slices.Index(rawlabel.TagsOf(s.Classes), prefix+kind)
	}
	p.BatchSize, p.Build = 32, func(g *gb.Graph) gb.Spec {
		return task.Tagging.Head(m.trunk.TokenFeatures(g), task.HeadOptions{Tags: tags})
	}
	tagger := *m
	tagger.Tokenization = s.Tokenization
	return tagger.headTable(len(tags)), nil
}
