package reports

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// table is an overview of a suite's runs, which each format draws in its own way. Its first row is the header.
type table [][]tableCell

// tableCell is a cell of a table. Run is set if Text is a run's outcome, and nil if Text is a label.
type tableCell struct {
	Text string
	Run  *run
}

// overviewTable returns a table of scenarios by platforms. If that table does not fit, it tries the table with rows and columns swapped.
// It falls back to a plain list of the runs if that does not fit either, or if there is only one scenario.
func overviewTable(runs []run, fits func(table) bool) table {
	if grid := matrix(runs); len(grid) > 2 {
		for _, t := range []table{grid, grid.transposed()} {
			if fits(t) {
				return t
			}
		}
	}
	return runList(runs)
}

func (t table) transposed() table {
	turned := make(table, len(t[0]))
	for _, row := range t {
		for j, cell := range row {
			turned[j] = append(turned[j], cell)
		}
	}
	turned[0][0].Text = "Platform"
	return turned
}

// matrix returns a table with a row for each scenario and a column for each platform. It returns nil if there is only one platform, or
// if fewer than a third of the cells would have a run.
func matrix(runs []run) table {
	var scenarios, platforms []string
	cells := map[[2]string][]run{}
	for _, r := range runs {
		scenario, platform := r.scenario(), r.platform()
		scenarios, platforms = appendUnique(scenarios, scenario), appendUnique(platforms, platform)
		key := [2]string{scenario, platform}
		cells[key] = append(cells[key], r)
	}
	if len(platforms) < 2 || 3*len(cells) < len(scenarios)*len(platforms) {
		return nil
	}
	grid := table{labelCells(append([]string{"Scenario"}, platforms...)...)}
	for _, scenario := range scenarios {
		row := labelCells(scenario)
		for _, platform := range platforms {
			row = append(row, worstRunCell(cells[[2]string{scenario, platform}]))
		}
		grid = append(grid, row)
	}
	return grid
}

// worstRunCell returns the matrix cell for one scenario on one platform. Of several runs, such as with different seeds, it shows
// the worst.
func worstRunCell(runs []run) tableCell {
	if len(runs) == 0 {
		return tableCell{Text: "-"}
	}
	worst := slices.MaxFunc(runs, func(a, b run) int { return cmp.Or(byStatus(a, b), len(a.Warnings)-len(b.Warnings)) })
	text := worst.outcome()
	if worst.unfinished() {
		text += ", unfinished"
	}
	if len(runs) > 1 {
		alike := slices.DeleteFunc(slices.Clone(runs), func(r run) bool { return r.status() != worst.status() })
		text += fmt.Sprintf(" (%d of %d)", len(alike), len(runs))
	}
	if !worst.fails() {
		text = joinNonEmpty(", ", text, worst.warningCount())
	}
	return tableCell{Text: text, Run: &worst}
}

// outcome says in a word or two how a run ended.
func (r run) outcome() string {
	var types []string
	for _, f := range r.Findings {
		types = appendUnique(types, string(f.Type))
	}
	switch status := r.status(); {
	case status == statusRefused || status == statusRefusedOptional:
		return "refuses the workload"
	case status == statusDiverged && len(types) > 0:
		return strings.Join(types, ", ")
	default:
		return joinNonEmpty(" ", status.String(), strings.Join(types, ", "))
	}
}

func runList(runs []run) table {
	list := table{labelCells("Scenario", "Platform", "Verdict", "Summary")}
	for _, r := range runs {
		summary := r.summary()
		if r.status() == statusConverged {
			summary = joinNonEmpty("; ", r.coverageText(), r.warningCount())
			if r.Unseen {
				summary = joinNonEmpty("; ", "the candidates see nothing of it, so it was only settled", r.warningCount())
			}
		}
		list = append(list, []tableCell{{Text: r.scenario()}, {Text: r.platform()}, {Text: r.status().String(), Run: &r}, {Text: summary}})
	}
	return list
}

func labelCells(texts ...string) []tableCell {
	cells := make([]tableCell, len(texts))
	for i, text := range texts {
		cells[i].Text = text
	}
	return cells
}

func appendUnique(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// maxColumns is how many columns of the matrix fit across a web page.
const maxColumns = 8

func (t table) fitsPage() bool { return len(t[0]) <= maxColumns }
