package savedmodel

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/spelling"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

func (b *builder) replace(text ir.Value, pattern, rewrite string) ir.Value {
	return b.apply("StaticRegexReplace", text, ir.Attrs{"pattern": pattern, "rewrite": rewrite})
}

func (b *builder) matches(text ir.Value, pattern string) ir.Value {
	return b.apply("StaticRegexFullMatch", text, ir.Attrs{"pattern": pattern})
}

func (b *builder) trim(text ir.Value) ir.Value {
	return b.replace(text, `^[\s\v\x{85}\pZ]+|[\s\v\x{85}\pZ]+$`, "")
}

func (b *builder) toNumber(text ir.Value) ir.Value {
	return b.apply("StringToNumber", text, ir.Attrs{"out_type": dtype.Float64})
}

// double is a float64 constant, where apply would make a float32.
func (b *builder) double(value float64) ir.Value {
	return b.g.Add(ir.Const(rawSignature+"/constant", []float64{value})).Out(0)
}

// anyOf is a pattern for the words, as they are.
func anyOf(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = regexp.QuoteMeta(word)
	}
	return "(?:" + strings.Join(quoted, "|") + ")"
}

// require returns x, but fails the call with the cells that are not ok. names has a column's name for each column of cells.
func (b *builder) require(x, ok, cells ir.Value, names []string, want string) ir.Value {
	places := make([]string, len(names))
	for i, name := range names {
		places[i] = fmt.Sprintf("column %s: ", name)
	}
	wrong := b.apply("GatherNd", b.apply("Add", places, cells), b.apply("Where", b.not(ok)))
	check := b.apply("Assert", b.apply("Equal", b.apply("Size", wrong), 0), "expected "+want+", or an empty string, in", wrong)
	x = b.apply("Identity", x)
	x.Node.Control = append(x.Node.Control, check.Node)
	return x
}

func (b *builder) and(x, y any) ir.Value { return b.apply("LogicalAnd", x, y) }
func (b *builder) or(x, y any) ir.Value  { return b.apply("LogicalOr", x, y) }
func (b *builder) not(x any) ir.Value    { return b.apply("LogicalNot", x) }

func (b *builder) lower(text ir.Value) ir.Value {
	return b.apply("StringLower", text, ir.Attrs{"encoding": "utf-8"})
}

// cells holds trimmed cells and what they are as numbers, with a row for each example.
// value is 0 for other text. A number such as 1,234 whose row does not show the decimal mark is ambiguous, and is read with a point.
type cells struct{ text, value, isNumber, ambiguous ir.Value }

// pick takes one column, or several.
func (b *builder) pick(c cells, index any) cells {
	of := func(x ir.Value) ir.Value { return b.apply("GatherV2", x, index, 1) }
	return cells{of(c.text), of(c.value), of(c.isNumber), of(c.ambiguous)}
}

// groupedWithComma is spelling.GroupedNumber with its marks swapped.
var groupedWithComma = strings.NewReplacer(`\.`, `,`, `,\d`, `\.\d`).Replace(spelling.GroupedNumber)

// readCells reads each row as predict reads a file that has only that row, since a server joins unrelated rows into a batch.
// It takes all columns at once, so that a wide table does not repeat the ops.
func (b *builder) readCells(columns []any, decimalCommas []bool) cells {
	const currency = `[\p{Sc} ]*`
	written := b.trim(b.apply("Pack", append(columns, ir.Attrs{"axis": 1})...))
	text := b.replace(b.replace(b.replace(written, `[\x{a0}\x{202f}\x{2009}]`, " "), "’", "'"), "−", "-")
	text = b.replace(b.replace(text, spelling.AccountingZero, "0"), `^(?:="(.*)"|'(.*))$`, `\1\2`)
	text = b.replace(text, `^`+currency+`|`+currency+`$`, "")
	negative := b.matches(text, `\(.*\)|-.*|.*-`)
	text = b.replace(text, `^(?:\((.*)\)|-(.*)|(.*)-|\+(.*))$`, `\1\2\3\4`)
	percent := b.matches(text, `.*%`)
	text = b.replace(text, `^`+currency+`(.*?)`+currency+`%?$`, `\1`)

	hasDigits := b.matches(text, `[.,]?\d.*`)
	withPoint, withComma := b.and(hasDigits, b.matches(text, spelling.GroupedNumber)), b.and(hasDigits, b.matches(text, groupedWithComma))
	onlyEverPoint := b.and(withPoint, b.matches(written, `[-(]?[$£][^.]*|[-+]?\d+\.\d+[eE][-+]?\d+`))
	withComma = b.and(b.and(withComma, b.matches(text, `.*[.,].*`)), b.not(onlyEverPoint))
	pointOnly, commaOnly := b.and(b.and(withPoint, b.matches(text, `.*[.,].*`)), b.not(withComma)), b.and(withComma, b.not(withPoint))
	inRow := func(x ir.Value) ir.Value { return b.apply("Any", x, 1, ir.Attrs{"keep_dims": true}) }
	points, commas := inRow(pointOnly), inRow(commaOnly)
	takeComma := b.or(commaOnly, b.and(withComma, b.and(commas, b.not(points))))

	text = b.apply("SelectV2", takeComma, b.replace(b.replace(text, `\.`, ""), ",", "."), text)
	text = b.replace(b.replace(text, `[, ']`, ""), `(\.0*\d{17})\d+`, `\1`)
	isNumber := b.and(b.or(withPoint, withComma), b.matches(text, `.{1,30}`)) // the op's limit
	value := b.toNumber(b.apply("SelectV2", isNumber, text, "0"))
	value = b.apply("SelectV2", percent, b.apply("RealDiv", value, b.double(100)), value)
	value = b.apply("SelectV2", negative, b.apply("Sub", b.double(0), value), value)

	// Where nothing hints at a decimal comma, 1.234 is a fraction.
	hinted := b.or(b.or(commas, decimalCommas), b.matches(written, `.*,.*`))
	return cells{written, value, isNumber, b.and(b.and(withPoint, withComma), b.and(b.apply("Equal", points, commas), hinted))}
}

// readNumbers gives a matrix of float64 with a column for each of the columns, and says where it has gaps.
func (b *builder) readNumbers(c cells, columns []tensor.Column) (value, missing ir.Value) {
	names, value := tensor.ColumnNames(columns), c.value
	ok := b.and(c.isNumber, b.apply("LessEqual", b.apply("Abs", value), b.double(math.MaxFloat32)))
	var yesOrNo []bool
	for i := range columns {
		yesOrNo = append(yesOrNo, tensor.IsYesOrNo(&columns[i]))
	}
	if slices.Contains(yesOrNo, true) {
		said := func(truth bool) ir.Value {
			words := slices.DeleteFunc(slices.Sorted(maps.Keys(spelling.Truths)), func(w string) bool { return spelling.Truths[w] != truth })
			return b.and(yesOrNo, b.matches(b.lower(c.text), anyOf(words)))
		}
		yes := said(true)
		value, ok = b.apply("SelectV2", yes, b.double(1), value), b.or(ok, b.or(yes, said(false)))
	}
	missing = b.matches(c.text, anyOf(spelling.Missing))
	value = b.require(value, b.not(c.ambiguous), c.text, names, "a number whose decimal mark is clear, such as 1234 or 1.2340")
	return b.require(value, b.or(ok, missing), c.text, names, "a finite number"), missing
}
