package events

import (
	"encoding/json"
	"fmt"
	"math"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/graphtrain/graphtrain/internal/durable"
	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/record"
)

// TensorBoard keeps the first settings that it reads, so they live in one file that is replaced as a whole.
const hparamsFile = filePrefix + "0000000000.hparams"

// WriteHParams records a run's settings for the HParams tab, in place of any earlier ones.
//
// It declares no experiment, and so no list of metrics: TensorBoard would take its columns from one run's
// declaration, and hide the settings that only other models have. Without one it shows every setting of every
// run, and every scalar under runDir as a metric.
func WriteHParams(runDir string, values map[string]any) error {
	start := &pb.SessionStartInfo{Hparams: map[string]*structpb.Value{}}
	for name, value := range values {
		if value != nil {
			start.Hparams[name] = hparamValue(value)
		}
	}
	data := &pb.HParamsPluginData{Data: &pb.HParamsPluginData_SessionStartInfo{SessionStartInfo: start}}
	content, err := proto.MarshalOptions{Deterministic: true}.Marshal(data)
	if err != nil {
		return fmt.Errorf("encode hyperparameters: %w", err)
	}
	placeholder := &pb.TensorProto{Dtype: pb.DataType_DT_FLOAT, TensorShape: shape(), FloatVal: []float32{0}}
	value := tensorValue("_hparams_/session_start_info", "hparams", content, placeholder)
	summary, err := proto.Marshal(&pb.Summary{Value: []*pb.Summary_Value{value}})
	if err != nil {
		return fmt.Errorf("encode hyperparameters: %w", err)
	}
	contents := record.Append(nil, appendEvent(nil, 0, fileVersionField, []byte(fileVersion)))
	contents = record.Append(contents, appendEvent(nil, 0, summaryField, summary))
	if err := durable.WriteFile(filepath.Join(runDir, hparamsFile), contents); err != nil {
		return fmt.Errorf("write hyperparameters: %w", err)
	}
	return nil
}

// hparamValue maps a Go value to the three types that the tab knows: finite numbers, booleans and text.
func hparamValue(value any) *structpb.Value {
	text := fmt.Sprint(value)
	_, isJSONNumber := value.(json.Number)
	if v := reflect.ValueOf(value); v.Kind() == reflect.Bool {
		return structpb.NewBoolValue(v.Bool())
	} else if v.CanInt() || v.CanUint() || v.CanFloat() || isJSONNumber {
		// Going through the text keeps float32(0.1) as 0.1, and leaves a duration or a named constant as its name.
		if number, err := strconv.ParseFloat(text, 64); err == nil && !math.IsNaN(number) && !math.IsInf(number, 0) {
			return structpb.NewNumberValue(number)
		}
	}
	return structpb.NewStringValue(strings.ToValidUTF8(text, "\uFFFD"))
}
