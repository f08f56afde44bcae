package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/models"
)

const (
	groupAnnotation = "group"
	helpAllFlag     = "help-all"
	helpWidth       = 80
	helpIndent      = 26
)

const otherSources = `
A flag can also come from a variable, such as GRAPHTRAIN_BATCH_SIZE, or from a
--config file. The command line wins over variables, and they over the file.
`

// commonFlags are those that most people need, in the order in which the short help lists them.
var commonFlags = []string{"data", "label", "text", "ignore", "eval-data", "horizon", "series", "skip-bad",
	"pretrained", "model", "logdir", "epochs", "batch-size", "lr", "device"}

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

func (a *app) printUsage(cmd *cobra.Command) error {
	var out strings.Builder
	fmt.Fprintf(&out, "Usage:\n  %s\n", cmd.UseLine())
	if cmd.HasAvailableSubCommands() {
		fmt.Fprintf(&out, "  %s COMMAND [flags]\n", cmd.CommandPath())
	}
	if cmd.HasExample() {
		fmt.Fprintf(&out, "\nExamples:\n%s\n", cmd.Example)
	}
	printCommands(&out, cmd)
	groups := flagGroups(cmd)
	if !cmd.HasParent() && !cmd.Flags().Changed(helpAllFlag) {
		groups = a.shortHelp(cmd)
	}
	for _, group := range groups {
		fmt.Fprintf(&out, "\n%s:\n", group.title)
		for _, flag := range group.flags {
			if !flag.Hidden {
				out.WriteString(describeFlagUsage(flag))
			}
		}
	}
	if cmd.Flags().Changed(helpAllFlag) {
		out.WriteString(otherSources)
	}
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

// flagGroup is the flags under one heading of the help.
type flagGroup struct {
	title string
	flags []*pflag.Flag
}

// flagGroups returns all of a command's flags, with the general ones last.
func flagGroups(cmd *cobra.Command) (groups []flagGroup) {
	general := flagGroup{title: "General"}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		title := "Flags"
		if names := flag.Annotations[groupAnnotation]; names != nil {
			title = names[0]
		} else if !cmd.HasParent() || cmd.Root().PersistentFlags().Lookup(flag.Name) == flag {
			general.flags = append(general.flags, flag)
			return
		}
		i := slices.IndexFunc(groups, func(g flagGroup) bool { return g.title == title })
		if i < 0 {
			i, groups = len(groups), append(groups, flagGroup{title: title})
		}
		groups[i].flags = append(groups[i].flags, flag)
	})
	return append(groups, general)
}

// shortHelp has the common flags, and the options of any models that are the program's own.
func (a *app) shortHelp(root *cobra.Command) []flagGroup {
	names, builtIn := slices.Clone(commonFlags), models.All()
	for _, model := range a.models {
		if slices.ContainsFunc(builtIn, func(m gb.Definition) bool { return m.Name == model.Name && m.About == model.About }) {
			continue
		}
		for _, option := range model.Options {
			if name, _, _ := option.Flag(); !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	common := flagGroup{title: "Common flags"}
	for _, name := range append(names, helpAllFlag) {
		if flag := root.Flags().Lookup(name); flag != nil {
			common.flags = append(common.flags, flag)
		}
	}
	return []flagGroup{common}
}

// flagUsage returns how a flag is written, as "--epochs N", and the words that describe it.
func flagUsage(flag *pflag.Flag) (spelling string, words []string) {
	argument, usage := pflag.UnquoteUsage(flag)
	if short, ok := map[string]string{"int": "N", "uint": "N", "float": "X", "string": "TEXT"}[argument]; ok {
		argument = short
	}
	words = strings.Fields(usage)
	if !slices.Contains([]string{"", "0", "false", "[]"}, flag.DefValue) {
		words = append(words, "(default "+flag.DefValue+")")
	}
	return strings.TrimRight("--"+flag.Name+" "+strings.ToUpper(argument), " "), words
}

func describeFlagUsage(flag *pflag.Flag) string {
	spelling, words := flagUsage(flag)
	text := "  " + spelling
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
