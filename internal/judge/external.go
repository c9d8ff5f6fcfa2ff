package judge

import (
	"maps"
	"slices"

	"github.com/kubesettle/kubesettle/internal/trace"
)

// Remark adds a note on the circumstances of the run.
func (j *Judge) Remark(text string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.note(Note{Topic: Remark, Text: text})
}

// Worked reports whether any candidate has run a pass or written anything.
func (j *Judge) Worked() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return len(j.outcome.Active) > 0
}

// Outputs returns the objects that candidates have made and that still exist.
// Those of futile writes come apart, whoever made them.
func (j *Judge) Outputs() (made, futilelyWritten []trace.Key) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, key := range slices.SortedFunc(maps.Keys(j.objects), compareKeys) {
		if o := j.objects[key]; o.brood != nil && o.brood.maker.Role == trace.Candidate && !o.last.Removed() && key.Kind != leaseKind {
			made = append(made, key)
		}
	}
	for _, r := range j.sortedRepeats(func(r *repeat) bool { return r.waste == futile }) {
		futilelyWritten = append(futilelyWritten, r.key)
	}
	return made, futilelyWritten
}
