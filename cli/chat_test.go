package cli

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAModelIsTunedOnChatsAndSpokenToAsItWasTrained(t *testing.T) {
	inFolderWithModel(t, "text/llama")
	const template = "{{ raise_exception('given ' + tools[0].name) if tools }}" +
		"{% for m in messages %}{{ m.role }}: {{ m.content }}<s>{% endfor %}{{ 'assistant: ' if add_generation_prompt }}"
	require.NoError(t, os.WriteFile("model/chat_template.jinja", []byte(strings.ReplaceAll(template, ": ", ":\n")), 0o666))
	writeRows(t, "chats.jsonl", "", 40, func(i int, _ *rand.Rand) string {
		return fmt.Sprintf(`{"messages": [{"role": "system", "content": "so"}, {"role": "user", "content": "card %d"}, `+
			`{"role": "assistant", "content": "the card is here"}]}`, i)
	})
	const flags = "--data chats.jsonl --pretrained model --tune all --lr 0.03 --epochs 4"
	run := resumesExactly(t, 20, flags)

	type point struct{ Step, Value float64 }
	curve := parsedAs[[]point](t, printedBy(t, "scalars", run, "--run", "epochs/eval", "--tag", "epoch/loss", "--format", "json"))
	require.Len(t, curve, 5)
	assert.Zero(t, curve[0].Step)
	untouched := printedBy(t, strings.Fields(flags+" --lr 1e-12 --epochs 1 --logdir untouched")...)
	assert.Contains(t, untouched, fmt.Sprintf("Baseline: loss %.4f", curve[0].Value))
	assert.Contains(t, untouched, fmt.Sprintf("Test: loss %.4f", curve[0].Value))

	ask := func(input string, args ...string) (stdout, stderr string) {
		cmd := newGenerateCommand()
		cmd.SetIn(strings.NewReader(input))
		stdout, stderr, err := useModel(t, cmd, append(args, "--temperature", "0")...)
		require.NoError(t, err)
		return stdout, stderr
	}
	printedBy(t, "export", run, "--out", "served")
	require.NoError(t, os.WriteFile("new.csv", []byte("prompt\ncard 50\ncard 51\n"), 0o666))
	const whole = "system:\nso<s>user:\ncard 7<s>assistant:\n"
	for _, c := range []struct {
		input      string
		args       []string
		text, note string
	}{
		{"", []string{run, "--prompt", "card 7"}, "the card is here\n", ""},
		{"card 7\n", []string{"served"}, "the card is here\n", ""},
		{"", []string{run, "--prompt", whole, "--raw"}, whole + "the card is here\n", ""},
		{"", []string{run, "--prompt", "card 7", "--stop", "here", "--stop", "d is", "--stop", "card?"}, "the car\n", ""},
		{"", []string{run, "--prompt", "card 7", "--stop", "here!"}, "the card is here\n", ""},
		{"", []string{run, "--prompt", "card 7", "--stop", "the"}, "\n", `began with the stop string "the"`},
		{"", []string{run, "--prompt", whole + "the card is here", "--raw"}, whole + "the card is here\n", "ended it at once"},
		{"", []string{run, "new.csv", "--format", "csv"},
			"input,prompt,answer\nnew.csv:2,card 50,the card is here\nnew.csv:3,card 51,the card is here\n", ""},
	} {
		stdout, stderr := ask(c.input, c.args...)
		assert.Equal(t, c.text, stdout, c.args)
		assert.Contains(t, stderr, c.note, c.args)
		assert.Equal(t, c.note == "", stderr == "", stderr)
	}
	_, stderr := ask("", run, "--prompt", "card 7", "--tokens", "1")
	assert.Contains(t, stderr, "cut short")
	_, _, err := useModel(t, newGenerateCommand(), run, "--system", "so", "--raw")
	assert.ErrorContains(t, err, "need a chat template")
	require.NoError(t, os.WriteFile("new.jsonl", []byte(`{"messages": [{"role": "user", "content": "card"}], "tools": [{"name": "find"}]}`), 0o666))
	_, _, err = useModel(t, newGenerateCommand(), run, "new.jsonl")
	assert.ErrorContains(t, err, "given find")
}
