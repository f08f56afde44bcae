package machine

import (
	"path"
	"regexp"
	"strings"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/passes"
)

// failedNode matches the note with which TensorFlow ends the error of a kernel.
var failedNode = regexp.MustCompile(`\s*\[\[\{\{node ([^}]+)\}\}\]\]`)

// compiledPrefix matches what a node's name gains in a graph for XLA.
var compiledPrefix = regexp.MustCompile(`^\.compiled\d+/?`)

// errorList matches the start of an error from several devices, whose first entry is the cause.
var errorList = regexp.MustCompile(`^\d+ root error\(s\) found\.\s*\(0\) [A-Z_]+: `)

// assertSyntax makes a sentence of the parts that an Assert prints.
var assertSyntax = strings.NewReplacer("...] [", " ", "] [", " ", "...]", "")

// opError is a kernel's error, told in terms of the model's code.
type opError struct {
	cause error
	text  string
}

func (e opError) Error() string { return e.text }
func (e opError) Unwrap() error { return e.cause }

// noteSources remembers which line of the model made each node. It must precede any concurrent use.
func (s *Session) noteSources(prefix string, graphs ...*ir.Graph) {
	if s.sources == nil {
		s.sources = map[string]string{}
	}
	for _, g := range graphs {
		for _, n := range g.Nodes {
			if n.Source != "" {
				s.sources[prefix+n.Name] = n.Source
			}
		}
	}
}

// withSourceLine points an error at the line that made the failing node, if that is known.
func (s *Session) withSourceLine(err error) error {
	text := err.Error()
	at := failedNode.FindStringSubmatchIndex(text)
	if at == nil {
		return err
	}
	node := compiledPrefix.ReplaceAllString(text[at[2]:at[3]], "")
	source := s.sources[node]
	reason := errorList.ReplaceAllString(text[:at[0]], "")
	if parts, isAssert := strings.CutPrefix(reason, "assertion failed: ["); isAssert {
		reason = strings.TrimSuffix(assertSyntax.Replace(parts), "]")
	} else if source == "" {
		return err
	}
	if _, checked, isCheck := strings.Cut(node, passes.CheckScope); isCheck {
		node = path.Dir(checked)
	}
	node = strings.TrimPrefix(strings.TrimPrefix(node, evalPrefix), predictPrefix)
	return opError{err, strings.TrimPrefix(source+": ", ": ") + node + ": " + reason}
}
