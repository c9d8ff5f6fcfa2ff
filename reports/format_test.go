package reports

import (
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/net/html"
)

// exampleSuite has one result of each sort: converged, diverged, inconclusive, with a refused workload, and listed in the baseline. It
// also has the same loop twice, from runs with different seeds.
func exampleSuite() *Suite {
	reseeded := recreateResult(2)
	reseeded.Seed = 8
	return &Suite{
		Results: []*Result{convergedResult(), recreateResult(2), reseeded, refusedResult(), fightResult(), stalledResult(), unmetResult()},
		Known:   []*Result{growthResult()},
	}
}

func render(t testing.TB, r report, format Format) string {
	t.Helper()
	var out strings.Builder
	must(t, write(r, &out, format))
	return out.String()
}

func TestFormatsArePinned(t *testing.T) {
	// Replace the page's script and style with placeholders, so that the golden file does not duplicate them.
	assets := strings.NewReplacer(pageScript, "/* report.js */", pageStyle, "/* report.css */")
	hash := regexp.MustCompile(`sha256-[^']+`)
	for format, extension := range map[Format]string{Text: "txt", ColorText: "ansi", JSON: "json", JUnit: "xml", SARIF: "sarif", Markdown: "md", HTML: "html"} {
		golden(t, "suite."+extension, hash.ReplaceAllString(assets.Replace(render(t, exampleSuite(), format)), "sha256-HASH"))
	}
	// The tests in parsers/ also read these golden files, with third-party parsers.
	for format, extension := range map[Format]string{JSON: "json", JUnit: "xml", SARIF: "sarif", Markdown: "md"} {
		golden(t, "hostile."+extension, render(t, filledSuite(hostileText), format))
	}
	golden(t, "result.json", render(t, growthResult(), JSON))
	golden(t, "result.md", render(t, growthResult(), Markdown))
	golden(t, "platforms.txt", render(t, &Suite{Results: []*Result{convergedResult(), refusedResult()}}, Text))
}

const hostileText = "</script><img src=x>]]>&amp;\x1b[2J\u009b\u202e\x00\uffff\r ``` | [a](b) {0} @team\n```\n# heading"

// fill sets every field of a value, recursively, with text in each string. The tests then cover a new field without being changed.
func fill(value reflect.Value, text string) {
	switch value.Kind() {
	case reflect.String:
		value.SetString(text)
	case reflect.Bool:
		value.SetBool(true)
	case reflect.Int, reflect.Int64:
		value.SetInt(3)
	case reflect.Uint64:
		value.SetUint(1<<64 - 1)
	case reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		fill(value.Elem(), text)
	case reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		fill(value.Index(0), text)
	case reflect.Struct:
		if value.Type() == reflect.TypeFor[time.Time]() {
			value.Set(reflect.ValueOf(time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)))
			return
		}
		for i := range value.NumField() {
			fill(value.Field(i), text)
		}
	}
}

func filledSuite(text string) *Suite {
	var diverged, inconclusive Result
	fill(reflect.ValueOf(&diverged).Elem(), text)
	fill(reflect.ValueOf(&inconclusive).Elem(), text)
	diverged.Verdict, inconclusive.Verdict, inconclusive.Findings = Diverged, Inconclusive, nil
	inconclusive.Optional = false
	return &Suite{Results: []*Result{&diverged, &inconclusive}}
}

func TestNoFormatLetsAnInvisibleCharacterThrough(t *testing.T) {
	colors := regexp.MustCompile("\x1b\\[[0-9;]+m")
	for format := range renderers {
		text := render(t, filledSuite(hostileText+"\xff"), format)
		if format == ColorText {
			text = colors.ReplaceAllString(text, "")
		}
		if at := strings.IndexFunc(text, func(r rune) bool { return r != '\n' && isInvisible(r) }); at >= 0 || !utf8.ValidString(text) {
			t.Errorf("%s lets through %.20q", format, text[max(at, 0):])
		}
	}
}

