package savedmodel

import (
	"maps"
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

const (
	rawSignature = "raw"
	// TensorFlow Serving takes base64 for an input whose name ends in _bytes.
	rawInput         = "image_bytes"
	classNamesOutput = "class_names"
)

// takesImageFiles reports whether the schema says how an image file becomes the model's input.
func takesImageFiles(schema *tensor.Schema) bool {
	if schema == nil {
		return false
	}
	f, ok := schema.Field(tensor.ImageField)
	return ok && len(f.Shape) == 3 && (f.Shape[2] == 1 || f.Shape[2] == 3) && (f.DType == dtype.Uint8 || schema.White != 0)
}

// addRaw returns a signature like served, with encoded files in place of an image, or a table's columns in place of its
// features. It is nil for a model that takes neither.
// It has its own copy of the ops that follow from that input, so that converters find served as it would be alone.
func (b *builder) addRaw(served *pb.SignatureDef, schema *tensor.Schema) *pb.SignatureDef {
	nodes := slices.Clone(b.g.Nodes)
	raw := &pb.SignatureDef{MethodName: predictMethod, Inputs: maps.Clone(served.GetInputs()), Outputs: map[string]*pb.TensorInfo{}}
	input := func(name string) ir.Value {
		v := b.op(rawSignature+"/input", "Placeholder", ir.Attrs{"dtype": dtype.String, "shape": []int{-1}}).Out(0)
		raw.Inputs[name] = tensorInfo(program.Port{Tensor: v.String(), DType: dtype.String, Shape: []int{-1}})
		return v
	}
	rank := func(name string) int { return len(served.GetInputs()[name].GetTensorShape().GetDim()) }
	var replaced *pb.TensorInfo
	var prepared ir.Value
	switch {
	case rank(tensor.ImageField) == 4 && takesImageFiles(schema):
		replaced = served.GetInputs()[tensor.ImageField]
		delete(raw.Inputs, tensor.ImageField)
		field, _ := schema.Field(tensor.ImageField)
		prepare := b.function("prepare_image", dtype.String,
			func(b *builder, file ir.Value) ir.Value { return b.prepareImage(file, schema) })
		prepared = b.mapRows(input(rawInput), prepare, field.Shape)
	case rank(tensor.FeaturesField) == 2 && schema != nil && len(schema.Columns) > 0:
		replaced = served.GetInputs()[tensor.FeaturesField]
		delete(raw.Inputs, tensor.FeaturesField)
		columns := map[string]ir.Value{}
		for _, name := range tensor.ColumnNames(schema.Columns) {
			columns[name] = input(loadableName(name, raw.Inputs))
		}
		prepared = b.encodeColumns(columns, schema.Columns)
	default:
		return nil
	}
	if prepared = b.cast(prepared, dtype.DType(replaced.GetDtype())); b.err != nil {
		return nil
	}
	copies := b.copyReaders(nodes, b.value(replaced.GetName()).Node, prepared.Node)
	for name, info := range served.GetOutputs() {
		port, v := portOf(name, info), b.value(info.GetName())
		if c := copies[v.Node]; c != nil {
			port.Tensor = c.Out(v.Index).String()
		}
		raw.Outputs[name] = tensorInfo(port)
	}
	b.addClassNames(raw.Outputs, schema.Classes)
	return raw
}

// copyReaders copies those of the nodes, which are in order, that depend on from, and makes the copies depend on to.
func (b *builder) copyReaders(nodes []*ir.Node, from, to *ir.Node) map[*ir.Node]*ir.Node {
	copies := map[*ir.Node]*ir.Node{from: to}
	for _, n := range nodes {
		c, follows := n.Copy(), false
		for i, input := range c.Inputs {
			if copied := copies[input.Node]; copied != nil {
				c.Inputs[i].Node, follows = copied, true
			}
		}
		for i, control := range c.Control {
			if copied := copies[control]; copied != nil {
				c.Control[i], follows = copied, true
			}
		}
		if follows {
			c.Name = rawSignature + "/" + n.Name
			copies[n] = b.g.Add(c)
		}
	}
	return copies
}

// addClassNames adds the name of each example's class, if the outputs say which that is.
func (b *builder) addClassNames(outputs map[string]*pb.TensorInfo, classes []string) {
	if len(classes) == 0 || outputs[classNamesOutput] != nil {
		return
	}
	if port := portOf("labels", outputs["labels"]); len(port.Shape) == 2 && port.Shape[1] == len(classes) { // several may apply
		names := b.apply("SelectV2", b.cast(b.value(port.Tensor), dtype.Bool), classes, "")
		outputs[classNamesOutput] = tensorInfo(program.Port{Tensor: names.String(), DType: dtype.String, Shape: port.Shape})
		return
	}
	for _, name := range []string{"classes", "probabilities", "logits"} {
		var chosen ir.Value
		switch port := portOf(name, outputs[name]); {
		case name == "classes" && len(port.Shape) == 1 && !port.DType.IsFloat() && port.DType != dtype.String:
			chosen = b.cast(b.value(port.Tensor), dtype.Int32)
		case len(port.Shape) == 2 && port.Shape[1] == len(classes) && port.DType.IsFloat():
			chosen = b.apply("ArgMax", b.value(port.Tensor), 1)
		default:
			continue
		}
		outputs[classNamesOutput] = tensorInfo(program.Port{Tensor: b.at(classes, chosen).String(),
			DType: dtype.String, Shape: []int{-1}})
		return
	}
}
