package setting

import (
	"errors"
	"math"
	"strconv"
)

// Option is a model's hyperparameter: a graphbuild.Flag.
type Option interface {
	Flag() (name string, defaultValue any, usage string)
}

// DefaultOf finds an option by name.
func DefaultOf[O Option](options []O, name string) (defaultValue any, ok bool) {
	for _, option := range options {
		if its, value, _ := option.Flag(); its == name {
			return value, true
		}
	}
	return nil, false
}

// ParseLike reads an option's text as the type that like has: int, float64, bool or string.
func ParseLike(like any, text string) (value any, err error) {
	want := "a whole number"
	switch value = text; like.(type) {
	case int:
		value, err = strconv.Atoi(text)
	case float64:
		var x float64
		if x, err = strconv.ParseFloat(text, 64); math.IsNaN(x) || math.IsInf(x, 0) {
			err = strconv.ErrRange
		}
		value, want = x, "a finite number, such as 0.01"
	case bool:
		value, err = strconv.ParseBool(text)
		want = "true or false"
	}
	if err != nil {
		return nil, errors.New("it must be " + want)
	}
	return value, nil
}
