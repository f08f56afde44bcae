package tf

// #include "binding.h"
import "C"

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

// Graph is an append-only TensorFlow graph. It is safe for concurrent use.
type Graph struct {
	mu    sync.Mutex
	c     *C.TF_Graph
	err   error // why c is nil
	nodes map[*C.TF_Operation]*node
}

// NewGraph returns an empty graph. If the library cannot be loaded, its methods say so.
func NewGraph() *Graph {
	if err := Load(); err != nil {
		return &Graph{err: err}
	}
	return &Graph{c: C.gt_TF_NewGraph(), nodes: map[*C.TF_Operation]*node{}}
}

// Close frees the graph, once its sessions are closed too. They can still run until then.
func (g *Graph) Close() {
	if g == nil || g.lock() != nil {
		return
	}
	defer g.mu.Unlock()
	C.gt_TF_DeleteGraph(g.c)
	g.c, g.nodes, g.err = nil, nil, ErrClosed
}

// lock takes the mutex, unless the graph is unusable.
func (g *Graph) lock() error {
	g.mu.Lock()
	err := g.err
	if err != nil {
		g.mu.Unlock()
	}
	return err
}

// Import adds the nodes of a serialized GraphDef. Their inputs may name nodes that the graph
// already has. It may be called while a session exists.
func (g *Graph) Import(graphDef []byte) error {
	if err := g.lock(); err != nil {
		return err
	}
	defer g.mu.Unlock()
	options := C.gt_TF_NewImportGraphDefOptions()
	defer C.gt_TF_DeleteImportGraphDefOptions(options)
	for _, input := range outsideInputs(graphDef) {
		g.mapInput(options, input)
	}
	buffer := C.gt_TF_NewBufferFromString(bytesPointer(graphDef), C.size_t(len(graphDef)))
	defer C.gt_TF_DeleteBuffer(buffer)
	status := C.gt_TF_NewStatus()
	C.gt_TF_GraphImportGraphDef(g.c, buffer, options, status)
	return takeStatus(status)
}

// mapInput connects an input to the existing node of that name. TensorFlow reports a missing one.
func (g *Graph) mapInput(options *C.TF_ImportGraphDefOptions, input string) {
	name, index := splitOutputName(strings.TrimPrefix(input, "^"))
	op := g.find(name)
	cName := C.CString(name)
	defer free(cName)
	switch {
	case op.Valid() && strings.HasPrefix(input, "^"):
		C.gt_TF_ImportGraphDefOptionsRemapControlDependency(options, cName, op.c)
	case op.Output(index).Valid():
		C.gt_TF_ImportGraphDefOptionsAddInputMapping(options, cName, C.int(index), op.Output(index).c())
	}
}

// Def returns the graph as a serialized GraphDef.
func (g *Graph) Def() ([]byte, error) {
	if err := g.lock(); err != nil {
		return nil, err
	}
	defer g.mu.Unlock()
	buffer, status := C.gt_TF_NewBuffer(), C.gt_TF_NewStatus()
	C.gt_TF_GraphToGraphDef(g.c, buffer, status)
	return takeBuffer(buffer), takeStatus(status)
}

// Operation returns the node with the given name.
func (g *Graph) Operation(name string) (Operation, bool) {
	if g.lock() != nil {
		return Operation{}, false
	}
	defer g.mu.Unlock()
	op := g.find(name)
	return op, op.Valid()
}

// Output returns the output named "node" or "node:index".
func (g *Graph) Output(name string) (Output, error) {
	if err := g.lock(); err != nil {
		return Output{}, err
	}
	defer g.mu.Unlock()
	nodeName, index := splitOutputName(name)
	output := g.find(nodeName).Output(index)
	if !output.Op.Valid() {
		return Output{}, errorf(NotFound, "the graph has no node %q", nodeName)
	}
	if err := g.checkOutput(output); err != nil {
		return Output{}, err
	}
	return output, nil
}

func splitOutputName(name string) (node string, index int) {
	node, suffix, _ := strings.Cut(name, ":")
	if index, err := strconv.Atoi(suffix); err == nil {
		return node, index
	}
	return name, 0
}

// Shape returns an output's inferred dimensions, with -1 for each unknown one.
func (g *Graph) Shape(o Output) (dims []int, rankKnown bool) {
	if g.checkOutput(o) != nil || g.lock() != nil {
		return nil, false
	}
	defer g.mu.Unlock()
	status := C.gt_TF_NewStatus()
	defer C.gt_TF_DeleteStatus(status)
	rank := C.gt_TF_GraphGetTensorNumDims(g.c, o.c(), status)
	if rank < 0 {
		return nil, false
	}
	sizes := make([]C.int64_t, rank)
	C.gt_TF_GraphGetTensorShape(g.c, o.c(), first(sizes), rank, status)
	dims = make([]int, rank)
	for i, size := range sizes {
		dims[i] = int(size)
	}
	return dims, true
}

