package savedmodel

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/graphtrain/graphtrain/internal/checkpoint"
	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/passes"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/tf"
	"github.com/graphtrain/graphtrain/internal/tokenizer"
)

// white is the value of a white pixel in an exported model's "image".
const white = 255

// Write exports a predict graph of stock ops as the next version in parent, and returns that version's directory.
// weights holds the program's variables by key.
func Write(parent string, p *program.Program, weights map[string]tensor.Tensor, about About) (string, error) {
	p = passes.Clone(p)
	weights = freezeKernels(p, weights)
	b := &builder{g: p.Graph, err: passes.CheckNarrowing(p)}
	meta, err := b.metaGraph(p, &about)
	if err != nil {
		return "", err
	}
	model, err := ir.Marshal(&pb.SavedModel{SavedModelSchemaVersion: 1, MetaGraphs: []*pb.MetaGraphDef{meta}})
	if err != nil {
		return "", err
	}
	about.Carries, about.Checksum = tensor.CarriedBy(about.Schema), crc32.ChecksumIEEE(model)
	description, err := json.MarshalIndent(about, "", "  ")
	if err != nil {
		return "", err
	}
	dir, err := addVersion(parent, func(dir string) error {
		prefix, aboutPath := filepath.Join(dir, variablesPrefix), filepath.Join(dir, aboutFile)
		err := errors.Join(os.Mkdir(filepath.Dir(prefix), 0o777), os.Mkdir(filepath.Dir(aboutPath), 0o777))
		if err == nil && len(weights) > 0 {
			err = checkpoint.Write(prefix, weights, nil)
		}
		if err == nil {
			err = os.WriteFile(aboutPath, append(description, '\n'), 0o666)
		}
		if err == nil && about.Schema != nil && about.Schema.Tokenization != nil {
			file := tensor.TokenizerFile(about.Schema.Tokenization)
			err = os.WriteFile(filepath.Join(filepath.Dir(aboutPath), tokenizer.File), file, 0o666)
		}
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, modelFile), model, 0o666)
		}
		return err
	})
	if err != nil {
		return "", fmt.Errorf("cannot export to %s: %w; choose another directory", parent, err)
	}
	return dir, nil
}

// builder adds nodes to a graph, and keeps the first error.
type builder struct {
	g         *ir.Graph
	functions []*pb.FunctionDef
	err       error
}

func (b *builder) op(name, op string, attrs ir.Attrs, inputs ...ir.Value) *ir.Node {
	if b.err == nil {
		var n *ir.Node
		if n, b.err = b.g.Op(name, op, attrs, inputs...); b.err == nil {
			return n
		}
	}
	return &ir.Node{}
}

func (b *builder) value(name string) ir.Value {
	v, err := b.g.Value(name)
	b.err = errors.Join(b.err, err)
	return v
}

func (b *builder) metaGraph(p *program.Program, about *About) (*pb.MetaGraphDef, error) {
	signature := &pb.SignatureDef{MethodName: predictMethod, Inputs: map[string]*pb.TensorInfo{}, Outputs: map[string]*pb.TensorInfo{}}
	keep := map[string]bool{}
	for _, port := range p.Inputs {
		if port.Name == "image" && len(port.Shape) == 4 {
			port = b.standardImage(port, about)
		}
		signature.Inputs[port.Name] = tensorInfo(port)
	}
	for _, port := range p.Outputs {
		signature.Outputs[port.Name], keep[ir.NodeName(port.Tensor)] = tensorInfo(port), true
	}
	b.makePortable()
	if p.Offset != "" { // a server feeds the signature's inputs and nothing else
		b.g.Replace(map[ir.Value]ir.Value{b.value(p.Offset): b.g.Add(ir.Const("offset", []int64{0})).Out(0)})
	}
	if p.Seed != "" {
		b.drawSeed(p.Seed)
	}
	if b.err != nil {
		return nil, b.err
	}
	b.g.Prune(keep)
	meta := &pb.MetaGraphDef{
		MetaInfoDef: &pb.MetaGraphDef_MetaInfoDef{Tags: []string{serveTag}, TensorflowVersion: tf.Version(),
			StrippedDefaultAttrs: true},
		SignatureDef: map[string]*pb.SignatureDef{defaultSignature: signature},
	}
	if raw := b.addRaw(signature, about.Schema); raw != nil {
		meta.SignatureDef[rawSignature] = raw
	}
	if p.Seed != "" {
		meta.SignatureDef[seededSignature] = withSeed(signature, p.Seed)
	}
	if len(p.Variables) > 0 {
		b.addSaver(meta, p.Variables)
	}
	if b.err != nil {
		return nil, b.err
	}
	meta.GraphDef = b.g.Def("")
	nodes := slices.Clone(meta.GraphDef.GetNode())
	if b.functions = append(b.functions, meta.GraphDef.GetLibrary().GetFunction()...); b.functions != nil {
		meta.GraphDef.Library = &pb.FunctionDefLibrary{Function: b.functions}
	}
	for _, function := range b.functions {
		nodes = append(nodes, function.GetNodeDef()...)
	}
	return meta, stripDefaults(nodes)
}

