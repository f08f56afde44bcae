package serve

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/job"
	"github.com/graphtrain/graphtrain/task"
)

// version is one loaded model. A request is answered wholly by the version that it began with.
type version struct {
	model *job.Model
	info  engine.ModelInfo
	// number is an export's version, a run's step, or 1.
	number int
	// kind is that of the instances that it is for, and columns are those that it reads.
	kind    string
	columns []string
	// users counts the requests that may still send to parts.
	users sync.WaitGroup
	parts chan *part
}

// load makes the model as it is now on disk the current one.
func (s *Server) load(ctx context.Context) error {
	config := s.config.Load
	config.NoEvaluation = true
	model, err := job.LoadWith(ctx, s.path, config)
	if err != nil {
		return err
	}
	model.OnNote = s.config.OnNote
	v := &version{model: model, info: model.Trained.Info(), number: 1, parts: make(chan *part, s.config.MaxQueue)}
	if err := v.warmUp(ctx); err != nil {
		_ = model.Close() // err is the cause
		return err
	}
	v.kind, v.columns = v.takes()
	if number, err := strconv.Atoi(filepath.Base(v.info.Dir)); v.info.Checkpoint != "" {
		v.number = v.info.Step
	} else if err == nil {
		v.number = number
	}
	for _, warning := range v.info.Warnings {
		s.config.OnNote("warning: " + warning)
	}
	s.background.Go(func() {
		defer debug.FreeOSMemory()
		defer keepThread()()
		v.computeBatches(s.metrics)
		if err := model.Close(); err != nil {
			s.config.OnNote("warning: " + err.Error())
		}
	})
	if !s.replace(v) {
		return context.Canceled
	}
	s.metrics.version.Set(float64(v.number))
	s.config.OnNote(fmt.Sprintf("loaded version %d of %s from %s", v.number, s.config.Name, v.info.Dir))
	return nil
}

// keepThread ties the goroutine to its thread. C's allocator has a heap for each thread, so a goroutine
// that wandered would leave a batch's or a model's worth of memory in every one.
func keepThread() (release func()) {
	runtime.LockOSThread()
	return runtime.UnlockOSThread
}

// warmUp does what the first request would otherwise wait for: it reads the tokenizer, and has TensorFlow plan the call.
func (v *version) warmUp(ctx context.Context) error {
	schema := v.info.Schema
	if task.Of(schema) == task.Language {
		return fmt.Errorf("%s is a language model, and the server only predicts and embeds; use generate, "+
			"or export it with --format huggingface for a server such as Ollama", v.info.Dir)
	}
	if len(v.info.Outputs) == 0 {
		return fmt.Errorf("the model in %s has no outputs; name them in its Spec's Outputs", v.info.Dir)
	}
	if schema != nil && schema.Tokenization != nil {
		if _, err := tensor.TokenizerOf(schema.Tokenization); err != nil {
			return err
		}
	}
	zeros := data.Batch{}
	for _, port := range v.info.Inputs {
		shape := slices.Clone(port.Shape)
		for i, size := range shape {
			shape[i] = max(size, 1)
		}
		zeros[port.Name] = data.Zeros(port.DType, shape...)
	}
	_, _ = v.model.Trained.Predict(ctx, zeros) // a model need not take zeros
	return nil
}

// acquire returns nil after Close. The caller ends its use with users.Done.
func (s *Server) acquire() *version {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil {
		s.current.users.Add(1)
	}
	return s.current
}

// replace makes next the current version, and ends the one before once its requests are answered.
// Nil closes the server, after which next is ended instead, and replace returns false.
func (s *Server) replace(next *version) (taken bool) {
	s.mu.Lock()
	ended := next
	if taken = !s.closed; taken {
		ended, s.current, s.closed = s.current, next, next == nil
	}
	s.mu.Unlock()
	if ended != nil {
		ended.users.Wait()
		close(ended.parts)
	}
	return taken
}

// watch loads the model again whenever its files have changed. One that does not load leaves the last in service.
func (s *Server) watch(ctx context.Context, seen string) {
	const retryAfter = time.Minute
	defer keepThread()()
	var failed time.Time
	for ticks := time.Tick(s.config.Poll); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		now := stamp(s.path)
		if now == seen && (failed.IsZero() || time.Since(failed) < retryAfter) {
			continue
		}
		seen, failed = now, time.Time{}
		if err := s.load(ctx); err == nil {
			s.metrics.reloads.WithLabelValues("loaded").Inc()
		} else if ctx.Err() == nil {
			failed = time.Now()
			s.metrics.reloads.WithLabelValues("failed").Inc()
			s.config.OnNote("warning: the new version does not load, so the last one stays: " + err.Error())
		}
	}
}

// telling lists the files that change when a run, an export or a published model's folder gets new weights.
var telling = []string{
	"run.json", "checkpoints/checkpoint", "saved_model.pb", "variables/*", "[0-9]*/saved_model.pb", "[0-9]*/variables/*",
	"[0-9]*/assets.extra/*", "config.json", "*.safetensors",
}

// stamp is empty for a name on Hugging Face, which stays at the revision that was loaded.
func stamp(path string) string {
	var text strings.Builder
	dir := os.DirFS(path)
	for _, pattern := range telling {
		names, _ := fs.Glob(dir, pattern) // the patterns are sound
		for _, name := range names {
			if info, err := fs.Stat(dir, name); err == nil {
				fmt.Fprintln(&text, name, info.Size(), info.ModTime().UnixNano())
			}
		}
	}
	return text.String()
}
