package pretrained

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/durable"
	"github.com/graphtrain/graphtrain/internal/safetensors"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/models"
	"github.com/graphtrain/graphtrain/pretrained/internal/hub"
)

// The variables of models.Head.
const headKernel, headBias = "logits/kernel", "logits/bias"

// Export writes a folder that the model's own library loads, with the class names and the preprocessing or tokenizer.
// The weights are those of [Model.Definition], or of [Model.Features] and a [models.Head] directly on it.
// Adapters are merged into their kernels. No classes means a regression.
// The folder must be new or empty, and appears only when it is complete.
func (m *Model) Export(dir string, weights map[string]data.Tensor, classes []string) error {
	classes = m.labelsOf(classes)
	return writeFolder(dir, func() (f folder, err error) {
		weights, err := m.merged(weights)
		if err != nil {
			return f, err
		}
		if _, pooled := weights[poolerKernel]; m.trunk.Text != nil && !m.isLanguageModel() && !m.tags() && !pooled {
			if m, err = m.withAveragingBlock(weights); err != nil {
				return f, err
			}
		}
		table := slices.Clone(m.trunk.Table)
		for i, w := range table {
			if !strings.HasPrefix(w.Name, m.trunk.Classifier+".") {
				table[i].Name = m.trunk.Prefix + w.Name
			}
		}
		outputs := countOutputs(weights, classes)
		f.weightsFile = "model.safetensors"
		if f.tensors, err = m.storedTensors(append(table, m.headTable(outputs)...), weights, outputs); err == nil {
			f.files, err = m.settings(classes, outputs, weights)
		}
		return f, err
	})
}

// folder is what an export holds. Its files are bytes, or values to write as JSON.
type folder struct {
	files       map[string]any
	weightsFile string
	tensors     map[string]data.Tensor
}

func writeFolder(dir string, contents func() (folder, error)) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("cannot export to %s: %w", dir, err)
		}
	}()
	target, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	if entries, err := os.ReadDir(target); len(entries) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return errors.New("it exists, and is not an empty folder; remove it, or choose another")
	}
	f, err := contents()
	if err != nil {
		return err
	}
	fill := func(temp string) (err error) {
		for file, value := range f.files {
			text, raw := value.([]byte)
			if !raw {
				if text, err = json.MarshalIndent(value, "", "  "); err != nil {
					return err
				}
				text = append(text, '\n')
			}
			if err := os.WriteFile(filepath.Join(temp, file), text, 0o666); err != nil {
				return err
			}
		}
		return safetensors.WriteFile(filepath.Join(temp, f.weightsFile), f.tensors)
	}
	return durable.WriteDir(filepath.Dir(target), fill, func(temp string) error {
		_ = os.Remove(target) // an empty one
		return os.Rename(temp, target)
	})
}

func countOutputs(weights map[string]data.Tensor, classes []string) int {
	if shape := weights[headBias].Shape(); len(classes) == 0 && len(shape) == 1 {
		return shape[0]
	}
	return len(classes)
}

// headTable pairs the layers after the trunk with the library's.
func (m *Model) headTable(outputs int) (table []models.StoredWeight) {
	dense := func(module, kernel, bias string, units int) {
		table = append(table,
			models.StoredWeight{
				Name: module + ".weight", Shape: []int{units, m.trunk.Width}, Variables: []string{kernel}, Axes: []int{1, 0},
			},
			models.StoredWeight{Name: module + ".bias", Shape: []int{units}, Variables: []string{bias}})
	}
	if m.isLanguageModel() {
		return nil
	}
	classifier := m.trunk.Classifier
	if m.trunk.Text != nil {
		table = m.trunk.PoolerTable(m.tags())
	}
	if m.tags() {
		classifier = taggerClassifier
	}
	dense(classifier, headKernel, headBias, outputs)
	return table
}

