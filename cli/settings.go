package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/graphtrain/graphtrain/internal/setting"
)

const variablePrefix = "GRAPHTRAIN_"

// variableFor returns the environment variable of a flag.
func variableFor(flag string) string {
	return variablePrefix + strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(flag))
}

// isSetting is false for the flags that are requests. GRAPHTRAIN_VERSION, for one, is a likely name in any build script.
func isSetting(flag string) bool { return flag != "help" && flag != helpAllFlag && flag != "version" }

// applySettings fills the flags that the command line left alone: from variables, and then from the file that config names.
func (a *app) applySettings(cmd *cobra.Command, config *string) (err error) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		variable := variableFor(flag.Name)
		text := strings.TrimSpace(os.Getenv(variable))
		// Kubernetes sets GRAPHTRAIN_PORT to such an address for a service named graphtrain.
		if text == "" || !isSetting(flag.Name) || flag.Name == "port" && strings.HasPrefix(text, "tcp://") {
			return
		}
		values := []string{text}
		if flag.Value.Type() == "stringArray" {
			values = strings.Split(strings.ReplaceAll(text, ", ", ","), ",")
		}
		if problem := a.fill(cmd.Flags(), flag, values, variable); err == nil {
			err = problem
		}
	})
	if err == nil && *config != "" {
		err = a.applyFile(cmd, *config)
	}
	if err == nil {
		a.console.json = cmd.Flag("log-format").Value.String() == "json"
		a.warnOfMisspeltVariables(cmd.Root())
	}
	return err
}

func (a *app) applyFile(cmd *cobra.Command, path string) error {
	entries, err := readConfig(path)
	if err != nil {
		return err
	}
	// The format comes first, so that it applies to any error in the rest.
	if i := slices.IndexFunc(entries, func(e configEntry) bool { return e.name == "log-format" }); i > 0 {
		entries[0], entries[i] = entries[i], entries[0]
	}
	for _, entry := range entries {
		origin := fmt.Sprintf("%s:%d", path, entry.line)
		flag := lookupSetting(cmd, entry.name)
		switch {
		case entry.name == "config":
			return fmt.Errorf("%s: a config file cannot name another", origin)
		case flag != nil:
			if err := a.fill(cmd.Flags(), flag, entry.values, origin); err != nil {
				return err
			}
		case lookupSetting(cmd.Root(), entry.name) == nil: // a training job's file also serves the other commands
			problem := fmt.Sprintf("%s: %q is not a flag of %s", origin, entry.name, cmd.CommandPath())
			if near := nearest(entry.name, flagNames(cmd)); near != "" && isSetting(near) {
				problem += fmt.Sprintf("; did you mean %s?", near)
			}
			return setting.Usagef("%s", problem)
		}
	}
	return nil
}

// lookupSetting finds a flag by any spelling that has the same variable, such as batch_size.
func lookupSetting(cmd *cobra.Command, name string) *pflag.Flag {
	for _, known := range flagNames(cmd) {
		if variableFor(known) == variableFor(name) && isSetting(known) {
			return cmd.Flag(known)
		}
	}
	return nil
}

// fill sets a flag that nothing of higher precedence has set.
func (a *app) fill(flags *pflag.FlagSet, flag *pflag.Flag, values []string, origin string) error {
	if flag.Changed {
		return nil
	}
	a.origins[flag.Name] = origin
	list, isList := flag.Value.(pflag.SliceValue)
	if isList && len(values) != 1 {
		flag.Changed = true
		return list.Replace(values)
	}
	if len(values) != 1 && flag.Value.Type() != textOption {
		return fmt.Errorf("--%s takes one value, not a list", flag.Name)
	}
	text := strings.Join(values, ",") // as in "hidden: [256, 128]"
	if word, ok := switchWords[strings.ToLower(text)]; ok && flag.Value.Type() == "bool" {
		text = word
	}
	if err := flags.Set(flag.Name, text); err != nil {
		return fmt.Errorf("--%s cannot be %.200q: %s", flag.Name, text, refusal(flag, err))
	}
	return nil
}

var switchWords = map[string]string{"yes": "true", "on": "true", "no": "false", "off": "false"}

// warnOfMisspeltVariables leaves other unknown names alone: Kubernetes makes some for any service named graphtrain.
func (a *app) warnOfMisspeltVariables(root *cobra.Command) {
	known := []string{"LIBTENSORFLOW", "CACHE", "DATA_MIRROR", "PYTHON", "WORKER_TIMEOUT", "JOIN_TIMEOUT", "SECRET"}
	for _, cmd := range append(root.Commands(), root) {
		for _, name := range flagNames(cmd) {
			known = append(known, strings.TrimPrefix(variableFor(name), variablePrefix))
		}
	}
	for _, pair := range os.Environ() {
		variable, _, _ := strings.Cut(pair, "=")
		if name, ours := strings.CutPrefix(variable, variablePrefix); ours && !slices.Contains(known, name) {
			if near := nearest(name, known); near != "" {
				a.console.note(fmt.Sprintf("warning: %s has no effect; did you mean %s?", variable, variablePrefix+near))
			}
		}
	}
}
