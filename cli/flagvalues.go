package cli

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/graphtrain/graphtrain/data"
)

// checkedFlag is a flag that refuses a wrong value as it is read, before anything slow has begun.
type checkedFlag struct {
	kind, text string
	parse      func(text string) error
	// choices are offered by shell completion.
	choices []string
}

func (f *checkedFlag) Type() string   { return f.kind }
func (f *checkedFlag) String() string { return f.text }

func (f *checkedFlag) Set(text string) error {
	if err := f.parse(text); err != nil {
		return err
	}
	f.text = text
	return nil
}

// whole reads a decimal number from least to most. Its default is what target holds.
func whole(target *int, least, most int) pflag.Value {
	return &checkedFlag{kind: "N", text: strconv.Itoa(*target), parse: func(text string) (err error) {
		if *target, err = strconv.Atoi(text); err == nil && *target >= least && *target <= most {
			return nil
		}
		if most == math.MaxInt {
			return fmt.Errorf("it must be a whole number, %d or more", least)
		}
		return fmt.Errorf("it must be a whole number from %d to %d", least, most)
	}}
}

func atLeast(target *int, least int) pflag.Value { return whole(target, least, math.MaxInt) }

// decimal reads a finite number for which valid holds. rule says which those are.
func decimal(target *float64, rule string, valid func(float64) bool) pflag.Value {
	return &checkedFlag{kind: "X", text: fmt.Sprint(*target), parse: func(text string) (err error) {
		if *target, err = strconv.ParseFloat(text, 64); err != nil || math.IsInf(*target, 0) || !valid(*target) {
			return errors.New("it must be a number " + rule)
		}
		return nil
	}}
}

func notNegative(target *float64) pflag.Value {
	return decimal(target, "that is 0 or more", func(x float64) bool { return x >= 0 })
}

func seedFlag(target *uint64) pflag.Value {
	return &checkedFlag{kind: "N", text: fmt.Sprint(*target), parse: func(text string) (err error) {
		if *target, err = strconv.ParseUint(text, 10, 64); err != nil {
			return errors.New("it must be a whole number, 0 or more")
		}
		return nil
	}}
}

// choice reads one of a few words. The first is the default.
func choice(target *string, choices ...string) pflag.Value {
	*target = choices[0]
	return &checkedFlag{kind: "NAME", text: *target, choices: choices, parse: func(text string) error {
		if !slices.Contains(choices, text) {
			return errors.New("it must be " + orList(choices))
		}
		*target = text
		return nil
	}}
}

func orList(words []string) string {
	last := len(words) - 1
	if last == 0 {
		return words[0]
	}
	return strings.Join(words[:last], ", ") + " or " + words[last]
}

func deviceFlag(target *string) pflag.Value {
	choices := []string{"auto", "cpu", "gpu"}
	return &checkedFlag{kind: "NAME", text: choices[0], choices: choices, parse: func(text string) error {
		index, numbered := strings.CutPrefix(text, "gpu:")
		if _, err := strconv.ParseUint(index, 10, 16); !slices.Contains(choices, text) && (!numbered || err != nil) {
			return errors.New("it must be auto, cpu, gpu or gpu:N, with N from 0")
		}
		*target = text
		return nil
	}}
}

// stepsOrDuration reads "500" as steps and "10m" as a time.
func stepsOrDuration(steps *int, interval *time.Duration) pflag.Value {
	return &checkedFlag{kind: "WHEN", parse: func(text string) error {
		*steps, *interval = 0, 0
		if n, err := strconv.Atoi(text); err == nil && n >= 0 {
			*steps = n
		} else if d, err := time.ParseDuration(text); err == nil && d >= 0 {
			*interval = d
		} else {
			return errors.New("it must be a number of steps, or a duration such as 30s or 10m")
		}
		return nil
	}}
}

// madeUpData stands in for a data set, where only its shape matters.
type madeUpData struct {
	shape   []int
	classes int
}

const maxExampleValues = 1 << 24

func (d *madeUpData) register(flags *pflag.FlagSet) {
	d.shape, d.classes = []int{28, 28, 1}, 10
	flags.Var(&checkedFlag{kind: "SHAPE", text: "28x28x1", parse: d.parseShape}, "input-shape", "HEIGHTxWIDTHxCHANNELS of an image, or the number of a table's features")
	flags.Var(whole(&d.classes, 0, 1<<20), "classes", "number of classes, or 0 for regression")
}

func (*madeUpData) given(flags *pflag.FlagSet) bool {
	return flags.Changed("input-shape") || flags.Changed("classes")
}

func (d *madeUpData) parseShape(text string) error {
	wrong := fmt.Errorf("it must be like 32x32x3 for images or 20 for features, with at most %s values", withCommas(maxExampleValues))
	parts := strings.Split(strings.NewReplacer("X", "x", "×", "x", ",", "x", " ", "").Replace(text), "x")
	if len(parts) != 1 && len(parts) != 3 {
		return wrong
	}
	d.shape = nil
	values := 1
	for _, part := range parts {
		n, err := strconv.Atoi(part)
		if err != nil || n < 1 || n > maxExampleValues/values {
			return wrong
		}
		d.shape, values = append(d.shape, n), values*n
	}
	return nil
}

// schema is standardised as real data is, so that the graph has the same ops.
func (d *madeUpData) schema() data.Schema {
	input := data.Field{Name: "image", DType: data.Uint8, Shape: d.shape}
	if len(d.shape) == 1 {
		input.Name, input.DType = "features", data.Float32
	}
	const byteMean, byteStd = 127.5, 73.9
	last := d.shape[len(d.shape)-1]
	input.Mean, input.Std = slices.Repeat([]float32{byteMean}, last), slices.Repeat([]float32{byteStd}, last)
	schema := data.Schema{Fields: []data.Field{input, {Name: "label", DType: data.Int32}}}
	if d.classes == 0 {
		schema.Fields[1] = data.Field{Name: "label", DType: data.Float32, Shape: []int{1}}
	}
	for class := range d.classes {
		schema.Classes = append(schema.Classes, strconv.Itoa(class))
	}
	return schema
}

// completeChoices has the shell offer the values of every flag that takes one of a few.
func completeChoices(cmd *cobra.Command) {
	known := map[string][]string{
		"optimizer":  {"sgd", "momentum", "nesterov", "adam", "adamw"},
		"schedule":   {"constant", "linear", "cosine"},
		"kernels":    {"auto", "stock"},
		"device":     {"auto", "cpu", "gpu"},
		"checkpoint": {"last", "best"},
		"task":       {"classification", "regression"},
		"format":     {"table", "csv", "json"},
	}
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		choices := known[flag.Name]
		if checked, ok := flag.Value.(*checkedFlag); ok && checked.choices != nil {
			choices = checked.choices
		}
		if choices != nil {
			// This fails only if the command has registered a completion of its own.
			_ = cmd.RegisterFlagCompletionFunc(flag.Name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
		}
	})
}
