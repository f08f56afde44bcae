//go:build interop

package interop

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/pretrained"
)

const chatModel = "HuggingFaceTB/SmolLM2-135M-Instruct"

// transformers gives masks only for a template with generation tags. So the script also gives it the model's template with those.
func TestConversationsGetTheIDsAndMasksOfTransformers(t *testing.T) {
	const script = `
import json, sys, transformers
tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(sys.argv[1])
turn = "{{'<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>' + '\n'}}"
tagged = tokenizer.chat_template.replace(turn, """{% if message.role == 'assistant' %}{{ '<|im_start|>assistant\n' }}
  {%- generation %}{{ message.content + eos_token }}{% endgeneration %}{{ '\n' }}{% else %}""" + turn + "{% endif %}")
chats = [json.loads(line)["messages"] for line in open(sys.argv[2])]
marked = tokenizer.apply_chat_template(chats, chat_template=tagged, return_assistant_tokens_mask=True)
assert marked.input_ids == tokenizer.apply_chat_template(chats).input_ids
print(json.dumps({"template": tagged, "ids": marked.input_ids, "masks": marked.assistant_masks}))`
	texts := []string{"Hi", " Où est mon  Café 12345?\n", "\n\n- a\n- b", "日本語 😀", "{{ 1 }} {% if %}", "assistant", `"\`}
	var lines []byte
	for i := range 3 * len(texts) {
		var messages []map[string]string
		for j, role := range strings.Fields(strings.Repeat("system ", i%2) + strings.Repeat("user assistant ", 1+i%3)) {
			messages = append(messages, map[string]string{"role": role, "content": texts[(i+3*j)%len(texts)]})
		}
		line, err := json.Marshal(map[string]any{"messages": messages})
		require.NoError(t, err)
		lines = fmt.Appendf(lines, "%s\n", line)
	}
	path := filepath.Join(t.TempDir(), "chats.jsonl")
	require.NoError(t, os.WriteFile(path, lines, 0o666))
	var python struct {
		Template   string
		IDs, Masks [][]int32
	}
	require.NoError(t, json.Unmarshal(runPyTorch(t, "-c", script, chatModel, path), &python))

	m, err := pretrained.Open(t.Context(), chatModel)
	require.NoError(t, err)
	for _, template := range []string{m.Tokenization.Chat.Template, python.Template} {
		m.Tokenization.Chat.Template = template
		set, err := data.Open(t.Context(), path, data.Options{Task: "language", Tokenization: m.Tokenization, EvalSplit: -1})
		require.NoError(t, err)
		require.Equal(t, 3*len(texts), set.Train.Len())
		for i, ids := range python.IDs {
			example, next := data.Batch{}, make([]int32, len(ids)-1)
			for j := range next {
				next[j] = []int32{-1, ids[j+1]}[python.Masks[i][j+1]]
			}
			require.NoError(t, set.Train.Read(i, example))
			assert.Equal(t, ids[:len(next)], data.Values[int32](example["tokens"]), i)
			assert.Equal(t, next, data.Values[int32](example["next_tokens"]), i)
		}
		require.NoError(t, set.Close())
	}
}

// This follows docs/chat.md, and takes the Modelfile from there.
func TestOllamaGivesTheAnswersOfATunedModel(t *testing.T) {
	ollama, dir := os.Getenv("GRAPHTRAIN_OLLAMA"), t.TempDir()
	require.NotEmpty(t, ollama, `run "make interop", or set GRAPHTRAIN_OLLAMA to the program`)
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, free.Close())
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.Command(program, args...)
		if cmd.Dir = dir; program == ollama {
			cmd.Env = append(os.Environ(), "HOME="+dir, "OLLAMA_MODELS="+dir+"/models", "OLLAMA_NO_CLOUD=1", "OLLAMA_HOST="+free.Addr().String())
		}
		return cmd
	}
	run := func(cmd *exec.Cmd) string {
		var stderr bytes.Buffer
		cmd.Stderr = &stderr
		out, err := cmd.Output()
		require.NoError(t, err, "%s", &stderr)
		return string(out)
	}
	run(exec.Command("go", "build", "-o", dir+"/train", "../cmd/train"))
	manual, err := os.ReadFile("../docs/chat.md")
	require.NoError(t, err)
	_, modelfile, found := strings.Cut(string(manual), "```dockerfile\n")
	require.True(t, found)
	modelfile, _, _ = strings.Cut(modelfile, "```")
	chats, questions := "prompt,completion\n", "prompt\n"
	for _, thing := range strings.Fields("card parcel refund invoice key ticket order letter") {
		chats += fmt.Sprintf("Where is my %s?,Ahoy! Your %[1]s is at sea.\n", thing)
	}
	questions += "Where is my bicycle?\nWhat is the capital of France?\n"
	for name, text := range map[string]string{"Modelfile": modelfile, "chats.csv": chats, "questions.csv": questions} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666))
	}
	run(command("./train", strings.Fields("--data chats.csv --eval-split 0 --epochs 1 --batch-size 1 --logdir run --pretrained "+chatModel)...))
	run(command("./train", strings.Fields("export run --format huggingface --out tuned")...))
	var ours []struct{ Prompt, Answer string }
	answers := run(command("./train", strings.Fields("generate run questions.csv --temperature 0 --tokens 30 --format json")...))
	require.NoError(t, json.Unmarshal([]byte(answers), &ours))
	require.Len(t, ours, 2)
	require.Contains(t, ours[0].Answer, "Ahoy", "the tuning must show")

	server := command(ollama, "serve")
	require.NoError(t, server.Start())
	defer func() { _, _ = server.Process.Signal(os.Interrupt), server.Wait() }()
	eventually(t, func(c *assert.CollectT) { assert.NoError(c, command(ollama, "list").Run()) })
	run(command(ollama, "create", "tuned"))
	for _, want := range ours {
		body := fmt.Sprintf(`{"model": "tuned", "messages": [{"role": "user", "content": %q}], "stream": false,
			"options": {"temperature": 0, "num_predict": 30}}`, want.Prompt)
		response, err := http.Post("http://"+free.Addr().String()+"/api/chat", "application/json", strings.NewReader(body))
		require.NoError(t, err)
		var theirs struct {
			Message data.Message
			Error   string
		}
		require.NoError(t, json.NewDecoder(response.Body).Decode(&theirs))
		require.NoError(t, response.Body.Close())
		assert.Equal(t, want.Answer, theirs.Message.Content, theirs.Error)
		t.Logf("%s %s", want.Prompt, theirs.Message.Content)
	}
}
