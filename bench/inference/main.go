// Inference times a model from raw input, for bench/inference.py. It prints one JSON object.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/procfs"

	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/job"
	"github.com/graphtrain/graphtrain/serve"
)

const turn = 250 * time.Millisecond

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	began, ctx, config := time.Now(), context.Background(), engine.LoadConfig{NoEvaluation: true}
	flag.StringVar(&config.Precision, "precision", "", "float32, mixed or int8")
	flag.Parse()
	work, name, inputs := flag.Arg(0), flag.Arg(1), flag.Args()[2:]
	model, result := must(job.LoadWith(ctx, name, config)), map[string]any{}
	predict := func(inputs []string) float64 { return median(func() { must(model.Predict(ctx, inputs)) }) }
	switch work {
	case "predict":
		if result["one"] = predict(inputs[:1]); len(inputs) > 1 {
			result["all"] = predict(inputs)
		}
	case "serve":
		result["all"], result["served"] = predict(inputs), served(must(serve.Open(ctx, name, serve.Config{Name: "m", Load: config})), inputs)
	case "generate":
		var first time.Time
		text, pieces := "", 0
		for piece, err := range model.Trained.Generate(ctx, inputs[0], engine.GenerateConfig{Tokens: 32, Raw: true}) {
			if text, pieces = text+must(piece, err), pieces+1; pieces == 1 {
				first = time.Now()
			}
		}
		result["one"], result["first"], result["text"] = time.Since(first).Seconds()/float64(pieces-1), first.Sub(began).Seconds(), text
	}
	result["peak_mb"] = must(must(procfs.Self()).NewStatus()).VmHWM / 1e6
	must(os.Stdout.Write(must(json.Marshal(result))))
}

func median(call func()) float64 {
	call()
	var seconds []float64
	for began := time.Now(); time.Since(began) < turn || len(seconds) < 3; {
		start := time.Now()
		call()
		seconds = append(seconds, time.Since(start).Seconds())
	}
	slices.Sort(seconds)
	return seconds[len(seconds)/2]
}

// served has a caller for each text, and returns the seconds in which all get one answer. The callers share the server's cores.
func served(server *serve.Server, texts []string) float64 {
	web := httptest.NewServer(server)
	defer web.Close()
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: len(texts)}}
	var answers atomic.Int64
	var callers sync.WaitGroup
	began := time.Now()
	for caller := range texts {
		callers.Go(func() {
			for i := caller; time.Since(began) < 3*turn; i++ {
				body := fmt.Appendf(nil, `{"instances": [%s]}`, must(json.Marshal(texts[i%len(texts)])))
				response, err := client.Post(web.URL+"/v1/models/m:predict", "application/json", bytes.NewReader(body))
				if err != nil || response.StatusCode != http.StatusOK {
					log.Fatal("a request failed: ", err)
				}
				must(io.Copy(io.Discard, response.Body))
				_ = response.Body.Close() // it has been read
				answers.Add(1)
			}
		})
	}
	callers.Wait()
	return time.Since(began).Seconds() * float64(len(texts)) / float64(answers.Load())
}
