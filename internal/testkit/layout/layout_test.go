package layout

import (
	"fmt"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/graphtrain/graphtrain/"

// mayImport says what each package may import from this module. "dir/..." is dir and all below it,
// and the longest key that matches a package applies. Tests may import anything.
var mayImport = map[string][]string{
	"cmd/...":         {"cli", "models"},
	"cli/...":         {"cli/internal/...", "serve", "job", "task", "engine", "models", "pretrained", "graphbuild/...", "summaries", "data", "internal/..."},
	"models":          {"task", "graphbuild/..."},
	"task":            {"graphbuild/...", "internal/..."},
	"job":             {"engine", "models", "pretrained", "task", "graphbuild/...", "summaries", "data", "internal/..."},
	"serve":           {"job", "engine", "task", "data", "internal/..."},
	"pretrained/...":  {"pretrained/internal/...", "engine", "task", "models", "graphbuild/...", "data", "internal/..."},
	"engine/...":      {"engine/internal/...", "task", "graphbuild/...", "summaries", "data", "internal/..."},
	"graphbuild":      {"graphbuild/internal/...", "internal/..."},
	"graphbuild/...":  {"graphbuild", "graphbuild/internal/...", "internal/..."},
	"data/...":        {"data/internal/...", "task", "internal/...", "third_party/..."},
	"summaries":       {"internal/events", "internal/pb", "internal/record", "internal/tensor/dtype", "internal/words"},
	"internal/...":    {"internal/...", "third_party/..."},
	"third_party/...": {},
	"examples/...":    {"cli", "serve", "job", "task", "models", "pretrained", "engine", "graphbuild/...", "summaries", "data"},
	"bench/...":       {"..."},
	"interop/...":     {"..."},

	"internal/testkit/...":         {"graphbuild/...", "data", "internal/..."}, // helpers for tests
	"internal/testkit/resumecheck": {"engine", "data"},
	"internal/testkit/trunkcheck":  {"pretrained", "models", "engine", "graphbuild/...", "data", "internal/..."},
}

// internalOrder lists the packages of internal/ from the bottom up. Each may import only those of earlier rows.
var internalOrder = [][]string{
	{"words", "charset", "durable", "pb", "record", "spelling", "tensor/dtype", "tensor/rawmem", "tokenizer", "cluster/divert", "rowvalues"},
	{"tensor", "setting", "download", "events", "machine/tuning"},
	{"chat", "rawlabel", "safetensors", "store", "tf/libtf"},
	{"array", "tf"},
	{"graph/ir", "kernels"},
	{"graph/program", "graph/fuse", "cluster"},
	{"graph/passes"},
	{"machine"},
	{"checkpoint"},
	{"rundir"},
}

// rowOf returns a package's row in internalOrder, or -1.
func rowOf(pkg string) int {
	name, isInternal := strings.CutPrefix(pkg, "internal/")
	return slices.IndexFunc(internalOrder, func(row []string) bool { return isInternal && slices.Contains(row, name) })
}

func isShared(pkg string) bool {
	return matches("internal/...", pkg) && !matches("internal/testkit/...", pkg)
}

// onlyUser returns the public package that holds every importer of pkg, or "".
func onlyUser(imports map[string][]string, pkg string) string {
	var users []string
	for user, list := range imports {
		top, _, _ := strings.Cut(user, "/")
		if slices.Contains(list, module+pkg) && top != "bench" && top != "interop" && !slices.Contains(users, top) {
			users = append(users, top)
		}
	}
	if len(users) != 1 || users[0] == "internal" {
		return ""
	}
	return users[0]
}

// pureGo lists the packages that must work without cgo, and so without libtensorflow.
var pureGo = []string{"summaries", "internal/tf/libtf"}

func matches(pattern, pkg string) bool {
	prefix, isTree := strings.CutSuffix(pattern, "...")
	return pkg == pattern || isTree && strings.HasPrefix(pkg+"/", prefix)
}

func ruleFor(pkg string) (allowed []string, found bool) {
	if allowed, found = mayImport[pkg]; found {
		return allowed, true
	}
	for dir := pkg; dir != "." && !found; dir = path.Dir(dir) {
		allowed, found = mayImport[dir+"/..."]
	}
	return allowed, found
}

// readImports parses the files itself, so that those behind build tags count too.
func readImports(t *testing.T, tree fs.FS) map[string][]string {
	imports := map[string][]string{}
	require.NoError(t, fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (entry.Name() == "testdata" || name != "." && entry.Name()[0] == '.'):
			return fs.SkipDir
		case path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		source, err := fs.ReadFile(tree, name)
		require.NoError(t, err)
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.ImportsOnly)
		require.NoError(t, err)
		for _, spec := range file.Imports {
			imported, err := strconv.Unquote(spec.Path.Value)
			require.NoError(t, err)
			imports[path.Dir(name)] = append(imports[path.Dir(name)], imported)
		}
		return nil
	}))
	return imports
}

