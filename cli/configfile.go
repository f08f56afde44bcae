package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/graphtrain/graphtrain/internal/charset"
)

const maxConfigBytes = 1 << 20

// configEntry is one flag in a --config file. Its values stay text, so that they mean what they would on the command line.
type configEntry struct {
	name   string
	values []string
	line   int
}

// lineError is a mistake at a line of a file.
type lineError struct {
	line    int
	problem string
}

func (e lineError) Error() string { return fmt.Sprintf("%d: %s", e.line, e.problem) }

// readConfig reads a YAML or JSON file of flags and their values.
func readConfig(path string) ([]configEntry, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("--config: %w", err)
	}
	defer file.Close()
	contents, err := io.ReadAll(io.LimitReader(file, maxConfigBytes+1))
	if err != nil {
		return nil, fmt.Errorf("--config: %w", err)
	}
	if len(contents) > maxConfigBytes {
		return nil, fmt.Errorf("%s is over 1 MiB, too large for a config file", path)
	}
	entries, err := parseConfig(contents)
	if err != nil {
		return nil, fmt.Errorf("%s:%w", path, err)
	}
	return entries, nil
}

func parseConfig(contents []byte) ([]configEntry, error) {
	text, err := configText(contents)
	if err != nil {
		return nil, err
	}
	top, err := parseDocument(text)
	if err != nil || top == nil {
		return nil, err
	}
	if top.Kind != yaml.MappingNode {
		return nil, lineError{top.Line,
			`expected a flag and its value on each line, such as "epochs: 10", with a space after the colon`}
	}
	var entries []configEntry
	seen := map[string]int{}
	for i := 0; i < len(top.Content); i += 2 {
		key := top.Content[i]
		name := strings.ToLower(strings.ReplaceAll(strings.TrimLeft(strings.TrimSpace(key.Value), "-"), "_", "-"))
		if line, repeated := seen[name]; repeated {
			return nil, lineError{key.Line, fmt.Sprintf("%s is already set on line %d; remove one", name, line)}
		}
		seen[name] = key.Line
		values, problem := configValues(top.Content[i+1])
		if problem != "" {
			return nil, lineError{key.Line, fmt.Sprintf("%q %s", name, problem)}
		}
		entries = append(entries, configEntry{name, values, key.Line})
	}
	return entries, nil
}

// configText decodes what editors write: UTF-8 or UTF-16, with any line ending.
func configText(contents []byte) (string, error) {
	contents, err := io.ReadAll(charset.NewReader(bytes.NewReader(contents)))
	if err != nil {
		return "", lineError{1, "the file is not valid text; save it as UTF-8"}
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimRight(string(contents), "\x1a"))
	for i, line := range strings.Split(text, "\n") {
		if !utf8.ValidString(line) || strings.ContainsFunc(line, func(r rune) bool { return r != '\t' && unicode.IsControl(r) }) {
			return "", lineError{i + 1, "this is not UTF-8 text; save the file as UTF-8"}
		}
	}
	text = indentAndKey.ReplaceAllStringFunc(text, func(start string) string { return strings.ReplaceAll(start, "\u00a0", " ") })
	return emptyLine.ReplaceAllString(text, ""), nil
}

var (
	// Text pasted from a web page brings no-break spaces and Markdown's fences, and JSON often has comment lines.
	// The YAML library alone refuses 3 of the 8 files in TestConfigFilesAsPeopleSaveThem.
	indentAndKey = regexp.MustCompile(`(?m)^[ \x{a0}]*(?:-|[\w"-]+:)?[ \x{a0}]*`)
	emptyLine    = regexp.MustCompile("(?m)^[ \t]*(?:// .*|```\\w*)?$")
	yamlError    = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	jsonString   = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
)

// parseDocument returns nil for a file that holds only comments.
func parseDocument(text string) (top *yaml.Node, err error) {
	if json.Valid([]byte(text)) {
		// YAML reads all of JSON but tabs for indentation and a few escapes.
		text = jsonString.ReplaceAllStringFunc(strings.ReplaceAll(text, "\t", " "), func(quoted string) string {
			var value string
			_ = json.Unmarshal([]byte(quoted), &value) // it is valid
			return fmt.Sprintf("%q", value)
		})
	}
	decoder := yaml.NewDecoder(bytes.NewBufferString(text))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return top, nil
		} else if err != nil {
			line := 1
			if match := yamlError.FindStringSubmatch(err.Error()); match != nil {
				_, _ = fmt.Sscan(match[1], &line) // the parser names no line if it is the first
			}
			return nil, lineError{line, "not valid YAML or JSON: " + yamlError.ReplaceAllString(err.Error(), "")}
		}
		if node := document.Content[0]; node.Tag == "!!null" {
			continue
		} else if top != nil {
			return nil, lineError{node.Line, `a second document begins here; remove the "---" above it`}
		}
		top = document.Content[0]
	}
}

func configValues(node *yaml.Node) (values []string, problem string) {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	items := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode {
		items = node.Content
	}
	for _, item := range items {
		if item.Kind == yaml.AliasNode {
			item = item.Alias
		}
		switch {
		case item.Kind != yaml.ScalarNode:
			return nil, "must be a value or a list of values; flags are not nested"
		case item.Tag == "!!null":
			return nil, "has no value; give one, or remove the line"
		case item.Style == 0 && strings.IndexAny(item.Value, "“”‘’„") == 0:
			return nil, "has curly quotes around its value; use straight ones"
		}
		values = append(values, strings.TrimSpace(item.Value))
	}
	return values, ""
}
