package engine

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/rundir"
)

// workerSettings is all that must be the same on every worker.
type workerSettings struct {
	Manifest *rundir.Manifest
	MaxSteps int
}

// checkWorkersAgree fails on every worker if any differs from the chief.
func (r *Run) checkWorkersAgree() error {
	if r.group.Size() == 1 {
		return nil
	}
	mine, err := json.Marshal(workerSettings{r.manifest, r.config.MaxSteps})
	if err != nil {
		return err
	}
	messages, err := r.group.Gather(mine)
	if err != nil {
		return err
	}
	all := make([]workerSettings, len(messages))
	var differences []string
	for rank, message := range messages {
		if err := json.Unmarshal(message, &all[rank]); err != nil || all[rank].Manifest == nil {
			return fmt.Errorf("worker %d runs another version of graphtrain; give all workers the same", rank)
		}
		chief, worker, name := all[0], all[rank], fmt.Sprintf("on worker %d", rank)
		differences = append(differences, chief.Manifest.Differences(worker.Manifest, "on the chief", name)...)
		if chief.length() != worker.length() {
			differences = append(differences, fmt.Sprintf("length: %s on the chief, %s %s", chief.length(), worker.length(), name))
		}
	}
	if len(differences) > 0 {
		return fmt.Errorf("the workers differ; give them all the same settings and data:\n  %s", strings.Join(differences, "\n  "))
	}
	return nil
}

func (s workerSettings) length() string {
	l := s.Manifest.Length
	return fmt.Sprintf("epochs %d, total-steps %d, max-steps %d, eval-every %d", l.Epochs, l.TotalSteps, s.MaxSteps, l.EvalEvery)
}

// shareStart gives every worker the chief's loop state and variables, or its failure. So only the chief needs the run directory.
func (r *Run) shareStart(weights map[string]data.Tensor, failure error) (map[string]data.Tensor, error) {
	err := r.fromChief(&struct {
		Dir  *string
		Loop *rundir.Loop
	}{&r.config.Dir, &r.loop}, failure)
	if err != nil || r.group.Size() == 1 {
		return weights, err
	}
	var packed []byte
	for _, v := range r.machine.Variables {
		packed = append(packed, weights[v.Name].Bytes()...)
	}
	if packed, err = r.group.Broadcast(packed); err != nil {
		return nil, err
	}
	shared := map[string]data.Tensor{}
	for _, v := range r.machine.Variables {
		shared[v.Name] = data.Zeros(v.DType, v.Shape...)
		packed = packed[copy(shared[v.Name].Bytes(), packed):]
	}
	return shared, nil
}

// shardOf returns this worker's rows of a global batch, divided as a data.Loader divides them.
func (r *Run) shardOf(batch data.Batch, rows int) data.Shard {
	rank, size := r.group.Rank(), r.group.Size()
	from, to := rows*rank/size, rows*(rank+1)/size
	shard := data.Shard{Batch: batch, Offset: from, Count: to - from, Total: rows}
	if size > 1 {
		shard.Batch = data.Batch{}
		inputs := r.model.Train.Inputs
		if r.frozenTrain != nil {
			inputs = r.frozenTrain.inputs
		}
		for _, port := range inputs {
			shard.Batch[port.Name] = batch[port.Name].Rows(from, max(to, from+1))
		}
	}
	return shard
}
