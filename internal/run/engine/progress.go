package engine

import "github.com/kubesettle/kubesettle/internal/trace"

// reportProgress passes a description of what the run is doing to Plan.Progress, unless it is the same as the last.
func (r *run) reportProgress(doing string) {
	if r.plan.Progress != nil && doing != r.lastProgress {
		r.lastProgress = doing
		r.plan.Progress(doing)
	}
}

func (r *run) reportPeriod(period trace.Period) {
	doing := map[trace.Period]string{
		trace.Disturbed: "injecting faults", trace.Settling: "waiting for the writes to stop", trace.Forcing: "forcing reconciles",
		trace.Restarting: "restarting", trace.Waiting: "watching for " + r.limits.Horizon.String() + " of quiet",
		trace.Holding: "holding events back",
	}[period]
	if doing == "" {
		return
	}
	if r.step != "" {
		doing = r.step + ": " + doing
	}
	r.reportProgress(doing)
}
