package cli

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/internal/testkit/photos"
	"github.com/graphtrain/graphtrain/internal/tf"
)

var (
	commandBlock = regexp.MustCompile("(?ms)^```(sh|console)\n(.*?)^```")
	curlCommand  = regexp.MustCompile(`^curl .*?localhost:8501(\S+)(?: -d '(.*)')?$`)
	serverURL    = regexp.MustCompile(`POST to (http://[^/]+)`)
	// notOurs are the commands that need another program, a download or a GPU.
	notOurs = regexp.MustCompile(`^(go|make|tensorboard|docker|ollama|export|train setup) `)
)

// madeSmall puts tiny models in place of downloads, and keeps the commands short, on the CPU and off the network.
var madeSmall = strings.NewReplacer(
	"facebook/dinov2-small", "tiny/dinov2",
	"sentence-transformers/all-MiniLM-L6-v2", "tiny/text/bert",
	"HuggingFaceTB/SmolLM2-135M-Instruct", "tiny/text/llama",
	"--model resnet", "--model resnet --depth 8 --data flowers --image-size 8",
	"--model gpt", "--model gpt --layers 1 --width 16",
	"--epochs 10", "--epochs 1",
	"./classifier --epochs 2", "classifier --data flowers --image-size 8",
	"./classifier", "classifier",
	"--device gpu", "--device cpu",
	"--host 0.0.0.0", "--host 127.0.0.1",
)

// guideCommands returns the lines of a page's sh blocks, and the prompted lines of its console blocks.
func guideCommands(page string) (commands []string) {
	for _, block := range commandBlock.FindAllStringSubmatch(page, -1) {
		for line := range strings.Lines(block[2]) {
			if command, prompted := strings.CutPrefix(strings.TrimSpace(line), "$ "); prompted || block[1] == "sh" {
				commands = append(commands, command)
			}
		}
	}
	return slices.DeleteFunc(commands, func(command string) bool { return command == "" || notOurs.MatchString(command) })
}

// writeGuideData makes small files with the names and columns that the guides use.
func writeGuideData(t *testing.T) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(dir, "tiny"), os.DirFS("../pretrained/testdata")))
	require.NoError(t, os.Rename(photos.RedAndBlue(t, 20), filepath.Join(dir, "flowers")))
	for _, name := range []string{"garden.jpg", "shirt.png"} {
		require.NoError(t, os.Link(filepath.Join(dir, "flowers/red/0.png"), filepath.Join(dir, name)))
	}
	for name, text := range map[string]string{
		"tiny/text/llama/chat_template.jinja": "{% for m in messages %}{{ m.role }}:\n{{ m.content }}<s>{% endfor %}" +
			"{{ 'assistant:\n' if add_generation_prompt }}",
		"new.csv":         "PassengerId,Sex,Age\n889,female,\n",
		"latest.csv":      "Quarter,Region,Purpose,Trips\n2018 Q1,Adelaide,Business,161\n",
		"questions.csv":   "prompt\ncard 1\n",
		"shakespeare.txt": strings.Repeat("ROMEO: the card is here.\n", 80),
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666))
	}
	write := func(name, header string, count int, row func(i int) string) {
		writeRows(t, filepath.Join(dir, name), header, count, func(i int, _ *rand.Rand) string { return row(i) })
	}
	write("titanic.csv", "PassengerId,Survived,Sex,Age", 40, func(i int) string {
		return fmt.Sprintf("%d,%d,%s,%d", i+1, i%2, []string{"male", "female", "male", "male"}[i%4], 20+i*7%41)
	})
	write("tickets.csv", "text,topic", 40, func(i int) string {
		topic := []string{"card", "rate"}[i%2]
		return fmt.Sprintf("where is the %s that I asked for %d days ago?,%s", topic, i, topic)
	})
	write("instructions.json", "", 20, func(i int) string { return fmt.Sprintf(`{"instruction": "card %d", "output": "it is here"}`, i) })
	write("valid.json", "", 8, func(i int) string { return fmt.Sprintf(`{"instruction": "rate %d", "output": "it is here"}`, i) })
	write("tourism.csv", "Quarter,Region,Purpose,Trips", 120, func(i int) string {
		return fmt.Sprintf("%d Q%d,%s,Business,%d", 2003+i/8, i/2%4+1, []string{"Adelaide", "Perth"}[i%2], 100+i+20*(i/2%4))
	})
	return dir
}

