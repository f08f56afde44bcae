package summaries

import (
	"math"
	"slices"
)

// A point is superseded if a later point of its series, or a later session start, has the same or a lower step.
// Applying that without holding a run in memory takes two passes over the same blocks of entries. The first
// notes where a series goes back beyond the block it is in. The second settles each block on its own, walking
// backwards from those notes.

// restart says that a block supersedes all points from step on in the blocks before it.
type restart struct {
	block int
	step  int64
}

// history is what the two passes know about one series. The zero value is ready for use.
type history struct {
	restarts []restart // ascending in both block and step: a restart that a later one covers is dropped

	// For the first pass.
	notedBlock        int   // 1 + the last block that had a point
	latest, inherited int64 // the step of the last point, and of the last one before notedBlock

	// For the second pass.
	settledBlock int   // 1 + the block that ceiling is for
	ceiling      int64 // the lowest step that follows
	hasCeiling   bool
}

// noteRestarts is the first pass.
func noteRestarts(number int, block []entry) error {
	for _, e := range block {
		h := e.series.history
		if h.notedBlock != number+1 {
			if h.inherited = h.latest; h.notedBlock == 0 {
				h.inherited = math.MinInt64
			}
			h.notedBlock = number + 1
		}
		h.latest = e.step
		if e.step <= h.inherited || e.series.isStart() {
			h.noteRestart(number, e.step)
		}
	}
	return nil
}

func (h *history) noteRestart(block int, step int64) {
	n := len(h.restarts)
	for n > 0 && h.restarts[n-1].step >= step {
		n--
	}
	h.restarts = h.restarts[:n]
	if n == 0 || h.restarts[n-1].block < block {
		h.restarts = append(h.restarts, restart{block, step})
	}
}

// dropSuperseded is the second pass. It returns the entries that stand, and reuses block for them.
func dropSuperseded(number int, block []entry) []entry {
	kept := len(block)
	for _, e := range slices.Backward(block) {
		own, start := e.series.history, e.series.start.history
		own.enterBlock(number)
		start.enterBlock(number)
		if own.isCurrent(e.step) {
			own.ceiling, own.hasCeiling = e.step, true
			if start.isCurrent(e.step) {
				kept--
				block[kept] = e
			}
		}
	}
	return block[kept:]
}

// enterBlock starts on a block, if it has not yet, with the lowest restart in the blocks after it.
func (h *history) enterBlock(block int) {
	if h.settledBlock == block+1 {
		return
	}
	h.settledBlock = block + 1
	for len(h.restarts) > 0 && h.restarts[0].block <= block {
		h.restarts = h.restarts[1:]
	}
	if h.hasCeiling = len(h.restarts) > 0; h.hasCeiling {
		h.ceiling = h.restarts[0].step
	}
}

func (h *history) isCurrent(step int64) bool { return !h.hasCeiling || step < h.ceiling }
