// Package checkpoint reads and writes named tensors in TensorFlow's checkpoint format.
package checkpoint

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/dtype"
	"github.com/graphtrain/graphtrain/internal/ir"
	"github.com/graphtrain/graphtrain/internal/machine"
	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/program"
)

// Files returns the two files of the checkpoint with the given prefix.
func Files(prefix string) []string {
	return []string{prefix + ".data-00000-of-00001", prefix + ".index"}
}

// Write saves tensors, and texts as string scalars, and returns once they are on the disk.
func Write(prefix string, tensors map[string]data.Tensor, texts map[string]string) error {
	prefix, err := filepath.Abs(prefix) // or TensorFlow might take a directory's name for a URL scheme
	if err != nil {
		return err
	}
	var g ir.Graph
	var call machine.Call
	var values []ir.Value
	keys := slices.Sorted(maps.Keys(tensors))
	for _, key := range keys {
		n, err := g.Op("value", "Placeholder", ir.Attrs{"dtype": tensors[key].DType()})
		if err != nil {
			return err
		}
		values, call.Feeds = append(values, n.Out(0)), append(call.Feeds, machine.Feed{Tensor: n.Name, Value: tensors[key]})
	}
	for _, key := range slices.Sorted(maps.Keys(texts)) {
		keys, values = append(keys, key), append(values, g.Add(ir.Const("text", []string{texts[key]})).Out(0))
	}
	save, err := g.Op("save", "SaveV2", nil, append(bundleInputs(&g, prefix, keys), values...)...)
	if err != nil {
		return err
	}
	call.Targets = []string{save.Name}
	if _, err := runOnce(&g, call); err != nil {
		return err
	}
	for _, name := range Files(prefix) {
		if err := syncFile(name); err != nil {
			return err
		}
	}
	return nil
}

// Read loads the given tensors, checking their checksums, types and shapes. A string scalar comes back as its bytes.
func Read(prefix string, wanted []program.Binding) (map[string]data.Tensor, error) {
	tensors := make(map[string]data.Tensor, len(wanted))
	for _, name := range Files(prefix) {
		f, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		_ = f.Close()
	}
	if err := CheckIndex(prefix + ".index"); err != nil || len(wanted) == 0 {
		return tensors, err
	}
	dir, cleanUp, err := PlainPath(filepath.Dir(prefix))
	if err != nil {
		return nil, err
	}
	defer cleanUp()
	prefix = filepath.Join(dir, filepath.Base(prefix))
	var g ir.Graph
	var keys []string
	var types []dtype.DType
	for _, b := range wanted {
		keys, types = append(keys, b.Key), append(types, b.DType)
	}
	restore, err := g.Op("restore", "RestoreV2", ir.Attrs{"dtypes": types}, bundleInputs(&g, prefix, keys)...)
	if err != nil {
		return nil, err
	}
	var call machine.Call
	for i := range wanted {
		call.Fetches = append(call.Fetches, restore.Out(i).String())
	}
	fetched, err := runOnce(&g, call)
	if err != nil {
		return nil, err
	}
	for i, b := range wanted {
		if b.DType != dtype.String && !slices.Equal(fetched[i].Shape(), b.Shape) {
			return nil, fmt.Errorf("%s has shape %v, not %v", b.Key, fetched[i].Shape(), b.Shape)
		}
		tensors[b.Key] = fetched[i]
	}
	return tensors, nil
}

// PlainPath returns an absolute name for dir without wildcard characters, through a temporary link
// if need be. TensorFlow treats the path of a checkpoint that it restores as a pattern.
func PlainPath(dir string) (plain string, cleanUp func(), err error) {
	if dir, err = filepath.Abs(dir); err != nil || !strings.ContainsAny(dir, `*?[\`) {
		return dir, func() {}, err
	}
	temp, err := os.MkdirTemp("", "graphtrain")
	if err != nil {
		return "", nil, err
	}
	plain, cleanUp = filepath.Join(temp, "link"), func() { _ = os.RemoveAll(temp) }
	if err := os.Symlink(dir, plain); err != nil {
		cleanUp()
		return "", nil, err
	}
	return plain, cleanUp, nil
}

func bundleInputs(g *ir.Graph, prefix string, keys []string) []ir.Value {
	return []ir.Value{
		g.Add(ir.Const("prefix", []string{prefix})).Out(0),
		g.Add(ir.Const("keys", keys, len(keys))).Out(0),
		g.Add(ir.Const("slices", make([]string, len(keys)), len(keys))).Out(0),
	}
}

// runOnce uses a session of its own, which keeps saving on the host and out of the model's graph.
func runOnce(g *ir.Graph, call machine.Call) ([]data.Tensor, error) {
	session, err := machine.NewSession("", &pb.ConfigProto{
		DeviceCount:  map[string]int32{"GPU": 0},
		GraphOptions: &pb.GraphOptions{RewriteOptions: &pb.RewriterConfig{DisableMetaOptimizer: true}},
	})
	if err != nil {
		return nil, err
	}
	defer func() { _ = session.Close() }()
	if err := session.Import(g.Def("")); err != nil {
		return nil, err
	}
	return session.Run(call)
}

func syncFile(name string) error {
	f, err := os.Open(name)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	return f.Sync()
}
