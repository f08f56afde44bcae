package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/graphtrain/graphtrain/internal/charset"
	"github.com/graphtrain/graphtrain/job"
	"github.com/graphtrain/graphtrain/task"
)

const maxInputLine = 16 << 20

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

// predictLines gives a prediction for each line of standard input, an empty one too, without waiting for a full batch.
func predictLines(cmd *cobra.Command, model *job.Model, batchSize int, write func([]task.Prediction) error) error {
	ctx, cancel := context.WithCancel(cmd.Context())
	defer cancel()
	if _, err := model.Predict(ctx); err != nil { // a language model is refused before any line is awaited
		return err
	}
	lines, failure := readLines(ctx, cmd.InOrStdin(), batchSize)
	for count := 0; ; {
		var texts []string
		for len(texts) == 0 || len(texts) < batchSize && len(lines) > 0 {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case line, open := <-lines:
				if !open {
					return <-failure
				}
				texts = append(texts, line)
			}
		}
		predictions, err := model.Predict(ctx, texts)
		for i := range predictions {
			count++
			predictions[i].Input = fmt.Sprint("stdin:", count)
		}
		if err = cmp.Or(err, write(predictions)); err != nil {
			return err
		}
	}
}

// readLines reads ahead in a goroutine, since a read of standard input cannot be interrupted.
func readLines(ctx context.Context, in io.Reader, ahead int) (<-chan string, <-chan error) {
	lines, failure := make(chan string, ahead), make(chan error, 1)
	go func() {
		defer close(lines)
		scanner, count := bufio.NewScanner(charset.NewReader(in)), 0
		scanner.Buffer(nil, maxInputLine)
		for ; ctx.Err() == nil && scanner.Scan(); count++ {
			select {
			case lines <- string(charset.Cell(scanner.Bytes())):
			case <-ctx.Done():
			}
		}
		err := scanner.Err()
		if errors.Is(err, bufio.ErrTooLong) {
			err = fmt.Errorf("line %d of standard input is longer than %d MiB, the limit: split it", count+1, maxInputLine>>20)
		}
		failure <- err
	}()
	return lines, failure
}
