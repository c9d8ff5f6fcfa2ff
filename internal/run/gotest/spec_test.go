package gotest

import (
	"go/parser"
	"go/token"
	"strings"
	"testing"
)

// ginkgoSource is a Ginkgo test file. Each "want" comment gives the spec name that specNameAt must find for that line.
const ginkgoSource = `package p

var _ = Describe("App", Ordered, func() {
	BeforeEach(func() {
		check() // want App
	})
	ginkgo.When("it's new", func() {
		FIt("settles", Label("slow"),
			func(ctx SpecContext) {
				Eventually(func() {
					check() // want App when it's new settles
				})
			})
	})
	It("runs on "+name, func() {
		check() // want App
	})
	Context(name, func() {
		It("scales", func() {
			check() // want scales
		})
	})
	shared := func() {
		Specify("anywhere", func() {
			check() // want anywhere
		})
	}
	DescribeTable("on", func(name string) {
		check() // want App on
	}, Entry("stock", "stock"))
	DescribeTableSubtree("under", func(name string) {
		It("an entry", func() {
			check() // want an entry
		})
	}, Entry("stock", "stock"))
})

func body() {
	check() // want
}
`

func TestASpecsNameIsPartOfItsFullText(t *testing.T) {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "", ginkgoSource, 0)
	if err != nil {
		t.Fatal(err)
	}
	for i, line := range strings.Split(ginkgoSource, "\n") {
		if _, want, ok := strings.Cut(line, "// want"); ok {
			if got := specNameAt(files, file, i+1); got != strings.TrimSpace(want) {
				t.Errorf("line %d: got %q, want %q", i+1, got, want)
			}
		}
	}
}
