package setting

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/graphtrain/graphtrain/internal/words"
)

// Value reads a flag's text into a field, and refuses a wrong one before anything slow has begun. It is a pflag.Value.
type Value struct {
	// Kind stands for the value in the help.
	Kind  string
	Parse func(text string) error
	// Format spells what the field holds. It may be nil.
	Format func() string
	// Choices are offered by shell completion.
	Choices []string

	target any
	// valid judges what the field holds, where a Go program's value is to be checked too.
	valid func() error
}

// Type implements pflag.Value.
func (v *Value) Type() string { return v.Kind }

// Set implements pflag.Value.
func (v *Value) Set(text string) error { return v.Parse(text) }

func (v *Value) String() string {
	if v.Format == nil {
		return ""
	}
	return v.Format()
}

func number[T int | uint64 | float64](target *T, kind, rule string, parse func(string) (T, error), valid func(T) bool) *Value {
	v := &Value{Kind: kind, target: target, Format: func() string { return fmt.Sprint(*target) }}
	wrong := errors.New("it must be " + rule)
	v.valid = func() error {
		if !valid(*target) {
			return wrong
		}
		return nil
	}
	v.Parse = func(text string) (err error) {
		if *target, err = parse(text); err != nil {
			return wrong
		}
		return v.valid()
	}
	return v
}

// Whole reads a decimal number from least to most.
func Whole(target *int, least, most int) *Value {
	rule := fmt.Sprintf("a whole number from %d to %d", least, most)
	if least == math.MinInt {
		rule = "a whole number"
	} else if most == math.MaxInt {
		rule = fmt.Sprintf("a whole number, %d or more", least)
	}
	return number(target, "N", rule, strconv.Atoi, func(n int) bool { return n >= least && n <= most })
}

// AtLeast is Whole without an upper limit.
func AtLeast(target *int, least int) *Value { return Whole(target, least, math.MaxInt) }

// Seed reads any 64-bit number without a sign.
func Seed(target *uint64) *Value {
	parse := func(text string) (uint64, error) { return strconv.ParseUint(text, 10, 64) }
	return number(target, "N", "a whole number, 0 or more", parse, func(uint64) bool { return true })
}

// Decimal reads a number for which valid holds, and that is finite as a float32. rule says which those are.
func Decimal(target *float64, rule string, valid func(float64) bool) *Value {
	parse := func(text string) (float64, error) { return strconv.ParseFloat(text, 64) }
	return number(target, "X", "a number "+rule, parse, func(x float64) bool { return math.Abs(x) <= math.MaxFloat32 && valid(x) })
}

// NotNegative reads a Decimal from 0 up.
func NotNegative(target *float64) *Value {
	return Decimal(target, "that is 0 or more", func(x float64) bool { return x >= 0 })
}

// Fraction reads a Decimal from 0 to below 1.
func Fraction(target *float64, example string) *Value {
	return Decimal(target, "from 0 to below 1, such as "+example, func(x float64) bool { return x >= 0 && x < 1 })
}

// ZeroAs suits a Decimal whose field keeps 0 for its default: the flag's 0, which turns it off, is held as off.
func (v *Value) ZeroAs(off float64) *Value {
	target, parse, valid := v.target.(*float64), v.Parse, v.valid
	v.Parse = func(text string) error {
		if x, err := strconv.ParseFloat(text, 64); err == nil && x == off {
			text = "NaN" // only a Go program may spell it so
		}
		err := parse(text)
		*target = cmp.Or(*target, off)
		return err
	}
	v.valid = func() error {
		if *target == off {
			return nil
		}
		return valid()
	}
	return v
}

// Switch is true if its flag is given without a value.
func Switch(target *bool) *Value { return &Value{target: target} }

// OnOrOff is a Switch that sets one field when it is turned on, and another when it is turned off.
func OnOrOff(on, off *bool) *Value {
	var given *bool
	v := Optional(&given)
	parse := v.Parse
	v.Parse = func(text string) error {
		err := parse(text)
		*on, *off = *given, !*given
		return err
	}
	return v
}

