package cli

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/graphtrain/graphtrain/internal/setting"
	"github.com/graphtrain/graphtrain/internal/words"
)

// refuseArguments explains a word that is neither a flag nor a command.
func refuseArguments(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	word := args[0]
	if word == "true" || word == "false" {
		return setting.Usagef("unexpected %q; a switch takes its value after an equals sign, as in --flip=%s", word, word)
	}
	if flag := cmd.Flags().Lookup("model"); flag != nil && flag.Value.Set(word) == nil {
		return setting.Usagef("unexpected %q; did you mean --model %s?", word, word)
	}
	if cmd.HasParent() {
		return setting.Usagef("unexpected %q: %s takes only flags", word, cmd.Name())
	}
	if near := cmd.SuggestionsFor(word); len(near) > 0 {
		return setting.Usagef("unknown command %q; did you mean %s?", word, words.Or(near))
	}
	if _, err := os.Stat(word); err == nil {
		return setting.Usagef("unexpected %q; to train on it, write %s", word, shellCommand("--data", word))
	}
	if cmd.Flags().Lookup(word) != nil {
		return setting.Usagef("unknown command %q; did you mean --%s?", word, word)
	}
	return setting.Usagef("unknown command %q", word)
}

// refuseTextAsFile explains a sentence that stands where the name of a file should.
func refuseTextAsFile(paths []string, advice string) error {
	for _, path := range paths {
		matches, _ := filepath.Glob(path) // a sentence need not be a valid pattern
		if _, err := os.Stat(path); err != nil && matches == nil && strings.Contains(path, " ") && !strings.ContainsAny(path, "/*") {
			return setting.Usagef("there is no file %.80q; if that is the text itself, %s", path, advice)
		}
	}
	return nil
}

// flagsFromElsewhere are flags that people know from other commands. The advice holds for a command that has the flag ifHas.
var flagsFromElsewhere = []struct{ name, ifHas, advice string }{
	{"target", "label", "did you mean --label?"},
	{"format", "json", "did you mean --json?"},
	{"data", "id", "name the files after the model, without a flag"},
	{"output", "out", "did you mean --out?"},
	{"output", "logdir", "did you mean --logdir?"},
	{"out", "logdir", "did you mean --logdir?"},
	{"output", "format", "to write a file, add --format csv > FILE"},
	{"out", "format", "to write a file, add --format csv > FILE"},
}

// explainFlagError words the parser's errors like all others.
func explainFlagError(cmd *cobra.Command, err error) error {
	var invalid *pflag.InvalidValueError
	var unknown *pflag.NotExistError
	switch {
	case errors.As(err, &invalid):
		return setting.Usagef("--%s cannot be %q: %s", invalid.GetFlag().Name, invalid.GetValue(), refusal(invalid.GetFlag(), err))
	case errors.As(err, &unknown):
		name := unknown.GetSpecifiedName()
		if letters := unknown.GetSpecifiedShortnames(); letters != "" { // as in -epochs
			name, _, _ = strings.Cut(letters, "=")
		}
		for _, known := range flagsFromElsewhere {
			if known.name == name && cmd.Flags().Lookup(known.ifHas) != nil {
				return setting.Usagef("%w; %s", err, known.advice)
			}
		}
		if near := nearest(name, flagNames(cmd)); near != "" {
			return setting.Usagef("%w; did you mean --%s?", err, near)
		}
	}
	return setting.Usagef("%w", err)
}

// refusal says why a flag did not take a value, without the parser's own terms.
func refusal(flag *pflag.Flag, err error) string {
	switch flag.Value.Type() {
	case "bool":
		return "it must be true or false"
	case "int", "int64", "uint64":
		return "it must be a whole number"
	case "float64":
		return "it must be a number, such as 0.1"
	}
	var invalid *pflag.InvalidValueError
	if errors.As(err, &invalid) {
		err = invalid.Unwrap()
	}
	return err.Error()
}

func flagNames(cmd *cobra.Command) (names []string) {
	add := func(flag *pflag.Flag) { names = append(names, flag.Name) }
	cmd.Flags().VisitAll(add)
	cmd.PersistentFlags().VisitAll(add)
	return names
}

// nearest returns the name that word is most likely a slip for, or "".
func nearest(word string, names []string) (best string) {
	least := min(len(word)/3, 2) + 1
	for _, name := range names {
		if len(word) > len(name)+least {
			continue
		}
		if d := editDistance(strings.ToLower(word), strings.ToLower(name)); d < least {
			best, least = name, d
		}
	}
	return best
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
