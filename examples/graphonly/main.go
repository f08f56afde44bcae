// Graphonly writes ResNet-18's graph for TensorBoard and lists its layers. It has no data and takes no step.
package main

import (
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/models"
)

func export(dir string, out io.Writer) error {
	graph, err := engine.ExportGraphWith(models.ResNet18().Build,
		engine.GraphConfig{Dir: dir, InputShape: []int{224, 224, 3}, Classes: 2})
	if err != nil {
		return err
	}
	for _, layer := range graph.Layers {
		if !strings.Contains(layer.Name, "/") {
			fmt.Fprintf(out, "%-7s %-15s %8d\n", layer.Name, fmt.Sprint(layer.Shape), layer.Parameters)
		}
	}
	return nil
}

func main() {
	if err := export("runs/graphonly", os.Stdout); err != nil {
		log.Fatal(err)
	}
	fmt.Println("tensorboard --logdir runs/graphonly")
}
