// Readlosses prints every recorded loss in a log directory, whichever framework wrote it. It needs no libtensorflow.
//
//	go run ./examples/readlosses runs/handloop
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/graphtrain/graphtrain/summaries"
)

func printLosses(ctx context.Context, dir string, out io.Writer) error {
	for point, err := range summaries.Scalars(ctx, dir, summaries.Query{Tags: []string{"*loss*"}}) {
		if err != nil {
			return err
		}
		// Quoted, because a name in someone else's log can hold anything.
		fmt.Fprintf(out, "%q %q %d %v\n", point.Run, point.Tag, point.Step, point.Value)
	}
	return nil
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: readlosses DIR")
	}
	if err := printLosses(context.Background(), os.Args[1], os.Stdout); err != nil {
		log.Fatal(err)
	}
}
