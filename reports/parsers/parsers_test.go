// Package parsers_test checks the golden files of package reports with third-party parsers. It
// is a module of its own, so that users do not inherit those parsers as dependencies.
package parsers_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/joshdk/go-junit"
	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"
	"github.com/tidwall/gjson"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

var stems = flag.String("reports", "../testdata/suite,../testdata/hostile",
	"the suites to read, each a path that .json, .xml, .sarif and .md complete")

// eachSuite calls test for each golden report with the given extension, such as ".sarif". It passes the
// file's content, and the JSON report of the same results to compare it with.
func eachSuite(t *testing.T, extension string, test func(t *testing.T, data []byte, suite gjson.Result)) {
	for stem := range strings.SplitSeq(*stems, ",") {
		t.Run(filepath.Base(stem), func(t *testing.T) {
			test(t, read(t, stem+extension), gjson.ParseBytes(read(t, stem+".json")))
		})
	}
}

func read(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func count(suite gjson.Result, path string) int { return len(suite.Get(path).Array()) }

func TestJSON(t *testing.T) {
	eachSuite(t, ".json", func(t *testing.T, data []byte, suite gjson.Result) {
		if !gjson.ValidBytes(data) || suite.Get("version").Int() != 1 || count(suite, "results.#(version==1)#") == 0 {
			t.Errorf("not a suite of version 1: %.200s", data)
		}
	})
}

func TestJUnit(t *testing.T) {
	eachSuite(t, ".xml", func(t *testing.T, data []byte, suite gjson.Result) {
		suites, err := junit.Ingest(data)
		if err != nil || len(suites) != 1 {
			t.Fatalf("got %d suites, and %v", len(suites), err)
		}
		got := suites[0].Totals
		want := junit.Totals{
			Tests: count(suite, "results") + count(suite, "known"), Skipped: count(suite, "known"), Duration: got.Duration,
			Passed: count(suite, `results.#(verdict=="converged")#`),
			Failed: count(suite, `results.#(verdict=="diverged")#`),
			Error:  count(suite, `results.#(verdict=="inconclusive")#`),
		}
		if got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}

func TestSARIF(t *testing.T) {
	eachSuite(t, ".sarif", func(t *testing.T, data []byte, suite gjson.Result) {
		log, err := sarif.FromBytes(data)
		if err != nil {
			t.Fatal(err)
		}
		// The SARIF library validates the decoded struct against the schema, but it is the file that must be valid. So also reject unknown
		// fields, which decoding would silently drop, and fill in the schema's defaults for fields that the file leaves out.
		strict := json.NewDecoder(bytes.NewReader(data))
		strict.DisallowUnknownFields()
		run := log.Runs[0]
		run.Language, run.Tool.Driver.Language = cmp.Or(run.Language, "en-US"), cmp.Or(run.Tool.Driver.Language, "en-US")
		if len(run.NewlineSequences) == 0 {
			run.NewlineSequences = []string{"\r\n", "\n"}
		}
		if err := errors.Join(strict.Decode(new(sarif.Report)), log.Validate()); err != nil {
			t.Fatal(err)
		}
		got, want := map[string]bool{}, map[string]bool{}
		for _, result := range run.Results {
			if result.Level == "error" {
				got[result.PartialFingerprints["kubesettle/v1"]] = true
			}
		}
		for _, fingerprint := range suite.Get("results.#.findings.#.fingerprint|@flatten").Array() {
			want[fingerprint.String()] = true
		}
		if !maps.Equal(got, want) {
			t.Errorf("the fingerprints are %v, want %v", got, want)
		}
	})
}

// markdownElements are the only elements that a Markdown report may contain. Any other, such as a link, an
// image or raw HTML, would mean that text from a Kubernetes object was not escaped.
var markdownElements = []string{
	"Document", "Heading", "Paragraph", "Text", "CodeSpan", "FencedCodeBlock", "Table", "TableHeader", "TableRow", "TableCell",
}

func TestMarkdown(t *testing.T) {
	eachSuite(t, ".md", func(t *testing.T, data []byte, _ gjson.Result) {
		found := map[string]int{}
		document := goldmark.New(goldmark.WithExtensions(extension.GFM)).Parser().Parse(text.NewReader(data))
		_ = ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
			if entering {
				found[node.Kind().String()]++
			}
			return ast.WalkContinue, nil
		})
		for element := range found {
			if !slices.Contains(markdownElements, element) {
				t.Errorf("it has a %s", element)
			}
		}
		if found["Table"] != 1 || found["Heading"] != 1+found["FencedCodeBlock"] {
			t.Errorf("want a title, a table, and a heading for each report; got %v", found)
		}
	})
}
