package savedmodel

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/graphtrain/graphtrain/internal/charset"
	"github.com/graphtrain/graphtrain/internal/checkpoint"
	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/machine"
	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/tf"
	"github.com/graphtrain/graphtrain/internal/words"
)

// widened maps each element type that Go can be given to the one that it arrives as.
var widened = map[pb.DataType]dtype.DType{
	pb.DataType_DT_FLOAT: dtype.Float32, pb.DataType_DT_HALF: dtype.Float32, pb.DataType_DT_BFLOAT16: dtype.Float32,
	pb.DataType_DT_DOUBLE: dtype.Float64, pb.DataType_DT_BOOL: dtype.Bool, pb.DataType_DT_UINT8: dtype.Uint8,
	pb.DataType_DT_INT32: dtype.Int32, pb.DataType_DT_INT8: dtype.Int32, pb.DataType_DT_INT16: dtype.Int32,
	pb.DataType_DT_UINT16: dtype.Int32,
	pb.DataType_DT_INT64:  dtype.Int64, pb.DataType_DT_UINT32: dtype.Int64,
}

// Model is a loaded SavedModel. It is safe for concurrent use.
type Model struct {
	// Inputs and Outputs are sorted by name. A nil Shape is of unknown rank.
	Inputs, Outputs []program.Port
	// About is zero for a model that something else exported.
	About    About
	Warnings []string

	session *machine.Session
	// needs says, by output and input, whether the one depends on the other.
	needs map[string]map[string]bool
	// seed is empty unless graphtrain exported a model that draws random numbers.
	seed string
	// variables is filled in by addReadersOnce, since few callers want the weights.
	variables      []variable
	addReadersOnce func() error
}

// Load restores the SavedModel in dir, for its signature serving_default, or its only one.
func Load(dir string, config *pb.ConfigProto) (*Model, error) {
	if err := tf.Load(); err != nil {
		return nil, err
	}
	m := &Model{}
	meta, err := m.restore(dir, config)
	if err != nil {
		err = Unloadable(dir, err)
	} else if err = m.useSignature(meta); err != nil {
		err = fmt.Errorf("cannot use the SavedModel %s: %w", dir, err)
	}
	if err != nil && m.session != nil {
		_ = m.Close()
	}
	if err != nil {
		return nil, err
	}
	variables := slices.DeleteFunc(slices.Clone(meta.GetGraphDef().GetNode()), func(n *pb.NodeDef) bool { return !isVariable(n) })
	m.addReadersOnce = sync.OnceValue(func() error { return m.addReaders(variables) })
	return m, nil
}

// Unloadable turns a failure to read the files in dir into advice. It is nil if err is.
func Unloadable(dir string, err error) error {
	if err == nil {
		return nil
	}
	reason, _, _ := strings.Cut(err.Error(), "\n")
	return fmt.Errorf("cannot load the SavedModel %s: %s; copy all of it, or export it again", dir, reason)
}

func (m *Model) restore(dir string, config *pb.ConfigProto) (_ *pb.MetaGraphDef, err error) {
	if !isModel(dir) {
		return nil, errors.New("it has no " + modelFile)
	}
	if m.About, err = readAbout(dir); err != nil {
		return nil, err
	}
	if index := filepath.Join(dir, variablesPrefix+".index"); exists(index) {
		if err := checkpoint.CheckIndex(index); err != nil {
			return nil, err
		}
	}
	options, err := ir.Marshal(config)
	if err != nil {
		return nil, err
	}
	plain, cleanUp, err := checkpoint.PlainPath(dir)
	if err != nil {
		return nil, err
	}
	defer cleanUp()
	graph, session, serialized, err := tf.LoadSavedModel(plain, []string{serveTag}, options)
	if err != nil {
		return nil, err
	}
	m.session = machine.Adopt(graph, session)
	meta := &pb.MetaGraphDef{}
	if err := proto.Unmarshal(serialized, meta); err != nil {
		return nil, err
	}
	// Without the index or a saver, TensorFlow restores nothing and reports success.
	switch index := variablesPrefix + ".index"; {
	case !slices.ContainsFunc(meta.GetGraphDef().GetNode(), isVariable):
	case !exists(filepath.Join(dir, index)):
		return nil, errors.New("it has no " + index)
	case meta.GetSaverDef() == nil:
		return nil, errors.New("its graph has variables, and nothing that restores them")
	}
	return meta, nil
}

