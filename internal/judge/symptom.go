package judge

import (
	"slices"
	"time"

	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/reports"
)

// Objects with ordinal names are taken for a fan-out, unless they come one by
// one for more than twice as long as any real fan-out needs.
const (
	endlessCount = 1000
	endlessTime  = 12 * time.Hour
)

// symptom is one lasting change to one object, or to one brood.
type symptom struct {
	kind    reports.FindingType
	key     trace.Key
	brood   *brood // set if it is about like objects
	paths   []string
	entries []*Entry
	status  bool // only status changes
	// derived marks values that look computed from something else that changes.
	derived bool
}

func (s *symptom) has(role trace.Role) bool {
	return slices.ContainsFunc(s.entries, func(e *Entry) bool { return e.by(role) })
}

// driven reports whether a candidate takes part.
func (s *symptom) driven() bool { return s.has(trace.Candidate) }

func isLifecycle(e *Entry) bool { return e.Created() || e.deletes() }

// lifecycleSymptoms finds objects that keep coming and going, or keep coming.
// It also returns the broods whose steady creates are real progress.
func lifecycleSymptoms(w window) (symptoms []*symptom, progress []*brood) {
	var rest []*Entry
	for _, entries := range partition(filter(w.entries, isLifecycle), func(e *Entry) trace.Key { return e.Key }) {
		if w.lasts(filter(entries, (*Entry).Created)) {
			symptoms = append(symptoms, &symptom{kind: reports.Recreate, key: entries[0].Key, entries: entries})
		} else if entries[0].brood != nil {
			rest = append(rest, entries...)
		}
	}
	slices.SortFunc(rest, byID)
	for _, entries := range partition(rest, func(e *Entry) *brood { return e.brood }) {
		b, creates := entries[0].brood, filter(entries, (*Entry).Created)
		if !w.lasts(creates) {
			continue
		}
		if kind, loops := b.diagnose(creates, len(entries)-len(creates)); loops {
			symptoms = append(symptoms, &symptom{kind: kind, key: b.pattern(), brood: b, entries: entries})
		} else {
			progress = append(progress, b)
		}
	}
	return symptoms, progress
}

func (b *brood) diagnose(creates []*Entry, deletes int) (kind reports.FindingType, loops bool) {
	last := creates[len(creates)-1]
	provoked := last.Period == trace.Forcing || last.Period == trace.Restarting
	endless := (b.made >= endlessCount || last.Time.Sub(b.since) >= endlessTime) && 10*b.batches >= b.made
	if !b.generated() && !provoked && !endless {
		return "", false
	}
	if 2*deletes < len(creates) {
		return reports.Growth, provoked || !b.owed()
	}
	// Replacing each member once or twice is a rollout.
	return reports.Recreate, b.made > 2*b.peak
}

func byID(a, b *Entry) int { return a.ID - b.ID }
