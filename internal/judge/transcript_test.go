package judge_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesettle/kubesettle/internal/judge"
	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// transcript is a trace written as readable text, with the verdict that the judge should
// reach. testdata/README.md has the format.
type transcript struct {
	name  string
	lines []string
	want  []string
}

func transcripts(t *testing.T) (all []transcript) {
	t.Helper()
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatalf("no transcripts: %v", err)
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for line := range strings.Lines(string(text)) {
			switch line = strings.TrimSpace(line); {
			case line == "" || line[0] == '#':
			case strings.HasPrefix(line, "== "):
				all = append(all, transcript{name: line[3:]})
			case strings.HasPrefix(line, "want "):
				all[len(all)-1].want = append(all[len(all)-1].want, line[5:])
			default:
				all[len(all)-1].lines = append(all[len(all)-1].lines, line)
			}
		}
	}
	return all
}

// player turns a transcript's lines into trace events.
type player struct {
	t      *testing.T
	sink   trace.Sink
	random *rand.Rand
	// late returns an extra delay between a watch event and the write that it causes.
	late func() time.Duration

	now            time.Time
	objects        map[trace.Key]*unstructured.Unstructured
	revision, last uint64
	origin         trace.Origin
	passes         int
}

func play(t *testing.T, lines []string, sink trace.Sink, late func() time.Duration) {
	t.Helper()
	p := &player{
		t: t, sink: sink, late: late, random: rand.New(rand.NewPCG(1, 2)), revision: 1_000_000,
		now: time.Date(2026, time.March, 1, 0, 0, 0, 0, time.UTC), objects: map[trace.Key]*unstructured.Unstructured{},
	}
	sink(trace.Mark{Time: p.now, Period: trace.Settling})
	p.do("0s scenario - create App/web")
	for i := 0; i < len(lines); i++ {
		times, isLoop := strings.CutPrefix(lines[i], "repeat ")
		if !isLoop {
			p.do(p.fill(lines[i], 0))
			continue
		}
		first := i + 1
		for lines[i] != "end" {
			i++
		}
		for turn := range p.number(times) {
			for _, line := range lines[first:i] {
				p.do(p.fill(line, turn+1))
			}
		}
	}
	sink(trace.Mark{Time: p.now, Period: trace.Settled})
	sink(trace.Mark{Time: p.now, Period: trace.Finished})
}

func (p *player) number(text string) int {
	n, err := strconv.Atoi(text)
	if err != nil {
		p.t.Fatal(err)
	}
	return n
}

var placeholder = regexp.MustCompile(`<(i|left|now|salt|dice|version)(?:([%+-])(\d+))?>`)

func (p *player) fill(line string, turn int) string {
	return placeholder.ReplaceAllStringFunc(line, func(text string) string {
		match := placeholder.FindStringSubmatch(text)
		n := turn
		switch match[1] {
		case "left":
			n = 1_000_000 - turn
		case "now":
			return text
		case "salt":
			return strings.Map(func(rune) rune { return 'g' + p.random.Int32N(20) }, "12345678")
		case "dice":
			n = p.random.IntN(1000)
		case "version":
			n = int(p.last)
		}
		switch match[2] {
		case "%":
			n %= p.number(match[3])
		case "+", "-":
			n += p.number(match[2] + match[3])
		}
		return strconv.Itoa(n)
	})
}

func (p *player) do(line string) {
	words := strings.Fields(line)
	switch words[0] {
	case "period":
		p.sink(trace.Mark{Time: p.now, Period: trace.Period(words[1]), Round: p.number(words[2])})
		return
	case "deadline":
		p.sink(trace.Deadline{Time: p.now, Limit: trace.Limit(words[1]), Final: true})
		return
	case "touch":
		p.revision++
		p.last = p.revision
		p.sink(trace.Touch{Key: keyOf(words[1]), Revision: p.revision})
		return
	}
	wait, err := time.ParseDuration(words[0])
	if err != nil {
		p.t.Fatalf("%s: %v", line, err)
	}
	if p.now = p.now.Add(wait); len(words) == 1 {
		return
	}
	p.wake(words[1], words[2])
	switch words[3] {
	case "rests":
		p.sink(trace.Pass{Origin: p.origin, End: p.now})
	case "fails", "panics":
		p.sink(trace.Pass{Origin: p.origin, End: p.now, Failure: &trace.Failure{Message: strings.Join(words[4:], " "), Panicked: words[3] == "panics"}})
	case "logs", "handles", "advises", "dials":
		how := words[3]
		failure := trace.Failure{Message: strings.Join(words[4:], " "), Handled: how == "handles" || how == "advises", Advisory: how == "advises", Outside: how == "dials"}
		p.sink(trace.LoggedError{Origin: p.origin, Time: p.now, Failure: failure})
	case "denied":
		p.sink(trace.Denial{Origin: p.origin, Time: p.now, User: words[1], Verb: words[4], Resource: words[5]})
	default:
		p.write(trace.Verb(words[3]), keyOf(words[4]), words[5:])
	}
}

