package cli

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/internal/charset"
	"github.com/graphtrain/graphtrain/internal/chat"
	"github.com/graphtrain/graphtrain/internal/setting"
	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/job"
	"github.com/graphtrain/graphtrain/task"
)

// mostPromptBytes limits a message on standard input.
const mostPromptBytes = 1 << 20

func newGenerateCommand() *cobra.Command {
	var (
		load           loadFlags
		files          dataFlags
		prompt, format string
		seed           uint64
		options        = job.GenerateOptions{GenerateConfig: engine.GenerateConfig{Tokens: engine.DefaultTokens, Temperature: 0.8, TopP: 0.95}}
	)
	cmd := &cobra.Command{
		Use:   "generate MODEL [FILE...]",
		Short: "Have a language model answer a message, or continue a text",
		Long: `Print a language model's text as it comes, until the model ends it or has made --tokens.

A model that chats gets the prompt through its chat template, and only its answer is printed. With no --prompt,
it holds a conversation on a terminal, and otherwise answers standard input. Any other model continues the prompt.
With files, it answers each row of a table, or each line of plain text.

MODEL is a run directory, which may still be training, a SavedModel, or a Hugging Face name or folder.
Characters that a terminal would act on are printed as escapes.`,
		Example: `  train generate runs/support
  train generate runs/support --prompt "Where is my card?" --system "Be brief."
  train generate runs/support questions.csv --format csv > answers.csv
  train generate runs/gpt --prompt "ROMEO:" --temperature 0`,
		RunE: func(cmd *cobra.Command, args []string) error {
			prompted := cmd.Flags().Changed("prompt")
			switch {
			case len(args) == 0:
				return oneRunDirectory(cmd, args)
			case len(args) > 1 && prompted:
				return setting.Usagef("give either --prompt or files of prompts; a prompt of several words needs quotes")
			case len(args) == 1 && cmd.Flags().Changed("format"):
				return setting.Usagef("--format is for the answers to a file of prompts; name the file after the model")
			case cmd.Flags().Changed("seed"):
				options.Seed = &seed
			}
			reading, err := files.readOptions(cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			model, err := load.open(cmd, args[0])
			if err != nil {
				return err
			}
			defer model.Close()
			switch {
			case len(args) > 1:
				if err := refuseTextAsFile(args[1:], "give it with --prompt"); err != nil {
					return err
				}
				out := newRecordWriter(cmd, format)
				err = model.GenerateAll(cmd.Context(), args[1:], reading, options, func(r task.Record) error { return out.write([]task.Record{r}) })
				return cmp.Or(err, out.close(err == nil))
			case !model.Chats() || options.Raw:
				_, err = printGenerated(cmd, model, prompt, prompt, options)
			case prompted:
				_, err = printGenerated(cmd, model, prompt, "", options)
			default:
				err = converse(cmd, model, options)
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&prompt, "prompt", "", "the `text` to answer or continue")
	flags.StringVar(&options.System, "system", "", "the system prompt's `text` (default: the one that the model was tuned with)")
	flags.BoolVar(&options.Raw, "raw", false, "continue the prompt as it is, without the chat template")
	flags.StringArrayVar(&options.Stop, "stop", nil, "end before this `text`; may be repeated")
	flags.Var(setting.Choice(&format, "table", "csv", "json"), "format", "table, csv or json, for the answers to files")
	flags.Var(setting.AtLeast(&options.Tokens, 1), "tokens", "the most tokens to generate")
	flags.Var(setting.NotNegative(&options.Temperature), "temperature", "higher is more varied; 0 always takes the likeliest token")
	flags.Var(setting.Decimal(&options.TopP, "above 0, and at most 1", func(x float64) bool { return x > 0 && x <= 1 }),
		"top-p", "draw only from the likeliest tokens that together have this probability")
	flags.Var(setting.Seed(&seed), "seed", "fixes the draws (default: fresh ones)")
	load.register(flags)
	files.registerReading(flags)
	return cmd
}

// printGenerated prints the model's text after the heading, which waits, as the prompt may be refused.
func printGenerated(cmd *cobra.Command, model *job.Model, prompt, heading string, options job.GenerateOptions) (string, error) {
	var answer strings.Builder
	var notes []string // they follow the text's last line
	out, tell := cmd.OutOrStdout(), model.OnNote
	model.OnNote = func(note string) { notes = append(notes, note) }
	for text, err := range model.Generate(cmd.Context(), prompt, options) {
		if answer.WriteString(text); err == nil {
			_, err = io.WriteString(out, inertText(heading+text))
		}
		if heading = ""; err != nil {
			return "", err
		}
	}
	_, err := fmt.Fprintln(out, inertText(heading))
	model.OnNote = tell
	for _, note := range notes {
		tell(note)
	}
	return answer.String(), err
}

// converse answers each line that is typed on a terminal, with all that was said before. Other input is one message.
func converse(cmd *cobra.Command, model *job.Model, options job.GenerateOptions) error {
	in, isFile := cmd.InOrStdin().(*os.File)
	typed := isFile && term.IsTerminal(int(in.Fd()))
	messages := bufio.NewScanner(cmd.InOrStdin())
	if messages.Buffer(nil, mostPromptBytes); typed {
		fmt.Fprintln(cmd.ErrOrStderr(), "Type a message and press Enter. Ctrl-D ends the conversation.")
	} else {
		messages.Split(scanAll)
	}
	for {
		if typed {
			fmt.Fprint(cmd.OutOrStdout(), "> ") // standard error takes only whole lines
		}
		scanned := make(chan bool, 1)
		go func() { scanned <- messages.Scan() }()
		select {
		case <-cmd.Context().Done():
			return cmd.Context().Err()
		case more := <-scanned:
			if err := messages.Err(); err != nil {
				return fmt.Errorf("cannot read a message of up to %d MiB from standard input: %w", mostPromptBytes>>20, err)
			} else if !more && !typed && options.History == nil {
				return setting.Usagef("there is nothing to answer; give --prompt, a file of prompts, or a message on standard input")
			} else if !more {
				return nil
			}
		}
		if prompt := strings.TrimSpace(string(charset.Decode(messages.Bytes()))); prompt != "" {
			answer, err := printGenerated(cmd, model, prompt, "", options)
			if err != nil {
				return err
			}
			options.History = append(options.History, data.Message{Role: chat.User, Content: prompt},
				data.Message{Role: chat.Assistant, Content: answer})
		}
	}
}

func scanAll(text []byte, atEnd bool) (int, []byte, error) {
	if !atEnd || len(text) == 0 {
		return 0, nil, nil
	}
	return len(text), text, nil
}

// inertText keeps lines and tabs, and spells out what would move a terminal's cursor or reorder its text.
func inertText(text string) string {
	var out strings.Builder
	for _, r := range text {
		if r != '\n' && r != '\t' && words.IsControl(r) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}
