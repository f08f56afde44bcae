package machine

import (
	"slices"

	"github.com/graphtrain/graphtrain/internal/cluster"
	"github.com/graphtrain/graphtrain/internal/graph/passes"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/kernels"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/tf"
)

// The training graph keeps its own names, so that a profile matches the graph in TensorBoard.
// No name of a model starts with a dot.
const (
	evalPrefix       = ".eval/"
	generatePrefix   = ".generate/"
	predictPrefix    = ".predict/"
	statisticsPrefix = ".statistics/"
	weightsPrefix    = ".weights/"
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
	// Precision is "float32" (or empty), "auto", "mixed", "int16", "float16" or "bfloat16". It is that of the training step,
	// or in a model without one that of evaluation and prediction, where it may also be "int8".
	Precision string
	// XLA and NoXLA turn the compiler on and off. Without either, a GPU trains with it, unless that is to be deterministic.
	XLA, NoXLA bool
	// BatchSize is the most examples in a batch, over all devices and workers, and Longest measures each ragged input.
	// XLA's batches are padded toward them. Either may be left out.
	BatchSize int
	Longest   func() (map[string]int, error)
	// Note, if set, is told when XLA compiles.
	Note func(string)
	// Deterministic makes a GPU give the same bits on every run, as a CPU does anyway. It then holds for the whole process.
	Deterministic bool
	// Accumulate is the number of parts in which a step's batch is computed; 0 means 1.
	Accumulate int
	// StepExamples is the size of a step's batch over all workers, if that is known. It must fit in memory.
	StepExamples int
	// Group is nil in a job of one process.
	Group *cluster.Group
	// SimulatedGPUs makes that many virtual CPU devices, beside the host's, stand in for GPUs. It is for checks of placement.
	SimulatedGPUs int
}

// Machine is a model loaded into a session. Its variables have no values until Weights.Set gives them some.
type Machine struct {
	Session *Session
	Weights *Weights
	// Variables is what a checkpoint holds: the model's variables, and any that the setup adds.
	Variables     []program.Variable
	Eval, Predict *Forward
	// Statistics outputs what a batch gives for batch norm's states, by their keys. It is nil if there are none to measure.
	Statistics *Forward
	// Description says in a few words where the model runs.
	Description string
	// Precision names that of the training step.
	Precision string
	// OnHost lists the ops of the training step that its GPU cannot run.
	OnHost []string

	plan  plan
	train *program.Program
	// compiled is nil without XLA.
	compiler *compiler
	buckets  buckets
	// castTarget is empty unless frozen weights have 16-bit copies, which it fills in.
	castTarget string
	// parts is nil if a batch is computed whole.
	parts      *passes.Parts
	accumulate int
	group      *cluster.Group
	// exchange is what workers add up on each step: the parts' vector, then the votes to stop.
	exchange []float32
	// staging is nil unless inputs can be uploaded ahead, and staged says that the current step's have been.
	staging *passes.Staging
	staged  bool
}

