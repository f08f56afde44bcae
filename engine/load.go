package engine

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine/internal/savedmodel"
	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/passes"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/machine"
	"github.com/graphtrain/graphtrain/internal/machine/tuning"
	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/rundir"
	"github.com/graphtrain/graphtrain/internal/tf"
)

// LoadConfig says which weights to load, and where they run.
type LoadConfig struct {
	// Checkpoint is "last" (or empty), "best", a step such as "470", or a name such as "ckpt-470". It is for runs only.
	Checkpoint string
	// Fold, from 1, takes the weights of that fold's model instead. Only a run on a table keeps them.
	Fold int
	// Device, Threads and StockKernels are as in [Config]. A SavedModel from elsewhere has stock kernels,
	// and its Device is "auto" or "cpu".
	Device       string
	Threads      int
	StockKernels bool
	// Precision is "float32" (or empty), "mixed" for the faster products of [Config], or "int8", which also keeps the
	// weights in 8 bits. Export and Weights need float32, and so does a SavedModel from elsewhere.
	Precision string
	// Embedding makes [EmbeddingOutput] the only output: for a classifier or a regression, the features that its head reads.
	Embedding bool
	// NoEvaluation leaves out what only Evaluate needs, and so loads sooner.
	NoEvaluation bool
}

func (c LoadConfig) setup() machine.Setup {
	return machine.Setup{Device: c.Device, Threads: c.Threads, StockKernels: c.StockKernels, Precision: c.Precision}
}

// Load reads a trained model, and needs none of its code. The caller closes it.
//
// path is a run directory, a SavedModel, or a directory of numbered SavedModels, of which Load takes the highest.
// Of a run it takes the last checkpoint. It writes nothing, so the run may be read-only, or still training.
func Load(path string) (*Trained, error) { return LoadWith(path, LoadConfig{}) }

// LoadWith is Load with choices.
func LoadWith(path string, config LoadConfig) (*Trained, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, fmt.Errorf("%w; give the directory of a run or a SavedModel", err)
	}
	if rundir.IsRun(path) && info.IsDir() {
		return loadRun(path, config)
	}
	if dir, ok := savedmodel.Find(path); ok {
		return loadSavedModel(dir, config)
	}
	return nil, fmt.Errorf("%s is neither a run directory, which has run.json, nor a SavedModel, which has saved_model.pb; %s",
		path, likelyMeant(path))
}

// likelyMeant suggests a fix for a path that is near a model, or is a model in another format.
func likelyMeant(path string) string {
	if ext := strings.ToLower(filepath.Ext(path)); ext == ".keras" || ext == ".h5" || ext == ".hdf5" {
		return "make one in Keras with model.export(directory)"
	}
	parent := filepath.Join(path, "..")
	for _, above := range []string{parent, filepath.Join(parent, "..")} {
		if rundir.IsRun(above) {
			return "give the run itself, " + above
		}
	}
	entries, _ := os.ReadDir(path)
	for _, entry := range slices.Backward(entries) {
		if inside := filepath.Join(path, entry.Name()); rundir.IsRun(inside) {
			return "give one run, such as " + inside
		}
	}
	return "give the directory that training or an export wrote"
}

func loadRun(path string, config LoadConfig) (*Trained, error) {
	dir, err := rundir.Open(path)
	if err != nil {
		return nil, err
	}
	if err := tf.Load(); err != nil {
		return nil, err
	}
	model := &program.Model{}
	var evalErr error
	var reading sync.WaitGroup
	if !config.NoEvaluation || config.Embedding {
		reading.Go(func() { model.Eval, evalErr = readStored(dir, program.Eval) })
	}
	model.Predict, err = readStored(dir, program.Predict)
	if reading.Wait(); err != nil || evalErr != nil {
		return nil, cmp.Or(err, evalErr)
	}
	if temperature := dir.Temperature(config.Checkpoint); temperature != 1 && !config.Embedding {
		if err = passes.Temper(model.Predict, temperature); err == nil && model.Eval != nil {
			err = passes.Temper(model.Eval, temperature)
		}
		if err != nil {
			return nil, err
		}
	}
	var saved *rundir.Checkpoint
	m, err := newTrained(model.Predict, model.Eval, config, func(loaded *machine.Machine) error {
		err := loaded.Weights.SetInParts(func(add func(map[string]data.Tensor) error) (err error) {
			saved, err = dir.StreamCheckpoint(config.Checkpoint, machine.Bindings(loaded.Variables), add)
			return err
		})
		if err == nil && config.Fold > 0 {
			var fold map[string]data.Tensor
			fold, err = dir.ReadFoldWeights(config.Fold)
			maps.DeleteFunc(fold, func(key string, _ data.Tensor) bool {
				return !slices.ContainsFunc(loaded.Variables, func(v program.Variable) bool { return v.Name == key })
			})
			maps.Copy(saved.Tensors, fold)
		}
		if err != nil {
			return err
		}
		return loaded.Weights.Take(saved.Tensors)
	})
	if err != nil {
		return nil, err
	}
	m.info.Dir, m.info.Name, m.info.Schema = path, dir.Manifest.Model, dir.Manifest.Data.Schema
	m.info.Checkpoint, m.info.Step, m.info.Warnings = saved.Name, saved.Loop.Step, saved.Warnings
	m.batchSize = dir.Manifest.Settings.BatchSize()
	return m, nil
}