// standardImage makes the input float32 from 0 to 255, for a model that takes bytes or was trained on pixels from 0 to 1.
func (b *builder) standardImage(port program.Port, about *About) program.Port {
	rescale := about.Schema != nil && about.Schema.White == 1
	if port.DType != dtype.Uint8 && (port.DType != dtype.Float32 || !rescale) {
		return port
	}
	constant := func(v float32) ir.Value { return b.g.Add(ir.Const("serving/constant", []float32{v})).Out(0) }
	image := b.op("serving/image", "Placeholder", ir.Attrs{"dtype": dtype.Float32, "shape": port.Shape}).Out(0)
	var x ir.Value
	if port.DType == dtype.Uint8 {
		x = b.op("serving/round", "Round", nil, image).Out(0)
		x = b.op("serving/floor", "Maximum", nil, x, constant(0)).Out(0)
		x = b.op("serving/ceiling", "Minimum", nil, x, constant(white)).Out(0)
		x = b.op("serving/bytes", "Cast", ir.Attrs{"DstT": dtype.Uint8}, x).Out(0)
	} else {
		x = b.op("serving/rescale", "RealDiv", nil, image, constant(white)).Out(0)
		about.Schema = inWholePixels(*about.Schema)
	}
	b.g.Replace(map[ir.Value]ir.Value{b.value(port.Tensor): x})
	port.Tensor, port.DType = image.String(), dtype.Float32
	return port
}

// inWholePixels returns the schema of images from 0 to 1 as it is for the same images from 0 to 255.
func inWholePixels(s tensor.Schema) *tensor.Schema {
	scaled := func(values []float32) (out []float32) {
		for _, v := range values {
			out = append(out, v*white)
		}
		return out
	}
	s.White, s.Fields = white, slices.Clone(s.Fields)
	for i, f := range s.Fields {
		if f.Name == "image" {
			s.Fields[i].Mean, s.Fields[i].Std = scaled(f.Mean), scaled(f.Std)
		}
	}
	return &s
}

func tensorInfo(port program.Port) *pb.TensorInfo {
	return &pb.TensorInfo{
		Encoding: &pb.TensorInfo_Name{Name: port.Tensor}, Dtype: pb.DataType(port.DType), TensorShape: ir.ShapeProto(port.Shape),
	}
}

// addSaver adds the ops that restore the variables. Python also needs one that saves them, and finds
// them only through the collection.
func (b *builder) addSaver(meta *pb.MetaGraphDef, variables []program.Binding) {
	var keys []string
	var types []dtype.DType
	for _, v := range variables {
		keys, types = append(keys, v.Key), append(types, v.DType)
	}
	file := b.op("save/filename", "PlaceholderWithDefault", ir.Attrs{"shape": []int{}},
		b.g.Add(ir.Const("save/default", []string{"model"})).Out(0))
	bundle := []ir.Value{
		file.Out(0),
		b.g.Add(ir.Const("save/keys", keys, len(keys))).Out(0),
		b.g.Add(ir.Const("save/slices", make([]string, len(keys)), len(keys))).Out(0),
	}
	restore := b.op("save/restore", "RestoreV2", ir.Attrs{"dtypes": types}, bundle...)
	restoreAll := &ir.Node{Name: "save/restore_all", Op: "NoOp"}
	collection := &pb.CollectionDef_BytesList{}
	for i, v := range variables {
		handle := b.value(v.Node)
		read := b.op("save/read", "ReadVariableOp", ir.Attrs{"dtype": v.DType}, handle)
		assign := b.op("save/assign", "AssignVariableOp", nil, handle, restore.Out(i))
		if b.err != nil {
			return
		}
		var def []byte
		def, b.err = ir.Marshal(&pb.VariableDef{
			VariableName: handle.String(), InitializerName: assign.Name, SnapshotName: read.Out(0).String(), IsResource: true,
		})
		bundle, restoreAll.Control = append(bundle, read.Out(0)), append(restoreAll.Control, assign)
		collection.Value = append(collection.Value, def)
	}
	save := b.op("save/save", "SaveV2", nil, bundle...)
	saved := b.op("save/saved", "Identity", nil, file.Out(0))
	saved.Control = []*ir.Node{save}
	meta.SaverDef = &pb.SaverDef{
		FilenameTensorName: file.Out(0).String(), SaveTensorName: saved.Out(0).String(),
		RestoreOpName: b.g.Add(restoreAll).Name, Version: pb.SaverDef_V2,
	}
	meta.CollectionDef = map[string]*pb.CollectionDef{"variables": {Kind: &pb.CollectionDef_BytesList_{BytesList: collection}}}
}

// stripDefaults removes attributes that have their default value, which a runtime older than the attribute would refuse.
func stripDefaults(nodes []*pb.NodeDef) error {
	for _, node := range nodes {
		def, err := ir.OpDef(node.GetOp())
		if err != nil {
			return err
		}
		maps.DeleteFunc(node.Attr, func(name string, value *pb.AttrValue) bool {
			return slices.ContainsFunc(def.GetAttr(), func(a *pb.OpDef_AttrDef) bool {
				return a.GetName() == name && proto.Equal(a.GetDefaultValue(), value)
			})
		})
	}
	return nil
}