// storedTensors reads a table backwards.
func (m *Model) storedTensors(table []models.StoredWeight, weights map[string]data.Tensor,
	outputs int) (map[string]data.Tensor, error) {
	tensors, leftOver := map[string]data.Tensor{}, maps.Clone(weights)
	for _, w := range table {
		if len(w.Shape) == 0 { // a batch norm's count of steps
			tensors[w.Name] = data.Scalar(int64(0))
			continue
		}
		stored := data.Zeros(data.Float32, w.Shape...)
		for i, variable := range w.Variables {
			value, want := weights[variable], tensor.Permuted(partShape(w), w.Axes)
			if value.Err() != nil {
				return nil, fmt.Errorf("the weights lack %s; only the trunk with a models.Head can be exported in this form", variable)
			}
			if value.DType() != data.Float32 || !slices.Equal(value.Shape(), want) {
				return nil, fmt.Errorf("%s is %v of shape %v, but this %s with %d outputs needs float32 of shape %v",
					variable, value.DType(), words.Shape(value.Shape()), m.trunk.Family, outputs, words.Shape(want))
			}
			copy(stored.Bytes()[i*len(value.Bytes()):], tensor.Transpose(value, inverse(w.Axes)).Bytes())
			delete(leftOver, variable)
		}
		tensors[w.Name] = stored
	}
	delete(leftOver, labelThresholds) // the settings have them
	delete(leftOver, labelCounts)
	if len(leftOver) > 0 {
		return nil, fmt.Errorf("a %s has no place for %s; only the trunk with a models.Head can be exported in this form",
			m.trunk.Family, words.ListAtMost(3, slices.Sorted(maps.Keys(leftOver))))
	}
	return tensors, nil
}

// settings returns the contents of the files other than the weights, by name.
func (m *Model) settings(classes []string, outputs int, weights map[string]data.Tensor) (map[string]any, error) {
	files, err := m.preparation()
	if err != nil {
		return nil, err
	}
	var source map[string]json.RawMessage
	if err := json.Unmarshal(m.Source.Config, &source); err != nil {
		return nil, err
	}
	if !isTransformers(m.trunk) {
		config, err := m.timmConfig(source, classes, outputs)
		if err == nil {
			addThresholds(config, weights)
		}
		return map[string]any{hub.ConfigFile: config}, err
	}
	config := map[string]any{}
	for key, value := range source {
		if !slices.Contains([]string{"_name_or_path", "num_labels", "_num_labels", "dtype"}, key) {
			config[key] = value
		}
	}
	config["architectures"], config["torch_dtype"] = []string{m.trunk.Class}, "float32"
	if files[hub.ConfigFile] = config; m.isLanguageModel() {
		return files, nil
	}
	config["problem_type"] = "single_label_classification"
	if m.tags() {
		config["architectures"] = []string{strings.Replace(m.trunk.Class, "ForSequence", "ForToken", 1)}
	} else if addThresholds(config, weights) {
		config["problem_type"] = "multi_label_classification"
	} else if len(classes) == 0 {
		config["problem_type"] = "regression"
		for i := range outputs {
			classes = append(classes, fmt.Sprint("value_", i))
		}
	}
	names, indices := map[string]string{}, map[string]int{}
	for i, name := range classes {
		names[strconv.Itoa(i)], indices[name] = name, i
	}
	config["id2label"], config["label2id"] = names, indices
	return files, nil
}

// preparation returns the files that tell transformers how to prepare the model's input.
func (m *Model) preparation() (map[string]any, error) {
	if m.trunk.Text != nil {
		return m.tokenizerFiles()
	}
	if err := tensor.CheckPreprocessing(m.Preprocessing); err != nil {
		return nil, err
	}
	return map[string]any{preprocessorFile: forTransformers(m.Preprocessing)}, nil
}

// The states of a head for several labels.
const labelThresholds, labelCounts = "labels/thresholds", "labels/counts"

// addThresholds stores the probability above which each of several labels applies, if the model has such.
func addThresholds(config map[string]any, weights map[string]data.Tensor) bool {
	thresholds, has := weights[labelThresholds]
	if has {
		config["label_thresholds"] = data.Values[float32](thresholds)
	}
	return has
}

// timmConfig starts afresh, since the rest of the source's file describes its old classes and its test size.
func (m *Model) timmConfig(source map[string]json.RawMessage, classes []string, outputs int) (map[string]any, error) {
	config := map[string]any{
		"architecture": source["architecture"], "num_classes": outputs, "num_features": m.trunk.Width,
		"pretrained_cfg": struct {
			timmSettings
			Classes    int    `json:"num_classes"`
			Classifier string `json:"classifier"`
			FixedSize  bool   `json:"fixed_input_size"`
		}{forTimm(m.Preprocessing), outputs, m.trunk.Classifier, m.trunk.Size != 0},
	}
	if len(classes) > 0 {
		config["label_names"] = classes
	}
	if text, given := source["model_args"]; given {
		var arguments map[string]json.RawMessage
		if err := json.Unmarshal(text, &arguments); err != nil {
			return nil, err
		}
		delete(arguments, "num_classes")
		if len(arguments) > 0 {
			config["model_args"] = arguments
		}
	}
	return config, nil
}
