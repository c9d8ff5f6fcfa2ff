package engine

import (
	"fmt"

	"github.com/kubesettle/kubesettle/internal/judge/explain"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// ReportFacts collects the facts about a run that its report needs.
func (p *Plan) ReportFacts(outcome *Outcome) explain.Run {
	limits := outcome.Limits
	run := explain.Run{
		Outcome: outcome.Outcome, Secrets: outcome.Secrets, Seed: p.Seed, Backend: p.Backend.Name,
		RealClock: !p.Virtual(), Start: outcome.Start, Elapsed: outcome.Elapsed, LeakedGoroutines: outcome.Leaked,
		Limits: map[trace.Limit]string{
			trace.Iterations: fmt.Sprint(limits.Iterations), trace.ChangesPerObject: fmt.Sprint(limits.ChangesPerObject),
			trace.ForcedPasses: fmt.Sprint(limits.ForcedPasses), trace.Timeout: limits.Timeout.String(), trace.Horizon: limits.Horizon.String(),
		},
	}
	for _, parts := range p.Platform {
		run.Platform = append(run.Platform, parts.Name)
	}
	for _, program := range p.Candidates {
		run.Candidates = append(run.Candidates, program.Name)
	}
	return run
}
