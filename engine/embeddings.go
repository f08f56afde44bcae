package engine

import (
	"errors"
	"slices"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
)

// EmbeddingOutput is the only output of a model that is loaded with [LoadConfig].Embedding.
const EmbeddingOutput = "embedding"

// embeddingProgram computes the model's own output of that name, or else the first vectors that it shows in the projector.
// It takes over the graph of predict or eval, which may be nil.
func embeddingProgram(predict, eval *program.Program) (*program.Program, error) {
	from, port := predict, program.Port{Name: EmbeddingOutput, DType: data.Float32}
	if i := slices.IndexFunc(predict.Outputs, func(p program.Port) bool { return p.Name == EmbeddingOutput }); i >= 0 {
		port = predict.Outputs[i]
	} else if eval != nil && len(eval.Embeddings) > 0 {
		vectors, err := storedValue(eval.Graph, eval.Embeddings[0].Vectors)
		if err != nil {
			return nil, err
		}
		from, port.Tensor, port.Shape = eval, eval.Embeddings[0].Vectors, vectors.Type().Shape
	} else {
		return nil, errors.New(`the model has no vectors to give: those come from the run, and not the export, of a classifier or a regression, ` +
			`or from an output "embedding"`)
	}
	p := &program.Program{Graph: from.Graph, Inputs: from.InputsOf(port), Outputs: []program.Port{port}, Offset: from.Offset}
	p.Graph.Prune(p.Keep())
	p.Variables = slices.DeleteFunc(from.Variables, func(b program.Binding) bool { return p.Graph.Node(ir.NodeName(b.Node)) == nil })
	return p, nil
}
