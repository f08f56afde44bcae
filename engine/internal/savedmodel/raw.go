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

// addRaw returns a signature like served, with encoded files in place of the image.
// It has its own copy of the ops that follow from the image, so that converters find served as it would be alone.
func (b *builder) addRaw(served *pb.SignatureDef, schema *tensor.Schema) *pb.SignatureDef {
	image, nodes := served.GetInputs()[tensor.ImageField], slices.Clone(b.g.Nodes)
	field, _ := schema.Field(tensor.ImageField)
	files := b.op(rawInput, "Placeholder", ir.Attrs{"dtype": dtype.String, "shape": []int{-1}}).Out(0)
	prepare := b.function("prepare_image", dtype.String,
		func(b *builder, file ir.Value) ir.Value { return b.prepareImage(file, schema) })
	pixels := b.cast(b.mapRows(files, prepare, field.Shape), dtype.DType(image.GetDtype()))
	if b.err != nil {
		return nil
	}
	copies := b.copyReaders(nodes, b.value(image.GetName()).Node, pixels.Node)

	raw := &pb.SignatureDef{MethodName: predictMethod, Inputs: maps.Clone(served.GetInputs()), Outputs: map[string]*pb.TensorInfo{}}
	delete(raw.Inputs, tensor.ImageField)
	raw.Inputs[rawInput] = tensorInfo(program.Port{Tensor: files.String(), DType: dtype.String, Shape: []int{-1}})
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
