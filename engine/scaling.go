package engine

import (
	"slices"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor"
)

// Weights mean something only with the scaling, the columns and the classes that they were trained on.
// This file carries the scaling from one run's data to another's, and align.go the rest.

// withScalingOf returns the schema with the means and deviations of source, wherever they describe the same thing.
func withScalingOf(schema, source data.Schema) *data.Schema {
	schema.Fields = slices.Clone(schema.Fields)
	for i := range schema.Fields {
		f := &schema.Fields[i]
		theirs, ok := source.Field(f.Name)
		if !ok || (f.Name == "label" && !sameQuantity(schema, source)) {
			continue
		}
		if f.Name == "label" && f.NonNegative { // the weights stand for values on that scale
			f.LogUpTo = theirs.LogUpTo
		}
		if from := matchFeatures(schema, source); f.Name == "features" && from != nil {
			f.Mean, f.Std = gatherScaling(f.Mean, theirs.Mean, from, 0), gatherScaling(f.Std, theirs.Std, from, 1)
			ourOffsets, theirOffsets := featureOffsets(schema), featureOffsets(source)
			for i, j := range from {
				if j >= 0 {
					f.Mean[i] += float32(theirOffsets[j] - ourOffsets[i])
				}
			}
			continue
		}
		// Bytes and floats from 0 to 1 are the same pixels in other units.
		ratio := float32(1)
		if ours, its := white(schema, *f), white(source, theirs); ours > 0 && its > 0 {
			ratio = ours / its
		}
		switch size := tensor.LastAxis(*f); {
		case size != tensor.LastAxis(theirs):
		case theirs.Mean == nil && ratio == 1:
			f.Mean, f.Std = nil, nil
		default:
			f.Mean, f.Std = make([]float32, size), slices.Repeat([]float32{ratio}, size)
			for c := range theirs.Mean {
				f.Mean[c], f.Std[c] = theirs.Mean[c]*ratio, theirs.Std[c]*ratio
			}
		}
	}
	return &schema
}

// sameQuantity reports whether two regressions predict the same thing. Labels of one name but of quite
// another size do not, and training would spend the run on reaching them.
func sameQuantity(schema, source data.Schema) bool {
	const farApart = 3
	ours, _ := schema.Field("label")
	theirs, _ := source.Field("label")
	if schema.LabelName != source.LabelName || ours.Mean == nil || len(ours.Mean) != len(theirs.Mean) {
		return false
	}
	for i, mean := range ours.Mean {
		if max(mean-theirs.Mean[i], theirs.Mean[i]-mean, ours.Std[i]) > farApart*theirs.Std[i] || theirs.Std[i] > 10*ours.Std[i] {
			return false
		}
	}
	return true
}

func featureOffsets(schema data.Schema) (offsets []float64) {
	for _, c := range schema.Columns {
		offsets = append(append(offsets, c.Offset), make([]float64, tensor.Width(&c)-1)...)
	}
	return offsets
}

func gatherScaling(ours, theirs []float32, from []int, neutral float32) []float32 {
	values := slices.Repeat([]float32{neutral}, len(from))
	copy(values, ours)
	for i, j := range from {
		if j >= len(theirs) {
			values[i] = neutral
		} else if j >= 0 {
			values[i] = theirs[j]
		}
	}
	return values
}

func white(schema data.Schema, f data.Field) float32 {
	switch {
	case f.Name != "image":
		return 0
	case f.DType == data.Uint8:
		return 255
	}
	return schema.White
}

// tableFeatures is nil unless the schema's columns account for its "features", which a program's own source may have changed.
func tableFeatures(schema data.Schema) (features []program.Feature) {
	for _, f := range tensor.Features(schema.Columns) {
		features = append(features, program.Feature(f))
	}
	if f, _ := schema.Field("features"); !slices.Equal(f.Shape, []int{len(features)}) {
		return nil
	}
	return features
}

// featureNames names each of a table's features.
func featureNames(schema data.Schema) []string {
	return namesWhere(schema, func(tensor.Feature) bool { return true })
}

func namesWhere(schema data.Schema, keep func(tensor.Feature) bool) (names []string) {
	for _, f := range tensor.Features(schema.Columns) {
		if keep(f) {
			names = append(names, f.Name)
		}
	}
	return names
}

// matchFeatures is nil unless both are tables with a column in common. Others can only go by position.
func matchFeatures(schema, source data.Schema) []int {
	from := positionsIn(featureNames(source), featureNames(schema))
	if !slices.ContainsFunc(from, func(j int) bool { return j >= 0 }) {
		return nil
	}
	return from
}

// positionsIn returns where each of ours is among theirs, or -1.
func positionsIn(theirs, ours []string) []int {
	place := make(map[string]int, len(theirs))
	for j, name := range theirs {
		place[string([]rune(name))] = j + 1 // as run.json spells bytes that are not UTF-8
	}
	from := make([]int, len(ours))
	for i, name := range ours {
		from[i] = place[string([]rune(name))] - 1
	}
	return from
}
