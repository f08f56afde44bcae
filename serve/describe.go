package serve

import (
	"strconv"

	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/task"
)

// status and metadata are TensorFlow Serving's messages, in which protobuf writes an int64 as a string.

func (v *version) status() task.Record {
	return task.NewRecord("model_version_status", []task.Record{task.NewRecord(
		"version", strconv.Itoa(v.number), "state", "AVAILABLE", "status", task.NewRecord("error_code", "OK", "error_message", ""),
	)})
}

func (v *version) metadata(name string) task.Record {
	signature := task.NewRecord(
		"inputs", describePorts(v.info.Inputs), "outputs", describePorts(v.info.Outputs), "method_name", "tensorflow/serving/predict")
	own := task.NewRecord("instance", v.kind, "columns", v.columns)
	if schema := v.info.Schema; schema != nil {
		own = own.With("classes", schema.Classes)
	}
	return task.NewRecord(
		"model_spec", task.NewRecord("name", name, "signature_name", "", "version", strconv.Itoa(v.number)),
		"metadata", task.NewRecord(
			"signature_def", task.NewRecord("signature_def", task.NewRecord("serving_default", signature)), "graphtrain", own))
}

func describePorts(ports []engine.Port) (record task.Record) {
	for _, port := range ports {
		var dims []task.Record
		for _, size := range port.Shape {
			dims = append(dims, task.NewRecord("size", strconv.Itoa(size), "name", ""))
		}
		record = record.With(port.Name, task.NewRecord("dtype", pb.DataType(port.DType).String(),
			"tensor_shape", task.NewRecord("dim", dims, "unknown_rank", port.Shape == nil), "name", port.Name))
	}
	return record
}
