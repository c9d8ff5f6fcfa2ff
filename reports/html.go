package reports

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"slices"
	"strings"
)

var (
	//go:embed page/report.html
	pageTemplate string
	//go:embed page/report.css
	pageStyle string
	//go:embed page/report.js
	pageScript string
)

// htmlPage is all that the template shows. Everything but the charts is readable without JavaScript.
type htmlPage struct {
	Banner, StatusCounts string
	Verdict              Verdict
	// Matrix is a table with a verdict for each scenario on each platform, and may be empty. Compact is set if the table is wide: the page
	// then slants its headings, and shows ticks in place of words.
	Matrix  table
	Compact bool
	// Runs is sorted with the worst outcome first.
	Runs []htmlRun

	Style      template.CSS
	Script     template.JS
	ScriptHash string
}

type htmlRun struct {
	Number               int
	Title, Status, Setup string
	Summary              string
	Open                 bool
	// Panels has a section of the page for each finding, and then for each warning. A run with no finding starts with a section
	// about the whole run.
	Panels []htmlPanel
	Chart  chart
}

type htmlPanel struct {
	Badge, Headline, Repetition, Meaning, Footer string
	FactsBefore, FactsAfter                      facts
	Cycle                                        []cycleEntry
}

func renderHTML(r report) ([]byte, error) {
	runs := r.runs()
	hash := sha256.Sum256([]byte(pageScript))
	page := htmlPage{
		Banner: banner(runs), StatusCounts: statusCounts(runs), Verdict: verdictOf(runs),
		Style: template.CSS(pageStyle), Script: template.JS(pageScript), ScriptHash: base64.StdEncoding.EncodeToString(hash[:]),
	}
	page.Matrix = matrix(runs)
	page.Compact = page.Matrix != nil && !page.Matrix.fitsPage()
	slices.SortStableFunc(runs, func(a, b run) int { return byStatus(b, a) })
	for _, run := range runs {
		page.Runs = append(page.Runs, htmlRunOf(run))
	}
	if len(runs) > 0 {
		page.Runs[0].Open = true
	}
	layout, err := template.New("page").Funcs(template.FuncMap{
		"text":  printable,
		"lines": func(text string) string { return strings.Join(printableLines(text), "\n") },
		"standing": func(r *run) string {
			if r.displayVerdict() == warning {
				return string(warning)
			}
			return r.status().String()
		},
		"effect": func(c ServerChange) string { return changeClasses[c.Change.String()[0]] },
	}).Parse(pageTemplate)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	err = layout.Execute(&out, page)
	return out.Bytes(), err
}

var changeClasses = map[byte]string{'+': "added", '-': "removed", '~': "changed"}

func htmlRunOf(r run) htmlRun {
	r.Result = r.withWriteIDs()
	out := htmlRun{
		Number: r.Number, Title: r.Title, Status: r.status().String(), Summary: r.summary(), Chart: chartOf(r.Result),
		Setup: joinNonEmpty(" · ", r.Title, r.Backend, fmt.Sprintf("seed %d", r.Seed), r.startTimeText()),
	}
	for _, f := range r.Findings {
		out.Panels = append(out.Panels, r.panel(out.Status, &f))
	}
	if len(out.Panels) == 0 {
		out.Panels = []htmlPanel{{Badge: out.Status, Headline: r.summary()}}
	}
	last := &out.Panels[len(out.Panels)-1]
	last.FactsAfter = append(last.FactsAfter, r.closingFacts()...)
	if r.unfinished() && len(r.Findings) > 0 {
		out.Panels[0].Headline += "; the run did not finish"
	}
	for _, f := range r.Warnings {
		out.Panels = append(out.Panels, r.panel(string(warning), &f))
	}
	return out
}

func (r run) panel(badge string, f *Finding) htmlPanel {
	// Move the facts labelled "Also", which list the loop's consequences, to the end. The cause and the fix matter more.
	after := f.factsAfterCycle()
	slices.SortStableFunc(after, func(a, b fact) int { return boolToInt(a.Label == "Also") - boolToInt(b.Label == "Also") })
	return htmlPanel{
		Badge: badge, Headline: f.title(), Repetition: r.repetitionText(f), Meaning: f.Type.wording().meaning,
		FactsBefore: f.factsBeforeCycle(), Cycle: f.cycleEntries(), Footer: f.cycleFooter(), FactsAfter: after,
	}
}
