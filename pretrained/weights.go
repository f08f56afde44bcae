package pretrained

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/safetensors"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/models"
	"github.com/graphtrain/graphtrain/pretrained/internal/hub"
)

// Weights returns the value of every variable of [Model.Features], by its name. It downloads them if need be.
func (m *Model) Weights(ctx context.Context) (_ map[string]data.Tensor, err error) {
	repo := m.repo
	if repo == nil {
		if repo, err = hub.Open(ctx, m.Source.String(), m.Progress); err != nil {
			return nil, err
		}
	}
	weights := map[string]data.Tensor{}
	if err := m.addDenseWeights(ctx, repo, weights); err != nil {
		return nil, err
	}
	paths, err := repo.Weights(ctx)
	if err != nil {
		return nil, err
	}
	files, err := safetensors.Open(paths...)
	if err != nil {
		return nil, err
	}
	defer files.Close()
	names, err := m.matchNames(files)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; its weights and its config.json must be saved together, from an unchanged %s",
			m.Source.Name, err, m.trunk.Family)
	}
	parts := make([][]data.Tensor, len(m.trunk.Table))
	readers, ctx := errgroup.WithContext(ctx)
	readers.SetLimit(runtime.GOMAXPROCS(0))
	for i, w := range m.trunk.Table {
		readers.Go(func() (err error) {
			if err = ctx.Err(); err == nil && len(w.Variables) > 0 {
				parts[i], err = m.readVariables(files, names[w.Name], w)
			}
			return err
		})
	}
	if err := readers.Wait(); err != nil {
		return nil, err
	}
	for i, w := range m.trunk.Table {
		for j, variable := range w.Variables {
			weights[variable] = parts[i][j]
		}
	}
	return weights, m.checkTied(files, names)
}

// checkTied refuses a stored table of outputs that differs from the table of tokens to which config.json ties it.
func (m *Model) checkTied(files *safetensors.Reader, names map[string]string) error {
	output := m.trunk.Classifier + ".weight"
	isOutput := func(w models.StoredWeight) bool { return w.Name == output }
	if !m.isLanguageModel() || names[output] == "" || slices.ContainsFunc(m.trunk.Table, isOutput) {
		return nil
	}
	stored, err := files.Read(names[output])
	tokens, other := files.Read(names[m.trunk.Table[0].Name])
	if err := cmp.Or(err, other); err != nil || bytes.Equal(stored.Convert(data.Float32).Bytes(), tokens.Convert(data.Float32).Bytes()) {
		return err
	}
	return fmt.Errorf("%s: config.json ties %s to the table of tokens, but the two differ; set tie_word_embeddings to false there",
		m.Source.Name, output)
}

// addDenseWeights reads the layers that sentence-transformers keeps in folders of their own.
func (m *Model) addDenseWeights(ctx context.Context, repo *hub.Repo, weights map[string]data.Tensor) error {
	if m.trunk.Text == nil {
		return nil
	}
	for dir, table := range m.trunk.Text.DenseTables {
		file, err := repo.File(ctx, path.Join(dir, "model.safetensors"))
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%w, and a pickle is never read; save the model again with sentence-transformers", err)
		} else if err != nil {
			return err
		}
		stored, err := safetensors.Open(file)
		if err != nil {
			return err
		}
		defer stored.Close()
		for _, w := range table {
			if !slices.Equal(stored.Shape(w.Name), w.Shape) {
				return fmt.Errorf("%s has no %s of shape %v; save the model again", file, w.Name, words.Shape(w.Shape))
			}
			values, err := m.readVariables(stored, w.Name, w)
			if err != nil {
				return err
			}
			weights[w.Variables[0]] = values[0]
		}
	}
	return nil
}

