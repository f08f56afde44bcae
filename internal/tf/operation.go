package tf

// #include "binding.h"
import "C"

import (
	"errors"
	"regexp"
	"strconv"

	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

// Operation is a node of a graph. It is comparable, and its zero value is no node.
type Operation struct{ *node }

// node copies an operation's fixed facts into Go, so that they cost no C call and outlive the graph.
type node struct {
	c            *C.TF_Operation
	graph        *Graph
	name, opType string
	outputs      []dtype.DType
}

// Valid reports whether op is a node.
func (op Operation) Valid() bool { return op.node != nil }

// Name returns the node's name.
func (op Operation) Name() string {
	if !op.Valid() {
		return ""
	}
	return op.name
}

// Type returns the op's name, such as "MatMul".
func (op Operation) Type() string {
	if !op.Valid() {
		return ""
	}
	return op.opType
}

// NumOutputs returns the number of outputs.
func (op Operation) NumOutputs() int {
	if !op.Valid() {
		return 0
	}
	return len(op.outputs)
}

// Output returns output i.
func (op Operation) Output(i int) Output { return Output{Op: op, Index: i} }

// Output is one result of an operation. It is comparable.
type Output struct {
	Op    Operation
	Index int
}

// Valid reports whether o is an output that exists.
func (o Output) Valid() bool { return o.Index >= 0 && o.Index < o.Op.NumOutputs() }

// DType returns the element type, or 0 if o is not valid.
func (o Output) DType() dtype.DType {
	if !o.Valid() {
		return 0
	}
	return o.Op.outputs[o.Index]
}

// String returns "node:index".
func (o Output) String() string { return o.Op.Name() + ":" + strconv.Itoa(o.Index) }

func (o Output) c() C.TF_Output { return C.TF_Output{oper: o.Op.c, index: C.int(o.Index)} }

// validName is the rule that TensorFlow applies on import, but not when a node is added.
var validName = regexp.MustCompile(`^[A-Za-z0-9.][A-Za-z0-9_./>-]*$`)

// OpSpec describes an operation to add.
type OpSpec struct {
	Type, Name string
	Device     string // optional
	Inputs     []Input
	Control    []Operation
	Attrs      map[string][]byte // serialized AttrValues
}

// Input is one argument of an op: a single output, or a list of any length.
type Input struct {
	Outputs []Output
	List    bool
}

// Add adds an operation and infers its shapes. After an error the graph is as it was.
func (g *Graph) Add(spec OpSpec) (Operation, error) {
	if err := g.lock(); err != nil {
		return Operation{}, err
	}
	defer g.mu.Unlock()
	inputs, err := g.checkSpec(spec)
	if err != nil {
		return Operation{}, err
	}

	opType, name, device := C.CString(spec.Type), C.CString(spec.Name), C.CString(spec.Device)
	defer free(opType)
	defer free(name)
	defer free(device)
	description := C.gt_TF_NewOperation(g.c, opType, name)
	C.gt_TF_SetDevice(description, device)
	for i, outputs := range inputs {
		if spec.Inputs[i].List {
			C.gt_TF_AddInputList(description, first(outputs), C.int(len(outputs)))
		} else {
			C.gt_TF_AddInput(description, outputs[0])
		}
	}
	for _, op := range spec.Control {
		C.gt_TF_AddControlInput(description, op.c)
	}
	var attrErr error
	for attr, value := range spec.Attrs {
		if err := setAttr(description, attr, value); err != nil {
			attrErr = errorf(InvalidArgument, "attribute %q of %q: %v", attr, spec.Name, err)
		}
	}
	if attrErr != nil {
		// Only finishing frees a description. An input with no node makes sure that it fails.
		C.gt_TF_AddInput(description, C.TF_Output{})
	}
	status := C.gt_TF_NewStatus()
	op := C.gt_TF_FinishOperation(description, status)
	err = takeStatus(status)
	if attrErr != nil {
		return Operation{}, attrErr
	}
	return g.wrap(op), err
}

func (g *Graph) checkSpec(spec OpSpec) (inputs [][]C.TF_Output, err error) {
	err = checkText(spec.Type, spec.Name, spec.Device)
	for attr := range spec.Attrs {
		err = errors.Join(err, checkText(attr))
	}
	for _, op := range spec.Control {
		err = errors.Join(err, g.checkOperation(op))
	}
	if err != nil {
		return nil, err
	}
	if !validName.MatchString(spec.Name) {
		return nil, errorf(InvalidArgument, "%q is not a valid node name", spec.Name)
	}
	inputs = make([][]C.TF_Output, len(spec.Inputs))
	for i, input := range spec.Inputs {
		if !input.List && len(input.Outputs) != 1 {
			return nil, errorf(InvalidArgument, "input %d of %q has %d values but is not a list", i, spec.Name, len(input.Outputs))
		}
		if inputs[i], err = g.appendOutputs(nil, input.Outputs); err != nil {
			return nil, err
		}
	}
	return inputs, nil
}

func setAttr(description *C.TF_OperationDescription, attr string, value []byte) error {
	name := C.CString(attr)
	defer free(name)
	status := C.gt_TF_NewStatus()
	C.gt_TF_SetAttrValueProto(description, name, bytesPointer(value), C.size_t(len(value)), status)
	return takeStatus(status)
}
