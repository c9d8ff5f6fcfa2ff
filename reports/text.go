package reports

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// String gives the text report, without colour or a final newline.
func (r *Result) String() string {
	if r == nil {
		return "no result"
	}
	return strings.TrimSuffix(string(renderText(r, false)), "\n")
}

func renderText(r report, color bool) []byte {
	page := textPage{color: color}
	r.writeText(&page)
	return page.Bytes()
}

// style is the parameter of an ANSI "select graphic rendition" sequence.
type style string

const (
	plain  style = ""
	bold   style = "1"
	faint  style = "2"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
	cyan   style = "36"
)

var (
	verdictStyles = map[Verdict]style{Converged: green, Diverged: red, Inconclusive: yellow}
	changeStyles  = map[byte]style{'+': green, '-': red, '~': yellow}
)

// textPage collects a text report.
type textPage struct {
	bytes.Buffer
	color bool
}

// cell escapes text for a terminal, colours it, and pads it to width.
func (p *textPage) cell(s style, text string, width int) string {
	padding := strings.Repeat(" ", max(0, width-widthOf(text)))
	if text = printable(text); p.color && s != plain && text != "" {
		text = "\x1b[" + string(s) + "m" + text + "\x1b[0m"
	}
	return text + padding
}

func widthOf(text string) int { return utf8.RuneCountInString(printable(text)) }

// line writes cells two spaces apart. An empty first cell indents the line.
func (p *textPage) line(cells ...string) {
	p.WriteString(strings.TrimRight(strings.Join(cells, "  "), " "))
	p.WriteByte('\n')
}

func (p *textPage) heading(verdict Verdict, text string) {
	word := strings.ToUpper(cmp.Or(string(verdict), "no verdict"))
	p.line(p.cell(bannerStyle(verdict), word, 0), p.cell(bold, text, 0))
}

func bannerStyle(verdict Verdict) style { return bold + ";" + cmp.Or(verdictStyles[verdict], yellow) }

func (r *Result) writeText(p *textPage) {
	if len(r.Findings) == 0 {
		p.heading(r.Verdict, r.summary())
		p.facts(r.closingFacts())
	}
	p.findings(r, r.Verdict, r.Findings, r.closingFacts())
	if len(r.Warnings) > 0 {
		p.line()
		p.warnings(r)
	}
}

// warning is printed in place of a verdict, above a finding that does not fail the run.
const warning Verdict = "warning"

func (p *textPage) warnings(r *Result) { p.findings(r, warning, r.Warnings, nil) }

func (p *textPage) findings(r *Result, verdict Verdict, findings []Finding, closing facts) {
	for i := range findings {
		f := &findings[i]
		headline, advice := r.headline(f), f.factsAfterCycle()
		if len(findings) > 1 {
			headline = fmt.Sprintf("%d of %d: %s", i+1, len(findings), headline)
		}
		if i == len(findings)-1 {
			advice = append(advice, closing...)
		}
		if i > 0 {
			p.line()
		}
		if i == 0 && verdict != warning && r.unfinished() {
			headline += "; the run did not finish"
		}
		p.heading(verdict, headline)
		p.facts(f.factsBeforeCycle())
		p.cycle(f)
		p.facts(advice)
	}
}

func (p *textPage) facts(list facts) {
	if len(list) == 0 {
		return
	}
	p.line()
	width := 0
	for _, fact := range list {
		width = max(width, len(fact.Label))
	}
	for _, fact := range list {
		label := fact.Label
		for _, value := range fact.Values {
			for _, line := range printableLines(value) {
				p.line("", p.cell(bold, label, width), line)
				label = ""
			}
		}
	}
}

func (p *textPage) cycle(f *Finding) {
	steps := f.cycleEntries()
	if len(steps) == 0 {
		return
	}
	var labels, writers, actions int
	for _, s := range steps {
		labels, writers, actions = max(labels, len(s.Label)), max(writers, widthOf(s.Writer)), max(actions, widthOf(s.Action))
	}
	p.line()
	for _, s := range steps {
		if s.Label == "" {
			p.line("", p.cell(faint, s.Description, 0))
			continue
		}
		p.line("", p.cell(bold, s.Label, labels), p.cell(cyan, s.Writer, writers), p.cell(bold, s.Action, actions), printable(s.Description))
		p.changes(s, labels)
	}
	if ending := f.cycleFooter(); ending != "" {
		p.line("", p.cell(faint, ending, 0))
	}
}

func (p *textPage) changes(s cycleEntry, labelWidth int) {
	indent := strings.Repeat(" ", labelWidth+4)
	stages := 0
	for _, change := range s.Changes {
		stages = max(stages, widthOf(change.By))
	}
	for _, change := range s.Changes {
		text := change.Change.String()
		cells := []string{indent, p.cell(changeStyles[text[0]], text, 0)}
		if change.By != "" {
			cells = slices.Insert(cells, 1, p.cell(cyan, change.By, stages))
		}
		p.line(cells...)
	}
	if s.More != "" {
		p.line(indent, p.cell(faint, s.More, 0))
	}
}
