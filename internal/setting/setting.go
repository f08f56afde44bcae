// Package setting lets a setting be declared once, beside the field that holds it. The command line makes a flag of
// the declaration, the library checks a Go program's value by it, and a run stores and compares it.
package setting

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// Resume says what becomes of a setting when a run resumes.
type Resume int

const (
	// Forgotten settings belong to one command.
	Forgotten Resume = iota
	// MayDiffer settings are stored, and hold unless a later command gives another value.
	MayDiffer
	// Fixed settings are stored, and another value is refused.
	Fixed
)

// Setting is one flag, and the field behind it.
type Setting struct {
	Name   string
	Value  *Value
	Resume Resume
	// Help names the value's kind in back quotes, if that says more than its type.
	Help string
}

// List holds settings in the order of their help.
type List []Setting

// New declares a setting.
func New(name string, value *Value, resume Resume, help string) Setting {
	return Setting{name, value, resume, help}
}

// Groups holds lists by their heading in the help.
type Groups map[string]List

// All joins the groups.
func (g Groups) All() (all List) {
	for _, title := range slices.Sorted(maps.Keys(g)) {
		all = append(all, g[title]...)
	}
	return all
}

// Register makes each setting a flag, whose default is what its field holds.
func (l List) Register(flags *pflag.FlagSet) {
	for _, s := range l {
		switch target := s.Value.target.(type) {
		case *bool:
			flags.BoolVar(target, s.Name, *target, s.Help)
		case **bool:
			flags.VarPF(s.Value, s.Name, "", s.Help).NoOptDefVal = "true"
		case *[]string:
			if s.Value.Kind == repeated {
				flags.StringArrayVar(target, s.Name, *target, s.Help)
			} else {
				flags.StringSliceVar(target, s.Name, *target, s.Help)
			}
		default:
			flags.Var(s.Value, s.Name, s.Help)
		}
	}
}

// Check reports the first value that its flag would refuse. Zero stands for the default, and always passes.
func (l List) Check() error {
	for _, s := range l {
		if text := s.Value.String(); s.Value.valid != nil && text != "0" {
			if err := s.Value.valid(); err != nil {
				return &Error{s.Name, text, err.Error()}
			}
		}
	}
	return nil
}

// Fixed returns the values that may not differ on resume, by their keys in run.json.
func (l List) Fixed() (map[string]json.RawMessage, error) {
	values := map[string]json.RawMessage{}
	for _, s := range l {
		if s.Resume != Fixed {
			continue
		}
		value, err := json.Marshal(s.Value.target)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.Name, err)
		}
		values[strings.ReplaceAll(s.Name, "-", "_")] = value
	}
	return values, nil
}

// MayDiffer returns the other values that a run stores, as their flags take them.
func (l List) MayDiffer() map[string]string {
	values := map[string]string{}
	for _, s := range l {
		if text := s.Value.String(); s.Resume == MayDiffer && text != "" && text != "0" {
			values[s.Name] = text
		}
	}
	return values
}

// Error reports a setting that the person who started the run must change.
type Error struct{ Name, Value, Reason string }

func (e *Error) Error() string { return fmt.Sprintf("%s cannot be %q: %s", e.Name, e.Value, e.Reason) }

// Differing names the settings whose values are not those in other, a list of the same settings.
func (l List) Differing(other List) (names []string) {
	for i, s := range l {
		if s.Value.String() != other[i].Value.String() || !reflect.DeepEqual(s.Value.target, other[i].Value.target) {
			names = append(names, s.Name)
		}
	}
	return names
}

// Restore sets all but the given settings from what Fixed and MayDiffer once returned.
func (l List) Restore(fixed map[string]json.RawMessage, mayDiffer map[string]string, given []string) (err error) {
	for _, s := range l {
		if slices.Contains(given, s.Name) {
			continue
		}
		if value := fixed[strings.ReplaceAll(s.Name, "-", "_")]; value != nil && s.Resume == Fixed {
			err = json.Unmarshal(value, s.Value.target)
		} else if text := mayDiffer[s.Name]; text != "" && text != "0" && s.Value.Parse != nil {
			err = s.Value.Parse(text)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", s.Name, err)
		}
	}
	return nil
}

// UsageError marks settings that are wrong whatever the files hold. The command line exits with status 2.
type UsageError struct{ error }

func (e UsageError) Unwrap() error { return e.error }

// Usagef formats a UsageError.
func Usagef(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }
