package format

import (
	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/internal/array"
)

// idxFiles reads the format of MNIST.
type idxFiles struct{}

func (idxFiles) recognises(start fileStart) bool {
	return array.IsIDX(start.head) && !cifarName.MatchString(start.path) // a CIFAR batch can start with any bytes
}

func (f idxFiles) add(r *dataset.Request, found *collection, paths []string) error {
	return addArrayFiles(r, found, paths, f, array.ReadIDX)
}
