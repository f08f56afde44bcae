package machine

import (
	"cmp"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"sync/atomic"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/passes"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/tf"
	"github.com/graphtrain/graphtrain/internal/words"
)

// Weights reads and writes a session's variables by checkpoint key.
type Weights struct {
	session *Session
	plan    plan
	byKey   map[string]*access
	// reached counts the variables, with their packed copies, and so names their nodes.
	reached int
	// changed is true once a variable has been set.
	changed atomic.Bool
}

type access struct {
	program.Binding
	read, value, assign string
	// copies are packed for our kernels. In a model that is not trained, they are all that is kept unless a graph
	// reads the variable itself.
	copies     []packedCopy
	readAsItIs bool
}

type packedCopy struct {
	passes.Packed
	*access
}

func (w *Weights) isOnlyPacked(a *access) bool {
	return w.plan.inference && len(a.copies) > 0 && !a.readAsItIs
}

func newWeights(s *Session, variables []program.Binding, p plan) (*Weights, error) {
	w := &Weights{session: s, plan: p, byKey: map[string]*access{}}
	all, err := w.reach(variables)
	for _, a := range all {
		w.byKey[a.Key] = a
	}
	return w, err
}

// reach adds nodes that reach variables. They find each by its key, which is its shared name, so they need none of the model's nodes.
func (w *Weights) reach(variables []program.Binding) (all []*access, err error) {
	if len(variables) == 0 {
		return nil, nil
	}
	var g ir.Graph
	device := w.plan.devices.names()[0]
	for _, v := range variables {
		w.reached++
		place := device
		if device != "" && v.DType != dtype.Float32 {
			place = "/device:CPU:0" // where the step is counted
		}
		add := func(op string, attrs ir.Attrs, inputs ...ir.Value) ir.Value {
			n, failure := g.Op(fmt.Sprint(weightsPrefix, w.reached, "/", op), op, attrs, inputs...)
			if failure != nil {
				err, n = failure, &ir.Node{Outputs: make([]ir.Type, 1)}
			}
			n.Device = place
			return n.Out(0)
		}
		handle := add("VarHandleOp", ir.Attrs{"dtype": v.DType, "shape": ir.Shape(v.Shape), "shared_name": v.Key})
		value := add("Placeholder", ir.Attrs{"dtype": v.DType})
		all = append(all, &access{
			Binding: v,
			read:    add("ReadVariableOp", ir.Attrs{"dtype": v.DType}, handle).String(),
			value:   value.String(),
			assign:  add("AssignVariableOp", nil, handle, value).Node.Name,
		})
	}
	if err != nil {
		return nil, err
	}
	return all, w.session.Import(g.Def(""))
}

// serve notes in which forms a graph reads the variables.
func (w *Weights) serve(l loaded) error {
	for _, n := range l.Graph.Nodes {
		for _, in := range n.Inputs {
			if a := w.byKey[string(in.Node.Attrs["shared_name"].GetS())]; a != nil {
				a.readAsItIs = true
			}
		}
	}
	fresh := slices.DeleteFunc(slices.Clone(l.packed), func(p passes.Packed) bool {
		return slices.ContainsFunc(w.byKey[p.Of].copies, func(c packedCopy) bool { return c.Packed == p })
	})
	var variables []program.Binding
	for _, p := range fresh {
		variables = append(variables, program.Binding{Key: p.Key(), DType: dtype.Float32, Shape: []int{-1}})
	}
	all, err := w.reach(variables)
	for i, a := range all {
		of := w.byKey[fresh[i].Of]
		of.copies = append(of.copies, packedCopy{fresh[i], a})
	}
	return err
}

// Get returns copies of the variables with the given keys, or of all if there are none.
func (w *Weights) Get(keys ...string) (copies map[string]tensor.Tensor, err error) {
	err = w.read(keys, fromNative, func(values map[string]tensor.Tensor) error {
		copies = values
		return nil
	})
	return copies, err
}

// View is Get without the copies. use must neither change the values nor keep them.
func (w *Weights) View(keys []string, use func(map[string]tensor.Tensor) error) error {
	return w.read(keys, viewOfNative, use)
}

func (w *Weights) read(keys []string, convert func(*tf.Tensor) (tensor.Tensor, error), use func(map[string]tensor.Tensor) error) error {
	if len(keys) == 0 {
		keys = slices.Sorted(maps.Keys(w.byKey))
	}
	var call Call
	for _, key := range keys {
		a, ok := w.byKey[key]
		if !ok {
			return fmt.Errorf("there is no variable %q", key)
		}
		if w.isOnlyPacked(a) {
			if w.plan.precision != fullPrecision {
				return fmt.Errorf("the model was loaded in %v, which keeps only rounded weights; load it in float32", w.plan.precision)
			}
			a = a.copies[0].access
		}
		call.Fetches = append(call.Fetches, a.read)
	}
	return w.session.run(call, convert, func(fetched []tensor.Tensor) error {
		values := make(map[string]tensor.Tensor, len(keys))
		for i, key := range keys {
			values[key] = fetched[i]
			if a := w.byKey[key]; w.isOnlyPacked(a) {
				values[key] = tensor.Of(a.copies[0].Unpack(tensor.Values[float32](fetched[i])), a.Shape...)
			}
		}
		return use(values)
	})
}

