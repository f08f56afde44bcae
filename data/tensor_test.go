package data

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"reflect"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// `go doc` does not look through an alias, so each alias lists its fields and methods in its own comment.
func TestAliasesDocumentExactlyTheirFieldsAndMethods(t *testing.T) {
	file, err := parser.ParseFile(token.NewFileSet(), "tensor.go", nil, parser.ParseComments)
	require.NoError(t, err)
	docs := map[string]string{}
	for _, decl := range file.Decls {
		if d, ok := decl.(*ast.GenDecl); ok && d.Tok == token.TYPE {
			docs[d.Specs[0].(*ast.TypeSpec).Name.Name] = d.Doc.Text()
		}
	}
	packageName := regexp.MustCompile(`\b(tensor|dtype)\.`)
	member := regexp.MustCompile(`(?m)^\t(\w+)(?:\(| +(\S+))`)
	for _, value := range []any{Tensor{}, Batch{}, Shard{}, Field{}, Schema{}, Column{}} {
		typ := reflect.TypeOf(value)
		var actual, documented []string
		for method := range reflect.PointerTo(typ).Methods() {
			actual = append(actual, method.Name+" ")
		}
		if typ.Kind() == reflect.Struct {
			for field := range typ.Fields() {
				if field.IsExported() {
					actual = append(actual, packageName.ReplaceAllString(fmt.Sprint(field.Name, " ", field.Type), ""))
				}
			}
		}
		for _, match := range member.FindAllStringSubmatch(docs[typ.Name()], -1) {
			documented = append(documented, match[1]+" "+match[2])
		}
		assert.ElementsMatch(t, actual, documented, "the comment of %s in tensor.go", typ.Name())
	}
}
