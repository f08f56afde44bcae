package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/checkpoint"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/rawlabel"
	"github.com/graphtrain/graphtrain/internal/rundir"
	"github.com/graphtrain/graphtrain/internal/safetensors"
	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/task"
)

// initialWeights reads InitFrom, and returns the weights in it that the model takes over.
func (r *Run) initialWeights(ctx context.Context) (map[string]data.Tensor, error) {
	source := r.config.InitFrom
	offered, err := r.readWeights(ctx, source)
	if err == nil {
		err = rundir.CheckFinite(offered)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot start from %s: %w", source, err)
	}
	loaded := map[string]data.Tensor{}
	var head, missing, frozen []string
	for _, v := range r.model.Variables {
		if v.Kind == program.Slot {
			continue
		}
		value, ok := offered[v.Name]
		delete(offered, v.Name)
		if ok && len(v.Shape) == 0 && slices.Equal(value.Shape(), []int{1}) { // as a scalar comes out of an .npz file
			value = data.Scalar(data.Values[float32](value)[0])
		}
		switch {
		case !ok:
			missing = append(missing, v.Name)
		case slices.Equal(value.Shape(), v.Shape):
			loaded[v.Name] = value
			continue
		case r.differsByClasses(value.Shape(), v.Shape):
			head = append(head, v.Name)
		default:
			return nil, fmt.Errorf("cannot start from %s: %s has shape %v there, but %v in this model; "+
				"use the same model options and input shape",
				source, v.Name, words.Shape(value.Shape()), words.Shape(v.Shape))
		}
		asked := slices.ContainsFunc(r.config.Freeze, func(pattern string) bool { return program.Matches(pattern, v.Name) })
		if asked && (r.config.Pretrained == nil || !inTrunk(v.Name)) {
			frozen = append(frozen, v.Name)
		}
	}
	unused := slices.Sorted(maps.Keys(offered))
	if len(loaded) == 0 {
		return nil, fmt.Errorf("cannot start from %s: none of its weights (%s) fits one of the model's (%s); name them alike, "+
			"or give a model of timm or transformers to --pretrained",
			source, words.ListAtMost(6, unused), words.ListAtMost(6, append(missing, head...)))
	}
	if len(frozen) > 0 {
		return nil, fmt.Errorf("%s has no weights that fit %s, which would stay random for good; do not freeze them, or name them alike",
			source, words.ListAtMost(6, frozen))
	}
	r.notef("loaded %d of %d variables from %s", len(loaded), len(loaded)+len(head)+len(missing), source)
	for _, group := range []struct {
		what  string
		names []string
	}{
		{"new, for the new number of classes", head},
		{"new, since " + source + " lacks them", missing},
		{"not used by this model", unused},
	} {
		if len(group.names) > 0 {
			r.notef("%s: %s", group.what, words.ListAtMost(6, group.names))
		}
	}
	if r.config.Pretrained != nil { // it has the trunk's
		missing = slices.DeleteFunc(missing, inTrunk)
	}
	if len(missing) > 0 && len(unused) > 0 {
		r.notef("warning: %s gives no value to %s, and the model has no use for its %s; if these are the same, name them alike",
			source, words.ListAtMost(6, missing), words.ListAtMost(6, unused))
	}
	return loaded, nil
}

// differsByClasses reports whether the shapes differ only where the model's has one entry for each class or tag, or one for a regression.
func (r *Run) differsByClasses(theirs, ours []int) bool {
	if r.config.Schema == nil || len(theirs) != len(ours) {
		return false
	}
	outputs := max(1, len(r.config.Schema.Classes))
	if task.Of(r.config.Schema) == task.Tagging {
		outputs = len(rawlabel.TagsOf(r.config.Schema.Classes))
	}
	for i := range ours {
		atEnd := i == 0 || i == len(ours)-1 // so not a convolution's input channels
		if theirs[i] != ours[i] && (!atEnd || ours[i] != outputs) {
			return false
		}
	}
	return true
}

func (r *Run) readWeights(ctx context.Context, source string) (map[string]data.Tensor, error) {
	info, err := os.Stat(source)
	if err != nil {
		return nil, fmt.Errorf("%w; give a run directory or an .npz file, or a .safetensors file", err)
	}
	switch _, noConfig := os.Stat(filepath.Join(source, "config.json")); {
	case !info.IsDir() && strings.EqualFold(filepath.Ext(source), ".safetensors"):
		weights, err := safetensors.ReadFile(source)
		for name, value := range weights {
			weights[name] = value.Convert(data.Float32)
		}
		return weights, err
	case !info.IsDir():
		return checkpoint.ReadNpz(ctx, source)
	case noConfig == nil && !rundir.IsRun(source):
		return nil, errors.New("it is a model from timm or transformers; give it to --pretrained")
	}
	dir, err := rundir.Open(source)
	if err != nil {
		return nil, err
	}
	if err := checkSameTokens(dir.Manifest.Data.Schema, r.config.Schema); err != nil {
		return nil, fmt.Errorf("that run and the data %w", err)
	}
	var wanted []program.Binding
	for i, binding := range dir.Manifest.Bindings() {
		if dir.Manifest.Variables[i].Kind != program.Slot {
			wanted = append(wanted, binding)
		}
	}
	saved, err := dir.ReadCheckpoint("last", wanted)
	if err != nil {
		return nil, err
	}
	for _, warning := range saved.Warnings {
		r.notef("warning: %s", warning)
	}
	if theirs := dir.Manifest.Data.Schema; theirs != nil && r.config.Schema != nil {
		err = r.alignByName(saved.Tensors, *theirs)
	}
	return saved.Tensors, err
}
