package cluster

import (
	"fmt"
	"time"
)

// A heartbeat is an all-reduce in which each worker fills in its own fields. It has a time-out and
// the calls on a Group have none, so a worker that is only slow is never taken for dead.

// The fields of a worker's status.
const (
	leavingField = iota // 1 once Close is called
	callsField          // the number of all-reduces begun
	sizeField           // the bytes in the latest one
	statusFields
)

type status [statusFields]int64

// watch exchanges heartbeats until all workers have left, or one is lost.
func (g *Group) watch() {
	defer close(g.watched)
	pause := time.NewTicker(min(g.timeout/10, time.Second))
	defer pause.Stop()
	for {
		select {
		case <-pause.C:
		case <-g.leaving:
		}
		all, err := g.beat(g.timeout)
		if err != nil {
			g.fail(err)
			return
		}
		if g.abortHopelessCall(all) {
			// The first to exit can break the last exchange for the others, so that one carries nothing.
			if _, err := g.beat(min(g.timeout, 5*time.Second)); err == nil && g.failed.Err() == nil && sameCalls(all) {
				returnLinks(g.links)
			}
			return
		}
	}
}

// beat returns every worker's status, by rank.
func (g *Group) beat(timeout time.Duration) ([]status, error) {
	fields := make([]int64, g.Size()*statusFields)
	own := g.status()
	copy(fields[g.rank*statusFields:], own[:])
	select {
	case o := <-startSum(g.heartbeat, fields):
		if o.err != nil {
			return nil, o.err
		}
		_ = into(fields, o)
	case <-time.After(timeout):
		return nil, fmt.Errorf("no answer for %v (%s)", timeout, workerTimeoutVar)
	}
	all := make([]status, g.Size())
	for rank := range all {
		all[rank] = status(fields[rank*statusFields:])
	}
	return all, nil
}

// abortHopelessCall ends a call that can never finish, and reports whether all workers have left.
func (g *Group) abortHopelessCall(all []status) (allLeft bool) {
	own := all[g.rank]
	allLeft = true
	for rank, other := range all {
		switch {
		case other[leavingField] == 1 && other[callsField] < own[callsField]:
			g.abort(fmt.Errorf("%v has left the job; its own output says why", g.members[rank]))
		case other[callsField] == own[callsField] && other[sizeField] != own[sizeField]:
			g.abort(fmt.Errorf("%v is out of step: it sends %d bytes where this worker sends %d; "+
				"all workers must run the same program",
				g.members[rank], other[sizeField], own[sizeField]))
		}
		allLeft = allLeft && other[leavingField] == 1
	}
	return allLeft
}

func sameCalls(all []status) bool {
	for _, s := range all {
		if s != all[0] {
			return false
		}
	}
	return true
}
