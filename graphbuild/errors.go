package graphbuild

import (
	"errors"
	"fmt"
	"path"
	"reflect"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tf"
)

// mistake is the panic that stops a model function. Model code computes with shapes,
// so it cannot go on past a failed op.
type mistake struct{ site, scope, problem string }

func (m mistake) Error() string {
	var b strings.Builder
	if m.site != "" {
		b.WriteString(m.site + ": ")
	}
	if m.scope != "" {
		b.WriteString("in " + m.scope + ": ")
	}
	return b.String() + m.problem
}

// noData is a mistake in a model that asked about data which the build did not have.
type noData struct{ mistake }

func (noData) Unwrap() error { return program.ErrNoData }

// Failf stops the build with an error that names the caller's file and line and the current scope.
// Layers use it to refuse bad arguments.
func (g *Graph) Failf(format string, args ...any) {
	g.stop(mistake{userSite(), g.scopePath(), g.withNoClasses(fmt.Sprintf(format, args...))})
}

var sizeOfZero = regexp.MustCompile(`(not|got) 0$|shape \[([^]]*,)?0[],]`)

// withNoClasses names the likely cause of a size of 0.
func (b *build) withNoClasses(problem string) string {
	if !b.noClasses || len(b.setting.Fields) == 0 || !sizeOfZero.MatchString(problem) {
		return problem
	}
	if slices.ContainsFunc(b.setting.Fields, func(f program.Field) bool { return f.Name == "label" && f.DType.IsFloat() }) {
		return `the model needs classes, but "label" holds floats, which make a regression; give the labels as integers (` +
			problem + ")"
	}
	return `the model needs classes, but the data has none; give it a "label" of integers, or name them in the Schema (` + problem + ")"
}

// failAt is Failf for a mistake that comes to light after the line that made it has run.
func failAt(site, format string, args ...any) {
	panic(mistake{site: site, problem: fmt.Sprintf(format, args...)})
}

// recoverMistake is the one boundary at which a panic in model code becomes an error.
func recoverMistake(err *error) {
	switch r := recover().(type) {
	case nil:
	case *program.OptionError:
		*err = r
	case mistake:
		*err = r
	default:
		*err = mistake{site: callSite(), problem: fmt.Sprintf("the model panicked: %v", r)}
	}
}

var compileName = reflect.TypeFor[Graph]().PkgPath() + ".Model.Compile"

// sourceRoot tells our frames by their files: an inlined closure is named after the function that it ends up in.
var sourceRoot = func() string {
	_, file, _, _ := runtime.Caller(0)
	return path.Dir(path.Dir(file)) + "/"
}()

// callSite returns the innermost caller that is neither this library nor Go's runtime.
// It returns "" if no model code is on the stack.
func callSite() string { return siteOutside("graphbuild/", "internal/") }

// userSite also passes over the built-in models, whose lines are not the user's to change.
func userSite() string {
	return siteOutside("graphbuild/", "internal/", "models/", "pretrained/", "task/")
}

func siteOutside(dirs ...string) string {
	var pcs [48]uintptr
	frames := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs[:])])
	for {
		f, more := frames.Next()
		file, inModule := strings.CutPrefix(f.File, sourceRoot)
		ours := inModule && slices.ContainsFunc(dirs, func(dir string) bool { return strings.HasPrefix(file, dir) })
		switch {
		case f.Function == compileName || f.Function == "":
			return ""
		case strings.HasPrefix(f.Function, "runtime."):
		case !ours || strings.HasSuffix(f.File, "_test.go"):
			return fmt.Sprintf("%s:%d", f.File, f.Line)
		}
		if !more {
			return ""
		}
	}
}

func definitionSite(function any) string {
	f := runtime.FuncForPC(reflect.ValueOf(function).Pointer())
	file, line := f.FileLine(f.Entry())
	return fmt.Sprintf("%s:%d", file, line)
}

func describeCall(op string, inputs []Tensor) string {
	described := make([]string, len(inputs))
	for i, in := range inputs {
		described[i] = in.String()
	}
	return op + "(" + strings.Join(described, ", ") + ")"
}

// scratchNode matches TensorFlow's dump of the failing node, whose names mean nothing to the user.
var scratchNode = regexp.MustCompile(`(?s)( for '\{\{node |\s*; NodeDef: |\n\t; NodeDef| in NodeDef| ?\(Op<).*`)

func withoutNodeDump(err error) string {
	if status, ok := errors.AsType[*tf.Error](err); ok {
		return scratchNode.ReplaceAllString(status.Message, "")
	}
	return err.Error()
}
