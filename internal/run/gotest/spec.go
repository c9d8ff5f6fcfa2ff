package gotest

import (
	"go/ast"
	"go/parser"
	"go/token"
	"regexp"
	"runtime"
	"strconv"
	"strings"
)

// ginkgoPackage identifies Ginkgo's frames in a stack. A spec's name is read from its source file, because importing Ginkgo to ask
// for the name would make every user compile it.

const ginkgoPackage = "github.com/onsi/ginkgo/"

// specNameOf names the Ginkgo spec whose goroutine has this stack, innermost frame
// first. The name is the spec's full text, or else a part of it, or "".
func specNameOf(stack []runtime.Frame) string {
	var body runtime.Frame
	var inSpec bool
	for _, frame := range stack {
		switch {
		case strings.HasPrefix(frame.Function, ginkgoPackage):
			inSpec = true
		case !strings.HasPrefix(frame.Function, "runtime.") && !strings.HasPrefix(frame.Function, "reflect."):
			body, inSpec = frame, false
		}
	}
	if !inSpec {
		return ""
	}
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, body.File, nil, parser.SkipObjectResolution)
	if err != nil {
		return ""
	}
	return specNameAt(files, file, body.Line)
}

// specNameAt joins the texts of the Describe, Context and It calls around a line. A text may be unknown, because it is not a
// literal or a helper function lies between two calls. Then the result is only the innermost run of known texts.
func specNameAt(files *token.FileSet, file *ast.File, line int) string {
	var texts []string
	var gap bool
	bodies := map[ast.Expr]bool{}
	ast.Inspect(file, func(node ast.Node) bool {
		if node == nil || line < files.Position(node.Pos()).Line || line > files.Position(node.End()).Line {
			return false
		}
		switch node := node.(type) {
		case *ast.FuncLit:
			gap = gap || !bodies[node]
		case *ast.CallExpr:
			if !isSpecNode(node) {
				break
			}
			for _, argument := range node.Args {
				bodies[argument] = true
			}
			text, literal := stringLiteral(node.Args[0])
			if literal && strings.HasSuffix(calleeOf(node), "When") {
				text = "when " + text
			}
			if literal && gap {
				texts = nil
			}
			if literal && text != "" {
				texts = append(texts, text)
			}
			// In a DescribeTable, the Entry's text follows the table's text in the spec's name, and is unknown here.
			gap = !literal || strings.Contains(calleeOf(node), "Table")
		}
		return true
	})
	return strings.Join(texts, " ")
}

var specNode = regexp.MustCompile(`^F?(Describe|Context|When|It|Specify|DescribeTable|DescribeTableSubtree)$`)

func isSpecNode(call *ast.CallExpr) bool {
	return len(call.Args) > 1 && specNode.MatchString(calleeOf(call))
}

func calleeOf(call *ast.CallExpr) string {
	switch function := call.Fun.(type) {
	case *ast.Ident:
		return function.Name
	case *ast.SelectorExpr:
		return function.Sel.Name
	}
	return ""
}

func stringLiteral(expression ast.Expr) (string, bool) {
	literal, ok := expression.(*ast.BasicLit)
	if !ok {
		return "", false
	}
	text, err := strconv.Unquote(literal.Value)
	return text, err == nil
}
