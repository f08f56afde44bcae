package check

import (
	"os"
	"strings"
	"testing"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/linter"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const checkout, gpuFile, cpuFile = "../../", "Dockerfile.gpu", "Dockerfile.cpu"

func readFile(t *testing.T, name string) string {
	content, err := os.ReadFile(checkout + name)
	require.NoError(t, err)
	return string(content)
}

// parseDockerfile fails the test on any error or warning of BuildKit's parser.
func parseDockerfile(t *testing.T, file string) []instructions.Stage {
	result, err := parser.Parse(strings.NewReader(readFile(t, file)))
	require.NoError(t, err)
	assert.Empty(t, result.Warnings)
	stages, _, err := instructions.Parse(result.AST, linter.New(&linter.Config{
		Warn: func(rule, _, _, message string, _ []parser.Range) { t.Errorf("%s: %s", rule, message) },
	}))
	require.NoError(t, err)
	return stages
}

func commands[T instructions.Command](stages ...instructions.Stage) []T {
	var found []T
	for _, stage := range stages {
		for _, command := range stage.Commands {
			if match, ok := command.(T); ok {
				found = append(found, match)
			}
		}
	}
	return found
}

// lastCommand returns the instruction of its kind that the finished image obeys.
func lastCommand[T instructions.Command](t *testing.T, stages []instructions.Stage) T {
	found := commands[T](stages[len(stages)-1])
	require.NotEmpty(t, found)
	return found[len(found)-1]
}

func runLines(stages ...instructions.Stage) string {
	var lines []string
	for _, run := range commands[*instructions.RunCommand](stages...) {
		lines = append(lines, strings.Join(run.CmdLine, " "))
	}
	return strings.Join(lines, "\n")
}

func TestDockerfiles(t *testing.T) {
	for _, file := range []string{gpuFile, cpuFile} {
		t.Run(file, func(t *testing.T) {
			stages := parseDockerfile(t, file)
			checkStagesArePinnedAndConnected(t, stages)
			checkVersionsMatch(t, stages)
			checkTrainIsProcessOneAndNotRoot(t, stages)
		})
	}
}

func checkStagesArePinnedAndConnected(t *testing.T, stages []instructions.Stage) {
	var earlier []string
	for _, stage := range stages {
		assert.Regexp(t, `^golang:\d+\.\d+\.\d+-|^debian:\d+\.\d+-`, stage.BaseName)
		for _, copied := range commands[*instructions.CopyCommand](stage) {
			if copied.From != "" {
				assert.Contains(t, earlier, copied.From)
				continue
			}
			for _, source := range copied.SourcePaths {
				_, err := os.Stat(checkout + source)
				assert.NoError(t, err)
			}
		}
		earlier = append(earlier, stage.Name)
	}
}

func checkVersionsMatch(t *testing.T, stages []instructions.Stage) {
	assert.Regexp(t, `-bookworm$`, stages[0].BaseName)
	assert.Regexp(t, `^debian:12\.`, stages[len(stages)-1].BaseName, "train needs the glibc that it was built with")

	_, goVersion, _ := strings.Cut(readFile(t, "go.mod"), "\ngo ")
	assert.Contains(t, stages[0].BaseName, "golang:"+strings.Join(strings.SplitN(goVersion, ".", 3)[:2], ".")+".")
}

func checkTrainIsProcessOneAndNotRoot(t *testing.T, stages []instructions.Stage) {
	assert.False(t, lastCommand[*instructions.EntrypointCommand](t, stages).PrependShell, "a shell would swallow SIGTERM")
	assert.False(t, lastCommand[*instructions.CmdCommand](t, stages).PrependShell)
	assert.Regexp(t, `^[1-9]\d*:[1-9]\d*$`, lastCommand[*instructions.UserCommand](t, stages).User)
	assert.Equal(t, []string{"/data", "/runs"}, lastCommand[*instructions.VolumeCommand](t, stages).Volumes)
}