// newTrained loads the graphs, of which eval may be nil, and has fill give the variables their values.
func newTrained(predict, eval *program.Program, config LoadConfig, fill func(*machine.Machine) error) (_ *Trained, err error) {
	if config.Embedding {
		if predict, err = embeddingProgram(predict, eval); err != nil {
			return nil, err
		}
		eval = nil
	}
	empty := func() *program.Program { return &program.Program{Graph: &ir.Graph{}} }
	model := &program.Model{Train: empty(), Eval: cmp.Or(eval, empty()), Predict: predict}
	variables, needed := slices.Concat(model.Eval.Variables, predict.Variables), map[string]bool{}
	for _, b := range variables {
		if !needed[b.Key] {
			needed[b.Key] = true
			model.Variables = append(model.Variables, program.Variable{Name: b.Key, DType: b.DType, Shape: b.Shape})
		}
	}
	// This comes before the weights, since a process's first session sizes TensorFlow's thread pool.
	loaded, err := machine.New(model, config.setup())
	if err != nil {
		return nil, err
	}
	if err := fill(loaded); err != nil {
		_ = loaded.Close() // err is the cause
		return nil, err
	}
	return &Trained{
		info:    ModelInfo{Inputs: publicPorts(predict.Inputs), Outputs: publicPorts(predict.Outputs)},
		predict: loaded.Predict.PredictWith, release: loaded.Close, machine: loaded, evaluates: eval != nil,
		weights: func() (map[string]data.Tensor, []program.Binding, error) {
			values, err := weightsByKey(loaded, variables)
			return values, variables, err
		},
	}, nil
}

func loadSavedModel(dir string, config LoadConfig) (*Trained, error) {
	if config.Checkpoint != "" && config.Checkpoint != "last" {
		return nil, program.BadOption("checkpoint", config.Checkpoint, dir+" is a SavedModel, which has one set of weights")
	}
	if own, err := savedmodel.ReadOwn(dir); err != nil {
		return nil, err
	} else if own != nil {
		return loadOwnExport(dir, own, config)
	}
	if config.Embedding {
		return nil, fmt.Errorf("%s is a SavedModel from elsewhere, whose vectors are not known; predict gives all its outputs", dir)
	}
	if config.Precision != "" && config.Precision != "float32" {
		return nil, program.BadOption("precision", config.Precision, dir+" is a SavedModel from elsewhere, which runs as it was saved")
	}
	if err := machine.CheckThreads(config.Threads); err != nil {
		return nil, err
	}
	threads := tuning.Threads(config.Threads)
	session := tuning.SessionConfig(threads, false)
	session.InterOpParallelismThreads = int32(threads) // so that calls from several goroutines overlap
	switch strings.ToLower(config.Device) {
	case "", "auto":
		session.GpuOptions, session.AllowSoftPlacement = &pb.GPUOptions{AllowGrowth: true}, true
	case "cpu":
		session.DeviceCount, session.AllowSoftPlacement = map[string]int32{"GPU": 0}, true
	default:
		return nil, program.BadOption("device", config.Device,
			"for a SavedModel it must be auto or cpu; CUDA_VISIBLE_DEVICES picks among GPUs")
	}
	m, err := savedmodel.Load(dir, session)
	if err != nil {
		return nil, err
	}
	return &Trained{
		info: ModelInfo{
			Dir: dir, Name: m.About.Model, Step: m.About.Step, Schema: m.About.Schema,
			Inputs: publicPorts(m.Inputs), Outputs: publicPorts(m.Outputs), Warnings: m.Warnings,
		},
		predict: m.PredictWith, weights: m.Weights, release: m.Close,
	}, nil
}

func publicPorts(ports []program.Port) (public []Port) {
	for _, p := range ports {
		public = append(public, Port{Name: p.Name, DType: p.DType, Shape: slices.Clone(p.Shape)})
	}
	return public
}
