package machine

import (
	"github.com/graphtrain/graphtrain/internal/cluster"
	"github.com/graphtrain/graphtrain/internal/kernels"
	"github.com/graphtrain/graphtrain/internal/program"
	"github.com/graphtrain/graphtrain/internal/tuning"
)

// The training graph keeps its own names, so that a profile matches the graph in TensorBoard.
// No name of a model starts with a dot.
const (
	evalPrefix    = ".eval/"
	predictPrefix = ".predict/"
	weightsPrefix = ".weights/"
)

// Setup says where and how a model runs. The zero value is the fastest way on this machine, in float32.
type Setup struct {
	// Threads is the number of CPU threads; 0 is all that the process may use.
	Threads int
	// StockKernels turns our own CPU kernels off.
	StockKernels bool
	// Device is "auto" (or empty), "cpu", "gpu" or "gpu:N".
	Device string
	// Devices is the number of devices that share each batch; 0 means 1.
	Devices int
	// Precision is "float32" (or empty), or a reduced one.
	Precision string
	XLA       bool
	// Accumulate is the number of parts in which a step's batch is computed; 0 means 1.
	Accumulate int
	// Group is nil in a job of one process.
	Group *cluster.Group
}

// Machine is a model loaded into a session. Its variables have no values until Weights.Set gives them some.
type Machine struct {
	Session *Session
	Weights *Weights
	// Variables is what a checkpoint holds: the model's variables, and any that the setup adds.
	Variables     []program.Variable
	Eval, Predict *Forward
	// Description says in a few words where the model runs.
	Description string

	train *program.Program
}

// New loads a model, which it leaves unchanged.
func New(model *program.Model, setup Setup) (_ *Machine, err error) {
	m := &Machine{Variables: model.Variables, train: model.Train, Description: "CPU"}
	threads, own := tuning.Threads(setup.Threads), !setup.StockKernels && kernels.Available()
	if m.Session, err = NewSession("", tuning.SessionConfig(threads, own)); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = m.Session.Close()
		}
	}()
	m.Eval = &Forward{m.Session, model.Eval, evalPrefix}
	m.Predict = &Forward{m.Session, model.Predict, predictPrefix}
	for prefix, p := range map[string]*program.Program{"": model.Train, evalPrefix: model.Eval, predictPrefix: model.Predict} {
		g := p.Graph
		if own {
			g = g.Clone()
			if err := Fuse(g, p.Keep(), threads); err != nil {
				return nil, err
			}
		}
		if err := m.Session.Import(g.Def(prefix)); err != nil {
			return nil, err
		}
	}
	m.Weights, err = NewWeights(m.Session, Bindings(m.Variables), "")
	return m, err
}

// Init gives every variable its first value.
func (m *Machine) Init() error {
	values, err := InitialValues(m.Variables, nil)
	if err != nil {
		return err
	}
	return m.Weights.Set(values)
}

// Close frees the session.
func (m *Machine) Close() error { return m.Session.Close() }
