// Package catalogue holds loops from public bug reports, each as a small operator with a fixed
// version. It also holds look-alikes: correct operators that must never be taken for loops. The
// operators follow model-written summaries of those reports, and share no code with the projects
// that they cite.
package catalogue

import (
	"slices"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/scenarios"
)

// Loops returns all of the catalogue's mistakes, grouped by cause.
func Loops() []scenarios.Loop {
	return []scenarios.Loop{
		// The API server stores something other than what was sent.
		probeDefaults(), wholeSpec(), schemaDefault(), prunedStatusField(),
		gatedField(), quantityAsText(), emptyVersusNil(), lossyConversion(),
		// Admission changes the object.
		tokenVolume(), eksIdentity(), istioSidecar(), mirroredImage(),
		autopilotJobMinimum(), autopilotStorage(), mutatedReplicaSets(),
		// Another controller writes to the object after the operator does.
		emptiedPullSecrets(), resetCABundle(), finalizersOverwritten(), rancherAnnotation(),
		replicasUnderAutoscaler(), aggregatedRules(), replacedWebhookCA(), aksSelector(),
		// Operators compete.
		sharedSecret(), prunedByLabel(),
		// The reconciler computes something different each time.
		transitionTime(), phaseReset(), MapOrder(), newCAEveryReconcile(), timestampedConfigMap(),
		// An object is deleted or fails, or a request is refused.
		ignoredDeletion(), duplicateBehindCache(), failedPodsReplaced(), immutableField(), deniedCreate(),
	}
}

// LookAlike is a correct operator that is busy enough to be taken for a loop.
type LookAlike struct {
	Name string
	// Scenario runs the operator, and ends by asserting that the operator did its job.
	Scenario harness.Scenario
	// Wasteful marks an operator that makes needless API calls. It converges, but fails if Scenario.Strict is set.
	Wasteful bool
	// LongTimer marks a scenario that is too slow to run in real time.
	LongTimer bool
}

// LookAlikes returns all of the catalogue's correct operators. Each must converge.
func LookAlikes() []LookAlike {
	return slices.Concat(timerLookAlikes(), wastefulLookAlikes(), finiteLookAlikes(), recoveringLookAlikes())
}