// readVariables cuts one stored tensor into the values of its variables.
func (m *Model) readVariables(files *safetensors.Reader, name string, w models.StoredWeight) (values []data.Tensor, err error) {
	stored, err := files.Read(name)
	if err != nil {
		return nil, err
	}
	if !stored.DType().IsFloat() {
		return nil, fmt.Errorf("%s: %s holds integers; choose a model that is not quantised", m.Source.Name, name)
	}
	if stored = stored.Convert(data.Float32); tensor.FirstNonFinite(data.Values[float32](stored)) >= 0 {
		return nil, fmt.Errorf("%s: %s holds a value that is not finite; download or save the model again", m.Source.Name, name)
	}
	rows := partShape(w)[0]
	for i := range w.Variables {
		values = append(values, transpose(stored.Rows(i*rows, (i+1)*rows), w.Axes))
	}
	return values, nil
}

var oldNormNames = strings.NewReplacer("LayerNorm.gamma", "LayerNorm.weight", "LayerNorm.beta", "LayerNorm.bias")

// matchNames returns the files' name for each of the table's, if they hold the trunk and nothing but heads beside it.
func (m *Model) matchNames(files *safetensors.Reader) (map[string]string, error) {
	names, leftOver := map[string]string{}, map[string]bool{}
	for _, stored := range files.Names() {
		name := oldNormNames.Replace(strings.TrimPrefix(stored, m.trunk.Prefix))
		names[name] = stored
		// A bare transformer may have a pooler, which is no part of the trunk.
		if !strings.HasPrefix(name, m.trunk.Classifier+".") && !strings.HasPrefix(name, "pooler.") &&
			(m.trunk.Extras == nil || !m.trunk.Extras.MatchString(name)) {
			leftOver[stored] = true
		}
	}
	var missing []string
	for _, w := range m.trunk.Table {
		stored, found := names[w.Name]
		if found {
			delete(leftOver, stored)
		}
		switch {
		case len(w.Variables) == 0:
		case !found:
			missing = append(missing, w.Name)
		case !slices.Equal(files.Shape(stored), w.Shape):
			return nil, fmt.Errorf("%s has shape %v, where config.json implies %v",
				stored, words.Shape(files.Shape(stored)), words.Shape(w.Shape))
		}
	}
	var faults []string
	if len(missing) > 0 {
		faults = append(faults, "weights are missing: "+words.ListAtMost(3, missing))
	}
	if len(leftOver) > 0 {
		faults = append(faults, "weights are left over: "+words.ListAtMost(3, slices.Sorted(maps.Keys(leftOver))))
	}
	if len(faults) > 0 {
		return nil, errors.New(strings.Join(faults, "; "))
	}
	return names, nil
}

// partShape is the stored shape of each of a tensor's variables.
func partShape(w models.StoredWeight) []int {
	return append([]int{w.Shape[0] / len(w.Variables)}, w.Shape[1:]...)
}

func permuted(values, axes []int) []int {
	result := slices.Clone(values)
	for i, axis := range axes {
		result[i] = values[axis]
	}
	return result
}

func inverse(axes []int) []int {
	result := slices.Clone(axes)
	for i, axis := range axes {
		result[axis] = i
	}
	return result
}

// transpose returns the tensor whose axis i is t's axis axes[i]. With no axes, that is t.
func transpose(t data.Tensor, axes []int) data.Tensor {
	if axes == nil {
		return t
	}
	shape, strides := t.Shape(), make([]int, len(axes))
	for axis, stride := len(shape)-1, 1; axis >= 0; axis-- {
		strides[axis], stride = stride, stride*shape[axis]
	}
	result := data.Zeros(data.Float32, permuted(shape, axes)...)
	gather(data.Values[float32](result), data.Values[float32](t), result.Shape(), permuted(strides, axes))
	return result
}

// gather fills to, of the given shape, with the elements of from at the given strides.
func gather(to, from []float32, shape, strides []int) {
	size := len(to) / shape[0]
	if len(shape) > 2 {
		for i := range shape[0] {
			gather(to[i*size:][:size], from[i*strides[0]:], shape[1:], strides[1:])
		}
		return
	}
	// A narrow band of columns at a time keeps what it reads in the processor's cache.
	const band = 32
	for first := 0; first < size; first += band {
		for i := range shape[0] {
			for j := first; j < min(first+band, size); j++ {
				to[i*size+j] = from[i*strides[0]+j*strides[1]]
			}
		}
	}
}
