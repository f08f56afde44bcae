package gradcheck

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Returning lists what the package in dir exports that returns a value of the named type, such as "Tensor":
// functions as "Name" and methods as "Type.Name". Conformance tests use it to find what has no check.
func Returning(t testing.TB, dir, typeName string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, "*.go"))
	require.NoError(t, err)
	var names []string
	for _, path := range paths {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		require.NoError(t, err)
		for _, decl := range file.Decls {
			f, ok := decl.(*ast.FuncDecl)
			if !ok || !f.Name.IsExported() || f.Type.Results == nil ||
				!slices.ContainsFunc(f.Type.Results.List, func(r *ast.Field) bool { return baseName(r.Type) == typeName }) {
				continue
			}
			if f.Recv == nil {
				names = append(names, f.Name.Name)
			} else if receiver := baseName(f.Recv.List[0].Type); ast.IsExported(receiver) {
				names = append(names, receiver+"."+f.Name.Name)
			}
		}
	}
	require.NotEmpty(t, names)
	return names
}

func baseName(e ast.Expr) string {
	switch e := e.(type) {
	case *ast.Ident:
		return e.Name
	case *ast.SelectorExpr:
		return e.Sel.Name
	case *ast.StarExpr:
		return baseName(e.X)
	}
	return ""
}
