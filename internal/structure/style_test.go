package structure

import (
	"go/ast"
	"go/types"
	"slices"
	"strings"
	"testing"
)

func mentions(in ast.Node, expression ast.Expr) bool {
	for n := range ast.Preorder(in) {
		if other, ok := n.(ast.Expr); ok && types.ExprString(other) == types.ExprString(expression) {
			return true
		}
	}
	return false
}

func TestAnIfHeaderHoldsOnlyWhatItsConditionUses(t *testing.T) {
	for _, file := range sourceFiles(t) {
		for n := range ast.Preorder(file.File) {
			statement, isIf := n.(*ast.IfStmt)
			if !isIf || statement.Init == nil {
				continue
			}
			assignment, assigns := statement.Init.(*ast.AssignStmt)
			if !assigns || !slices.ContainsFunc(assignment.Lhs, func(e ast.Expr) bool { return mentions(statement.Cond, e) }) {
				t.Errorf("%s: give the statement a line of its own", file.at(statement))
			}
		}
	}
}

// A swap is the kind that is allowed: there, one value depends on what another replaces.
func TestValuesAreAssignedTogetherOnlyIfTheyMustBe(t *testing.T) {
	for _, file := range sourceFiles(t) {
		for n := range ast.Preorder(file.File) {
			assignment, assigns := n.(*ast.AssignStmt)
			if !assigns || len(assignment.Rhs) < 2 {
				continue
			}
			if !slices.ContainsFunc(assignment.Rhs[1:], func(value ast.Expr) bool { return mentions(value, assignment.Lhs[0]) }) {
				t.Errorf("%s: give each assignment a line of its own", file.at(assignment))
			}
		}
	}
}

func TestNoTypeHasManyMethodsOrEmbedsASession(t *testing.T) {
	const most = 25
	methods := map[string]map[string]bool{}
	for _, file := range sourceFiles(t) {
		for n := range ast.Preorder(file.File) {
			if function, ok := n.(*ast.FuncDecl); ok && function.Recv != nil {
				name := file.dir + "." + strings.TrimPrefix(types.ExprString(function.Recv.List[0].Type), "*")
				if methods[name] == nil {
					methods[name] = map[string]bool{}
				}
				methods[name][function.Name.Name] = true
			}
			if structure, ok := n.(*ast.StructType); ok {
				for _, field := range structure.Fields.List {
					if field.Names == nil && strings.HasSuffix(types.ExprString(field.Type), "Session") {
						t.Errorf("%s: give the session a name, so that each use of it shows", file.at(field))
					}
				}
			}
		}
	}
	for name, own := range methods {
		if len(own) > most {
			t.Errorf("%s has %d methods; give one of its jobs to another type", name, len(own))
		}
	}
}

func TestEachPackageCommentSaysMoreThanItsName(t *testing.T) {
	longest := map[string]int{}
	for _, file := range sourceFiles(t) {
		longest[file.dir] = max(longest[file.dir], len(strings.Fields(file.Doc.Text())))
	}
	for dir, words := range longest {
		if words < 25 {
			t.Errorf("%s: say what the package is for, how to use it, and why it is so", dir)
		}
	}
}