func (p *player) wake(actor, wake string) {
	if wake == "same" {
		return
	}
	role := map[string]trace.Role{"scenario": trace.Scenario, "kubernetes": trace.Stock, "platform": trace.Platform}[actor]
	p.origin = trace.Origin{Actor: trace.Actor{Role: role, Name: actor}, Wake: trace.Wake{Trigger: trace.Trigger(wake)}}
	if role == "" {
		p.origin.Actor.Role = trace.Candidate
	}
	if role == "" && actor != "binary" {
		p.passes++
		p.origin.Pass, p.origin.Subject, p.origin.Wake.Requeued = p.passes, "shop/web", wake == "timer"
	}
	if wake == "event" {
		p.now, p.origin.Wake.Revision = p.now.Add(p.late()), p.last
	}
}

func keyOf(text string) trace.Key {
	kind, name, _ := strings.Cut(text, "/")
	group, builtIn := map[string]string{"Pod": "", "Event": "", "Lease": "coordination.k8s.io", "Job": "batch", "CronJob": "batch"}[kind]
	if !builtIn {
		group = "example.com"
	}
	return trace.Key{Kind: schema.GroupKind{Group: group, Kind: kind}, Namespace: "shop", Name: name}
}

func (p *player) write(verb trace.Verb, key trace.Key, settings []string) {
	p.revision++
	p.last = p.revision
	w := &trace.Write{Origin: p.origin, Time: p.now, Verb: verb, Key: key, Revision: p.revision}
	if verb == trace.Update && len(settings) > 0 && slicesx.All(settings, func(setting string) bool { return strings.HasPrefix(setting, "status/") }) {
		w.Subresource = "status"
	}
	object := p.objects[key]
	switch {
	case verb == trace.Delete && object == nil:
		return
	case object == nil:
		object = &unstructured.Unstructured{}
		object.SetGroupVersionKind(key.Kind.WithVersion("v1"))
		object.SetNamespace(key.Namespace)
		object.SetName(key.Name)
		object.SetUID(types.UID(fmt.Sprint(p.revision)))
	default:
		w.Before, object = object, object.DeepCopy()
	}
	for _, setting := range settings {
		expiry := time.Date(2026, time.June, 1, 0, 0, 0, 0, time.UTC)
		setting = strings.ReplaceAll(setting, "<until>", strconv.FormatInt(expiry.Sub(p.now).Milliseconds(), 10))
		path, text, _ := strings.Cut(strings.ReplaceAll(setting, "<now>", p.now.Format(time.RFC3339Nano)), "=")
		fields := strings.Split(path, "/")
		var value any = text
		var whole int64
		if json.Unmarshal([]byte(text), &whole) == nil {
			value = whole
		} else if strings.HasPrefix(text, "[") && json.Unmarshal([]byte(text), &value) != nil {
			p.t.Fatalf("%s is no list", text)
		}
		if owner := p.objects[keyOf(text)]; path == "owner" {
			object.SetOwnerReferences([]metav1.OwnerReference{{Kind: owner.GetKind(), Name: owner.GetName(), UID: owner.GetUID()}})
		} else if text == "" {
			unstructured.RemoveNestedField(object.Object, fields...)
		} else if err := unstructured.SetNestedField(object.Object, value, fields...); err != nil {
			p.t.Fatal(err)
		}
	}
	if p.objects[key] = object; verb == trace.Delete {
		delete(p.objects, key)
	} else {
		w.Asked, w.After = object, object
	}
	p.sink(w)
}

// smallLimits lowers the number of changes that proves a loop, so that a test needs fewer repeated writes.
var smallLimits = judge.Config{ChangesPerObject: 100}

func summary(outcome *judge.Outcome) (lines []string) {
	for _, f := range outcome.Findings {
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s %s/%s %s", f.Type, f.Key.Kind.Kind, f.Key.Name, strings.Join(f.Paths, " "))))
	}
	if outcome.Doubt != nil {
		lines = append(lines, "inconclusive "+string(outcome.Doubt.Grounds))
	}
	if lines == nil {
		return []string{"converged"}
	}
	return lines
}

func onTime() time.Duration { return 0 }

func verdictOf(t *testing.T, lines []string, late func() time.Duration) string {
	t.Helper()
	j := judge.New(smallLimits)
	play(t, lines, j.Observe, late)
	return strings.Join(summary(j.Outcome()), "\n")
}

func TestTranscripts(t *testing.T) {
	for _, tr := range transcripts(t) {
		t.Run(tr.name, func(t *testing.T) {
			if got, want := verdictOf(t, tr.lines, onTime), strings.Join(tr.want, "\n"); got != want {
				t.Errorf("got\n%s\nwant\n%s", got, want)
			}
		})
	}
}
