package scenarios_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var quotedReport = regexp.MustCompile("(?s)<!-- (\\w+\\.golden) -->\n```text\n.*?```")

func TestTheDocsQuoteTheGoldenReports(t *testing.T) {
	const page = "../docs/verdicts.md"
	text, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	goldens, err := filepath.Glob("testdata/*.golden")
	if quoted := len(quotedReport.FindAll(text, -1)); err != nil || quoted != len(goldens) {
		t.Fatalf("%s quotes %d of %d reports (%v)", page, quoted, len(goldens), err)
	}
	checkGolden(t, page, quotedReport.ReplaceAllStringFunc(string(text), func(quote string) string {
		name := quotedReport.FindStringSubmatch(quote)[1]
		report, err := os.ReadFile(filepath.Join("testdata", name))
		if err != nil {
			t.Fatal(err)
		}
		return "<!-- " + name + " -->\n```text\n" + strings.TrimRight(string(report), "\n") + "\n```"
	}))
}
