package engine

import (
	"slices"

	"github.com/kubesettle/kubesettle/internal/trace"
)

// notePlatformFiles records which of the user's platform files had a part in a write, through a controller or a mutating
// webhook that the file defines.
func (r *run) notePlatformFiles(w *trace.Write) {
	for _, parts := range r.plan.Platform {
		for _, rule := range parts.Rules {
			if w.Actor.Name == rule || slices.ContainsFunc(w.Stages, func(stage trace.Stage) bool { return stage.Name == rule }) {
				r.usedPlatformFiles.Store(parts.Name, true)
			}
		}
	}
}

// noteUnusedPlatformFiles adds a note to the report for each platform file that changed nothing, as when its rules are for other
// namespaces.
func (r *run) noteUnusedPlatformFiles() {
	for _, parts := range r.plan.Platform {
		if _, acted := r.usedPlatformFiles.Load(parts.Name); len(parts.Rules) > 0 && !acted {
			r.trace.Remark("no webhook or controller of " + parts.Name + " changed anything; compare the kinds and namespaces of its rules with the scenario's")
		}
	}
}
