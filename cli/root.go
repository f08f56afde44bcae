// Package cli gives models of your own the whole command line of `train`. Call [Main] from your main function.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/graphtrain/graphtrain/cli/internal/crash"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/internal/download"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/setting"
	"github.com/graphtrain/graphtrain/internal/tf"
)

const (
	exitFailed = 1
	exitUsage  = 2
	exitSignal = 128
)

// Main runs the whole command line for the given models, under the program's own name, and exits.
// The first model is the default.
//
// The exit status is 0 when done, 1 on a failure, 2 for wrong usage, and 128 plus the signal after a clean stop or a crash.
func Main(definitions ...gb.Definition) {
	crash.ExitBySignal()
	a := newApp(filepath.Base(os.Args[0]), definitions, os.Stdout, os.Stderr)
	os.Exit(a.execute(a.catchSignals(), os.Args[1:]))
}

// app is one use of the command line.
type app struct {
	name    string
	args    []string
	models  []gb.Definition
	console *console
	// origins names the variable, or the file and line, that set a flag which the command line did not.
	origins map[string]string
	// running is false until the command itself starts. Every error before that is wrong usage.
	running bool
}

func newApp(name string, models []gb.Definition, stdout, stderr io.Writer) *app {
	return &app{name: name, models: models, console: newConsole(stdout, stderr), origins: map[string]string{}}
}

// execute returns the exit status.
func (a *app) execute(ctx context.Context, args []string) int {
	a.args = append([]string{}, args...) // cobra reads nil as os.Args
	a.console.json = asksForJSON(args)
	defer a.console.flush()
	if err := checkDefinitions(a.models); err != nil {
		a.console.fail(err.Error(), "", exitFailed)
		return exitFailed
	}
	root := a.newRootCommand()
	root.SetArgs(a.args)
	cmd, err := root.ExecuteContextC(download.WithNotice(ctx, func(line string) { fmt.Fprintln(root.ErrOrStderr(), line) }))
	if err == nil {
		return 0
	}
	if errors.Is(err, context.Canceled) {
		stop := stopSignal{syscall.SIGTERM} // a peer's signal is not known here
		errors.As(context.Cause(ctx), &stop)
		return exitSignal + int(stop.Signal)
	}
	var option *program.OptionError
	message := err.Error()
	if errors.As(err, &option) {
		message = strings.Replace(message, option.Error(), "--"+option.Error(), 1)
	}
	if option != nil || !a.running || errors.As(err, &setting.UsageError{}) {
		for name, origin := range a.origins { // the first mention of a flag says where its value came from
			if at := regexp.MustCompile(`--` + regexp.QuoteMeta(name) + `($|[^\w-])`).FindStringIndex(message); at != nil {
				end := at[0] + len("--"+name)
				message = message[:end] + " (from " + origin + ")" + message[end:]
			}
		}
		a.console.fail(message, fmt.Sprintf("See '%s --help'.", cmd.CommandPath()), exitUsage)
		return exitUsage
	}
	a.console.fail(message, "", exitFailed)
	return exitFailed
}

// asksForJSON looks ahead, so that a mistake in the flags is already reported in the right format.
func asksForJSON(args []string) bool {
	format := os.Getenv(variableFor("log-format"))
	for i, arg := range args {
		if value, ok := strings.CutPrefix(arg, "--log-format="); ok {
			format = value
		} else if arg == "--log-format" && i+1 < len(args) {
			format = args[i+1]
		}
	}
	return format == "json"
}

func (a *app) newRootCommand() *cobra.Command {
	root := a.newTrainCommand()
	root.Version = version()
	root.SetVersionTemplate("{{.Name}} {{.Version}}\n")
	root.Flags().Bool("version", false, "print the version")
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SuggestionsMinimumDistance = 2
	root.SetOut(a.console.stdout)
	root.SetErr(a.console)
	root.SetUsageFunc(a.printUsage)
	root.SetFlagErrorFunc(explainFlagError)
	root.Args = refuseArguments

	var config, logFormat string
	var verbose bool
	flags := root.PersistentFlags()
	flags.SortFlags = false
	flags.Var(setting.Path(&config), "config", "read flags from this YAML or JSON `file`")
	flags.Var(setting.Choice(&logFormat, "text", "json"), "log-format", "text, or json for one object per line")
	flags.BoolVar(&verbose, "verbose", false, "also show TensorFlow's own log")
	flags.BoolP("help", "h", false, "print the help")
	// It shares the value of --help, which is the one that cobra reads.
	root.Flags().VarPF(flags.Lookup("help").Value, helpAllFlag, "", "print the help with every flag").NoOptDefVal = "true"
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		// Help and completion must work whatever the environment holds.
		if cmd.RunE == nil || (cmd.HasParent() && cmd.Parent().Name() == "completion") {
			return nil
		}
		err := a.applySettings(cmd, &config)
		a.console.json = logFormat == "json"
		tf.SetVerbose(verbose)
		return err
	}

	addCommands(root, "Models", a.newModelsCommand(), a.newGraphCommand(), a.newBenchCommand(), newDataCommand())
	addCommands(root, "Runs", newScalarsCommand(), newPlotCommand(), newCompareCommand(),
		newEvalCommand(), newExplainCommand(), newPredictCommand(), newEmbedCommand(), newGenerateCommand(),
		newServeCommand(), newExportCommand())
	addCommands(root, "Set-up", newSetupCommand(), newDoctorCommand())
	root.SetHelpCommandGroupID("Set-up")
	root.SetCompletionCommandGroupID("Set-up")
	for _, cmd := range append(root.Commands(), root) {
		a.adopt(cmd)
	}
	return root
}

func addCommands(root *cobra.Command, group string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: group, Title: group})
	for _, cmd := range commands {
		cmd.GroupID = group
		root.AddCommand(cmd)
	}
}

// adopt gives a command the program's name, completion of its flags' values, and its part in the exit status.
func (a *app) adopt(cmd *cobra.Command) {
	cmd.Example = strings.NewReplacer("  train ", "  "+a.name+" ", "$(train ", "$("+a.name+" ").Replace(cmd.Example)
	completeChoices(cmd)
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		a.running = true
		return run(cmd, args)
	}
}

// version describes the graphtrain module in this binary, which may be someone else's program.
func version() string {
	const module = "github.com/graphtrain/graphtrain"
	v := "(devel)"
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == module && m.Version != "" {
				v = m.Version
			}
		}
	}
	return fmt.Sprintf("(graphtrain %s, %s, %s/%s)", strings.Trim(v, "()"), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
