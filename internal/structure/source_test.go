package structure

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
)

type sourceFile struct {
	*ast.File
	dir       string
	positions *token.FileSet
}

func (f sourceFile) at(n ast.Node) string { return f.positions.Position(n.Pos()).String() }

// sourceFiles parses the product, for every system. Tests, and the packages that only they use, are left out.
func sourceFiles(t *testing.T) (files []sourceFile) {
	repository := os.DirFS("../..")
	names, err := doublestar.Glob(repository, "{cmd,internal,manifest,materialize,snapshots,tufrepo}/**/*.go")
	if err != nil || len(names) == 0 {
		t.Fatalf("no source: %v", err)
	}
	positions := token.NewFileSet()
	for _, name := range names {
		if regexp.MustCompile(`_test\.go$|^internal/(test\w+|structure)/`).MatchString(name) {
			continue
		}
		content, _ := fs.ReadFile(repository, name)
		parsed, err := parser.ParseFile(positions, name, content, parser.ParseComments)
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, sourceFile{parsed, path.Dir(name), positions})
	}
	return files
}