// SetShape adds to what is known of an output's shape. A contradiction is an error.
func (g *Graph) SetShape(o Output, dims []int) error {
	if err := g.checkOutput(o); err != nil {
		return err
	}
	if len(dims) > maxRank || slices.ContainsFunc(dims, func(size int) bool { return size < -1 }) {
		return errorf(InvalidArgument, "%v is not a shape", dims)
	}
	if err := g.lock(); err != nil {
		return err
	}
	defer g.mu.Unlock()
	status := C.gt_TF_NewStatus()
	C.gt_TF_GraphSetTensorShape(g.c, o.c(), first(cDims(dims)), C.int(len(dims)), status)
	return takeStatus(status)
}

// AddGradients adds the total derivatives of the sum of ys with respect to each of xs, under
// a name prefix that no node has yet ("" picks one). dys are the gradients of ys; nil means ones.
// The result is the zero Output where no gradient flows.
func (g *Graph) AddGradients(prefix string, ys, xs, dys []Output) ([]Output, error) {
	if len(dys) != 0 && len(dys) != len(ys) {
		return nil, errorf(InvalidArgument, "%d gradients were given for %d outputs", len(dys), len(ys))
	}
	cYs, yErr := g.appendOutputs(nil, ys)
	cXs, xErr := g.appendOutputs(nil, xs)
	cDys, dyErr := g.appendOutputs(nil, dys)
	if err := errors.Join(yErr, xErr, dyErr, checkText(prefix)); err != nil {
		return nil, err
	}
	if err := g.lock(); err != nil {
		return nil, err
	}
	defer g.mu.Unlock()
	var cPrefix *C.char
	if prefix != "" {
		cPrefix = C.CString(prefix)
		defer free(cPrefix)
	}
	results := make([]C.TF_Output, len(xs))
	status := C.gt_TF_NewStatus()
	C.gt_TF_AddGradientsWithPrefix(g.c, cPrefix, first(cYs), C.int(len(ys)), first(cXs), C.int(len(xs)),
		first(cDys), status, first(results))
	if err := takeStatus(status); err != nil {
		return nil, err
	}
	gradients := make([]Output, len(xs))
	for i, result := range results {
		if result.oper != nil {
			gradients[i] = g.wrap(result.oper).Output(int(result.index))
		}
	}
	return gradients, nil
}

func (g *Graph) find(name string) Operation {
	if checkText(name) != nil {
		return Operation{}
	}
	cName := C.CString(name)
	defer free(cName)
	return g.wrap(C.gt_TF_GraphOperationByName(g.c, cName))
}

// wrap returns the one Operation that stands for op. The caller holds the lock.
func (g *Graph) wrap(op *C.TF_Operation) Operation {
	if op == nil {
		return Operation{}
	}
	n, ok := g.nodes[op]
	if !ok {
		n = &node{
			c:       op,
			graph:   g,
			name:    C.GoString(C.gt_TF_OperationName(op)),
			opType:  C.GoString(C.gt_TF_OperationOpType(op)),
			outputs: make([]dtype.DType, C.gt_TF_OperationNumOutputs(op)),
		}
		for i := range n.outputs {
			n.outputs[i] = dtype.DType(C.gt_TF_OperationOutputType(C.TF_Output{oper: op, index: C.int(i)}))
		}
		g.nodes[op] = n
	}
	return Operation{n}
}

// TensorFlow checks none of what checkOperation and checkOutput do, and would crash.
func (g *Graph) checkOperation(op Operation) error {
	if !op.Valid() {
		return errorf(InvalidArgument, "an operation or output was never set")
	}
	if op.graph != g {
		return errorf(InvalidArgument, "node %q belongs to another graph", op.name)
	}
	return nil
}

func (g *Graph) checkOutput(o Output) error {
	if err := g.checkOperation(o.Op); err != nil {
		return err
	}
	if !o.Valid() {
		return errorf(OutOfRange, "node %q has %d outputs, so there is no %v", o.Op.name, o.Op.NumOutputs(), o)
	}
	return nil
}

func (g *Graph) appendOutputs(to []C.TF_Output, outputs []Output) ([]C.TF_Output, error) {
	for _, o := range outputs {
		if err := g.checkOutput(o); err != nil {
			return nil, err
		}
		to = append(to, o.c())
	}
	return to, nil
}
