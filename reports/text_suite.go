package reports

import "cmp"

// maxTextWidth is the widest that the matrix may be in a terminal or a CI log.
const maxTextWidth = 140

func (s *Suite) writeText(p *textPage) {
	runs := s.runs()
	p.line(p.cell(bannerStyle(s.Verdict()), banner(runs), 0), p.cell(bold, statusCounts(runs), 0))
	if len(runs) == 0 {
		return
	}
	p.line()
	p.table(overviewTable(runs, table.fitsTerminal))
	for _, section := range sections(runs) {
		p.line()
		p.line(p.cell(bold, "--- "+section.heading(), 0))
		section.writeText(p)
	}
}

func (p *textPage) table(t table) {
	widths := t.widths()
	for i, row := range t {
		cells := []string{""}
		for j, cell := range row {
			paint := plain
			if i == 0 {
				paint = bold
			} else if cell.Run != nil {
				paint = cmp.Or(verdictStyles[cell.Run.displayVerdict()], yellow)
			}
			cells = append(cells, p.cell(paint, cell.Text, widths[j]))
		}
		p.line(cells...)
	}
}

func (t table) widths() []int {
	widths := make([]int, len(t[0]))
	for _, row := range t {
		for j, cell := range row {
			widths[j] = max(widths[j], widthOf(cell.Text))
		}
	}
	return widths
}

func (t table) fitsTerminal() bool {
	total := 0
	for _, width := range t.widths() {
		total += width + 2
	}
	return total <= maxTextWidth
}