func violations(imports map[string][]string) []string {
	var found []string
	for pkg, list := range imports {
		allowed, known := ruleFor(pkg)
		if !known {
			found = append(found, pkg+" has no rule in mayImport")
		}
		if isShared(pkg) && rowOf(pkg) < 0 {
			found = append(found, pkg+" has no row in internalOrder")
		}
		if user := onlyUser(imports, pkg); isShared(pkg) && user != "" {
			found = append(found, fmt.Sprintf("%s belongs in %s/internal, under its only user", pkg, user))
		}
		for _, imported := range list {
			ours, isOurs := strings.CutPrefix(imported, module)
			forbidden := isOurs && !slices.ContainsFunc(allowed, func(pattern string) bool { return matches(pattern, ours) })
			native := imported == "C" || imported == "unsafe"
			forbidden = forbidden || isOurs && isTestHelper(imports[ours]) && !isTestHelper(list)
			forbidden = forbidden || isOurs && rowOf(pkg) >= 0 && rowOf(ours) >= rowOf(pkg)
			if forbidden || native && !strings.Contains(pkg, "internal/") || imported == "os/signal" && catchesNoSignals(pkg) {
				found = append(found, fmt.Sprintf("%s may not import %s", pkg, ours))
			}
		}
	}
	for _, pkg := range pureGo {
		if needsC(imports, pkg) {
			found = append(found, pkg+" needs cgo")
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func isTestHelper(imports []string) bool { return slices.Contains(imports, "testing") }

// Signals belong to the program: the command line, or an example that stands for a user's own.
func catchesNoSignals(pkg string) bool { return pkg != "cli" && !matches("examples/...", pkg) }

func needsC(imports map[string][]string, pkg string) bool {
	return slices.ContainsFunc(imports[pkg], func(imported string) bool {
		ours, isOurs := strings.CutPrefix(imported, module)
		return imported == "C" || isOurs && needsC(imports, ours)
	})
}

func TestImportsPointOneWay(t *testing.T) {
	imports := readImports(t, os.DirFS("../../.."))
	require.Contains(t, imports["internal/tf"], "C")
	assert.Empty(t, violations(imports))
}

func TestEachKindOfViolationIsFound(t *testing.T) {
	tree := fstest.MapFS{}
	for name, imported := range map[string]string{
		"models/a.go":          module + "internal/tf",
		"models/a_test.go":     module + "engine",
		"graphbuild/a.go":      module + "graphbuild/nn",
		"graphbuild/nn/a.go":   "unsafe",
		"engine/a.go":          "os/signal",
		"internal/deep/x/a.go": module + "engine",
		"internal/record/a.go": "C",
		"summaries/a.go":       module + "internal/record",
		"data/a.go":            module + "internal/helper",
		"internal/helper/a.go": "testing",
		"internal/store/a.go":  module + "data",
		"internal/words/a.go":  module + "internal/store",
		"newcomer/a.go":        "fmt",
	} {
		tree[name] = &fstest.MapFile{Data: fmt.Appendf(nil, "//go:build tagged\n\npackage p\nimport %q", imported)}
	}
	assert.Equal(t, []string{
		"data may not import internal/helper",
		"engine may not import os/signal",
		"graphbuild may not import graphbuild/nn",
		"graphbuild/nn may not import unsafe",
		"internal/deep/x has no row in internalOrder",
		"internal/deep/x may not import engine",
		"internal/helper belongs in data/internal, under its only user",
		"internal/helper has no row in internalOrder",
		"internal/record belongs in summaries/internal, under its only user",
		"internal/store may not import data",
		"internal/words may not import internal/store",
		"models may not import internal/tf",
		"newcomer has no rule in mayImport",
		"summaries needs cgo",
	}, violations(readImports(t, tree)))
}
