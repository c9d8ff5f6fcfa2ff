package reports

import (
	"strings"
	"testing"
	"time"
)

func TestTextReport(t *testing.T) {
	for name, result := range map[string]*Result{
		"recreate": recreateResult(25), "fight": fightResult(), "growth": growthResult(), "unmet": unmetResult(),
		"converged": convergedResult(), "refused": refusedResult(), "stalled": stalledResult(), "sprawling": oversizedResult(),
	} {
		text := result.String()
		golden(t, name+".txt", text+"\n")
		if lines := strings.Count(text, "\n") + 1; lines >= 40 {
			t.Errorf("%s takes %d lines", name, lines)
		}
	}
}

func TestDuration(t *testing.T) {
	for d, want := range map[time.Duration]string{
		0: "0s", 30: "30ns", 1234567: "1ms", 1260 * time.Millisecond: "1.3s", 10 * time.Minute: "10m",
		750 * time.Second: "12m30s", 3 * time.Hour: "3h", 70 * time.Minute: "1h10m", time.Hour + 5*time.Second: "1h5s",
	} {
		if got := formatDuration(d); got != want {
			t.Errorf("duration(%v) = %q, want %q", d, got, want)
		}
	}
}

func TestPrintable(t *testing.T) {
	for text, want := range map[string]string{
		"naïve 日本語 🙂 \\n":    "naïve 日本語 🙂 \\n",
		"\x1b[2J\r\n\x00":    `\x1b[2J\r\n\x00`,
		"\u009b\u202e\u2028": `\u009b\u202e\u2028`,
		"\xff\uffff":         `\xff\uffff`,
	} {
		if got := printable(text); got != want {
			t.Errorf("printable(%q) = %q, want %q", text, got, want)
		}
	}
}
