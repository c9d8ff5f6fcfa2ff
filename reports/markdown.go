package reports

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
)

// GitHub refuses a comment of more than 65,536 characters.
const (
	maxMarkdownBytes      = 60_000
	maxMarkdownTableBytes = maxMarkdownBytes / 2
)

var markdownIcons = map[runStatus]string{
	statusConverged: "✅", statusRefusedOptional: "🚫", statusKnown: "☑️", statusRefused: "🚫", statusInconclusive: "⚠️", statusDiverged: "❌",
}

// renderMarkdown renders a report as Markdown. It puts all text that comes from the cluster in code spans and code blocks, since anywhere
// else that text could turn into markup, links or @mentions.
func renderMarkdown(r report) ([]byte, error) {
	var out bytes.Buffer
	runs := r.runs()
	fmt.Fprintf(&out, "## %s: %s\n\n", toolName, strings.ToLower(banner(runs)))
	if _, single := r.(*Result); single && len(runs) == 1 {
		fmt.Fprintf(&out, "%s %s\n\n%s", markdownIcons[runs[0].status()], codeSpan(runs[0].Title), codeBlock(runs[0].String()))
		return out.Bytes(), nil
	}
	fmt.Fprintf(&out, "%s.\n", statusCounts(runs))
	if len(runs) > 0 {
		markdownTable(&out, overviewTable(runs, table.fitsPage))
	}
	all := sections(runs)
	for i, section := range all {
		text := fmt.Sprintf("\n### %s %s\n\n%s", markdownIcons[section.status()], codeSpan(section.heading()), codeBlock(section.String()))
		if out.Len()+len(text) > maxMarkdownBytes {
			markdownOmission(&out, pluralize(len(all)-i, "more report", "more reports"))
			break
		}
		out.WriteString(text)
	}
	return out.Bytes(), nil
}

func markdownTable(out *bytes.Buffer, t table) {
	out.WriteByte('\n')
	for i, row := range t {
		if out.Len() > maxMarkdownTableBytes {
			markdownOmission(out, pluralize(len(t)-i, "more row", "more rows"))
			return
		}
		var cells []string
		for _, cell := range row {
			text := strings.ReplaceAll(codeSpan(cell.Text), "|", `\|`)
			if cell.Run != nil {
				text = markdownIcons[cell.Run.status()] + " " + text
			}
			cells = append(cells, text)
		}
		fmt.Fprintf(out, "| %s |\n", strings.Join(cells, " | "))
		if i == 0 {
			fmt.Fprintf(out, "| %s |\n", strings.Join(slices.Repeat([]string{"---"}, len(row)), " | "))
		}
	}
}

func markdownOmission(out *bytes.Buffer, what string) {
	fmt.Fprintf(out, "\n%s did not fit. The other formats are complete.\n", what)
}

// codeSpan puts text in a Markdown code span, unless it is only plain words.
func codeSpan(text string) string {
	if strings.Trim(strings.ToLower(text), "abcdefghijklmnopqrstuvwxyz0123456789 ,-") == "" {
		return text
	}
	text = printable(text)
	ticks := fence(text, 1)
	if strings.Trim(text, "` ") != text {
		text = " " + text + " "
	}
	return ticks + text + ticks
}

func codeBlock(text string) string {
	ticks := fence(text, 3)
	return ticks + "text\n" + text + "\n" + ticks + "\n"
}

// fence returns a run of backticks that is longer than any in text, so that text cannot end its code span or block.
func fence(text string, atLeast int) string {
	for _, ticks := range strings.FieldsFunc(text, func(r rune) bool { return r != '`' }) {
		atLeast = max(atLeast, len(ticks)+1)
	}
	return strings.Repeat("`", atLeast)
}
