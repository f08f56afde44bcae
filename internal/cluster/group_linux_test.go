//go:build namespaces

package cluster_test

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/cluster"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/machine"
	"github.com/graphtrain/graphtrain/models"
)

func callEverything() error {
	taken, err := net.Listen("tcp", ":2222")
	if err != nil {
		return err
	}
	_, err = cluster.Join()
	fmt.Println("taken", err, taken.Close())

	g, err := cluster.Join()
	if err != nil {
		return err
	}
	nobody, err1 := g.Any(false)
	somebody, err2 := g.Any(g.Rank() == 2)
	sums := []float64{float64(g.Rank()), 1 + 1e-12}
	err3 := errors.Join(g.Sum(sums), g.Sum(nil))
	messages, err4 := g.Gather(bytes.Repeat([]byte{0xff, byte(g.Rank())}, 3*g.Rank()))
	empty, err5 := g.Broadcast(nil)
	word, err6 := g.Broadcast(fmt.Append(nil, "from ", g.Rank()))
	fmt.Printf("results %t %t %.12f %x %q %q\n", nobody, somebody, sums, messages, empty, word)
	err = errors.Join(err1, err2, err3, err4, err5, err6, g.Close(), g.Close())
	fmt.Println("closed", g.Sum(sums))
	return err
}

func TestEveryCallGivesAllWorkersTheSame(t *testing.T) {
	t.Parallel()
	for _, w := range startJob(t, 3, task{Program: "calls"}) {
		w.exits(0)
		assert.Equal(t, []string{
			`false true [3.000000000000 3.000000000003] [ ff01ff01ff01 ff02ff02ff02ff02ff02ff02] "" "from 0"`,
		}, w.said("results"))
		assert.Regexp(t, "cannot listen as .*no other program has that port", w.said("taken"))
		assert.Equal(t, []string{"this worker has left the job"}, w.said("closed"))
	}
}

func callOutOfStep() error {
	g, err := cluster.Join()
	if err != nil {
		return err
	}
	one, two := make([]float64, 1), make([]float64, 2)
	return errors.Join(g.Sum(one), g.Sum(two), g.Sum([][]float64{one, two}[g.Rank()]), g.Close())
}

func TestWorkersOutOfStepFailAndDoNotHang(t *testing.T) {
	t.Parallel()
	for _, w := range startJob(t, 2, task{Program: "mismatch"}) {
		assert.Contains(t, w.exits(1), "is out of step")
	}
}

// timeResNetSteps prints how long each step and its all-reduce took, for 64 examples on one thread.
func timeResNetSteps() error {
	const rows, warmUp, steps = 64, 5, 40
	model, err := models.ResNet().Build.Compile(program.Setting{Task: "classification", Classes: 10, TotalSteps: 1000, Fields: []program.Field{
		{Name: "image", DType: data.Uint8, Shape: []int{28, 28, 1}, Mean: []float32{128}, Std: []float32{74}},
		{Name: "label", DType: data.Int32},
	}})
	if err != nil {
		return err
	}
	g, err := cluster.Join()
	if err != nil {
		return err
	}
	m, err := machine.New(model, machine.Setup{Device: "cpu", Threads: 1, Group: g})
	if err == nil {
		err = m.Init()
	}
	batch := data.Batch{"image": data.Zeros(data.Uint8, rows, 28, 28, 1), "label": data.Zeros(data.Int32, rows)}
	for i := range batch["image"].Bytes() {
		batch["image"].Bytes()[i], data.Values[int32](batch["label"])[i%rows] = byte(i*i>>3), int32(i%10)
	}
	shard := data.Shard{Batch: batch, Offset: g.Rank() * rows, Count: rows, Total: g.Size() * rows}
	for step := 1; step <= warmUp+steps && err == nil; step++ {
		var out machine.StepOutput
		start := time.Now()
		out, err = m.Step(machine.StepInput{Shard: shard, Step: step, RateScale: 1})
		if step > warmUp {
			fmt.Println("times", time.Since(start).Seconds(), out.AllReduce.Seconds())
		}
	}
	return errors.Join(err, g.Close())
}

// BenchmarkAllReduceShare runs resnet on two workers of one thread each, with a global batch of 128.
// Run it with -benchtime 1x. It reports medians over the steps.
func BenchmarkAllReduceShare(b *testing.B) {
	var steps, reduces, waits []float64
	for b.Loop() {
		workers := startJob(b, 2, task{Program: "time"})
		workers[0].exits(0)
		workers[1].exits(0)
		for i := range workers[0].said("times") {
			var step, reduce [2]float64
			for rank, w := range workers {
				_, err := fmt.Sscan(w.said("times")[i], &step[rank], &reduce[rank])
				assert.NoError(b, err)
			}
			// The worker that arrives last waits for nothing but the all-reduce itself.
			steps, reduces = append(steps, (step[0]+step[1])/2), append(reduces, min(reduce[0], reduce[1]))
			waits = append(waits, (reduce[0]+reduce[1])/2)
		}
	}
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(1000*median(steps), "step-ms")
	b.ReportMetric(1000*median(reduces), "all-reduce-ms")
	b.ReportMetric(100*median(reduces)/median(steps), "all-reduce-%")
	b.ReportMetric(100*median(waits)/median(steps), "with-waiting-%")
}
