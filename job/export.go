package job

import (
	"fmt"

	"github.com/graphtrain/graphtrain/data"
)

// ExportPretrained writes a fine-tuned model in the form of the library that it came from, timm or transformers.
// With asAdapter, it writes only the adapters and the head, for PEFT.
func (m *Model) ExportPretrained(out string, asAdapter bool) error {
	run, err := m.run("export")
	if err != nil {
		return err
	}
	weights, err := m.Trained.Weights()
	if err != nil {
		return err
	}
	schema := run.Manifest.Data.Schema
	if run.Manifest.Pretrained == nil {
		return fmt.Errorf("%s was not trained with --pretrained, so neither timm nor transformers has its architecture; "+
			"leave out --format for a SavedModel, or train again with --pretrained", run.Path)
	}
	if schema == nil || schema.Preprocessing == nil && schema.Tokenization == nil {
		return fmt.Errorf("the images of %s were not prepared in a way that timm or transformers can repeat; "+
			"leave out --format for a SavedModel, or train again with data.Options.Preprocessing", run.Path)
	}
	trunk, err := storedTrunk(run)
	if err != nil {
		return err
	}
	if label, _ := schema.Field("label"); len(schema.Classes) == 0 && label.Mean != nil {
		foldScaling(weights, label)
	}
	if temperature := run.Temperature(m.Trained.Info().Checkpoint); temperature != 1 {
		foldScaling(weights, data.Field{Mean: []float32{0}, Std: []float32{float32(1 / temperature)}})
	}
	if asAdapter {
		return trunk.ExportAdapter(out, weights, schema.Classes)
	}
	return trunk.Export(out, weights, schema.Classes)
}

// foldScaling scales and shifts the head's outputs, as a regression's into the label's units. Export refuses a head of another shape.
func foldScaling(weights map[string]data.Tensor, label data.Field) {
	kernel, bias := data.Values[float32](weights["logits/kernel"]), data.Values[float32](weights["logits/bias"])
	for i := range kernel {
		kernel[i] *= label.Std[i%len(label.Std)]
	}
	for i := range bias {
		bias[i] = bias[i]*label.Std[i%len(label.Std)] + label.Mean[i%len(label.Std)]
	}
}