func TestJSONLosesNothing(t *testing.T) {
	for _, want := range []*Suite{filledSuite(hostileText + "\U000e0041"), exampleSuite()} {
		var got *Suite
		must(t, json.Unmarshal([]byte(render(t, want, JSON)), &got))
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	}
}

func TestJUnitCarriesTheTextReport(t *testing.T) {
	suite := filledSuite(hostileText)
	var got struct {
		Failures []string `xml:"testsuite>testcase>failure"`
		Errors   []string `xml:"testsuite>testcase>error"`
	}
	must(t, xml.Unmarshal([]byte(render(t, suite, JUnit)), &got))
	if diff := cmp.Diff([]string{suite.Results[0].String(), suite.Results[1].String()}, append(got.Failures, got.Errors...)); diff != "" {
		t.Error(diff)
	}
}

func TestSARIFPointsAtTheCandidatesLine(t *testing.T) {
	for file, want := range map[string]string{
		"a b/c.go": "a%20b/c.go", "/src/c.go": "file:///src/c.go", "C:/src/c.go": "file:///C:/src/c.go", "": "controllers/tablet_controller.go",
	} {
		result := recreateResult(1)
		if result.Findings[0].Site = (Site{File: file, Line: 71}); file == "" {
			result.Findings[0].Site = Site{}
		}
		var log struct {
			Runs []struct {
				Results []struct {
					Locations []struct {
						PhysicalLocation struct {
							ArtifactLocation struct{ URI string }
							Region           struct{ StartLine int }
						}
					}
				}
			}
		}
		must(t, json.Unmarshal([]byte(render(t, result, SARIF)), &log))
		if got := log.Runs[0].Results[0].Locations[0].PhysicalLocation; got.ArtifactLocation.URI != want || got.Region.StartLine != 71 {
			t.Errorf("%q: got %+v, want %s", file, got, want)
		}
	}
}

func TestObjectTextAddsNothingToThePage(t *testing.T) {
	outline := func(text string) (tags []string) {
		page, err := html.Parse(strings.NewReader(render(t, filledSuite(text), HTML)))
		must(t, err)
		for node := range page.Descendants() {
			if node.Type == html.ElementNode {
				tags = append(tags, fmt.Sprint(node.Data, len(node.Attr)))
			}
		}
		return tags
	}
	if diff := cmp.Diff(outline("harmless"), outline(`" onclick="x`+hostileText)); diff != "" {
		t.Error(diff)
	}
}

func TestMarkdownCode(t *testing.T) {
	for text, want := range map[string]string{"plain words": "plain words", "@team": "`@team`", "a`b": "``a`b``", "`a": "`` `a ``", "a\nb": "`a\\nb`"} {
		if got := codeSpan(text); got != want {
			t.Errorf("codeSpan(%q) = %q, want %q", text, got, want)
		}
	}
	if got, want := codeBlock("````"), "`````text\n````\n`````\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestMarkdownFitsAComment(t *testing.T) {
	var suite Suite
	for i := range 1000 {
		result := recreateResult(1)
		result.Name = fmt.Sprint("Test", i)
		suite.Results = append(suite.Results, result)
	}
	if text := render(t, &suite, Markdown); len(text) > 65536 || strings.Count(text, "did not fit") != 2 {
		t.Errorf("got %d bytes, ending %q", len(text), text[len(text)-100:])
	}
}

func TestAnEmptySuiteDoesNotPass(t *testing.T) {
	for format, want := range map[Format]string{
		Text: "INCONCLUSIVE", JSON: `"inconclusive"`, JUnit: `errors="1"`, SARIF: `"executionSuccessful": false`, Markdown: "inconclusive", HTML: "INCONCLUSIVE",
	} {
		if got := render(t, &Suite{}, format); !strings.Contains(got, want) {
			t.Errorf("%s lacks %s:\n%s", format, want, got)
		}
	}
}

