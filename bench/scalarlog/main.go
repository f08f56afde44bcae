// Command scalarlog writes the large event log that bench/scalars.py reads, or with -read loops over its points.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"math/rand/v2"

	"google.golang.org/protobuf/proto"

	"github.com/graphtrain/graphtrain/internal/events"
	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/summaries"
)

var tags = []string{"loss", "accuracy", "learning_rate", "gradient_norm", "weight_norm"}

func main() {
	dir := flag.String("dir", "", "the log's directory")
	read := flag.Bool("read", false, "read the log with summaries.Scalars")
	size := flag.Int("bytes", 1e9, "about how much to write")
	merged := flag.Bool("merged", false, "write a record for each step, and not for each scalar")
	flag.Parse()
	if *read {
		for _, err := range summaries.Scalars(context.Background(), *dir, summaries.Query{}) {
			if err != nil {
				log.Fatal(err)
			}
		}
		return
	}
	// The run is resumed once from an earlier step, so that the restart rules have work to do.
	last, err := writeFile(*dir, 1, *size/2, *merged)
	if err == nil {
		_, err = writeFile(*dir, last-last/100, *size/2, *merged)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func writeFile(dir string, step int64, size int, merged bool) (last int64, err error) {
	w, err := events.Create(dir, step)
	if err != nil {
		return 0, err
	}
	const aroundSummary = 31 // bytes of framing, time and step
	var summary []byte
	values := make([]*pb.Summary, len(tags))
	for i, tag := range tags {
		values[i] = &pb.Summary{Value: []*pb.Summary_Value{events.Scalar(tag, 0)}}
	}
	for ; size > 0 && err == nil; step++ {
		for i, value := range values {
			value.Value[0].Value = &pb.Summary_Value_SimpleValue{SimpleValue: rand.Float32()}
			summary, _ = proto.MarshalOptions{}.MarshalAppend(summary, value) // the tags are valid
			if !merged || i == len(values)-1 {
				err = w.Summary(step, summary)
				size, summary = size-len(summary)-aroundSummary, summary[:0]
			}
		}
	}
	return step, errors.Join(err, w.Close())
}
