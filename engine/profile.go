package engine

import (
	"fmt"
	"path/filepath"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/graphtrain/graphtrain/engine/internal/profile"
	"github.com/graphtrain/graphtrain/internal/events"
	"github.com/graphtrain/graphtrain/internal/pb"
)

// Profile is the trace of one step.
type Profile struct {
	// File is a Chrome trace, for Perfetto or chrome://tracing. It is empty on workers other than the chief.
	File string
	// Ops has the costliest kind of op first.
	Ops []OpCost
}

// OpCost is the time that all nodes of one kind took together.
type OpCost struct {
	Op    string
	Count int
	Time  time.Duration
}

// Profile has the next step traced. That step's result then has a Profile, and TensorBoard's Graphs tab an overlay.
// The first step is slower than the rest, so trace a later one.
func (r *Run) Profile() { r.profileNext = true }

func (r *Run) writeProfile(step int, serialized []byte) (*Profile, error) {
	var trace pb.RunMetadata
	if err := proto.Unmarshal(serialized, &trace); err != nil {
		return nil, fmt.Errorf("reading the trace of step %d: %w", step, err)
	}
	p := &Profile{}
	for _, cost := range profile.CostliestOps(&trace) {
		p.Ops = append(p.Ops, OpCost(cost))
	}
	if r.dir == nil {
		return p, nil
	}
	chrome, err := profile.ChromeTrace(&trace)
	if err != nil {
		return nil, err
	}
	tag := fmt.Sprintf("step-%d", step)
	name := filepath.Join("profiles", tag+".trace.json")
	p.File = filepath.Join(r.dir.Path, name)
	if err = r.dir.WriteFile(name, chrome); err == nil {
		err = r.recorder.write(trainSteps, func(w *events.Writer) error { return w.RunMetadata(int64(step), tag, serialized) })
	}
	return p, r.cannotWrite(err)
}
