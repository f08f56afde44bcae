// Command dataload times reading a data set through a loader, with no model. bench/data.py runs it.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"log"
	"os"
	"runtime"
	"time"

	"github.com/prometheus/procfs"

	"github.com/graphtrain/graphtrain/data"
)

func main() {
	var options data.Options
	flag.IntVar(&options.CacheMB, "cache-mb", 0, "the cache's budget")
	flag.IntVar(&options.ImageHeight, "image-size", 0, "the side to resize to")
	batchSize := flag.Int("batch-size", 128, "examples in a batch")
	duration := flag.Duration("for", 3*time.Second, "how long to read")
	flag.Parse()
	options.ImageWidth = options.ImageHeight
	if err := run(flag.Arg(0), options, *batchSize, *duration); err != nil {
		log.Fatal(err)
	}
}

func run(source string, options data.Options, batchSize int, duration time.Duration) error {
	ctx, start := context.Background(), time.Now()
	set, err := data.Open(ctx, source, options)
	if err != nil {
		return err
	}
	defer set.Close()
	opening := time.Since(start)
	loader, err := data.NewLoader(set.Train, data.LoaderConfig{BatchSize: batchSize, Shuffle: true})
	if err != nil {
		return err
	}
	examples := 0
	start = time.Now()
	for epoch := 1; time.Since(start) < duration; epoch++ {
		for shard, err := range loader.Epoch(ctx, epoch, 0) {
			if err != nil {
				return err
			}
			if examples += shard.Count; time.Since(start) >= duration {
				break
			}
		}
	}
	rate := float64(examples) / time.Since(start).Seconds()
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	figures := map[string]float64{"examples_per_sec": rate, "open_s": opening.Seconds(), "index_mb": float64(memory.HeapAlloc) / 1e6}
	// getrusage would count the parent's memory from before the exec.
	if self, err := procfs.Self(); err == nil {
		if status, err := self.NewStatus(); err == nil {
			figures["peak_mb"] = float64(status.VmHWM) / 1e6
		}
	}
	return json.NewEncoder(os.Stdout).Encode(figures)
}
