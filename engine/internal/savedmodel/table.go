package savedmodel

import (
	"maps"
	"math"
	"slices"
	"strconv"

	"golang.org/x/text/unicode/norm"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/spelling"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

// This file, cells.go and dates.go say in stock ops what data/internal/input and data/internal/table do in Go.
// They refuse the rare spellings that they do not read.

// encodeColumns turns a table's columns, each a vector of strings, into "features".
func (b *builder) encodeColumns(inputs map[string]ir.Value, columns []tensor.Column) ir.Value {
	var stacked []any
	var decimalCommas []bool
	var numbers []tensor.Column
	var numberPlaces []int32
	places := map[string]int{}
	isNumber := func(c tensor.Column) bool { return c.Part == "" && c.Categories == nil }
	for _, c := range columns {
		if isNumber(c) {
			numbers, numberPlaces = append(numbers, c), append(numberPlaces, int32(len(stacked)))
		}
		if _, seen := places[c.Name]; !seen {
			places[c.Name], stacked, decimalCommas = len(stacked), append(stacked, inputs[c.Name]), append(decimalCommas, c.DecimalComma)
		}
	}
	table := b.readCells(stacked, decimalCommas)
	var blocks []any
	if len(numbers) > 0 {
		value, missing := b.readNumbers(b.pick(table, numberPlaces), numbers)
		blocks = append(blocks, b.fillGaps(value, missing, numbers), b.cast(missing, dtype.Float32))
	}
	var order []int32 // where each feature is in the blocks
	var date dateValues
	number, width := 0, 2*len(numbers)
	for i, c := range columns {
		if isNumber(c) {
			if order = append(order, int32(number)); c.MarkEmpty {
				order = append(order, int32(len(numbers)+number))
			}
			number++
			continue
		}
		var block ir.Value
		if c.Part == "" {
			block = b.encodeCategory(b.findCategory(b.pick(table, places[c.Name]), c), c)
		} else {
			if i == 0 || columns[i-1].Name != c.Name {
				date = b.readDates(b.pick(table, places[c.Name]), c)
			}
			block = b.encodePart(date, c)
		}
		blocks = append(blocks, block)
		for range tensor.Width(&c) {
			order, width = append(order, int32(width)), width+1
		}
	}
	all := blocks[0]
	if len(blocks) > 1 {
		all = b.apply("ConcatV2", append(blocks, 1)...)
	}
	return b.apply("GatherV2", all, order, 1)
}

// fillGaps makes features of float64 values, which have a column for each of the columns.
func (b *builder) fillGaps(value, missing ir.Value, columns []tensor.Column) ir.Value {
	var offsets []float64
	var fills []float32
	for _, c := range columns {
		offsets, fills = append(offsets, c.Offset), append(fills, c.Fill)
	}
	return b.apply("SelectV2", missing, fills, b.cast(b.apply("Sub", value, offsets), dtype.Float32))
}

// encodeCategory takes each row's place in the categories, or -1.
func (b *builder) encodeCategory(place ir.Value, c tensor.Column) ir.Value {
	if c.Indexed {
		return b.apply("ExpandDims", b.cast(b.apply("AddV2", place, 1), dtype.Float32), 1)
	}
	return b.apply("OneHot", place, len(c.Categories), 1.0, 0.0)
}

// findCategory gives each cell's place in the column's categories, or -1.
func (b *builder) findCategory(cells cells, c tensor.Column) ir.Value {
	text := cells.text
	if c.Verbatim {
		text = b.replace(b.replace(text, `^(?:'([-+.\deE]+)|="([-+.\deE]+)"?)$`, `\1\2`), `^(-?(?:0|[1-9]\d*))\.0+$`, `\1`)
	}
	text = b.replace(b.replace(b.replace(text, `\x{a0}`, " "), `(?i)^true$`, "true"), `(?i)^false$`, "false")
	names, synonyms, numbers := map[string]int32{}, map[string]int32{}, map[float64]int32{}
	if len(c.Categories) > 1 {
		for word, category := range spelling.Synonyms(c.Categories) {
			synonyms[word] = int32(slices.Index(c.Categories, category))
		}
	}
	for i, name := range c.Categories {
		names[name], names[norm.NFD.String(name)] = int32(i), int32(i) // no stock op normalises Unicode
	}
	place := lookUp(b, names, text)
	if len(synonyms) > 0 {
		place = b.apply("SelectV2", b.apply("Less", place, 0), lookUp(b, synonyms, b.lower(text)), place)
	}
	for _, known := range []map[string]int32{synonyms, names} {
		for name, i := range known {
			if number, err := strconv.ParseFloat(name, 64); err == nil && tensor.FormatNumber(number) == name && math.Abs(number) < 1<<53 {
				if number != math.Floor(number) {
					number = float64(float32(number))
				}
				numbers[number] = i
			}
		}
	}
	if c.Verbatim || len(numbers) == 0 {
		return place
	}
	x := cells.value // rounded as FormatNumber rounds
	x = b.apply("SelectV2", b.apply("Equal", x, b.apply("Floor", x)), x, b.cast(b.cast(x, dtype.Float32), dtype.Float64))
	isNumber := b.and(cells.isNumber, b.matches(cells.text, `[\x00-9].*`)) // a category such as €5 stays text
	isNumber = b.and(isNumber, b.apply("Less", b.apply("Abs", x), b.double(1<<53)))
	return b.apply("SelectV2", isNumber, lookUp(b, numbers, x), place)
}

// lookUp gives the table's value for each x, or -1. A hash table would need an op that fills it.
func lookUp[Key string | float64](b *builder, table map[Key]int32, x ir.Value) ir.Value {
	keys := slices.Sorted(maps.Keys(table))
	var values []int32
	for _, key := range keys {
		values = append(values, table[key])
	}
	firstSeen := b.apply("Unique", b.apply("ConcatV2", keys, x, 0)).Node.Out(1)
	place := b.apply("Slice", firstSeen, []int32{int32(len(values))}, []int32{-1})
	return b.at(append(values, -1), b.apply("Minimum", place, len(values)))
}
