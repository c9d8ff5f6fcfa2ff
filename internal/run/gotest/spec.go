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

// ginkgoPackage is the prefix of Ginkgo's function names in a stack trace. This package finds a spec's name from the stack and
// the spec's source file. Asking Ginkgo would mean importing it, which would make every user of kubesettle compile it.
const ginkgoPackage = "github.com/onsi/ginkgo/"

// specNameOf returns the name of the Ginkgo spec that a goroutine is running, given its stack with the innermost frame first.
// The name may be partial, if the source file does not spell all of it out. It is "" outside a spec.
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

// specNameAt builds a Ginkgo spec's name by joining the texts of the Describe, Context and It calls that enclose a line. If part of the
// name cannot be read from the source, as with a variable or a helper function, it returns only the texts after that part. For
// Describe("a"), Context(variable) and It("c"), it returns "c".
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
			// In a DescribeTable, Ginkgo adds each Entry's text to the spec's name. The Entry call does not enclose this line, so its text
			// is unknown, which leaves a gap in the name.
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
