package chat

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/ardanlabs/jinja"
)

// A template is a stranger's program. Its language has no way to read a file, but it can loop, recurse and allocate without
// end, and Go cannot stop a goroutine. So templates run in a second copy of this executable, which ends itself at these limits.
const (
	mostTime   = time.Second
	mostMemory = 512 << 20
	mostStack  = 16 << 20
	// mostAdded is how much longer than twice its input the output may be.
	mostAdded = 1 << 20

	rendererVariable = "GRAPHTRAIN_CHAT_RENDERER"
	idleTime         = time.Second
)

func init() {
	if os.Getenv(rendererVariable) != "" {
		serve(os.Stdin, os.Stdout)
		os.Exit(0)
	}
}

type request struct {
	Source string
	// Variables is a JSON object.
	Variables []byte
	Date      time.Time
}

type reply struct{ Text, Failure string }

// renderer is the other process. It starts when it is needed, and ends when it is idle or this one has ended.
var renderer process

type process struct {
	sync.Mutex
	command  *exec.Cmd
	input    io.Closer
	requests *gob.Encoder
	replies  *gob.Decoder
	idle     *time.Timer
}

func (p *process) render(r request) (string, error) {
	p.Lock()
	defer p.Unlock()
	if p.command == nil {
		if err := p.start(); err != nil {
			return "", fmt.Errorf("cannot start the process that runs it: %w", err)
		}
	}
	var answer reply
	err := p.requests.Encode(r)
	if err == nil {
		err = p.replies.Decode(&answer)
	}
	if err != nil {
		answer.Failure = "it recurses too deeply, or was killed"
	}
	if p.idle.Reset(idleTime); answer.Failure != "" {
		p.stop()
		return "", fmt.Errorf("%.300s", answer.Failure)
	}
	return answer.Text, nil
}

func (p *process) start() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	command := exec.Command(self)
	command.Env = append(os.Environ(), rendererVariable+"=1")
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // Ctrl-C is for this process alone
	input, err := command.StdinPipe()
	output, other := command.StdoutPipe()
	if err = cmp.Or(err, other); err != nil {
		return err
	}
	if err := command.Start(); err != nil {
		return err
	}
	p.command, p.input, p.requests, p.replies = command, input, gob.NewEncoder(input), gob.NewDecoder(output)
	p.idle = time.AfterFunc(idleTime, func() {
		p.Lock()
		defer p.Unlock()
		p.stop()
	})
	return nil
}

func (p *process) stop() {
	if p.command != nil {
		p.idle.Stop()
		_, _ = p.input.Close(), p.command.Wait() // it ends with its input, and any failure has been reported
		p.command = nil
	}
}

// serve answers requests until they end, or one fails.
func serve(input io.Reader, output io.Writer) {
	debug.SetMaxStack(mostStack)
	requests, replies := gob.NewDecoder(input), gob.NewEncoder(output)
	compiled := map[string]*jinja.Template{}
	for {
		var r request
		if requests.Decode(&r) != nil {
			return
		}
		answer := withinLimits(func() (text string, err error) {
			if compiled[r.Source] == nil {
				if compiled[r.Source], err = compile(r.Source); err != nil {
					return "", err
				}
			}
			text, err = compiled[r.Source].RenderValues(r.values())
			if len(text) > 2*len(r.Variables)+mostAdded {
				return "", fmt.Errorf("it adds more than %d MiB of text, the limit", mostAdded>>20)
			}
			return text, err
		})
		if replies.Encode(answer) != nil || answer.Failure != "" {
			return
		}
	}
}

var (
	adjacentTags = regexp.MustCompile(`([}%#]\})(\{[{%#])-?`)
	indentedJSON = regexp.MustCompile(`tojson\(indent=(\d)\)`)
)

// compile reads a template as Python's Jinja does, which drops the last line break. Where two tags touch, the library would trim
// the white space beyond the other tag, so they are parted by a space that is trimmed in its place. It would also sort the keys
// of JSON that it indents.
func compile(source string) (*jinja.Template, error) {
	source = strings.TrimSuffix(strings.ReplaceAll(source, "\r\n", "\n"), "\n")
	source = indentedJSON.ReplaceAllString(source, "tojson|indent_json($1)")
	return jinja.Compile(adjacentTags.ReplaceAllString(source, "$1 $2-"))
}

// withinLimits counts ticks, and not the clock's time, so that a suspended process is not blamed.
func withinLimits(work func() (string, error)) reply {
	const tick = 5 * time.Millisecond
	done := make(chan reply, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				done <- reply{Failure: fmt.Sprint(cause)}
			}
		}()
		text, err := work()
		if err != nil {
			done <- reply{Failure: cmp.Or(err.Error(), "it gives no reason")}
		} else {
			done <- reply{Text: text}
		}
	}()
	ticks, memory := time.Tick(tick), []metrics.Sample{{Name: "/memory/classes/total:bytes"}}
	for range mostTime / tick {
		select {
		case answer := <-done:
			return answer
		case <-ticks:
			if metrics.Read(memory); memory[0].Value.Uint64() > mostMemory {
				return reply{Failure: fmt.Sprintf("it needs more than %d MiB of memory, the limit", mostMemory>>20)}
			}
		}
	}
	return reply{Failure: fmt.Sprintf("it runs for more than %v, the limit", mostTime)}
}

func (r request) values() map[string]jinja.Value {
	decoder := json.NewDecoder(bytes.NewReader(r.Variables))
	decoder.UseNumber()
	all, values := decodeInOrder(decoder).AsDict(), map[string]jinja.Value{}
	for _, name := range all.Keys {
		values[name], _ = all.Get(name)
	}
	layout := strings.NewReplacer("%Y", "2006", "%m", "01", "%d", "02", "%B", "January", "%b", "Jan", "%A", "Monday", "%H", "15", "%M", "04")
	values["strftime_now"] = jinja.NewCallable("strftime_now", func(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
		if len(args) != 1 {
			return jinja.Undefined(), errors.New("strftime_now takes one format")
		}
		return jinja.NewString(r.Date.Format(layout.Replace(args[0].AsString()))), nil
	})
	values["indent_json"] = jinja.NewCallable("indent_json", func(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
		var text bytes.Buffer
		err := json.Indent(&text, []byte(args[0].AsString()), "", strings.Repeat(" ", int(args[1].AsInt())))
		return jinja.NewString(text.String()), err
	})
	return values
}

// decodeInOrder keeps the order of an object's keys, which a template writes out again. The JSON is known to be valid.
func decodeInOrder(d *json.Decoder) (value jinja.Value) {
	switch token, _ := d.Token(); token {
	case json.Delim('['):
		for value = jinja.NewList(nil); d.More(); {
			value.AsList().Append(decodeInOrder(d))
		}
	case json.Delim('{'):
		for value = jinja.NewDict(); d.More(); {
			value.AsDict().Set(decodeInOrder(d).AsString(), decodeInOrder(d))
		}
	default:
		return jinja.FromGoValue(token)
	}
	_, _ = d.Token() // the closing bracket
	return value
}
