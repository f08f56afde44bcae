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
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/safetensors"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/models"
	"github.com/graphtrain/graphtrain/pretrained/internal/hub"
)

// Weights returns the value of every variable of [Model.Features], by its name. It downloads them if need be.
func (m *Model) Weights(ctx context.Context) (map[string]data.Tensor, error) {
	weights := map[string]data.Tensor{}
	return weights, m.eachWeight(ctx, nil, func(variable string, value data.Tensor, transposed bool) error {
		if weights[variable] = value; transposed {
			weights[variable] = tensor.Transpose(value, matrixAxes)
		}
		return nil
	})
}

// addWeight is given a variable's value. A matrix may be transposed, as the library stores it.
type addWeight = func(variable string, value data.Tensor, transposed bool) error

var matrixAxes = []int{1, 0}

// eachWeight reads the trunk's variables and those of head, a few at a time, and calls add for one at a time.
func (m *Model) eachWeight(ctx context.Context, head []models.StoredWeight, add addWeight) (err error) {
	repo := m.repo
	if repo == nil {
		if repo, err = hub.Open(ctx, m.Source.String(), m.Progress); err != nil {
			return err
		}
	}
	if err := m.addDenseWeights(ctx, repo, add); err != nil {
		return err
	}
	find := m.weightFiles
	if find == nil {
		find = func() ([]string, error) { return repo.Weights(ctx) }
	}
	paths, err := find()
	if err != nil {
		return err
	}
	files, err := safetensors.Open(paths...)
	if err != nil {
		return err
	}
	defer files.Close()
	table := slices.Concat(m.trunk.Table, head)
	for i := len(m.trunk.Table); i < len(table); i++ {
		table[i].Name = strings.TrimPrefix(table[i].Name, m.trunk.Prefix)
	}
	names, err := m.matchNames(files, table)
	if err != nil {
		return fmt.Errorf("%s: %w; its weights and its config.json must be saved together, from an unchanged %s",
			m.Source.Name, err, m.trunk.Family)
	}
	if err := m.checkTied(files, names); err != nil {
		return err
	}
	const largeTensor = 1 << 23
	var adding sync.Mutex
	readers, ctx := errgroup.WithContext(ctx)
	readers.SetLimit(runtime.GOMAXPROCS(0))
	for _, w := range table {
		readers.Go(func() error {
			if err := ctx.Err(); err != nil || len(w.Variables) == 0 {
				return err
			}
			if count, _ := tensor.Elements(w.Shape); count > largeTensor { // or the heap would keep twice its size for the rest
				defer debug.FreeOSMemory()
			}
			return m.readVariables(files, names[w.Name], w, func(variable string, value data.Tensor, transposed bool) error {
				adding.Lock()
				defer adding.Unlock()
				return add(variable, value, transposed)
			})
		})
	}
	return readers.Wait()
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
func (m *Model) addDenseWeights(ctx context.Context, repo *hub.Repo, add addWeight) error {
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
			if err := m.readVariables(stored, w.Name, w, add); err != nil {
				return err
			}
		}
	}
	return nil
}

// readVariables cuts one stored tensor into the values of its variables.
func (m *Model) readVariables(files *safetensors.Reader, name string, w models.StoredWeight, add addWeight) error {
	stored, err := files.Read(name)
	if err != nil {
		return err
	}
	if !stored.DType().IsFloat() {
		return fmt.Errorf("%s: %s holds integers; choose a model that is not quantised", m.Source.Name, name)
	}
	if stored = stored.Convert(data.Float32); tensor.FirstNonFinite(data.Values[float32](stored)) >= 0 {
		return fmt.Errorf("%s: %s holds a value that is not finite; download or save the model again", m.Source.Name, name)
	}
	rows, isMatrix := partShape(w)[0], slices.Equal(w.Axes, matrixAxes)
	for i := 0; i < len(w.Variables) && err == nil; i++ {
		part := stored.Rows(i*rows, (i+1)*rows)
		if !isMatrix {
			part = tensor.Transpose(part, w.Axes)
		}
		err = add(w.Variables[i], part, isMatrix)
	}
	return err
}

var oldNormNames = strings.NewReplacer("LayerNorm.gamma", "LayerNorm.weight", "LayerNorm.beta", "LayerNorm.bias")

// matchNames returns the files' name for each of the table's, if they hold the trunk and nothing but heads beside it.
func (m *Model) matchNames(files *safetensors.Reader, table []models.StoredWeight) (map[string]string, error) {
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
	for _, w := range table {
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

func inverse(axes []int) []int {
	result := slices.Clone(axes)
	for i, axis := range axes {
		result[axis] = i
	}
	return result
}
