package explain

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
	"github.com/kubesettle/kubesettle/internal/trace/redact"
	"github.com/kubesettle/kubesettle/reports"
)

const (
	// A changed string of up to maxWhole bytes is shown whole. Of a longer string, only the words that differ are shown.
	maxWhole = 48
	// A field's value is cut off after maxValue bytes, and an error message after maxMessage bytes.
	maxValue   = 120
	maxMessage = 600
	omitted    = "..."
)

var (
	bareWord = regexp.MustCompile(`^[A-Za-z/][A-Za-z0-9_./:@=-]*$|^\d{4}-\d\d-\d\dT[0-9:.]+Z$|^[0-9.]+[A-Za-z]+$`)
	keyword  = regexp.MustCompile(`^(?i:true|false|null|yes|no|on|off)$`)
)

// value renders a field's value as one line of YAML, with credentials hidden.
func (x *explainer) value(key trace.Key, path fieldpath.Path, value any) string {
	if value == nil {
		return ""
	}
	var text strings.Builder
	x.writeFlowYAML(&text, redact.Field(key.Kind, path, value))
	return truncate(text.String(), maxValue)
}

// change renders a field's old and new value, with credentials hidden. Of a long text or list it shows only what differs.
func (x *explainer) change(key trace.Key, c fieldpath.Change) reports.Change {
	change := reports.Change{Path: x.secrets.Scrub(c.Path.String())}
	old, wasText := redact.Field(key.Kind, c.Path, c.Old).(string)
	now, isText := redact.Field(key.Kind, c.Path, c.New).(string)
	if wasText && isText && old != now && max(len(old), len(now)) > maxWhole {
		oldSpans, newSpans := changedWords(old, now)
		change.Old, change.New = x.excerpt(old, oldSpans), x.excerpt(now, newSpans)
		return change
	}
	change.Old, change.New = x.value(key, c.Path, c.Old), x.value(key, c.Path, c.New)
	oldList, wasList := c.Old.([]any)
	newList, isList := c.New.([]any)
	if wasList && isList && max(len(change.Old), len(change.New)) > maxValue {
		oldList, newList = changedItems(oldList, newList)
		change.Old, change.New = x.value(key, c.Path, oldList), x.value(key, c.Path, newList)
	}
	return change
}

// excerpt renders the given spans of a text, with "..." in place of the rest.
func (x *explainer) excerpt(text string, spans []span) string {
	var shown strings.Builder
	end := 0
	for _, p := range spans {
		if shown.Len() > maxValue {
			break
		}
		if p.from > end {
			shown.WriteString(omitted)
		}
		end = min(p.to, p.from+maxValue)
		shown.WriteString(strings.ToValidUTF8(x.secrets.Excerpt(text, p.from, end), ""))
	}
	if end < len(text) {
		shown.WriteString(omitted)
	}
	return yamlScalar(truncate(shown.String(), maxValue))
}

// writeFlowYAML writes a value in YAML's one-line flow style, such as {name: web, ports: [80]}. It stops soon after maxValue bytes.
func (x *explainer) writeFlowYAML(text *strings.Builder, value any) {
	if text.Len() > maxValue {
		return
	}
	switch v := value.(type) {
	case nil:
		text.WriteString("null")
	case string:
		// Show only the first line: it identifies the text, and later lines may hold a password.
		first, _, _ := strings.Cut(strings.TrimSpace(v), "\n")
		if end := strings.Index(v, first) + len(first); len(v) > maxWhole {
			text.WriteString(x.excerpt(v, []span{{0, end}}))
		} else {
			text.WriteString(yamlScalar(x.secrets.Scrub(v)))
		}
	case []any:
		text.WriteString("[")
		for i, item := range v[:min(len(v), maxValue)] {
			text.WriteString(comma(i))
			x.writeFlowYAML(text, item)
		}
		text.WriteString("]")
	case map[string]any:
		text.WriteString("{")
		for i, name := range slices.SortedFunc(maps.Keys(v), nameFirst) {
			if text.Len() > maxValue {
				break
			}
			text.WriteString(comma(i) + yamlScalar(x.secrets.Scrub(name)) + ": ")
			x.writeFlowYAML(text, v[name])
		}
		text.WriteString("}")
	default:
		text.WriteString(x.secrets.Scrub(fmt.Sprint(v)))
	}
}

// nameFirst sorts the keys "name" and "type" first, so that a container or a condition can still be identified when its text is cut
// off.
func nameFirst(a, b string) int {
	identifies := func(field string) bool { return field == "name" || field == "type" }
	switch {
	case identifies(a) && !identifies(b):
		return -1
	case identifies(b) && !identifies(a):
		return 1
	}
	return strings.Compare(a, b)
}

func comma(i int) string {
	if i == 0 {
		return ""
	}
	return ", "
}

func yamlScalar(s string) string {
	if s == redact.Mark || s == omitted || bareWord.MatchString(s) && !keyword.MatchString(s) {
		return s
	}
	return strconv.Quote(s)
}

// message shortens an error to one line for a report, and hides credentials in it.
func (x *explainer) message(s string) string {
	return truncate(strings.Join(strings.Fields(x.secrets.Excerpt(s, 0, min(len(s), 16*maxMessage))), " "), maxMessage)
}

func truncate(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit], "") + omitted
}
