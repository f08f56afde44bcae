package cli

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/graphtrain/graphtrain/internal/setting"
)

// completeChoices has the shell offer the values of every flag that takes one of a few.
func completeChoices(cmd *cobra.Command) {
	known := map[string][]string{
		"optimizer":  {"sgd", "momentum", "nesterov", "adam", "adamw"},
		"schedule":   {"constant", "linear", "cosine"},
		"checkpoint": {"last", "best"},
		"format":     {"table", "csv", "json"},
	}
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		choices := known[flag.Name]
		if checked, ok := flag.Value.(*setting.Value); ok && checked.Choices != nil {
			choices = checked.Choices
		}
		if choices != nil {
			// This fails only if the command has registered a completion of its own.
			_ = cmd.RegisterFlagCompletionFunc(flag.Name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
		}
	})
}
