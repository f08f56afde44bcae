package passes

import (
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

// outliner moves nodes into the function of one LaunchOp. TensorFlow's own clustering would cut a step at each check
// and at each variable that is both read and written, and could not update weights in place.
type outliner struct {
	builder
	host string
	// always holds the nodes that every call runs, and gate is the step's Gate, if there is one.
	always map[*ir.Node]bool
	gate   *ir.Node

	inside map[*ir.Node]bool
	// checks are the Asserts whose conditions are computed inside. XLA would drop them, so they follow the launch.
	checks []*ir.Node
	left   []string
}

// outline replaces the wanted nodes by a launch, apart from those that XLA cannot run, and those that must wait for such.
func (o *outliner) outline(wanted func(*ir.Node) bool) {
	taken := o.openGate()
	o.choose(wanted)
	o.sumNarrowGradients()
	effects := o.guardWrites(taken)
	if len(o.inside) == 0 {
		return
	}
	outside := slices.DeleteFunc(slices.Clone(o.graph.Nodes), func(n *ir.Node) bool { return o.inside[n] })
	f, waits := o.arguments(outside)
	f.Effects = effects
	small, large := o.results(outside)
	if f.Results = large; len(small) > 0 {
		f.Results = append(slices.Clone(large), o.join(small))
	}
	launch := o.launch(f)
	if o.err != nil {
		return
	}
	launch.Control = waits

	o.stage = ir.Report
	results := map[ir.Value]ir.Value{}
	for i, v := range large {
		results[v] = launch.Out(i)
	}
	device := o.device
	if o.device = o.host; len(small) > 0 {
		o.part(launch.Out(len(large)), small, results)
	}
	done := o.node("done", "NoOp", nil)
	done.Control, o.device = append(slices.Clone(o.checks), launch), device
	for _, n := range outside {
		follows := slices.ContainsFunc(n.Control, func(c *ir.Node) bool { return o.inside[c] })
		n.Control = slices.DeleteFunc(n.Control, func(c *ir.Node) bool { return o.inside[c] })
		for i, in := range n.Inputs {
			if result, ok := results[in]; ok {
				n.Inputs[i], follows = result, true
			}
		}
		if follows && !slices.Contains(o.checks, n) {
			n.Control = append(n.Control, done)
		}
	}
}

// choose fills in inside and checks. A node stays out if it waits for one outside that itself waits for the launch.
func (o *outliner) choose(wanted func(*ir.Node) bool) {
	o.inside = map[*ir.Node]bool{}
	late, isCheck := map[*ir.Node]bool{}, map[*ir.Node]bool{}
	for _, n := range o.graph.Nodes {
		follows := false
		for _, in := range n.Inputs {
			late[n], follows = late[n] || late[in.Node], follows || o.inside[in.Node]
		}
		for _, c := range n.Control {
			late[n], follows = late[n] || (late[c] && !isCheck[c]), follows || o.inside[c] || isCheck[c]
		}
		movedToHost := n.Device == Host && o.device != Host && !belongsOnHost(n)
		switch {
		case late[n] || n.Op == "Const" || n.Op == "Placeholder" || n.Op == "VarHandleOp" || isPlainRead(n):
		case n.Op == "Assert" && follows:
			late[n], isCheck[n], o.checks = true, true, append(o.checks, n)
		case !wanted(n) || needsHost(n):
			late[n] = follows
		case movedToHost || slices.Contains(unfitOps, n.Op):
			if late[n] = true; !strings.HasPrefix(n.Name, lossScaleScope) {
				o.left = append(o.left, n.Op)
			}
		default:
			o.inside[n] = true
			n.Control = slices.DeleteFunc(n.Control, func(c *ir.Node) bool { return isCheck[c] })
		}
	}
}

// sumNarrowGradients takes each bias's gradient from the 16-bit copy that its layer's products read, so that a float32 one
// need not be stored too. Without the barrier, XLA would cancel the two casts.
func (o *outliner) sumNarrowGradients() {
	defer o.addInside(len(o.graph.Nodes))
	consumers := o.graph.Consumers()
	for _, n := range slices.Clone(o.graph.Nodes) {
		if n.Op != "BiasAddGrad" || !o.inside[n] || n.Outputs[0].DType != dtype.Float32 {
			continue
		}
		readers := consumers[n.Inputs[0]]
		i := slices.IndexFunc(readers, func(r *ir.Node) bool { return o.inside[r] && r.Op == "Cast" && r.Outputs[0].DType.Size() == 2 })
		if i < 0 {
			continue
		}
		narrow := readers[i].Out(0)
		stored := o.op("XlaOptimizationBarrier", narrow)
		n.Inputs[0] = o.cast(stored, dtype.Float32)
		for _, reader := range consumers[narrow] {
			if at := slices.Index(reader.Inputs, narrow); at >= 0 {
				reader.Inputs[at] = stored
			}
		}
	}
}

// isPlainRead finds a read of a variable as it is before the call.
func isPlainRead(n *ir.Node) bool { return n.Op == "ReadVariableOp" && len(n.Control) == 0 }

// openGate takes loss scaling's Switch off the gate, and returns the node that is dead when the updates are to be skipped.
func (o *outliner) openGate() *ir.Node {
	if o.gate == nil {
		return nil
	}
	i := slices.IndexFunc(o.gate.Control, func(c *ir.Node) bool { return strings.HasPrefix(c.Name, lossScaleScope) })
	if i < 0 {
		return nil
	}
	taken := o.gate.Control[i]
	o.gate.Control = slices.Delete(o.gate.Control, i, i+1)
	return taken
}

// guardWrites puts back each variable's old value if a check fails, or if taken is dead. A program cannot stop half way,
// and XLA fuses the choice into the update. It returns all nodes inside that change a variable.
func (o *outliner) guardWrites(taken *ir.Node) (effects []*ir.Node) {
	if taken != nil && !o.inside[o.gate] {
		o.gate.Control, taken = append(o.gate.Control, taken), nil
	}
	var handles []*ir.Node
	writers, gated := map[*ir.Node][]*ir.Node{}, map[*ir.Node]bool{o.gate: taken != nil}
	for _, n := range o.graph.Nodes {
		gated[n] = gated[n] || slices.ContainsFunc(n.Control, func(c *ir.Node) bool { return gated[c] })
		for _, in := range n.Inputs {
			handle := in.Node
			switch {
			case handle.Op != "VarHandleOp" || len(n.Outputs) > 0:
			case o.inside[n]:
				if writers[handle] == nil {
					handles = append(handles, handle)
				}
				writers[handle], effects = append(writers[handle], n), append(effects, n)
			case gated[n]:
				n.Control = append(n.Control, taken)
			}
		}
	}
	defer o.addInside(len(o.graph.Nodes))
	var passed []ir.Value
	for _, check := range o.checks {
		passed = append(passed, check.Inputs[0])
	}
	conditions := map[bool]ir.Value{false: o.all(passed)}
	if taken != nil {
		conditions[true] = o.all(append(passed, taken.Inputs[0].Node.Inputs[1]))
	}
	for _, handle := range handles {
		condition := conditions[gated[writers[handle][0]]]
		if condition.Node == nil {
			continue
		}
		typed := ir.Attrs{"dtype": handle.Attrs["dtype"]}
		before, after := o.node("before", "ReadVariableOp", typed, handle.Out(0)), o.node("after", "ReadVariableOp", typed, handle.Out(0))
		after.Control = writers[handle]
		for _, writer := range writers[handle] {
			writer.Control = append(writer.Control, before)
		}
		effects = append(effects, o.node("keep", "AssignVariableOp", nil, handle.Out(0), o.op("SelectV2", condition, after.Out(0), before.Out(0))))
	}
	return effects
}

// all joins Bool scalars. For none it returns the zero Value.
func (b *builder) all(conditions []ir.Value) ir.Value {
	if len(conditions) == 0 {
		return ir.Value{}
	}
	return b.op("All", b.op("Pack", conditions...), b.int(0))
}

// addInside moves the newest nodes inside, from the one at first on.
func (o *outliner) addInside(first int) {
	for _, n := range o.graph.Nodes[first:] {
		o.inside[n] = true
	}
}

// arguments gives the function its own constants and reads, and lists what else it takes.
// waits holds the nodes outside that must run first.
func (o *outliner) arguments(outside []*ir.Node) (f ir.Function, waits []*ir.Node) {
	twins, listed := map[*ir.Node]*ir.Node{}, map[ir.Value]bool{}
	var within func(n *ir.Node) *ir.Node
	take := func(v ir.Value) ir.Value {
		if n := within(v.Node); n != nil {
			return n.Out(v.Index)
		}
		if !listed[v] {
			f.Arguments = append(f.Arguments, v)
		}
		listed[v] = true
		return v
	}
	within = func(n *ir.Node) *ir.Node {
		if o.inside[n] {
			return n
		}
		if twins[n] == nil && (n.Op == "Const" || (isPlainRead(n) && n.Device == o.device && !needsHost(n))) {
			twins[n] = n.Copy()
			twins[n].Control = nil
			for _, handle := range n.Inputs {
				take(handle)
			}
		}
		return twins[n]
	}
	for _, n := range o.graph.Nodes {
		if !o.inside[n] {
			continue
		}
		for i, in := range n.Inputs {
			n.Inputs[i] = take(in)
		}
		controls := n.Control
		n.Control = nil
		for _, c := range controls {
			if twin := within(c); twin != nil {
				n.Control = append(n.Control, twin)
			} else if !slices.Contains(waits, c) {
				waits = append(waits, c)
			}
		}
	}
	for _, n := range outside { // a histogram shows the weights from before the step
		for _, in := range n.Inputs {
			if isPlainRead(in.Node) && twins[in.Node] != nil {
				waits, twins[in.Node] = append(waits, in.Node), nil
			}
		}
	}
	return f, waits
}

// mostJoined is the size up to which a result costs less to copy than to wait for.
const mostJoined = 1 << 12

// results lists the values inside that are read outside. The small ones are those that the host needs after every call.
func (o *outliner) results(outside []*ir.Node) (small, large []ir.Value) {
	listed := map[ir.Value]bool{}
	for _, isSmall := range []bool{true, false} {
		for _, n := range outside {
			for _, in := range n.Inputs {
				t := in.Type()
				fits := o.always[n] && needsHost(n) && !t.UnknownRank && !slices.Contains(t.Shape, -1) && program.Size(t.Shape) <= mostJoined
				switch {
				case !o.inside[in.Node] || listed[in] || fits != isSmall:
				case isSmall:
					small, listed[in] = append(small, in), true
				default:
					large, listed[in] = append(large, in), true
				}
			}
		}
	}
	return small, large
}

// join makes one vector of the values, so that the host waits for the device once. A float64 holds any float32 or index.
func (o *outliner) join(values []ir.Value) ir.Value {
	vectors := make([]ir.Value, len(values))
	for i, v := range values {
		vectors[i] = o.op("Reshape", o.cast(v, dtype.Float64), o.ints(-1))
	}
	return o.concat(vectors...)
}

// part undoes join, and notes what stands for each of the values.
func (o *outliner) part(joined ir.Value, values []ir.Value, results map[ir.Value]ir.Value) {
	start := 0
	for _, v := range values {
		size := program.Size(v.Type().Shape)
		results[v] = o.cast(o.op("Reshape", o.op("Slice", joined, o.ints(start), o.ints(size)), o.ints(v.Type().Shape...)), v.Type().DType)
		start += size
	}
}

func (o *outliner) launch(f ir.Function) *ir.Node {
	attrs, err := f.Attrs()
	if err != nil {
		o.err = err
		return nil
	}
	var types []dtype.DType
	for _, v := range f.Results {
		types = append(types, v.Type().DType)
	}
	attrs["Tout"], attrs["_XlaMustCompile"] = types, true
	return o.node("launch", LaunchOp, attrs, f.Arguments...)
}
