package cli

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/models"
)

var writeFlagPage = flag.Bool("write", false, "write the flags' reference page from their declarations")

const (
	flagPage       = "../docs/reference/flags.md"
	regenerateWith = "go test ./cli -run TestFlagPage -write"
)

func TestEveryCommandHasHelpWithExamples(t *testing.T) {
	root := newApp("train", models.All(), nil, nil).newRootCommand()
	for _, cmd := range append(root.Commands(), root) {
		args := []string{cmd.Name(), "--help"}
		if cmd == root {
			args = []string{"--help-all"}
		}
		status, stdout, _ := executeApp(t, models.All(), args...)
		assert.Zero(t, status, cmd.Name())
		assert.Contains(t, stdout, "Examples:\n  "+cmd.CommandPath())
		for _, name := range flagNames(cmd) {
			assert.Contains(t, stdout, "\n  --"+name, cmd.Name())
		}
	}
}

func TestTheShortHelpFitsTwoScreens(t *testing.T) {
	t.Setenv("GRAPHTRAIN_HELP_ALL", "true") // a request is no setting
	_, help, _ := executeApp(t, models.All(), "--help")
	assert.LessOrEqual(t, strings.Count(help, "\n"), 64)
	for _, want := range []string{"--data ", "--label ", "--pretrained ", "--help-all ", "predict "} {
		assert.Contains(t, help, "\n  "+want)
	}
	assert.NotContains(t, help, "--bn-momentum")

	_, help, _ = executeApp(t, ownModels(), "--help")
	assert.Equal(t, 1, strings.Count(help, "\n  --units"), "a program's own options are the ones that its users need")
}

func TestFlagPageIsCurrent(t *testing.T) {
	page := describeAllFlags(newApp("train", models.All(), nil, nil).newRootCommand())
	if *writeFlagPage {
		require.NoError(t, os.WriteFile(flagPage, []byte(page), 0o666))
	}
	stored, err := os.ReadFile(flagPage)
	require.NoError(t, err)
	assert.Equal(t, page, string(stored), "to bring the page up to date, run: %s", regenerateWith)
}

func describeAllFlags(root *cobra.Command) string {
	var page strings.Builder
	fmt.Fprintf(&page, "# Flags\n\n<!-- Generated from the flags' declarations by: %s -->\n\n", regenerateWith)
	page.WriteString("A flag can also come from [a variable or a config file](cli.md#variables-and-config-files).\n" +
		"Every command takes `--config`, `--log-format`, `--verbose` and `--help`.\n\n## train\n")
	root.Flags().AddFlagSet(root.PersistentFlags())
	for _, group := range flagGroups(root) {
		fmt.Fprintf(&page, "\n### %s\n%s", group.title, flagTable(group.flags))
	}
	for _, cmd := range root.Commands() {
		fmt.Fprintf(&page, "\n## train %s\n\n`%s`\n\n%s.\n", cmd.Name(), cmd.UseLine(), cmd.Short)
		var own []*pflag.Flag
		var shared []string
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			switch training := root.Flags().Lookup(f.Name); {
			case f.Hidden || training == f:
			case training != nil && training.Usage == f.Usage && training.DefValue == f.DefValue:
				shared = append(shared, "`--"+f.Name+"`")
			default:
				own = append(own, f)
			}
		})
		page.WriteString(flagTable(own))
		if slices.Sort(shared); shared != nil {
			fmt.Fprintf(&page, "\nIt takes these as [training](#train) does: %s.\n", strings.Join(shared, ", "))
		}
	}
	return page.String()
}

func flagTable(flags []*pflag.Flag) (table string) {
	if flags != nil {
		table = "\n| flag | meaning |\n| --- | --- |\n"
	}
	escape := strings.NewReplacer("|", `\|`, "*", `\*`, "<", `\<`)
	for _, f := range flags {
		spelling, words := flagUsage(f)
		table += fmt.Sprintf("| `%s` | %s |\n", spelling, escape.Replace(strings.Join(words, " ")))
	}
	return table
}
