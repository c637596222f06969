package api

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// surface lists, from the source, each field of each type and each constant.
func surface(t *testing.T) (lines []string) {
	files, err := filepath.Glob("*.go")
	require.NoError(t, err)
	for _, name := range slices.DeleteFunc(files, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		require.NoError(t, err)
		for node := range ast.Preorder(file) {
			switch spec := node.(type) {
			case *ast.ValueSpec:
				lines = append(lines, spec.Names[0].Name+" = "+types.ExprString(spec.Values[0]))
			case *ast.TypeSpec:
				if object, ok := spec.Type.(*ast.StructType); ok {
					for _, field := range object.Fields.List {
						tag := "embeds"
						if field.Tag != nil {
							tag = reflect.StructTag(strings.Trim(field.Tag.Value, "`")).Get("json")
						}
						lines = append(lines, fmt.Sprintf("%s.%s %s", spec.Name, tag, types.ExprString(field.Type)))
					}
				}
			}
		}
	}
	slices.Sort(lines)
	return lines
}

func TestTheJSONIsAsReleased(t *testing.T) {
	released, err := os.ReadFile("testdata/json.txt")
	require.NoError(t, err)
	require.Equal(t, string(released), strings.Join(surface(t), "\n")+"\n", "a release may add lines to this file, and change none")
}

func TestEveryFieldIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/api.md")
	require.NoError(t, err)
	for _, line := range surface(t) {
		if field := regexp.MustCompile(`^\w+\.(\w+)`).FindStringSubmatch(line); field != nil && field[1] != "embeds" {
			assert.True(t, strings.Contains(string(page), "`"+field[1]+"`"), "docs/api.md lacks %s", line)
		}
	}
}
