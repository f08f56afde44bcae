package passes

import (
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

// Temper divides the logarithms of the output "probabilities" by a temperature, and normalises them again.
func Temper(p *program.Program, temperature float64) error {
	i := slices.IndexFunc(p.Outputs, func(port program.Port) bool { return port.Name == "probabilities" })
	if i < 0 || p.Outputs[i].DType != dtype.Float32 {
		return nil
	}
	given, err := p.Graph.Value(p.Outputs[i].Tensor)
	if err != nil {
		return err
	}
	b := &builder{graph: p.Graph, scope: "calibration/"}
	logs := b.op("Log", b.op("Maximum", given, b.float(1e-37))) // a GPU flushes smaller ones to 0
	tempered := b.op("Softmax", b.op("Mul", logs, b.float(float32(1/temperature))))
	if b.err == nil {
		p.Outputs[i].Tensor = tempered.String()
	}
	return b.err
}
