package machine

import (
	"iter"
	"slices"

	"github.com/graphtrain/graphtrain/internal/tensor"
)

// uploaded is a shard whose large inputs are on their devices.
type uploaded struct {
	shard tensor.Shard
	err   error
}

// Ahead yields shards for one Step each. On a GPU it uploads the large inputs of the next while the loop's body runs.
func (m *Machine) Ahead(shards iter.Seq2[tensor.Shard, error]) iter.Seq2[tensor.Shard, error] {
	if m.staging == nil {
		return shards
	}
	return func(yield func(tensor.Shard, error) bool) {
		ready, advanced := make(chan uploaded), make(chan struct{})
		go m.uploadEach(shards, ready, advanced)
		defer func() {
			m.staged = false
			close(advanced)
			for range ready { // until the uploads have ended
			}
		}()
		for next := range ready {
			if next.err == nil {
				_, next.err = m.Session.Run(Call{Targets: m.staging.Advance})
			}
			if m.staged = next.err == nil; m.staged {
				advanced <- struct{}{}
			}
			if !yield(next.shard, next.err) || next.err != nil {
				return
			}
		}
	}
}

// uploadEach starts on a shard when the one before has advanced, and ends when advanced is closed.
func (m *Machine) uploadEach(shards iter.Seq2[tensor.Shard, error], ready chan<- uploaded, advanced <-chan struct{}) {
	defer close(ready)
	inUse, spare := tensor.Batch{}, tensor.Batch{}
	for shard, err := range shards {
		if err == nil {
			shard, err = m.upload(shard, spare)
		}
		ready <- uploaded{shard, err}
		if _, more := <-advanced; !more {
			return
		}
		inUse, spare = spare, inUse
	}
}

// upload also copies the shard into own, since a loader takes its memory back when it is asked for the next.
func (m *Machine) upload(shard tensor.Shard, own tensor.Batch) (tensor.Shard, error) {
	batch, err := padAndCheck(m.train.Inputs, shard.Batch)
	if err != nil {
		return tensor.Shard{}, err
	}
	for _, port := range m.train.Inputs {
		t := batch[port.Name]
		if !slices.Equal(own[port.Name].Shape(), t.Shape()) || own[port.Name].DType() != t.DType() {
			own[port.Name] = tensor.Zeros(t.DType(), t.Shape()...)
		}
		copy(own[port.Name].Bytes(), t.Bytes())
	}
	shard.Batch, shard.Indices = own, slices.Clone(shard.Indices)

	feeds := m.buckets.feeds(m.train, own, shard.Offset, nil)
	if m.parts != nil {
		feeds = m.replicaFeeds(share(shard, 0, 1), nil)
	}
	call := Call{Targets: m.staging.Upload}
	for _, feed := range feeds {
		if fed, ok := m.staging.Feeds[feed.Tensor]; ok {
			call.Feeds = append(call.Feeds, Feed{fed, feed.Value})
		}
	}
	_, err = m.Session.Run(call)
	return shard, err
}

// uploaded has the inputs that Ahead has uploaded for this step as its keys.
func (m *Machine) uploaded() map[string]string {
	if !m.staged {
		return nil
	}
	return m.staging.Feeds
}
