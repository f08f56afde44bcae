package rundir

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/graphtrain/graphtrain/internal/graph/program"
)

func (d *Dir) readChanging(which string, wanted []program.Binding) (*Checkpoint, error) {
	for {
		listed, warnings, err := d.checkpoints()
		if err != nil {
			return nil, err
		}
		if len(listed) == 0 {
			return nil, fmt.Errorf("%s has %w yet; one is written at the end of each epoch", d.Path, ErrNoCheckpoint)
		}
		c, err := d.choose(listed, which, wanted)
		if err != nil || len(c.Warnings) > 0 {
			// A run that is still training may have deleted what was listed a moment ago.
			if now, _, _ := d.checkpoints(); !slices.Equal(now, listed) {
				continue
			}
		}
		if err != nil {
			return nil, err
		}
		c.Warnings = append(warnings, c.Warnings...)
		return c, nil
	}
}

func (d *Dir) choose(listed []string, which string, wanted []program.Binding) (*Checkpoint, error) {
	var warnings []string
	switch which {
	case "", "last":
		return d.newest(listed, wanted)
	case "best":
		last, err := d.newest(listed, nil)
		if err != nil {
			return nil, err
		}
		if last.Loop.Best == nil {
			return nil, fmt.Errorf("%s has no best checkpoint yet, since no epoch has been evaluated; take the last one", d.Path)
		}
		which, warnings = last.Loop.Best.Checkpoint, last.Warnings
	}
	for _, name := range slices.Backward(listed) {
		step, _ := stepAndSerial(name)
		if strings.TrimSuffix(filepath.Base(which), ".index") != name && which != strconv.Itoa(step) {
			continue
		}
		c, err := d.read(name, wanted)
		if err != nil {
			return nil, fmt.Errorf("%s; %s", d.describeDamage(name, err), d.offer(listed, name))
		}
		c.Warnings = warnings
		return c, nil
	}
	return nil, fmt.Errorf("%s has no checkpoint %q; %s", d.Path, which, d.offer(listed, ""))
}

// offer names the choices that do not lead to the checkpoint that failed, or to another that is missing or damaged.
func (d *Dir) offer(listed []string, failed string) string {
	var sound []string
	var last *Checkpoint
	for _, name := range listed {
		if c, err := d.read(name, nil); err == nil && name != failed {
			sound, last = append(sound, name), c
		}
	}
	if last == nil {
		return "there is no other that can be read, so restore one from a copy"
	}
	choices := "last"
	if best := last.Loop.Best; best != nil && slices.Contains(sound, best.Checkpoint) {
		choices += ", best,"
	}
	return "choose " + choices + " or one of " + strings.Join(sound, ", ")
}

func (d *Dir) newest(listed []string, wanted []program.Binding) (*Checkpoint, error) {
	var damaged []string
	for _, name := range slices.Backward(listed) {
		c, err := d.read(name, wanted)
		if errors.Is(err, fs.ErrPermission) { // not damage: falling back would throw good work away
			return nil, err
		}
		if err != nil {
			damaged = append(damaged, d.describeDamage(name, err))
			continue
		}
		for _, problem := range damaged {
			c.Warnings = append(c.Warnings, problem+"; falling back on "+name)
		}
		return c, nil
	}
	return nil, fmt.Errorf("no checkpoint can be read; restore one from a copy, or start again in a new directory:\n  %s",
		strings.Join(damaged, "\n  "))
}

func (d *Dir) describeDamage(name string, err error) string {
	reason, _, _ := strings.Cut(err.Error(), "\n")
	return fmt.Sprintf("checkpoint %s is damaged (%s)", filepath.Join(d.Path, checkpointDir, name), reason)
}
