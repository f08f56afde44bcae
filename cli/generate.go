package cli

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/internal/setting"
	"github.com/graphtrain/graphtrain/internal/words"
)

func newGenerateCommand() *cobra.Command {
	var (
		load   loadFlags
		prompt string
		seed   uint64
		config = engine.GenerateConfig{Tokens: 200, Temperature: 0.8, TopP: 0.95}
	)
	cmd := &cobra.Command{
		Use:   "generate RUN",
		Short: "Continue a text with a trained language model",
		Long: `Print the prompt, and then the model's continuation as it comes, until the model ends the text or has made --tokens.

RUN is a run directory, which may still be training, or a SavedModel.
Characters that a terminal would act on are printed as escapes.`,
		Example: `  train generate runs/notes --prompt "Dear" --tokens 200
  train generate runs/gpt --prompt "ROMEO:" --temperature 0`,
		Args: oneRunDirectory,
		RunE: func(cmd *cobra.Command, args []string) error {
			model, err := load.open(cmd, args[0])
			if err != nil {
				return err
			}
			defer model.Close()
			if cmd.Flags().Changed("seed") {
				config.Seed = &seed
			}
			out, unprinted := cmd.OutOrStdout(), prompt // the prompt waits, as it may be refused
			for text, err := range model.Trained.Generate(cmd.Context(), prompt, config) {
				if err == nil {
					_, err = io.WriteString(out, inertText(unprinted+text))
				}
				if unprinted = ""; err != nil {
					return err
				}
			}
			_, err = fmt.Fprintln(out, inertText(unprinted))
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&prompt, "prompt", "", "the `text` to continue")
	flags.Var(setting.AtLeast(&config.Tokens, 1), "tokens", "the most tokens to generate")
	flags.Var(setting.NotNegative(&config.Temperature), "temperature", "higher is more varied; 0 always takes the likeliest token")
	flags.Var(setting.Decimal(&config.TopP, "above 0, and at most 1", func(x float64) bool { return x > 0 && x <= 1 }),
		"top-p", "draw only from the likeliest tokens that together have this probability")
	flags.Var(setting.Seed(&seed), "seed", "fixes the draws (default: fresh ones)")
	load.register(flags)
	return cmd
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
