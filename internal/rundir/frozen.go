package rundir

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/internal/checkpoint"
	"github.com/graphtrain/graphtrain/internal/durable"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor"
)

// frozenDir holds what a run with FrozenApart writes once: its frozen weights, and what they make of its data.
const frozenDir = "frozen"

// WriteFrozen stores the frozen variables among weights. It precedes the first checkpoint, which vouches for it.
func (d *Dir) WriteFrozen(weights map[string]tensor.Tensor) error {
	frozen := maps.Clone(weights)
	maps.DeleteFunc(frozen, func(name string, _ tensor.Tensor) bool { return !d.Manifest.IsApart(name) })
	if len(frozen) == 0 {
		return nil
	}
	return d.writeOnce("weights", frozen)
}

// WriteFeatures stores what the frozen layers make of a data set.
func (d *Dir) WriteFeatures(set string, features map[string]tensor.Tensor) error {
	return d.writeOnce(set+"-features", features)
}

// ReadFeatures returns nil if they are missing or damaged, since they can be computed again.
func (d *Dir) ReadFeatures(set string, wanted []program.Binding) map[string]tensor.Tensor {
	features, err := checkpoint.Read(filepath.Join(d.Path, frozenDir, set+"-features"), wanted)
	if err != nil {
		return nil
	}
	return features
}

func (d *Dir) writeOnce(name string, tensors map[string]tensor.Tensor) error {
	dir := filepath.Join(d.Path, frozenDir)
	err := os.MkdirAll(dir, 0o777)
	if err == nil {
		err = checkpoint.Write(filepath.Join(dir, name), tensors, nil)
	}
	if err != nil {
		return fmt.Errorf("cannot write in %s: %w", dir, err)
	}
	_, _ = durable.Sync(dir), durable.Sync(d.Path) // not every file system can
	return nil
}

// removeUnfinishedFrozen deletes the files that TensorFlow was writing when an earlier process was killed.
func (d *Dir) removeUnfinishedFrozen() {
	dir := filepath.Join(d.Path, frozenDir)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.Contains(entry.Name(), ".tempstate") {
			_ = os.Remove(filepath.Join(dir, entry.Name())) // it only takes up room
		}
	}
}

// IsApart reports whether a variable is stored once, and so is in no checkpoint.
func (m *Manifest) IsApart(name string) bool {
	return m.FrozenApart && slices.ContainsFunc(m.Variables, func(v Variable) bool { return v.Frozen && v.Name == name })
}

// ReadCheckpoint loads tensors from the checkpoint that which names: "last" (or ""), "best", a step, or a
// name such as "ckpt-470". If the last one is damaged, it falls back on the one before, with a warning.
func (d *Dir) ReadCheckpoint(which string, wanted []program.Binding) (*Checkpoint, error) {
	frozen := map[string]tensor.Tensor{}
	c, err := d.StreamCheckpoint(which, wanted, func(part map[string]tensor.Tensor) error {
		for key, value := range part {
			frozen[key] = tensor.Clone(value)
		}
		return nil
	})
	if err == nil {
		maps.Copy(c.Tensors, frozen)
	}
	return c, err
}

// StreamCheckpoint is ReadCheckpoint, but shows useFrozen the weights that are stored once, as checkpoint.View does.
func (d *Dir) StreamCheckpoint(which string, wanted []program.Binding, useFrozen func(map[string]tensor.Tensor) error) (*Checkpoint, error) {
	var changing, frozen []program.Binding
	for _, b := range wanted {
		if d.Manifest != nil && d.Manifest.IsApart(b.Key) {
			frozen = append(frozen, b)
		} else {
			changing = append(changing, b)
		}
	}
	c, err := d.readChanging(which, changing)
	if err != nil || len(frozen) == 0 {
		return c, err
	}
	prefix := filepath.Join(d.Path, frozenDir, "weights")
	if err := checkpoint.View(prefix, frozen, useFrozen); err != nil {
		return nil, fmt.Errorf("the frozen weights %s are missing or damaged; restore them from a copy, "+
			"or from a new run of the same command: %w", prefix, err)
	}
	return c, nil
}