// Optional is a Switch that stays nil unless it is given.
func Optional(target **bool) *Value {
	return &Value{Kind: "bool", target: target, Parse: func(text string) error {
		on, err := strconv.ParseBool(text)
		if *target = &on; err != nil {
			return errors.New("it must be true or false")
		}
		return nil
	}}
}

// Text reads any text.
func Text(target *string) *Value {
	return &Value{Kind: "string", target: target, Format: func() string { return *target }, Parse: func(text string) error {
		*target = text
		return nil
	}}
}

// Path is Text with ExpandHome.
func Path(target *string) *Value {
	v := Text(target)
	v.Parse = func(text string) error {
		*target = ExpandHome(text)
		return nil
	}
	return v
}

// ExpandHome does for ~/ what the shell does not do in a config file, in a quoted pattern or after --flag=.
func ExpandHome(path string) string {
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(path, "~/") {
		return home + path[1:]
	}
	return path
}

// Offering has shell completion suggest some values.
func (v *Value) Offering(choices ...string) *Value {
	v.Choices = choices
	return v
}

// Names reads a list with commas between.
func Names(target *[]string) *Value { return &Value{target: target} }

const repeated = "stringArray"

// Repeated adds to a list each time that its flag is given.
func Repeated(target *[]string) *Value { return &Value{Kind: repeated, target: target} }

// Choice reads one of a few words. An empty target gets the first.
func Choice(target *string, choices ...string) *Value {
	*target = cmp.Or(*target, choices[0])
	v := Text(target)
	v.Kind, v.Choices, v.Parse = "NAME", choices, func(text string) error {
		if !slices.Contains(choices, text) {
			return errors.New("it must be " + words.Or(choices))
		}
		*target = text
		return nil
	}
	return v
}

// Either is a Choice of two words, of which the second means true.
func Either(target *bool, no, yes string) *Value {
	word := map[bool]string{false: no, true: yes}[*target]
	v := Choice(&word, no, yes)
	parse := v.Parse
	v.Parse = func(text string) error {
		*target = text == yes
		return parse(text)
	}
	return v
}

// Device reads auto, cpu, gpu or gpu:N.
func Device(target *string) *Value {
	v := Choice(target, "auto", "cpu", "gpu")
	v.Parse = func(text string) error {
		index, numbered := strings.CutPrefix(text, "gpu:")
		if _, err := strconv.ParseUint(index, 10, 16); !slices.Contains(v.Choices, text) && (!numbered || err != nil) {
			return errors.New("it must be auto, cpu, gpu or gpu:N, with N from 0")
		}
		*target = text
		return nil
	}
	return v
}

// Size reads "64" or "48x64".
func Size(height, width *int) *Value {
	return &Value{Kind: "size", Parse: func(text string) error {
		first, second, both := strings.Cut(strings.NewReplacer("X", "x", "×", "x", ",", "x").Replace(text), "x")
		if !both {
			second = first
		}
		if AtLeast(height, 1).Set(strings.TrimSpace(first)) != nil || AtLeast(width, 1).Set(strings.TrimSpace(second)) != nil {
			return errors.New("give a size such as 64 or 48x64")
		}
		return nil
	}}
}

// StepsOrDuration reads "500" as steps and "10m" as a time.
func StepsOrDuration(steps *int, interval *time.Duration) *Value {
	wrong := errors.New("it must be a number of steps, or a duration such as 30s or 10m")
	v := &Value{Kind: "WHEN"}
	v.Format = func() string {
		if *interval != 0 {
			return interval.String()
		}
		return strconv.Itoa(*steps)
	}
	v.valid = func() error {
		if *steps < 0 || *interval < 0 {
			return wrong
		}
		return nil
	}
	v.Parse = func(text string) (err error) {
		*interval = 0
		if *steps, err = strconv.Atoi(text); err != nil {
			*steps = 0
			if *interval, err = time.ParseDuration(text); err != nil {
				return wrong
			}
		}
		return v.valid()
	}
	return v
}
