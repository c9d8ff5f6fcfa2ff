package reports

import (
	"fmt"
	"slices"
	"strings"
)

// table lays out a suite for any format. Its first row is the header.
type table [][]tableCell

// tableCell is a label or, if Run is set, that run's outcome.
type tableCell struct {
	Text string
	Run  *run
}

// overview is the scenario-by-platform matrix, or a list of the runs where the
// matrix would be one row or column, mostly empty, or too wide by fits.
func overview(runs []run, fits func(table) bool) table {
	grid, filled := matrix(runs)
	scenarios, platforms := len(grid)-1, len(grid[0])-1
	if scenarios > 1 && platforms > 1 && 3*filled >= scenarios*platforms && fits(grid) {
		return grid
	}
	return runList(runs)
}

func matrix(runs []run) (grid table, filled int) {
	var scenarios, platforms []string
	cells := map[[2]string][]run{}
	for _, r := range runs {
		scenario, platform := r.scenario(), r.platform()
		scenarios, platforms = appendNew(scenarios, scenario), appendNew(platforms, platform)
		key := [2]string{scenario, platform}
		cells[key] = append(cells[key], r)
	}
	grid = table{labels(append([]string{"Scenario"}, platforms...)...)}
	for _, scenario := range scenarios {
		row := labels(scenario)
		for _, platform := range platforms {
			row = append(row, worstOf(cells[[2]string{scenario, platform}]))
		}
		grid = append(grid, row)
	}
	return grid, len(cells)
}

// worstOf sums up the seeds or shards that share a cell.
func worstOf(runs []run) tableCell {
	if len(runs) == 0 {
		return tableCell{Text: "-"}
	}
	worst := slices.MaxFunc(runs, byStanding)
	text := worst.outcome()
	if len(runs) > 1 {
		alike := slices.DeleteFunc(slices.Clone(runs), func(r run) bool { return r.standing() != worst.standing() })
		text += fmt.Sprintf(" (%d of %d)", len(alike), len(runs))
	}
	return tableCell{Text: text, Run: &worst}
}

// outcome is a run in a word or two.
func (r run) outcome() string {
	var types []string
	for _, f := range r.Findings {
		types = appendNew(types, string(f.Type))
	}
	switch standing := r.standing(); {
	case standing == standsRefused:
		return "refuses the workload"
	case standing == standsDiverged && len(types) > 0:
		return strings.Join(types, ", ")
	default:
		return join(" ", standing.String(), strings.Join(types, ", "))
	}
}

func runList(runs []run) table {
	list := table{labels("Scenario", "Platform", "Verdict", "Summary")}
	for _, r := range runs {
		summary := r.summary()
		if r.standing() == standsConverged {
			summary = r.watched()
		}
		list = append(list, []tableCell{{Text: r.scenario()}, {Text: r.platform()}, {Text: r.standing().String(), Run: &r}, {Text: summary}})
	}
	return list
}

func labels(texts ...string) []tableCell {
	cells := make([]tableCell, len(texts))
	for i, text := range texts {
		cells[i].Text = text
	}
	return cells
}

func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// maxColumns is as wide as a matrix can be on a web page.
const maxColumns = 20

func (t table) fitsPage() bool { return len(t[0]) <= maxColumns }
