package rundir

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/prototext"

	"github.com/graphtrain/graphtrain/internal/checkpoint"
	"github.com/graphtrain/graphtrain/internal/durable"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/tensor"
)

const (
	checkpointDir = "checkpoints"
	listFile      = "checkpoint"
	// loopKey cannot be a variable's name, which never starts with an underscore.
	loopKey = "_graphtrain/loop"
)

// A second checkpoint of one step, as after an interrupted evaluation, gets a serial number.
var (
	checkpointName = regexp.MustCompile(`^ckpt-(\d+)(?:-(\d+))?$`)
	checkpointFile = regexp.MustCompile(`^(ckpt-\d+(?:-\d+)?)\.(?:index|data-00000-of-00001)(\.tempstate\d+)?$`)
)

// ErrNoCheckpoint reports a run that has saved nothing yet.
var ErrNoCheckpoint = errors.New("no checkpoint")

// Checkpoint is the state of a run at one step.
type Checkpoint struct {
	Name    string
	Loop    Loop
	Tensors map[string]tensor.Tensor
	// Warnings tells of damaged checkpoints that were passed over.
	Warnings []string
}

// WriteCheckpoint saves tensors and loop, then deletes all but the newest keep checkpoints and the best.
// The list of checkpoints changes last, so a crash at any point leaves the earlier ones in force.
func (d *Dir) WriteCheckpoint(tensors map[string]tensor.Tensor, loop *Loop, keep int) error {
	if err := CheckFinite(tensors); err != nil {
		return err
	}
	listed, _, err := d.checkpoints()
	if err != nil {
		return err
	}
	name := fmt.Sprintf("ckpt-%d", loop.Step)
	for serial := 2; slices.Contains(listed, name); serial++ {
		name = fmt.Sprintf("ckpt-%d-%d", loop.Step, serial)
	}
	saved, best := *loop, ""
	if loop.Best != nil {
		saved.Best = new(*loop.Best)
		saved.Best.Checkpoint = cmp.Or(loop.Best.Checkpoint, name)
		best = saved.Best.Checkpoint
	}
	kept := retained(listed, name, best, keep)
	if err := d.writeBundle(name, tensors, &saved, kept); err != nil {
		d.removeUnlisted(listed)
		return fmt.Errorf("cannot write a checkpoint in %s: %w", filepath.Join(d.Path, checkpointDir), err)
	}
	*loop = saved
	d.removeUnlisted(kept)
	return nil
}

func (d *Dir) writeBundle(name string, tensors map[string]tensor.Tensor, loop *Loop, list []string) error {
	state, err := json.Marshal(loop)
	if err != nil {
		return err
	}
	dir := filepath.Join(d.Path, checkpointDir)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	// With a list there from the start, a first checkpoint that is cut short is not taken for a damaged one.
	entries, err := os.ReadDir(dir)
	if err == nil && !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() != durable.TempName }) {
		if err := d.writeList(nil); err != nil {
			return err
		}
		_ = durable.Sync(d.Path) // not every file system can
	}
	if err := d.writer.Write(filepath.Join(dir, name), tensors, map[string]string{loopKey: string(state)}); err != nil {
		return err
	}
	_ = durable.Sync(dir)
	return d.writeList(list)
}

const emptyList = "# no checkpoint yet\n"

func (d *Dir) writeList(names []string) error {
	text := []byte(emptyList)
	if len(names) > 0 {
		text = fmt.Appendf(nil, "model_checkpoint_path: %q\n", names[len(names)-1])
	}
	for _, name := range names {
		text = fmt.Appendf(text, "all_model_checkpoint_paths: %q\n", name)
	}
	return d.WriteFile(filepath.Join(checkpointDir, listFile), text)
}

// retained returns the list after newest is added. Others at or past its step are superseded, or were damaged.
func retained(listed []string, newest, best string, keep int) []string {
	step, _ := stepAndSerial(newest)
	var kept []string
	for _, name := range slices.Backward(listed) {
		s, _ := stepAndSerial(name)
		if recent := s < step && len(kept) < keep-1; recent || name == best {
			kept = append(kept, name)
		}
	}
	slices.Reverse(kept)
	return append(kept, newest)
}

func stepAndSerial(name string) (step, serial int) {
	match := checkpointName.FindStringSubmatch(name)
	step, _ = strconv.Atoi(match[1])
	serial, _ = strconv.Atoi(match[2])
	return step, serial
}

// removeUnlisted also clears what a crash left behind. A file that cannot be removed is tried again next time.
func (d *Dir) removeUnlisted(listed []string) {
	dir := filepath.Join(d.Path, checkpointDir)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		match := checkpointFile.FindStringSubmatch(entry.Name())
		if match != nil && (match[2] != "" || !slices.Contains(listed, match[1])) {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}

// checkpoints lists the run's checkpoints, oldest first. If the list is lost or damaged, it goes by the files.
func (d *Dir) checkpoints() (names, warnings []string, err error) {
	dir := filepath.Join(d.Path, checkpointDir)
	text, err := readText(filepath.Join(dir, listFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	var list pb.CheckpointState
	if prototext.Unmarshal(text, &list) == nil {
		names = list.GetAllModelCheckpointPaths()
	}
	isForeign := func(name string) bool { return !checkpointName.MatchString(name) }
	if string(text) == emptyList || (len(names) > 0 && !slices.ContainsFunc(names, isForeign)) {
		return names, nil, nil
	}
	names = nil
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), ".index"); ok && checkpointName.MatchString(name) {
			names = append(names, name)
		}
	}
	slices.SortFunc(names, func(a, b string) int {
		stepA, serialA := stepAndSerial(a)
		stepB, serialB := stepAndSerial(b)
		return cmp.Or(stepA-stepB, serialA-serialB)
	})
	if len(names) > 0 {
		warnings = []string{filepath.Join(dir, listFile) + " is missing or damaged; going by the files beside it"}
	}
	return names, warnings, nil
}

// CheckFinite reports a float32 tensor that holds NaN or an infinity.
func CheckFinite(tensors map[string]tensor.Tensor) error {
	var bad []string
	notFinite := func(v float32) bool { return !(math.Abs(float64(v)) <= math.MaxFloat32) }
	for name, t := range tensors {
		if slices.ContainsFunc(tensor.Values[float32](t), notFinite) {
			bad = append(bad, name)
		}
	}
	if len(bad) == 0 {
		return nil
	}
	return &NotFiniteError{slices.Min(bad)}
}

// NotFiniteError names a tensor that holds NaN or an infinity.
type NotFiniteError struct{ Name string }

func (e *NotFiniteError) Error() string { return e.Name + " holds NaN or an infinity" }

func (d *Dir) read(name string, wanted []program.Binding) (*Checkpoint, error) {
	prefix := filepath.Join(d.Path, checkpointDir, name)
	tensors, err := checkpoint.Read(prefix, wanted)
	if err != nil {
		return nil, err
	}
	state, err := checkpoint.ReadText(prefix, loopKey)
	if err != nil {
		return nil, err
	}
	c := &Checkpoint{Name: name, Tensors: tensors}
	return c, json.Unmarshal(state, &c.Loop)
}