// reader follows one guide in a folder of small data.
type reader struct {
	*testing.T
	dir, server string
}

const guideToken = "0123456789abcdef"

func (r *reader) shell(line string) *exec.Cmd {
	cmd := exec.CommandContext(r.Context(), "sh", "-c", line)
	cmd.Dir, cmd.Stdin = r.dir, strings.NewReader("card 1\n") // what a reader would type
	cmd.Env = append(os.Environ(), "GRAPHTRAIN_LIBTENSORFLOW="+tf.Path(), "HF_HUB_OFFLINE=1", "GRAPHTRAIN_TOKEN="+guideToken,
		"GRAPHTRAIN_EPOCHS=1", "GRAPHTRAIN_TOKENS=3", "GRAPHTRAIN_THREADS=1", "GRAPHTRAIN_PORT=0")
	return cmd
}

func (r *reader) serve(line string) {
	cmd := r.shell("exec " + line + " 2>&1")
	output, err := cmd.StdoutPipe()
	require.NoError(r, err)
	require.NoError(r, cmd.Start())
	r.Cleanup(func() { _ = cmd.Wait() }) // the test's context has killed it
	var printed string
	for lines := bufio.NewScanner(output); !serverURL.MatchString(printed); printed += lines.Text() + "\n" {
		require.True(r, lines.Scan(), "%s\n%s", line, printed)
	}
	r.server = serverURL.FindStringSubmatch(printed)[1]
}

func (r *reader) request(path, body string) {
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	request, err := http.NewRequestWithContext(r.Context(), method, r.server+path, strings.NewReader(body))
	require.NoError(r, err)
	request.Header.Set("Authorization", "Bearer "+guideToken)
	response, err := http.DefaultClient.Do(request)
	require.NoError(r, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	require.NoError(r, err)
	assert.Equal(r, http.StatusOK, response.StatusCode, "%s: %s", path, answer)
}

func (r *reader) follow(command string) {
	line := madeSmall.Replace(command)
	if curl := curlCommand.FindStringSubmatch(line); curl != nil {
		r.request(curl[1], curl[2])
	} else if strings.HasPrefix(line, "train serve ") {
		r.serve(line)
	} else {
		output, err := r.shell(line).CombinedOutput()
		require.NoError(r, err, "%s\n%s", line, output)
	}
}

func TestTheGuidesCommandsRun(t *testing.T) {
	require.NoError(t, tf.Load())
	for _, guide := range []string{"tables", "forecasts", "photos", "text", "chat", "serving", "library", "tensorboard", "devices"} {
		t.Run(guide, func(t *testing.T) {
			t.Parallel()
			page, err := os.ReadFile("../docs/" + guide + ".md")
			require.NoError(t, err)
			commands := guideCommands(string(page))
			require.NotEmpty(t, commands)
			r := &reader{T: t, dir: writeGuideData(t)}
			for _, command := range commands {
				r.follow(command)
			}
		})
	}
}

// Running the README's commands again would take seconds, so each must be a shorter form of one that its guide runs.
func TestTheGuidesRunTheReadmesCommands(t *testing.T) {
	rows := regexp.MustCompile("(?m)^\\| \\[.*\\]\\((docs/.*)\\) \\| `(train .*)` \\|$").FindAllStringSubmatch(textOf(t, "../README.md"), -1)
	require.NotEmpty(t, rows)
	flagWithValue := regexp.MustCompile(`(--\S+ )?\S+`)
	for _, row := range rows {
		assert.True(t, slices.ContainsFunc(guideCommands(textOf(t, "../"+row[1])), func(command string) bool {
			inGuide := flagWithValue.FindAllString(command, -1)
			return !slices.ContainsFunc(flagWithValue.FindAllString(row[2], -1), func(part string) bool { return !slices.Contains(inGuide, part) })
		}), "%s does not run %s", row[1], row[2])
	}
}
