package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/internal/cluster"
	"github.com/graphtrain/graphtrain/internal/machine/tuning"
	"github.com/graphtrain/graphtrain/internal/rundir"
	"github.com/graphtrain/graphtrain/internal/setting"
	"github.com/graphtrain/graphtrain/internal/tf"
	"github.com/graphtrain/graphtrain/pretrained"
)

// inMemory is what a run stores as the source of Spec.Rows.
const inMemory = "(rows in memory)"

func (j *Job) openData(ctx context.Context) (err error) {
	s, c := &j.spec, &j.Config
	s.Reading.Seed = c.Seed
	if err := s.Reading.Check(); err != nil {
		return setting.Usagef("%w", err)
	}
	if madeUp, ok := s.Rows.(MadeUp); ok {
		c.Train, err = madeUp.source(s)
		return err
	}
	if s.Rows != nil && s.Data != "" {
		return errors.New("a Spec takes either Data or Rows")
	}
	if !j.resumes {
		s.Reading.FoldsUpTo = cmp.Or(s.Reading.FoldsUpTo, j.mostToFold())
		s.Reading.QuickText = s.Reading.QuickText || c.Pretrained == nil && (s.mayChoose(textModel) || s.Model == textModel)
	}
	if j.set, err = j.readWhileLoading(ctx); errors.Is(err, os.ErrNotExist) && j.resumes && !slices.Contains(s.Given, "data") {
		return fmt.Errorf("cannot open the run's own data; if it has moved, give --data with its new place: %w", err)
	} else if err != nil {
		return err
	}
	for _, note := range j.set.Notes {
		j.note(note)
		if warning, ok := strings.CutPrefix(note, "warning: "); ok {
			j.dataWarnings = append(j.dataWarnings, warning)
		}
	}
	if first, err := rundir.Open(c.InitFrom); c.InitFrom != "" && err == nil && first.Manifest.Data.Folds > 0 &&
		first.Manifest.Data.Origin != nil && first.Manifest.Data.Origin.Source == absoluteSource(s.Data) {
		j.dataWarnings = append(j.dataWarnings, c.InitFrom+" has learned from every example of this data, so the score flatters; "+
			"measure it on new data, with `eval --data`")
	}
	c.Train, c.Eval, c.Folds = j.set.Train, j.set.Eval, j.set.Folds
	c.Origin = &engine.Origin{Source: absoluteSource(s.Data), Options: s.Reading}
	c.Origin.Options.EvalData, c.Origin.Options.Images = absoluteSource(s.Reading.EvalData), absoluteSource(s.Reading.Images)
	if s.Rows != nil {
		c.Origin.Source = inMemory
	}
	return nil
}

// MostFolded is the most examples that are cross-validated by default.
const MostFolded = 3000

// mostToFold is the number of examples up to which five more models take only seconds. 1 still allows one, after a split by time.
func (j *Job) mostToFold() int {
	const fewEpochs = 100
	s, c := &j.spec, &j.Config
	quick := s.mayChoose(tableModel) || slices.Contains([]string{tableModel, textModel, denseModel}, s.Model)
	if c.Pretrained != nil {
		quick = c.Options["tune"] == pretrained.TuneHead && c.Augment == data.Augment{}
	}
	switch {
	case c.EarlyStop > 0 || c.Plateau > 0 || c.InitFrom != "" || cluster.IsConfigured():
		return 0
	case quick && c.Epochs <= fewEpochs:
		return MostFolded
	}
	return 1
}

// readWhileLoading loads libtensorflow meanwhile. If that fails, it does not wait for the data.
func (j *Job) readWhileLoading(ctx context.Context) (*data.Set, error) {
	// Decoding images may open the process's first session, which sizes TensorFlow's pool for good.
	const poolSize = "TF_NUM_INTRAOP_THREADS"
	if j.Config.Threads > 0 || os.Getenv(poolSize) == "" {
		if err := os.Setenv(poolSize, strconv.Itoa(tuning.Threads(j.Config.Threads))); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		if tf.Load() != nil {
			cancel()
		}
	}()
	set, err := j.spec.read(ctx)
	if loading := tf.Load(); loading != nil {
		return nil, errors.Join(loading, set.Close())
	}
	return set, err
}

func (s Spec) read(ctx context.Context) (*data.Set, error) {
	switch rows := s.Rows.(type) {
	case nil:
		return data.Open(ctx, s.Data, s.Reading)
	case Texts:
		if len(rows.Texts) != len(rows.Labels) {
			return nil, fmt.Errorf("there are %d texts, but %d labels", len(rows.Texts), len(rows.Labels))
		}
		table := make([]map[string]string, len(rows.Texts))
		for i, text := range rows.Texts {
			table[i] = map[string]string{"text": text, "label": rows.Labels[i]}
		}
		s.Rows, s.Reading.Text = table, []string{"text"}
	}
	return data.OpenRows(ctx, s.Rows, s.Reading)
}

// shortPath gives a stored path relative to the working directory, if its file lies within that.
func shortPath(stored string) string {
	here, _ := os.Getwd() // without it, Rel fails
	relative, err := filepath.Rel(here, stored)
	if _, missing := os.Stat(stored); err != nil || missing != nil || relative == "." || !filepath.IsLocal(relative) {
		return stored
	}
	return relative
}

// absoluteSource lets a run find its data from any directory. Names such as "mnist" stay as they are.
func absoluteSource(source string) string {
	if _, err := os.Stat(source); err == nil || strings.ContainsAny(source, "*?[") {
		if absolute, err := filepath.Abs(source); err == nil {
			return absolute
		}
	}
	return source
}
