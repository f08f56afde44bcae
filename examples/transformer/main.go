// Transformer trains a small character-level language model, and then lets it write.
//
//	go run ./examples/transformer [TEXT-FILE]
//
// Without a file it learns from made-up sentences.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"slices"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
)

func main() {
	text := madeUpText(4000)
	if len(os.Args) > 1 {
		content, err := os.ReadFile(os.Args[1])
		if err != nil {
			log.Fatal(err)
		}
		text = string(content)
	}
	written, err := learn(context.Background(), "", text, 5)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(written)
}

// learn trains on nine tenths of text, tests on the rest, and returns a sample. An empty dir is a new one under "runs".
func learn(ctx context.Context, dir, text string, epochs int) (written string, err error) {
	alphabet, indices := encode(text)
	if len(indices) < 20*window {
		return "", fmt.Errorf("the text has %d characters, but needs at least %d", len(indices), 20*window)
	}
	split := len(indices) * 9 / 10
	run, err := engine.OpenWith(ctx, transformer(len(alphabet)), engine.Config{
		Dir: dir, Name: "transformer", Train: windows(indices[:split]), Eval: windows(indices[split:]), BatchSize: 8, Epochs: epochs,
		OnEpoch: func(_ *engine.Run, epoch engine.EpochResult) error {
			fmt.Printf("epoch %d: test loss %.3f\n", epoch.Epoch, epoch.Eval["loss"])
			return nil
		},
	})
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, run.Close()) }()
	if err := run.Train(ctx); err != nil {
		return "", err
	}
	return write(ctx, run, alphabet, indices[:window], 200)
}

// write goes on from a window of text, drawing one character at a time.
func write(ctx context.Context, run *engine.Run, alphabet []rune, start []int32, length int) (string, error) {
	random, recent := rand.New(rand.NewPCG(2, 2)), slices.Clone(start)
	var written []rune
	for range length {
		outputs, err := run.Predict(ctx, data.Batch{"text": data.Of(recent, 1, window)})
		if err != nil {
			return "", err
		}
		chances := data.Values[float32](outputs["probabilities"])[(window-1)*len(alphabet):]
		choice := 0
		for left := random.Float32() - chances[0]; left > 0 && choice < len(chances)-1; left -= chances[choice] {
			choice++
		}
		written, recent = append(written, alphabet[choice]), append(recent[1:], int32(choice))
	}
	return string(written), nil
}
