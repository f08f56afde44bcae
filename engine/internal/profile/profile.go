// Package profile turns the trace of one session call into a list of costs and a Chrome trace.
package profile

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/graphtrain/graphtrain/internal/pb"
)

// OpCost is the time that all nodes of one op type took together.
type OpCost struct {
	Op    string
	Count int
	Time  time.Duration
}

// CostliestOps sums a trace by op type, the costliest first. Ops run in parallel, so the sum can exceed the
// step's time. The times are the executor's: for a GPU op, that is the time to launch it.
func CostliestOps(trace *pb.RunMetadata) []OpCost {
	costs := map[string]OpCost{}
	for _, device := range trace.GetStepStats().GetDevStats() {
		for _, node := range device.GetNodeStats() {
			// Nodes without an op are the GPU tracer's second view of the same work, or the executor's own.
			if op := opOf(node); op != "" && op != "NoOp" {
				costs[op] = OpCost{op, costs[op].Count + 1, costs[op].Time + duration(node)}
			}
		}
	}
	return slices.SortedFunc(maps.Values(costs), func(a, b OpCost) int {
		return cmp.Or(cmp.Compare(b.Time, a.Time), cmp.Compare(a.Op, b.Op))
	})
}

// traceEvent is an entry of the Trace Event Format. Times are in microseconds.
type traceEvent struct {
	Name     string            `json:"name"`
	Phase    string            `json:"ph"`
	Process  int               `json:"pid"`
	Thread   int               `json:"tid"`
	Start    float64           `json:"ts"`
	Duration float64           `json:"dur"`
	Args     map[string]string `json:"args"`
}

// ChromeTrace returns a trace as the JSON that Perfetto and chrome://tracing open: a process for each device,
// with as many rows as ops ran at once.
func ChromeTrace(trace *pb.RunMetadata) ([]byte, error) {
	devices := trace.GetStepStats().GetDevStats()
	var starts []time.Duration
	for _, device := range devices {
		for _, node := range device.GetNodeStats() {
			starts = append(starts, start(node))
		}
	}
	if len(starts) == 0 {
		return nil, errors.New("the trace has no timings: the step ran without tracing")
	}
	origin := slices.Min(starts)
	var events []traceEvent
	for process, device := range devices {
		events = append(events, traceEvent{Name: "process_name", Phase: "M", Process: process,
			Args: map[string]string{"name": device.GetDevice()}})
		nodes := slices.Clone(device.GetNodeStats())
		slices.SortStableFunc(nodes, func(a, b *pb.NodeExecStats) int { return cmp.Compare(start(a), start(b)) })
		var busyUntil []time.Duration // of each row; viewers drop spans that overlap within a row
		for _, node := range nodes {
			row := slices.IndexFunc(busyUntil, func(end time.Duration) bool { return end <= start(node) })
			if row < 0 {
				row, busyUntil = len(busyUntil), append(busyUntil, 0)
			}
			busyUntil[row] = start(node) + duration(node)
			events = append(events, traceEvent{
				Name: cmp.Or(opOf(node), node.GetNodeName()), Phase: "X", Process: process, Thread: row,
				Start: microseconds(start(node) - origin), Duration: microseconds(duration(node)),
				Args: map[string]string{"name": node.GetNodeName(), "detail": node.GetTimelineLabel()},
			})
		}
	}
	return json.Marshal(map[string]any{"traceEvents": events, "displayTimeUnit": "ms"})
}

// opOf reads the op type from a label such as "[cpu 1.2MB] conv/Conv2D = Conv2D(image, conv/kernel)". Unlike
// the graph, the label also knows the nodes that TensorFlow's optimizers added.
func opOf(node *pb.NodeExecStats) string {
	_, call, _ := strings.Cut(node.GetTimelineLabel(), " = ")
	op, _, _ := strings.Cut(call, "(")
	return op
}

func start(node *pb.NodeExecStats) time.Duration {
	return time.Duration(cmp.Or(node.GetAllStartNanos(), node.GetAllStartMicros()*1000))
}

func duration(node *pb.NodeExecStats) time.Duration {
	return time.Duration(cmp.Or(node.GetAllEndRelNanos(), node.GetAllEndRelMicros()*1000))
}

func microseconds(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
