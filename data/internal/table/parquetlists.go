package table

import (
	"encoding/json"
	"strings"

	"github.com/parquet-go/parquet-go"
)

// parquetNode is a column of a Parquet file, or a group of them.
type parquetNode struct {
	*parquet.Column
	children []*parquetNode
	// spell is set for a leaf. isText says that the file stores it as text.
	spell  func(parquet.Value) string
	isText bool
}

// leafValues is what remains of a row's values, by leaf column.
type leafValues [][]parquet.Value

// cell spells a single value as a CSV file would hold it, and a list as JSON.
func (n *parquetNode) cell(values leafValues) string {
	switch {
	case n.Leaf() && !n.Repeated():
		if v := values[n.Index()][0]; !v.IsNull() {
			return n.spell(v)
		}
	case n.Repeated() || n.isPresent(values):
		var out strings.Builder
		n.writeJSON(&out, values)
		return out.String()
	}
	return ""
}

// next returns the values of the node's first leaf, whose levels tell of the node too.
func (n *parquetNode) next(values leafValues) []parquet.Value {
	if n.Leaf() {
		return values[n.Index()]
	}
	return n.children[0].next(values)
}

func (n *parquetNode) isPresent(values leafValues) bool {
	return n.next(values)[0].DefinitionLevel() >= n.MaxDefinitionLevel()
}

func (n *parquetNode) skip(values leafValues) {
	if n.Leaf() {
		values[n.Index()] = values[n.Index()][1:]
	}
	for _, child := range n.children {
		child.skip(values)
	}
}

// isList reports whether the node holds a list or a map, and nothing else.
func (n *parquetNode) isList() bool { return len(n.children) == 1 && n.children[0].Repeated() }

func (n *parquetNode) writeJSON(out *strings.Builder, values leafValues) {
	switch {
	case !n.isPresent(values):
		n.skip(values)
		out.WriteString(map[bool]string{true: "[]", false: "null"}[n.Repeated()])
	case n.Repeated():
		element := n
		if len(n.children) == 1 && n.Name() != "array" && !strings.HasSuffix(n.Name(), "_tuple") {
			element = n.children[0] // the format wraps each element in a group, but for older writers' names
		}
		for mark := byte('['); ; mark = ',' {
			if out.WriteByte(mark); element == n {
				n.writeOne(out, values)
			} else {
				element.writeJSON(out, values)
			}
			if rest := n.next(values); len(rest) == 0 || rest[0].RepetitionLevel() < n.MaxRepetitionLevel() {
				break
			}
		}
		out.WriteByte(']')
	default:
		n.writeOne(out, values)
	}
}

func (n *parquetNode) writeOne(out *strings.Builder, values leafValues) {
	switch {
	case n.Leaf():
		text := n.spell(values[n.Index()][0])
		if n.skip(values); n.isText || text != "" && !json.Valid([]byte(text)) {
			text = quoteJSON(text)
		} else if text == "" {
			text = "null"
		}
		out.WriteString(text)
	case n.isList():
		n.children[0].writeJSON(out, values)
	default:
		mark := "{"
		for _, child := range n.children {
			out.WriteString(mark + quoteJSON(child.Name()) + ":")
			child.writeJSON(out, values)
			mark = ","
		}
		out.WriteByte('}')
	}
}

func quoteJSON(text string) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // any string can be written
	return strings.TrimSuffix(out.String(), "\n")
}
