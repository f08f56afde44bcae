package job

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/internal/download"
	"github.com/graphtrain/graphtrain/internal/rundir"
	"github.com/graphtrain/graphtrain/internal/setting"
	"github.com/graphtrain/graphtrain/pretrained"
)

// usualFolders are taken for a path's start, and not for an account on Hugging Face, even where they do not exist.
var usualFolders = []string{
	"runs", "run", "serving", "models", "model", "exports", "export", "out", "output", "outputs", "logs", "checkpoints", "tmp", "data",
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// isPublished reports whether path is a folder that timm or transformers saved, or a name on Hugging Face.
// What may be a mistyped path is not, so that the names of a user's runs stay on their machine.
func isPublished(path string) bool {
	if info, err := os.Stat(path); err == nil {
		return info.IsDir() && exists(filepath.Join(path, "config.json")) && !rundir.IsRun(path) && !exists(filepath.Join(path, "saved_model.pb"))
	}
	name, _, hasRevision := strings.Cut(path, "@")
	owner, model, _ := strings.Cut(name, "/")
	switch {
	case exists(path) || owner == "" || strings.ContainsAny(owner[:1], ".~") || strings.Contains(model, "/"):
		return false
	case slices.Contains(usualFolders, strings.ToLower(owner)):
		return false
	case hasRevision:
		return true
	}
	elsewhere, _ := filepath.Glob(filepath.Join("*", model, "run.json")) // as for rusn/tickets
	return model != "" && !exists(owner) && len(elsewhere) == 0
}

func loadPublished(ctx context.Context, name string, config engine.LoadConfig) (*Model, error) {
	ctx, cancel := context.WithCancel(ctx) // which ends a download if the load fails
	defer cancel()
	source, err := pretrained.Open(ctx, name)
	if err != nil && !exists(name) && ctx.Err() == nil {
		err = fmt.Errorf("there is no directory %s, so it was taken for a name on Hugging Face: %w", name, err)
	}
	if err != nil {
		return nil, err
	}
	last := time.Now()
	source.Progress = func(file string, done, total int64) {
		if time.Since(last) > 3*time.Second && total > 0 {
			download.Notice(ctx, fmt.Sprintf("downloading %s: %d%%", file, 100*done/total))
			last = time.Now()
		}
	}
	published, err := source.Published(ctx, config.Embedding)
	if err != nil {
		return nil, err
	}
	trained, err := engine.LoadPublished(published, config)
	if err != nil {
		return nil, err
	}
	return &Model{Trained: trained, published: &published, embeds: config.Embedding}, nil
}

func (m *Model) openPublishedTestSet(ctx context.Context, source string, options data.Options) (*data.Set, error) {
	switch name := m.published.Name; {
	case m.published.BatchSize == 0:
		return nil, fmt.Errorf("%s has no head, so it gives vectors, and no answers to score; train a head on it with --pretrained", name)
	case source == "":
		return nil, setting.Usagef("%s is a published model, which has no test set of its own; name one with --data", name)
	}
	set, err := data.OpenEval(ctx, source, m.published.Schema, options)
	if err == nil {
		m.note(set.Notes...)
	}
	return set, err
}