func isVariable(n *pb.NodeDef) bool { return n.GetOp() == "VarHandleOp" || n.GetOp() == "VariableV2" }

func readAbout(dir string) (about About, err error) {
	text, err := os.ReadFile(filepath.Join(dir, aboutFile))
	if errors.Is(err, fs.ErrNotExist) {
		return about, nil
	}
	if err == nil {
		err = json.Unmarshal(charset.Decode(text), &about)
	}
	if err != nil {
		return about, fmt.Errorf("%s: %w", aboutFile, err)
	}
	tensor.RestoreTokenizer(about.Schema, filepath.Join(dir, filepath.Dir(aboutFile)))
	if about.Checksum == 0 {
		return about, nil
	}
	model, err := os.ReadFile(filepath.Join(dir, modelFile))
	if err == nil && crc32.ChecksumIEEE(model) != about.Checksum {
		err = fmt.Errorf("%s has changed since it was exported (if you edited it, take saved_model_crc32 out of %s)",
			modelFile, aboutFile)
	}
	return about, err
}

func (m *Model) useSignature(meta *pb.MetaGraphDef) error {
	all := meta.GetSignatureDef()
	// Names that start with two underscores are the loader's own.
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(name string) bool { return strings.HasPrefix(name, "__") })
	signature := all[defaultSignature]
	if signature == nil && len(names) == 1 {
		signature = all[names[0]]
	}
	if signature == nil {
		return fmt.Errorf("its signatures are %q; export it with one named %s", names, defaultSignature)
	}
	for _, name := range slices.Sorted(maps.Keys(signature.GetInputs())) {
		info := signature.GetInputs()[name]
		port := portOf(name, info)
		if port.Tensor == "" || widened[info.GetDtype()] != port.DType || port.DType == 0 {
			return fmt.Errorf("its input %q is %s; export it with dense inputs of float32, float64, int32, int64, uint8 or bool",
				name, kindOf(info))
		}
		m.Inputs = append(m.Inputs, port)
	}
	for _, name := range slices.Sorted(maps.Keys(signature.GetOutputs())) {
		if err := m.addOutput(name, signature.GetOutputs()[name]); err != nil {
			return err
		}
	}
	if len(m.Outputs) == 0 {
		return errors.New("it has no output of numbers; export it with one")
	}
	m.traceInputs(meta.GetGraphDef(), signature)
	if m.About.Model != "" {
		m.seed = seedOf(all)
	}
	return nil
}

func (m *Model) addOutput(name string, info *pb.TensorInfo) error {
	port := portOf(name, info)
	wide, ok := widened[info.GetDtype()]
	if !ok || port.Tensor == "" {
		m.Warnings = append(m.Warnings, fmt.Sprintf("the output %q is %s, so it is left out", name, kindOf(info)))
		return nil
	}
	if wide != port.DType {
		cast := &ir.Node{Name: fmt.Sprint(".widen/output_", len(m.Outputs)), Op: "Cast"}
		cast.Set("SrcT", port.DType)
		cast.Set("DstT", wide)
		def := (&ir.Graph{Nodes: []*ir.Node{cast}}).Def("")
		def.Node[0].Input = []string{port.Tensor}
		if err := m.session.Import(def); err != nil {
			return fmt.Errorf("its output %q: %w", name, err)
		}
		port.Tensor, port.DType = cast.Name, wide
	}
	m.Outputs = append(m.Outputs, port)
	return nil
}

