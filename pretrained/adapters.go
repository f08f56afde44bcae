package pretrained

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/models"
	"github.com/graphtrain/graphtrain/pretrained/internal/hub"
)

// adapterRank is 0 if the weights have no adapters.
func (m *Model) adapterRank(weights map[string]data.Tensor) int {
	if len(m.trunk.Adapters) > 0 {
		if shape := weights[m.trunk.Adapters[0].A].Shape(); len(shape) == 2 {
			return shape[1]
		}
	}
	return 0
}

// adaptersIn leaves out those of a language model that its run did not use.
func (m *Model) adaptersIn(weights map[string]data.Tensor) []models.Adapter {
	return slices.DeleteFunc(slices.Clone(m.trunk.Adapters), func(a models.Adapter) bool {
		_, hasA := weights[a.A]
		_, hasB := weights[a.B]
		return m.isLanguageModel() && !hasA && !hasB
	})
}

// merged returns a copy of the map in which any adapters have been added to their kernels.
func (m *Model) merged(weights map[string]data.Tensor) (map[string]data.Tensor, error) {
	rank, weights := m.adapterRank(weights), maps.Clone(weights)
	if rank == 0 {
		return weights, nil
	}
	for _, adapter := range m.adaptersIn(weights) {
		a, b := data.Values[float32](weights[adapter.A]), data.Values[float32](weights[adapter.B])
		kernel := slices.Clone(data.Values[float32](weights[adapter.Kernel]))
		if len(a) != adapter.In*rank || len(b) != rank*adapter.Out || len(kernel) != adapter.In*adapter.Out {
			return nil, fmt.Errorf("the weights lack %s or its adapter of rank %d", adapter.Kernel, rank)
		}
		for i, factor := range a {
			row := kernel[i/rank*adapter.Out:][:adapter.Out]
			for j, value := range b[i%rank*adapter.Out:][:adapter.Out] {
				row[j] += models.AdapterScale * factor * value
			}
		}
		weights[adapter.Kernel] = data.Of(kernel, adapter.In, adapter.Out)
		delete(weights, adapter.A)
		delete(weights, adapter.B)
	}
	return weights, nil
}

// ExportAdapter is [Model.Export] for the weights of [TuneLoRA], and writes only the adapters and any head, for PEFT.
func (m *Model) ExportAdapter(dir string, weights map[string]data.Tensor, classes []string) error {
	classes = m.labelsOf(classes)
	return writeFolder(dir, func() (f folder, err error) {
		const prefix = "base_model.model."
		rank, outputs := m.adapterRank(weights), countOutputs(weights, classes)
		if rank == 0 {
			return f, errors.New("the model has no adapters; train it with --tune lora, or use --format huggingface")
		} else if !isTransformers(m.trunk) {
			return f, errors.New("timm joins the layers that the adapters change apart; use --format huggingface, which merges them")
		}
		table, targets, heads := m.headTable(outputs), map[string]bool{}, map[string]bool{}
		for i, w := range table {
			module, _, _ := strings.Cut(strings.TrimPrefix(w.Name, m.trunk.Prefix), ".")
			table[i].Name, heads[module] = prefix+w.Name, true
		}
		inputsFirst := false
		for _, a := range m.adaptersIn(weights) {
			kernel := m.trunk.Table[slices.IndexFunc(m.trunk.Table, func(w models.StoredWeight) bool {
				return slices.Contains(w.Variables, a.Kernel)
			})]
			module := m.trunk.Prefix + strings.TrimSuffix(kernel.Name, ".weight")
			if m.trunk.Modules != nil { // PEFT goes by the modules
				module = m.trunk.Modules.Replace(module)
			}
			targets[module[strings.LastIndex(module, ".")+1:]], inputsFirst = true, kernel.Axes == nil
			matrix := func(name, variable string, shape ...int) models.StoredWeight {
				return models.StoredWeight{Name: prefix + module + name, Shape: shape, Variables: []string{variable}, Axes: []int{1, 0}}
			}
			table = append(table, matrix(".lora_A.weight", a.A, rank, a.In), matrix(".lora_B.weight", a.B, a.Out, rank))
		}
		trained := maps.Clone(weights)
		maps.DeleteFunc(trained, func(name string, _ data.Tensor) bool { return strings.HasPrefix(name, models.TrunkScope+"/") })
		if f.tensors, err = m.storedTensors(table, trained, outputs); err != nil {
			return f, err
		}
		if f.files, err = m.settings(classes, outputs, weights); err != nil {
			return f, err
		}
		// Beside an adapter, config.json would pass the folder off as a whole model. Its class names are still needed.
		f.files["base_"+hub.ConfigFile] = f.files[hub.ConfigFile]
		delete(f.files, hub.ConfigFile)
		config := map[string]any{
			"peft_type": "LORA", "base_model_name_or_path": m.Source.Name, "r": rank, "lora_alpha": models.AdapterScale * rank,
			"lora_dropout": 0, "bias": "none", "fan_in_fan_out": inputsFirst, "inference_mode": true,
			"target_modules": slices.Sorted(maps.Keys(targets)), "modules_to_save": slices.Sorted(maps.Keys(heads)),
		}
		if m.Source.Revision != "" {
			config["revision"] = m.Source.Revision
		} else if filepath.IsAbs(m.Source.Name) { // the dot keeps it from passing for a name on the hub
			config["base_model_name_or_path"] = "./" + filepath.Base(m.Source.Name)
		}
		if m.isLanguageModel() {
			config["task_type"] = "CAUSAL_LM"
		} else if m.tags() {
			config["task_type"] = "TOKEN_CLS"
		} else if m.trunk.Text != nil {
			config["task_type"] = "SEQ_CLS"
		}
		f.files["adapter_config.json"], f.weightsFile = config, "adapter_model.safetensors"
		return f, nil
	})
}
