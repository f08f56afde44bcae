package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/words"
)

// Pretrained gives the first weights of the variables in the scope "trunk". A *pretrained.Model is one.
type Pretrained interface {
	Weights(ctx context.Context) (map[string]data.Tensor, error)
	// Input describes the images or tokens that the weights were trained on.
	Input() data.Schema
	// String gives the name and revision, and MarshalJSON what the run stores.
	fmt.Stringer
	json.Marshaler
}

func inTrunk(variable string) bool { return strings.HasPrefix(variable, "trunk/") }

// addTrunkWeights adds those of the pretrained weights that loaded lacks. It downloads nothing if there are none.
func (r *Run) addTrunkWeights(ctx context.Context, loaded map[string]data.Tensor) error {
	source := r.config.Pretrained
	trunk := slices.DeleteFunc(slices.Clone(r.model.Variables), func(v program.Variable) bool {
		return v.Kind == program.Slot || !inTrunk(v.Name)
	})
	if len(trunk) == 0 {
		return fmt.Errorf("the model has no trunk for the weights of %s; call its Features outside any scope", source)
	}
	if trunk = slices.DeleteFunc(trunk, func(v program.Variable) bool { return loaded[v.Name].Err() == nil }); len(trunk) == 0 {
		return nil
	}
	weights, err := r.config.Pretrained.Weights(ctx)
	if err != nil {
		return err
	}
	for _, v := range trunk {
		if loaded[v.Name] = weights[v.Name]; !slices.Equal(weights[v.Name].Shape(), v.Shape) {
			return fmt.Errorf("%s has no weight %s of shape %v; build the trunk with that model's Features",
				source, v.Name, words.Shape(v.Shape))
		}
	}
	r.notef("loaded %s from %s", words.Count(len(trunk), "variable"), source)
	return nil
}

// checkTrunkPrepared refuses the two things that a program can forget, and that would leave it with a poor model.
func (r *Run) checkTrunkPrepared(loaded map[string]data.Tensor) error {
	c := r.config
	for _, v := range r.model.Variables {
		if _, given := loaded[v.Name]; v.Required && !given {
			return fmt.Errorf("%s would start from random weights; for its pretrained ones, set Config.Pretrained", v.Name)
		}
	}
	if c.Pretrained == nil || c.Pretrained.Input().Preprocessing == nil || c.Schema == nil || c.Schema.Preprocessing != nil {
		return nil
	}
	size := c.Pretrained.Input().Preprocessing.Size
	if image, ok := c.Schema.Field("image"); ok && !slices.Equal(image.Shape, []int{size, size, 3}) {
		return fmt.Errorf("the images are %v, but %s was trained on crops of %d×%[3]d; open them with its Preprocessing in data.Options, "+
			"or for another size change that with WithSize", image.Shape, c.Pretrained, size)
	}
	return nil
}