// Take is Set for values that the caller has done with. It empties the map, and hands their memory back as it goes.
func (w *Weights) Take(values map[string]tensor.Tensor) error {
	const partBytes = 1 << 26
	return w.SetInParts(func(add func(map[string]tensor.Tensor) error) error {
		size := 0
		for _, key := range slices.Sorted(maps.Keys(values)) {
			if err := add(map[string]tensor.Tensor{key: values[key]}); err != nil {
				return err
			}
			size += len(values[key].Bytes())
			if delete(values, key); size >= partBytes {
				size = 0
				debug.FreeOSMemory()
			}
		}
		return nil
	})
}

// Set assigns variables. If any value does not fit, none is assigned.
func (w *Weights) Set(values map[string]tensor.Tensor) error {
	return w.SetInParts(func(add func(map[string]tensor.Tensor) error) error { return add(values) })
}

// SetInParts is Set for all that each adds. add copies its values, and the variables then keep those copies.
// There is one call to the session, as it goes through the model's whole graph for each new kind of call.
func (w *Weights) SetInParts(each func(add func(map[string]tensor.Tensor) error) error) error {
	return w.setEach(func(call *tf.Call) error {
		return each(func(values map[string]tensor.Tensor) error {
			for _, key := range slices.Sorted(maps.Keys(values)) {
				if err := w.assign(call, key, values[key], false); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

// SetEach is SetInParts for a source that must give every variable, and may have others. A matrix may come transposed,
// as PyTorch stores it: one that is only packed is then never turned round.
func (w *Weights) SetEach(each func(add func(key string, value tensor.Tensor, transposed bool) error) error) error {
	return w.setEach(func(call *tf.Call) error {
		lacking := maps.Clone(w.byKey)
		err := each(func(key string, value tensor.Tensor, transposed bool) error {
			if delete(lacking, key); w.byKey[key] == nil {
				return nil
			}
			return w.assign(call, key, value, transposed)
		})
		if err == nil && len(lacking) > 0 {
			err = fmt.Errorf("there are no weights for %s", words.ListAtMost(3, slices.Sorted(maps.Keys(lacking))))
		}
		return err
	})
}

func (w *Weights) setEach(fill func(*tf.Call) error) error {
	var all tf.Call
	defer func() { tf.CloseAll(all.Values) }()
	err := fill(&all)
	if err != nil || len(all.Targets) == 0 {
		return err
	}
	w.changed.Store(true)
	_, err = w.session.session.Run(all)
	return err
}

// assign adds to a call what gives a variable, and its packed copies, a value.
func (w *Weights) assign(call *tf.Call, key string, value tensor.Tensor, transposed bool) error {
	a, ok := w.byKey[key]
	shape := value.Shape()
	if transposed {
		slices.Reverse(shape)
	}
	switch {
	case !ok:
		return fmt.Errorf("there is no variable %q", key)
	case value.Err() != nil:
		return fmt.Errorf("variable %q: %w", key, value.Err())
	case value.DType() != a.DType || !slices.Equal(shape, a.Shape):
		return fmt.Errorf("variable %q is %v%v, but the value is %v%v",
			key, a.DType, words.Shape(a.Shape), value.DType(), words.Shape(shape))
	}
	for _, c := range a.copies {
		c.Transposed = c.Transposed != transposed
		packed, err := c.Pack(tensor.Values[float32](value), w.plan.threads)
		if err == nil {
			err = w.feed(call, c.access, packed)
		}
		if err != nil {
			return err
		}
	}
	if w.isOnlyPacked(a) {
		return nil
	}
	if transposed {
		value = tensor.Transpose(value, []int{1, 0})
	}
	native, err := toNative(value)
	if err != nil {
		return err
	}
	return w.feed(call, a, native)
}

func (w *Weights) feed(call *tf.Call, a *access, value *tf.Tensor) error {
	part, err := w.session.prepare(Call{Targets: []string{a.assign}})
	placeholder, missing := w.session.output(a.value)
	call.Values, call.Feeds, call.Targets = append(call.Values, value), append(call.Feeds, placeholder), append(call.Targets, part.Targets...)
	return cmp.Or(err, missing)
}

// Bindings describes variables as a session and a checkpoint find them.
func Bindings(variables []program.Variable) []program.Binding {
	bindings := make([]program.Binding, len(variables))
	for i, v := range variables {
		bindings[i] = program.Binding{Key: v.Name, DType: v.DType, Shape: v.Shape}
	}
	return bindings
}

// InitialValues computes each variable's first value, unless given has one.
func InitialValues(variables []program.Variable, given map[string]tensor.Tensor) (map[string]tensor.Tensor, error) {
	values := make(map[string]tensor.Tensor, len(variables))
	for _, v := range variables {
		value, ok := given[v.Name]
		switch {
		case ok:
		case v.AverageOf != "":
			value = values[v.AverageOf]
		default:
			value = tensor.Zeros(v.DType, v.Shape...)
			if v.Init != nil {
				if err := v.Init(tensor.Values[float32](value)); err != nil {
					return nil, fmt.Errorf("initialising %s: %w", v.Name, err)
				}
			}
		}
		values[v.Name] = value
	}
	return values, nil
}
