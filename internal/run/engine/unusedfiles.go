package engine

import (
	"slices"

	"github.com/kubesettle/kubesettle/internal/trace"
)

// notePlatformFiles records which of the user's platform files (see platform.File) had an effect on this write. A file had an effect if one
// of its controllers made the write, or one of its mutating webhooks changed it.
func (r *run) notePlatformFiles(w *trace.Write) {
	for _, parts := range r.plan.Platform {
		for _, rule := range parts.Rules {
			if w.Actor.Name == rule || slices.ContainsFunc(w.Stages, func(stage trace.Stage) bool { return stage.Name == rule }) {
				r.usedPlatformFiles.Store(parts.Name, true)
			}
		}
	}
}

// noteUnusedPlatformFiles adds a note to the report for each platform.File whose webhooks and controllers changed nothing, as when its
// rules are for other namespaces.
func (r *run) noteUnusedPlatformFiles() {
	for _, parts := range r.plan.Platform {
		if _, acted := r.usedPlatformFiles.Load(parts.Name); len(parts.Rules) > 0 && !acted {
			r.trace.Remark("no webhook or controller of " + parts.Name + " changed anything; compare the kinds and namespaces of its rules with the scenario's")
		}
	}
}
