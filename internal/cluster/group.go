// Package cluster joins the processes of a job, as TF_CONFIG describes them, through TensorFlow's own runtime.
package cluster

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/graphtrain/graphtrain/internal/tensor/rawmem"
)

// maxChunk is the most elements in one all-reduce, which keeps gRPC's messages far below their limit of 2 GiB.
const maxChunk = 1 << 24

var errLeft = errors.New("this worker has left the job")

// Group is the workers of a job. A nil Group is a job of one process.
// Every worker must make the same calls in the same order, from one goroutine at a time.
//
// A call waits for as long as the other workers are alive. Once one fails, all later ones do.
type Group struct {
	*links
	timeout time.Duration

	failed           context.Context // its cause is the first failure
	abort            context.CancelCauseFunc
	leaving, watched chan struct{}
	closing          sync.Once
	reported         bool // a call has returned the failure

	mu  sync.Mutex
	own status
}

func newGroup(l *links, timeout time.Duration) *Group {
	g := &Group{links: l, timeout: timeout, leaving: make(chan struct{}), watched: make(chan struct{})}
	g.failed, g.abort = context.WithCancelCause(context.Background())
	go g.watch()
	return g
}

// Rank returns this worker's number. The chief is 0.
func (g *Group) Rank() int {
	if g == nil {
		return 0
	}
	return g.rank
}

// Size returns the number of workers.
func (g *Group) Size() int {
	if g == nil {
		return 1
	}
	return len(g.members)
}

// Any reports whether any worker passed true.
func (g *Group) Any(flag bool) (bool, error) {
	if g == nil {
		return flag, nil
	}
	votes := []int64{0}
	if flag {
		votes[0] = 1
	}
	err := allReduce(g, votes)
	return votes[0] > 0, err
}

// Sum replaces values with their sum over all workers, which has the same bits on each.
func (g *Group) Sum(values []float64) error { return allReduce(g, values) }

// SumFloat32 is Sum for float32.
func (g *Group) SumFloat32(values []float32) error { return allReduce(g, values) }

// Gather returns every worker's message, by rank.
func (g *Group) Gather(message []byte) ([][]byte, error) {
	if g == nil {
		return [][]byte{message}, nil
	}
	lengths := make([]int64, g.Size())
	lengths[g.rank] = int64(len(message))
	if err := allReduce(g, lengths); err != nil {
		return nil, err
	}
	// Each worker writes its message in its own place among zeros, so that the sum holds them all.
	var total int64
	for _, length := range lengths {
		total += length
	}
	words := make([]int64, (total+7)/8)
	messages, rest := make([][]byte, len(lengths)), rawmem.Bytes(words)
	for rank, length := range lengths {
		messages[rank], rest = rest[:length:length], rest[length:]
	}
	copy(messages[g.rank], message)
	if err := allReduce(g, words); err != nil {
		return nil, err
	}
	return messages, nil
}

// Broadcast returns the chief's message.
func (g *Group) Broadcast(message []byte) ([]byte, error) {
	if g.Rank() != 0 {
		message = nil
	}
	messages, err := g.Gather(message)
	if err != nil {
		return nil, err
	}
	return messages[0], nil
}

// Close leaves the job. Calls that others make from then on fail, and Close returns when they have all left too.
// It reports a worker that was lost before that, unless an earlier call has failed.
func (g *Group) Close() (err error) {
	if g == nil {
		return nil
	}
	g.closing.Do(func() {
		g.update(func(s *status) { s[leavingField] = 1 })
		close(g.leaving)
		<-g.watched
		if !g.reported {
			err = context.Cause(g.failed)
		}
		g.abort(errLeft)
	})
	return err
}

func allReduce[T number](g *Group, values []T) error {
	if g == nil {
		return nil
	}
	for chunk := range slices.Chunk(values, maxChunk) {
		if g.failed.Err() != nil {
			return g.report()
		}
		g.update(func(s *status) { s[callsField], s[sizeField] = s[callsField]+1, int64(len(rawmem.Bytes(chunk))) })
		select {
		case o := <-startSum(g.data, chunk):
			if err := into(chunk, o); err != nil {
				g.fail(err)
				return g.report()
			}
		case <-g.failed.Done():
			return g.report()
		}
	}
	return nil
}

// fail records a failure of the network or of a worker.
func (g *Group) fail(cause error) {
	if g.failed.Err() == nil {
		g.abort(g.contactError(cause))
	}
}

func (g *Group) report() error {
	g.reported = true
	return context.Cause(g.failed)
}

func (g *Group) update(change func(*status)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	change(&g.own)
}

func (g *Group) status() status {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.own
}