// New loads a model, which it leaves unchanged. All workers of a group call it together.
func New(model *program.Model, setup Setup) (_ *Machine, err error) {
	if err := Inspect(model); err != nil {
		return nil, err
	}
	if model.Train.Step == nil && !setup.XLA { // a trained model would keep its caller waiting for each new shape
		setup.NoXLA = true
	}
	if setup.XLA {
		tf.KeepCompiledPrograms()
	}
	plan, err := newPlan(setup)
	if err != nil {
		return nil, err
	}
	if setup.Precision == AutoPrecision && plan.devices.kind == gpu && suitsBFloat16(tf.Cards(), model.Train, gpu) {
		plan.precision.stock = dtype.BFloat16
	} else if setup.Precision == AutoPrecision && plan.ownKernels && suitsIntegers(model) {
		plan.precision.own = kernels.Int16
	}
	if err := plan.checkWorkersAlike(setup.Group); err != nil {
		return nil, err
	}
	plan.learnVariables(model)
	train, err := plan.rewrite(model.Train)
	if err != nil {
		return nil, err
	}
	m := &Machine{
		Variables: slices.Concat(model.Variables, train.variables), Description: plan.String(), OnHost: distinct(train.onHost),
		Precision: plan.precision.String(), plan: plan, train: train.Program, parts: train.parts, accumulate: plan.accumulate, group: setup.Group, staging: train.staging,
	}
	if err := plan.checkMemory(setup, m.Variables, m.train); err != nil {
		return nil, err
	}
	if err := plan.requireDeterminism(); err != nil {
		return nil, err
	}
	if m.Session, err = NewSession("", plan.config()); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = m.Session.Close()
		}
	}()
	if err := m.Session.Import(train.Graph.Def("")); err != nil {
		return nil, err
	}
	m.Session.noteSources("", model.Train.Graph, train.Graph)
	if m.Weights, err = newWeights(m.Session, Bindings(m.Variables), plan); err != nil {
		return nil, err
	}
	if err := m.Weights.serve(train); err != nil {
		return nil, err
	}
	m.compiler, m.buckets = m.compile(m.train, ""), train.buckets
	if train.casts != nil {
		m.castTarget = train.casts.Nodes[len(train.casts.Nodes)-1].Name
		if err := m.Session.Import(train.casts.Def("")); err != nil {
			return nil, err
		}
	}
	if m.Eval, err = m.Load(model.Eval, evalPrefix); err != nil {
		return nil, err
	}
	predict, err := passes.SeedDraws(model.Predict)
	if err == nil {
		m.Predict, err = m.load(plan.forEvaluation().withoutPadding(), predict, predictPrefix)
	}
	if err == nil && plan.xla && len(predict.Caches) > 0 {
		err = m.loadOneToken(predict)
	}
	if err != nil {
		return nil, err
	}
	statistics, err := passes.BatchStatistics(model)
	if statistics != nil {
		m.Statistics, err = m.Load(statistics, statisticsPrefix)
	}
	if err != nil {
		return nil, err
	}
	if m.group != nil {
		m.exchange = make([]float32, m.parts.Length+1)
	}
	if m.accumulate > 1 {
		if _, err := m.Session.Run(Call{Targets: []string{m.parts.Reset}}); err != nil {
			return nil, err
		}
	}
	return m, nil
}

// Load adds a graph that reads the model's variables, under a prefix that starts with a dot and ends with a slash.
// It comes before the variables get their values.
func (m *Machine) Load(p *program.Program, prefix string) (*Forward, error) {
	return m.load(m.plan.forEvaluation(), p, prefix)
}

// LoadForTraining is Load for a graph that computes the training step's inputs, and so takes the step's precision.
func (m *Machine) LoadForTraining(p *program.Program, prefix string) (*Forward, error) {
	return m.load(m.plan, p, prefix)
}

func (m *Machine) load(plan plan, p *program.Program, prefix string) (*Forward, error) {
	l, err := plan.rewrite(p)
	if err == nil {
		err = m.Weights.serve(l)
	}
	if err != nil {
		return nil, err
	}
	m.Session.noteSources(prefix, p.Graph, l.Graph)
	if plan.xla {
		p = l.Program
	}
	f := &Forward{Session: m.Session, Program: p, Prefix: prefix, buckets: l.buckets}
	if plan.pads { // a prediction may have any shape, so it is not compiled
		f.compiler = m.compile(p, prefix)
	}
	return f, m.Session.Import(l.Graph.Def(prefix))
}

// Init gives every variable its first value.
func (m *Machine) Init() error {
	values, err := InitialValues(m.Variables, nil)
	if err != nil {
		return err
	}
	return m.Weights.Set(values)
}

// Close frees the session, and the kernels' work space.
func (m *Machine) Close() error {
	defer tf.TrimHeap()
	defer kernels.Release()
	return m.Session.Close()
}

// learnVariables notes which of a model's variables are tables, and which never change.
func (p *plan) learnVariables(model *program.Model) {
	p.tables = passes.Tables(model.Train)
	p.inference, p.frozen = model.Train.Step == nil, map[string]bool{}
	for _, v := range model.Variables {
		p.frozen[v.Name] = v.Frozen || p.inference
	}
}
