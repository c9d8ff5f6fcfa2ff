package engine

import (
	"time"

	"github.com/kubesettle/kubesettle/internal/run/candidate"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// maxSuspectedLoopGap is the longest delay that the run inserts between the turns of a suspected loop. To be reported, such a loop must
// last for hours of virtual time. With the delay, those hours take few reconciles and so little real time.
const maxSuspectedLoopGap = 5 * time.Minute

// setPace decides how long to postpone reconciles that only refresh a heartbeat or repeat a loop (reported, allowed or suspected).
// Postponing them lets hours of virtual time pass in few reconciles.
func (r *run) setPace() {
	if !r.scheduler.Virtual() {
		return
	}
	pace, status := &r.host.Pace, r.status
	waiting := r.period == trace.Settling || r.period == trace.Waiting
	// If the cluster changed while kubesettle was postponing a heartbeat, a controller may have reacted to the missing heartbeat. So stop
	// postponing heartbeats for the rest of the step.
	if pace.NoteChange(status.LastChange) && status.HasHeartbeat && waiting {
		r.changedDuringDelay, r.heartbeatsOnTime = true, true
	}
	pace.TimersOnTime.Store(r.heartbeatsOnTime || status.MaybeHotLoop && !status.OnlyKnownLoops)
	pace.OnlyKnownLoops.Store(status.OnlyKnownLoops)
	switch {
	// Only reported or allowed loops are still writing, so save time by delaying their watch events and timers as much as possible. Do not
	// delay them while kubesettle is touching objects to force reconciles, since the touches' watch events would be delayed too.
	case status.OnlyKnownLoops && (waiting || r.period == trace.Forcing && !r.anyInstance(func(s candidate.State) bool { return s.HiddenReconciles })):
		pace.SlowLoops(candidate.MaxGap, true)
	case waiting && status.SuspectsLoop && time.Since(status.LastChange) < 2*maxSuspectedLoopGap && !r.plan.noDelays:
		r.loopsIfConfirmed = status.KnownLoopUpdates + 1
		pace.SlowLoops(maxSuspectedLoopGap, !status.HasHeartbeat)
	default:
		pace.SlowLoops(0, false)
	}
	if r.clusterControllers.Slowed, r.clusterControllers.SlowedBy = nil, candidate.MaxGap; status.OnlyKnownLoops {
		r.clusterControllers.Slowed = r.judge.LoopingBuiltInControllers()
	}
}
