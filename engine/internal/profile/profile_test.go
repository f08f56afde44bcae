package profile

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/internal/pb"
)

var trace = &pb.RunMetadata{StepStats: &pb.StepStats{DevStats: []*pb.DeviceStepStats{{
	Device: "/job:localhost/replica:0/task:0/device:CPU:0",
	NodeStats: []*pb.NodeExecStats{
		{NodeName: "b", TimelineLabel: "[cpu 1.2MB 1.2MB] b = MatMul(a, w)", AllStartMicros: 1010, AllEndRelMicros: 30},
		{NodeName: "_SOURCE", TimelineLabel: "_SOURCE = NoOp()", AllStartMicros: 1000, AllEndRelMicros: 1},
		{NodeName: "c", TimelineLabel: "c = Relu(a)", AllStartNanos: 1020_500, AllEndRelNanos: 40_250},
		{NodeName: "d", TimelineLabel: "d = MatMul(b, w)", AllStartMicros: 1040, AllEndRelMicros: 20},
	},
}}}}

func TestCostliestOps(t *testing.T) {
	assert.Equal(t, []OpCost{{"MatMul", 2, 50 * time.Microsecond}, {"Relu", 1, 40250}}, CostliestOps(trace))
	assert.Empty(t, CostliestOps(nil))
}

func TestChromeTracePutsOverlappingOpsInRowsOfTheirOwn(t *testing.T) {
	encoded, err := ChromeTrace(trace)
	require.NoError(t, err)
	type span struct {
		Name, Ph     string
		Tid, TS, Dur float64
	}
	var decoded struct{ TraceEvents []span }
	require.NoError(t, json.Unmarshal(encoded, &decoded))
	assert.Equal(t, []span{
		{"process_name", "M", 0, 0, 0}, {"NoOp", "X", 0, 0, 1}, {"MatMul", "X", 0, 10, 30}, {"Relu", "X", 1, 20.5,
			40.25}, {"MatMul", "X", 0, 40, 20},
	}, decoded.TraceEvents)

	_, err = ChromeTrace(&pb.RunMetadata{})
	assert.ErrorContains(t, err, "no timings")
}
