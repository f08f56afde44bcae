package events

import (
	"fmt"
	"strings"
	"unicode"

	"google.golang.org/protobuf/proto"

	"github.com/graphtrain/graphtrain/internal/pb"
)

// Scalar returns a point for the Scalars tab, in the form that old scripts read too.
func Scalar(tag string, v float32) *pb.Summary_Value {
	return &pb.Summary_Value{Tag: tag, Value: &pb.Summary_Value_SimpleValue{SimpleValue: v}}
}

// Text returns Markdown for the Text tab.
func Text(tag, markdown string) *pb.Summary_Value {
	// TensorBoard answers with a server error for text that is not UTF-8.
	text := []byte(strings.ToValidUTF8(markdown, string(unicode.ReplacementChar)))
	tensor := &pb.TensorProto{Dtype: pb.DataType_DT_STRING, TensorShape: shape(), StringVal: [][]byte{text}}
	return tensorValue(tag, "text", nil, tensor)
}

// Table returns a table for the Text tab. Cells are shown as they are, never as Markdown or HTML.
func Table(tag string, header []string, rows [][]string) *pb.Summary_Value {
	return Text(tag, markdownTable(header, rows))
}

// PRCurve returns a curve for the PR Curves tab. The four slices have the same length: one count for each
// threshold, evenly spaced from 0 to 1.
func PRCurve(tag string, truePos, falsePos, trueNeg, falseNeg []float64) *pb.Summary_Value {
	n := min(len(truePos), len(falsePos), len(trueNeg), len(falseNeg))
	const rows = 6
	values := make([]float32, rows*n)
	for i := range n {
		precision, recall := fraction(truePos[i], truePos[i]+falsePos[i]), fraction(truePos[i], truePos[i]+falseNeg[i])
		for row, v := range [rows]float64{truePos[i], falsePos[i], trueNeg[i], falseNeg[i], precision, recall} {
			values[row*n+i] = float32(v)
		}
	}
	content, _ := proto.Marshal(&pb.PrCurvePluginData{NumThresholds: uint32(n)}) // numbers always encode
	tensor := &pb.TensorProto{Dtype: pb.DataType_DT_FLOAT, TensorShape: shape(rows, n), FloatVal: values}
	return tensorValue(tag, "pr_curves", content, tensor)
}

func fraction(part, whole float64) float64 {
	if whole == 0 {
		return 0
	}
	return part / whole
}

func tensorValue(tag, plugin string, content []byte, tensor *pb.TensorProto) *pb.Summary_Value {
	return &pb.Summary_Value{
		Tag:   tag,
		Value: &pb.Summary_Value_Tensor{Tensor: tensor},
		Metadata: &pb.SummaryMetadata{
			PluginData: &pb.SummaryMetadata_PluginData{PluginName: plugin, Content: content},
			DataClass:  pb.DataClass_DATA_CLASS_TENSOR,
		},
	}
}

func shape(sizes ...int) *pb.TensorShapeProto {
	s := &pb.TensorShapeProto{}
	for _, size := range sizes {
		s.Dim = append(s.Dim, &pb.TensorShapeProto_Dim{Size: int64(size)})
	}
	return s
}

func markdownTable(header []string, rows [][]string) string {
	columns := max(len(header), 1)
	for _, row := range rows {
		columns = max(columns, len(row))
	}
	var out strings.Builder
	writeRow := func(cells []string) {
		for _, cell := range cells {
			out.WriteString("| " + escapeCell(cell) + " ")
		}
		out.WriteString(strings.Repeat("| ", columns-len(cells)) + "|\n")
	}
	writeRow(header)
	out.WriteString(strings.Repeat("| --- ", columns) + "|\n")
	for _, row := range rows {
		writeRow(row)
	}
	return out.String()
}

// escapeCell uses character references, since a backslash does not escape HTML in TensorBoard's Markdown.
func escapeCell(text string) string {
	runes := []rune(strings.ReplaceAll(text, "\r\n", "\n"))
	isWord := func(i int) bool {
		return i >= 0 && i < len(runes) && (unicode.IsLetter(runes[i]) || unicode.IsDigit(runes[i]))
	}
	var out strings.Builder
	for i, r := range runes {
		switch {
		case r == '\n':
			out.WriteString("<br>")
		case unicode.IsControl(r):
			out.WriteByte(' ')
		case r == '_' && isWord(i-1) && isWord(i+1): // not emphasis, and batch_size stays searchable
			out.WriteRune(r)
		case strings.ContainsRune("\\`*_[]<>&|", r):
			fmt.Fprintf(&out, "&#%d;", r)
		default:
			out.WriteRune(r)
		}
	}
	return out.String()
}

// oneLine replaces tabs, line breaks and other control characters with spaces.
func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}