func portOf(name string, info *pb.TensorInfo) program.Port {
	port := program.Port{Name: name, Tensor: info.GetName(), DType: dtype.DType(info.GetDtype())}
	if shape := info.GetTensorShape(); shape != nil && !shape.GetUnknownRank() {
		port.Shape = dimensionsOf(shape)
	}
	return port
}

func dimensionsOf(shape *pb.TensorShapeProto) []int {
	sizes := []int{}
	for _, d := range shape.GetDim() {
		sizes = append(sizes, int(d.GetSize()))
	}
	return sizes
}

func kindOf(info *pb.TensorInfo) string {
	if info.GetName() == "" {
		return "sparse or ragged"
	}
	return "of type " + strings.ToLower(strings.TrimPrefix(info.GetDtype().String(), "DT_"))
}

// Predict runs the signature.
func (m *Model) Predict(batch tensor.Batch) (tensor.Batch, error) {
	return m.PredictWith(batch, machine.Request{})
}

// PredictWith computes the outputs that are asked for, and needs only the inputs that they depend on.
func (m *Model) PredictWith(batch tensor.Batch, request machine.Request) (tensor.Batch, error) {
	outputs, err := request.Pick(m.Outputs)
	if err != nil {
		return nil, err
	}
	if batch, err = machine.Pad(m.Inputs, batch); err != nil {
		return nil, err
	}
	var call machine.Call
	if m.seed != "" {
		call.Feeds = append(call.Feeds, request.SeedFeed(m.seed))
	} else if request.Seed != nil && m.About.Model == "" {
		return nil, errors.New("a SavedModel from elsewhere takes no seed; leave Seed out")
	}
	for _, port := range m.Inputs {
		if len(outputs) < len(m.Outputs) && !slices.ContainsFunc(outputs, func(out program.Port) bool {
			return m.needs[out.Name][port.Name]
		}) {
			continue
		}
		t, ok := batch[port.Name]
		if !ok {
			return nil, fmt.Errorf("the model needs the input %q, but the batch has %q", port.Name, slices.Sorted(maps.Keys(batch)))
		}
		if err := checkInput(port, t); err != nil {
			return nil, err
		}
		call.Feeds = append(call.Feeds, machine.Feed{Tensor: port.Tensor, Value: t.Convert(port.DType)})
	}
	return m.session.Outputs(call, "", outputs)
}

// traceInputs finds the inputs that each output of the signature depends on.
func (m *Model) traceInputs(graph *pb.GraphDef, signature *pb.SignatureDef) {
	m.needs = map[string]map[string]bool{}
	for name, output := range signature.GetOutputs() {
		reached := upstream(graph, output.GetName())
		m.needs[name] = map[string]bool{}
		for _, in := range m.Inputs {
			m.needs[name][in.Name] = reached[ir.NodeName(in.Tensor)]
		}
	}
}

// checkInput is looser than machine.Rows: a signature may leave any dimension open, or have none for the batch.
func checkInput(port program.Port, t tensor.Tensor) error {
	if err := t.Err(); err != nil {
		return fmt.Errorf("input %q: %w", port.Name, err)
	}
	shape, from, to := t.Shape(), t.DType(), port.DType
	fits := port.Shape == nil || tensor.Fits(shape, port.Shape)
	convertible := from == to || to.IsFloat() || (!from.IsFloat() && (to == dtype.Int32 || to == dtype.Int64))
	if !fits || !convertible {
		return fmt.Errorf("input %q is %v%s, but the model takes %v%s", port.Name, from, words.Shape(shape), to, words.Shape(port.Shape))
	}
	if len(shape) > 0 && shape[0] == 0 {
		return fmt.Errorf("input %q has no examples", port.Name)
	}
	return machine.CheckFits(port, t)
}

// Close waits for running calls, and frees the model.
func (m *Model) Close() error { return m.session.Close() }
