package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const (
	groupAnnotation = "group"
	helpWidth       = 80
	helpIndent      = 26
)

// group puts the flags that register adds under one heading of the help.
func group(cmd *cobra.Command, title string, register func(*pflag.FlagSet)) {
	flags := cmd.Flags()
	flags.SortFlags = false
	added := pflag.NewFlagSet(title, pflag.ContinueOnError)
	added.SortFlags = false
	register(added)
	flags.AddFlagSet(added)
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Annotations == nil {
			flag.Annotations = map[string][]string{groupAnnotation: {title}}
		}
	})
}

func printUsage(cmd *cobra.Command) error {
	var out strings.Builder
	fmt.Fprintf(&out, "Usage:\n  %s\n", cmd.UseLine())
	if cmd.HasAvailableSubCommands() {
		fmt.Fprintf(&out, "  %s COMMAND [flags]\n", cmd.CommandPath())
	}
	if cmd.HasExample() {
		fmt.Fprintf(&out, "\nExamples:\n%s\n", cmd.Example)
	}
	printCommands(&out, cmd)
	printFlags(&out, cmd)
	_, err := io.WriteString(cmd.OutOrStdout(), out.String())
	return err
}

func printCommands(out io.Writer, cmd *cobra.Command) {
	if cmd.HasAvailableSubCommands() {
		fmt.Fprint(out, "\nCommands:\n")
	}
	for _, group := range append(slices.Clone(cmd.Groups()), &cobra.Group{}) {
		for _, sub := range cmd.Commands() {
			if sub.GroupID == group.ID && sub.IsAvailableCommand() {
				fmt.Fprintf(out, "  %-11s %s\n", sub.Name(), sub.Short)
			}
		}
	}
}

func printFlags(out io.Writer, cmd *cobra.Command) {
	const general = "General"
	var titles []string
	lines := map[string]string{}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		title := "Flags"
		if names := flag.Annotations[groupAnnotation]; names != nil {
			title = names[0]
		} else if !cmd.HasParent() || cmd.Root().PersistentFlags().Lookup(flag.Name) == flag {
			title = general
		}
		if title != general && !slices.Contains(titles, title) {
			titles = append(titles, title)
		}
		if !flag.Hidden {
			lines[title] += describeFlagUsage(flag)
		}
	})
	for _, title := range append(titles, general) {
		fmt.Fprintf(out, "\n%s:\n%s", title, lines[title])
	}
}

func describeFlagUsage(flag *pflag.Flag) string {
	argument, usage := pflag.UnquoteUsage(flag)
	if short, ok := map[string]string{"int": "N", "uint": "N", "float": "X", "string": "TEXT"}[argument]; ok {
		argument = short
	}
	words := strings.Fields(usage)
	if !slices.Contains([]string{"", "0", "false", "[]"}, flag.DefValue) {
		words = append(words, "(default "+flag.DefValue+")")
	}
	text := strings.TrimRight("  --"+flag.Name+" "+strings.ToUpper(argument), " ")
	column := len(text)
	for i, word := range words {
		if (i == 0 && column >= helpIndent) || (i > 0 && column+1+len(word) > helpWidth) {
			text, column = text+"\n", 0
		}
		gap := max(helpIndent-column, 1)
		text, column = text+strings.Repeat(" ", gap)+word, column+gap+len(word)
	}
	return text + "\n"
}
