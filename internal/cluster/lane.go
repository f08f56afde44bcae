package cluster

import (
	"errors"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/tf"
)

// keysPerLane keeps the lanes' instance keys apart.
const keysPerLane = 1 << 24

// lane is a session on this worker's server that runs all-reduces, one after another.
// Lanes are independent, so heartbeats go on while the data lane waits for a slow worker.
type lane struct {
	number, workers int
	graph           *tf.Graph
	session         *tf.Session
	options         []byte
	reducers        map[dtype.DType]reducer
	// keys numbers the kinds of vector in order of first use: TensorFlow binds an instance key to one type and shape.
	keys map[vectorKind]int32
}

type reducer struct{ values, key, sum tf.Output }

type vectorKind struct {
	dtype  dtype.DType
	length int
}

// newLane opens lane number, which counts from 1.
func newLane(number int, j job, target string) (*lane, error) {
	l := &lane{number: number, workers: len(j.members), graph: tf.NewGraph(),
		reducers: map[dtype.DType]reducer{}, keys: map[vectorKind]int32{}}
	for _, dt := range []dtype.DType{dtype.Float32, dtype.Float64, dtype.Int64} {
		if err := l.addReducer(dt, taskName(j.rank)+"/device:CPU:0"); err != nil {
			return nil, err
		}
	}
	config, err := ir.Marshal(sessionConfig(j))
	if err != nil {
		return nil, err
	}
	// Calls with one graph key share a sequence of step ids, so they must not overlap.
	options := &pb.RunOptions{Experimental: &pb.RunOptions_Experimental{CollectiveGraphKey: int64(number)}}
	if l.options, err = ir.Marshal(options); err != nil {
		return nil, err
	}
	l.session, err = tf.NewSessionAt(l.graph, target, config)
	return l, err
}

func (l *lane) addReducer(dt dtype.DType, device string) error {
	var g ir.Graph
	values, valuesErr := g.Op("values", "Placeholder", ir.Attrs{"dtype": dt})
	key, keyErr := g.Op("key", "Placeholder", ir.Attrs{"dtype": dtype.Int32})
	if err := errors.Join(valuesErr, keyErr); err != nil {
		return err
	}
	size := g.Add(ir.Const("size", []int32{int32(l.workers)}))
	group := g.Add(ir.Const("group", []int32{int32(l.number)}))
	attrs := ir.Attrs{"merge_op": "Add", "final_op": "Id", "communication_hint": "ring", "Nordering_token": 0}
	sum, err := g.Op("sum", "CollectiveReduceV2", attrs, values.Out(0), size.Out(0), group.Out(0), key.Out(0))
	if err != nil {
		return err
	}
	for _, n := range g.Nodes {
		n.Device = device
	}
	prefix := dt.String() + "/"
	def, err := ir.Marshal(g.Def(prefix))
	if err != nil {
		return err
	}
	err = l.graph.Import(def)
	output := func(n *ir.Node) tf.Output {
		o, failure := l.graph.Output(prefix + n.Name)
		err = errors.Join(err, failure)
		return o
	}
	l.reducers[dt] = reducer{output(values), output(key), output(sum)}
	return err
}

type number interface{ float32 | float64 | int64 }

// outcome is the end of an all-reduce. Whoever receives it closes the tensor.
type outcome struct {
	sum *tf.Tensor
	err error
}

// startSum copies values and begins their all-reduce, which TensorFlow cannot cancel.
// A caller that gives up on the result must not use the lane again.
func startSum[T number](l *lane, values []T) <-chan outcome {
	done := make(chan outcome, 1)
	input, err := tf.TensorOf(values, len(values))
	if err != nil {
		done <- outcome{err: err}
		return done
	}
	go func() {
		sum, err := l.sum(input)
		input.Close()
		done <- outcome{sum, err}
	}()
	return done
}

// into copies the sum to values.
func into[T number](values []T, o outcome) error {
	if o.err != nil {
		return o.err
	}
	defer o.sum.Close()
	copy(values, tf.View[T](o.sum))
	return nil
}

func (l *lane) sum(input *tf.Tensor) (*tf.Tensor, error) {
	kind := vectorKind{input.DType(), input.Shape()[0]}
	if l.keys[kind] == 0 {
		l.keys[kind] = int32(l.number*keysPerLane + len(l.keys))
	}
	key, err := tf.TensorOf([]int32{l.keys[kind]})
	if err != nil {
		return nil, err
	}
	defer key.Close()
	r := l.reducers[kind.dtype]
	results, err := l.session.Run(tf.Call{
		Feeds: []tf.Output{r.values, r.key}, Values: []*tf.Tensor{input, key},
		Fetches: []tf.Output{r.sum}, Options: l.options,
	})
	if err != nil {
		return nil, err
	}
	return results[0], nil
}
