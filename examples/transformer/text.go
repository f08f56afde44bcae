package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/data"
)

// madeUpText returns lines whose second half repeats words of the first, which only a model with context can predict.
func madeUpText(lines int) string {
	random := rand.New(rand.NewPCG(1, 1))
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	var text strings.Builder
	for range lines {
		animal, color := pick("fox", "owl", "cat", "hen", "yak"), pick("red", "blue", "green", "pink")
		thing := pick("kite", "drum", "boat", "lamp")
		fmt.Fprintf(&text, "a %s has a %s %s. the %s is %s.\n", animal, color, thing, thing, color)
	}
	return text.String()
}

// encode returns the characters that text uses, and text as indices into them.
func encode(text string) (alphabet []rune, indices []int32) {
	alphabet = slices.Compact(slices.Sorted(slices.Values([]rune(text))))
	for _, r := range text {
		index, _ := slices.BinarySearch(alphabet, r)
		indices = append(indices, int32(index))
	}
	return alphabet, indices
}

// windows is a data.Source that cuts a text into pieces, each with the characters that follow its own.
type windows []int32

func (w windows) Len() int { return (len(w) - 1) / window }

func (w windows) Schema() data.Schema {
	return data.Schema{Fields: []data.Field{
		{Name: "text", DType: data.Int32, Shape: []int{window}},
		{Name: "next", DType: data.Int32, Shape: []int{window}},
	}}
}

func (w windows) Read(index int, into data.Batch) error {
	copy(data.Values[int32](into["text"]), w[index*window:])
	copy(data.Values[int32](into["next"]), w[index*window+1:])
	return nil
}