func TestWriteErrors(t *testing.T) {
	file, err := os.Create(t.TempDir() + "/report")
	must(t, err)
	if format := TextFor(file); format != Text {
		t.Errorf("a file gets %s", format)
	}
	must(t, file.Close())
	if err := convergedResult().Write(file, Text); !errors.Is(err, os.ErrClosed) {
		t.Errorf("a closed file gave %v", err)
	}
	if err := convergedResult().WriteFile(file.Name(), "pdf"); err == nil || !strings.Contains(err.Error(), `"pdf": the formats are [color html json`) {
		t.Errorf("an unknown format gave %v", err)
	}
}

func TestChartFollowsGeneratedNamesButNotNeighbours(t *testing.T) {
	result := recreateResult(3)
	result.Timeline[0].Object.Name = "neighbour"
	if got := chartOf(result).Loops[0].Members; !cmp.Equal(got, []int{2, 3, 4, 5, 6, 7, 8, 9}) {
		t.Errorf("with a fixed name: %v", got)
	}
	for i := range result.Timeline {
		result.Timeline[i].Object.Name = fmt.Sprint("tablet-", i/3)
	}
	if got := chartOf(result); len(got.Loops[0].Members) != 9 || got.Seconds != (90*time.Second).Seconds() {
		t.Errorf("with generated names: %+v", got)
	}
}

func TestChartMarksEveryTurnAndOnlyItsWrites(t *testing.T) {
	result := recreateResult(3)
	result.Findings[0].Cycle = slices.Clone(result.Findings[0].Cycle)
	result.Timeline[1].Reason = "Pending"
	result.Timeline[6].Server = nil
	loop := chartOf(result).Loops[0]
	if !cmp.Equal(loop.Members, []int{1, 3, 4, 5, 6, 7, 8, 9}) || !cmp.Equal(loop.Starts, []int{1, 4, 7}) || len(loop.Stages) != 3 {
		t.Errorf("got %+v", loop)
	}
}

func TestChartPutsARepeatThatTheTimelineLacksLast(t *testing.T) {
	result := recreateResult(1)
	result.Findings[0].Cycle = []Write{{Verb: "patch"}, {Verb: "update"}}
	if got := chartOf(result.withWriteIDs()).Loops[0].Turn; !cmp.Equal(got, []int{4, 5}) || result.Findings[0].Cycle[0].ID != 0 {
		t.Errorf("the turn is %v, and the result has %+v", got, result.Findings[0].Cycle)
	}
}

func TestAWideMatrixStillFits(t *testing.T) {
	var suite Suite
	for i := range 14 {
		for _, result := range []*Result{convergedResult(), fightResult()} {
			result.Platform = []string{fmt.Sprint("platform-", i)}
			suite.Results = append(suite.Results, result)
		}
	}
	for format, want := range map[Format]string{Text: `platform-13 +converged +fight, futile\n`, Markdown: `\n\| Platform \| `, HTML: "overview compact"} {
		if got := render(t, &suite, format); !regexp.MustCompile(want).MatchString(got) {
			t.Errorf("%s lacks %q:\n%.2000s", format, want, got)
		}
	}
}

func BenchmarkTenThousandWrites(b *testing.B) {
	result := recreateResult(3334)
	for _, format := range []Format{Text, JSON, HTML} {
		b.Run(string(format), func(b *testing.B) {
			for b.Loop() {
				render(b, result, format)
			}
		})
	}
}

func TestOneReasonIsShownOnce(t *testing.T) {
	var suite Suite
	for i, reason := range []string{`pods "web-669cc6d9dc-" is forbidden`, `pods "web-7897bb7d87-" is forbidden`, "the run stalled"} {
		result := stalledResult()
		result.Platform, result.Reason = []string{fmt.Sprint("platform-", i)}, reason
		suite.Results = append(suite.Results, result)
	}
	if got := suite.String(); strings.Count(got, "\n--- ") != 2 || !strings.Contains(got, "platform-0, and likewise TestReady on platform-1\n") {
		t.Errorf("want a section for each of two reasons:\n%s", got)
	}
}
