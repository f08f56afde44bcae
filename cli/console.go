package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/graphtrain/graphtrain/cli/internal/pointfmt"
)

// fields are the values of one event in the JSON log.
type fields map[string]any

// console writes events as lines of text or of JSON, and keeps a terminal's progress bar below them.
// Failed writes are ignored: a run is worth more than its log.
type console struct {
	stdout, stderr io.Writer
	// columns returns the terminal's width. It is nil if standard error is not a terminal.
	columns func() int

	mu       sync.Mutex
	json     bool
	barShown bool
	partial  []byte
}

func newConsole(stdout, stderr io.Writer) *console {
	c := &console{stdout: stdout, stderr: stderr}
	if file, ok := stderr.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		c.columns = func() int {
			if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
				return width
			}
			return 80
		}
	}
	return c
}

func (c *console) hasBar() bool { return c.columns != nil && !c.json }

// result writes to standard output.
func (c *console) result(event, text string, values fields) { c.emit(c.stdout, event, text, values) }

// progress writes to standard error.
func (c *console) progress(event, text string, values fields) { c.emit(c.stderr, event, text, values) }

func (c *console) note(text string) { c.progress("note", text, nil) }

func (c *console) fail(message, hint string, status int) {
	c.flush()
	if !c.json {
		message = strings.TrimSpace("error: " + message + "\n" + hint)
	}
	c.progress("error", message, fields{"status": status})
}

func (c *console) emit(w io.Writer, event, text string, values fields) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.eraseBar()
	if c.json {
		_, _ = w.Write(jsonLine(event, text, values))
		return
	}
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = pointfmt.Printable(strings.ReplaceAll(line, "\t", "    "))
	}
	fmt.Fprintln(w, strings.Join(lines, "\n"))
}

func jsonLine(event, text string, values fields) []byte {
	object := fields{"time": time.Now().UTC().Format("2006-01-02T15:04:05.000Z"), "event": event, "message": text}
	for name, value := range values {
		object[name] = jsonValue(value)
	}
	line, err := json.Marshal(object)
	if err != nil {
		return jsonLine(event, text, nil)
	}
	return append(line, '\n')
}

// jsonValue spells the numbers that JSON lacks as "NaN", "+Inf" and "-Inf".
func jsonValue(value any) any {
	switch v := value.(type) {
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return fmt.Sprint(v)
		}
	case map[string]float64:
		if v == nil {
			return nil
		}
		object := fields{}
		for name, number := range v {
			object[name] = jsonValue(number)
		}
		return object
	}
	return value
}

// Write makes a note of each line that a command writes to its standard error.
func (c *console) Write(text []byte) (int, error) {
	c.mu.Lock()
	c.partial = append(c.partial, text...)
	end := bytes.LastIndexByte(c.partial, '\n') + 1
	whole := string(c.partial[:end])
	c.partial = c.partial[end:]
	c.mu.Unlock()
	for line := range strings.Lines(whole) {
		c.note(strings.TrimRight(line, "\r\n"))
	}
	return len(text), nil
}

// flush ends an unfinished line, and takes the bar away.
func (c *console) flush() {
	c.mu.Lock()
	rest := string(c.partial)
	c.partial = nil
	c.eraseBar()
	c.mu.Unlock()
	if rest != "" {
		c.note(rest)
	}
}

func (c *console) drawBar(line string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	fmt.Fprint(c.stderr, "\r"+line+"\x1b[K")
	c.barShown = true
}

func (c *console) eraseBar() {
	if c.barShown {
		fmt.Fprint(c.stderr, "\r\x1b[K")
		c.barShown = false
	}
}

var plainShellWord = regexp.MustCompile(`^[\pL\pN_@%+:,./-][\pL\pN_@%+=:,./-]*$`)

// shellCommand quotes words so that a shell reads them back as they are, and a terminal shows them as text.
func shellCommand(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		switch {
		case plainShellWord.MatchString(word):
			quoted[i] = word
		case pointfmt.Printable(word) == word:
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		default:
			quoted[i] = "$'" + pointfmt.Printable(strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace(word)) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// shortDuration has about the precision that a person waiting cares for.
func shortDuration(seconds float64) string {
	whole := int(math.Round(seconds))
	switch {
	case seconds < 9.95:
		return fmt.Sprintf("%.1fs", seconds)
	case whole < 60:
		return fmt.Sprintf("%ds", whole)
	case whole < 3600:
		return fmt.Sprintf("%dm%02ds", whole/60, whole%60)
	}
	return fmt.Sprintf("%dh%02dm", whole/3600, whole/60%60)
}
