package judge

import (
	"slices"
	"strings"

	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/reports"
)

var workloadKinds = []string{"Pod", "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"}

// RestartAgain reports whether another restart would tell more: every one so
// far has changed something, and there have been too few to call it a habit.
func (j *Judge) RestartAgain() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.mark.Round+1 < minRepeats && slices.ContainsFunc(j.changesFrom(j.periodFirst), func(e *Entry) bool {
		return e.round == j.mark.Round && e.by(trace.Candidate) && !e.muted && e.Key.Kind != leaseKind
	})
}

// RestartsRollOut reports whether every restart has restarted a workload, and
// if so ends the run. Any other change on each restart is only noted.
func (j *Judge) RestartsRollOut() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	earlier := len(j.outcome.Findings)
	defer func() {
		for _, f := range j.outcome.Findings[min(earlier, len(j.outcome.Findings)):] {
			f.Period = trace.Restarting
		}
	}()
	return j.convict(j.everyRound(), func(g *group) bool {
		if slices.ContainsFunc(g.symptoms(), (*symptom).rollsOut) {
			return true
		}
		j.note(Note{Topic: ChangeOnRestart, Entry: g.root.anchor()})
		return false
	})
}

func (s *symptom) rollsOut() bool {
	return slices.Contains(workloadKinds, s.key.Kind.Kind) &&
		(s.kind == reports.Recreate || slices.ContainsFunc(s.paths, func(path string) bool { return strings.HasPrefix(path, "spec.template") }))
}
