package judge

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/reports"
)

// An operator that keeps creating Events less than floodGap apart is reported for flooding the cluster. Events expire after an hour, so at
// one every five seconds the cluster holds 720 Events about a single object.
const floodGap = 5 * time.Second

func isEvent(kind schema.GroupKind) bool {
	return kind.Kind == "Event" && (kind.Group == "" || kind.Group == "events.k8s.io")
}

type floodKey struct {
	writer writer
	site   trace.Site
	// involvedObject is the object that the Events refer to. It is set only if kubesettle cannot tell which object was being reconciled, and
	// then each object's Events are counted separately.
	involvedObject string
}

// eventFlood counts the Event objects that one line of code creates in quick succession.
type eventFlood struct {
	siblingSet
	first, last *Entry
	count       int
}

func (j *Judge) observeEvent(e *Entry) {
	if !e.Created() || !e.by(trace.Candidate) || e.Period == trace.Disturbed || e.Period == trace.Forcing {
		return
	}
	key := floodKey{writer: e.writer(), site: e.Site}
	if e.Subject == "" {
		key.involvedObject = involvedObjectOf(e)
	}
	f := j.eventFloods[key]
	if f == nil {
		f = new(eventFlood)
		j.eventFloods[key] = f
	}
	switch {
	case f.last != nil && sameReconcile(f.last, e):
		return
	case f.last != nil && e.Wake.Held > maxHarnessDelay && f.count < minTurns:
		f.count = 0
	case f.last == nil || e.Wake.Held <= maxHarnessDelay && e.Time.Sub(f.last.Time)-e.Wake.Held >= floodGap && f.last.Period == e.Period:
		f.count = 0
	}
	if f.count == 0 {
		f.first, f.siblingSet = e, siblingSet{siblingKey: siblingKey{kind: e.Key.Kind, namespace: e.Key.Namespace}, namePrefix: e.Key.Name}
	}
	f.addName(e.Key.Name)
	f.last, f.count = e, f.count+1
}

// involvedObjectOf identifies the object that an Event refers to. Event recorders name an Event after that object plus a timestamp, so
// it is enough to drop the timestamp.
func involvedObjectOf(e *Entry) string {
	return e.Key.Namespace + "/" + variableText.ReplaceAllString(e.Key.Name, "")
}

// judgeFloods reports a Growth finding for each line of code that has created Events quickly for a long time, and still does. It skips
// Events that come from a loop which is already reported.
func (j *Judge) judgeFloods(now time.Time) {
	floods := slices.SortedFunc(maps.Values(j.eventFloods), func(a, b *eventFlood) int { return cmp.Compare(a.first.sequence, b.first.sequence) })
	for _, f := range floods {
		lasted := f.last.Time.Sub(f.first.Time)
		active := now.Sub(f.last.Time) <= maxSilence*(f.last.Wake.Held+floodGap)
		if f.count < j.config.Turns || lasted < j.config.Lasting || !active || j.isInReportedLoop(f.last.Origin) {
			continue
		}
		finding := &Finding{
			Type: reports.Growth, Key: f.pattern(), Step: j.mark.Step, Origin: f.last.Origin, Period: trace.Waiting,
			Writes: []*Entry{f.last}, Cycle: []*Entry{f.last}, Turns: f.count, Duration: lasted,
		}
		if !j.allows(finding) {
			j.addFinding(&j.outcome.Findings, finding)
		}
	}
}

// isInReportedLoop reports whether origin's controller already takes part in a reported loop when it reconciles the object origin.Subject.
func (j *Judge) isInReportedLoop(origin trace.Origin) bool {
	return slices.ContainsFunc(j.knownGroups, func(g *group) bool {
		return g.state == reported && slices.ContainsFunc(g.allSeries(), func(s *series) bool {
			return slices.ContainsFunc(s.writes, func(e *Entry) bool {
				return e.Actor.Name == origin.Actor.Name && (origin.Subject == "" || e.Subject == "" || e.Subject == origin.Subject)
			})
		})
	})
}
