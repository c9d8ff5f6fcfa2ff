// Package autopilot holds the rules by which GKE Autopilot rewrites and refuses
// objects. docs/platform-rules.md says which are documented, observed or inferred.
package autopilot

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Rules holds the settings of an Autopilot cluster. The zero value is today's default.
type Rules struct {
	// NoBursting models a cluster without Pod bursting: each container's limits are set to its requests, and CPU requests are rounded up.
	NoBursting bool
	// AllowNetAdmin lets containers add the NET_ADMIN capability.
	AllowNetAdmin bool
	// Legacy selects Autopilot's rules as of GKE 1.21. Unlike today's rules, those also apply to ReplicaSets.
	Legacy bool
}

// Mutate rewrites an object in place and returns the warnings for the client.
func (r Rules) Mutate(object client.Object, creating bool) (warnings []string) {
	if configuration, ok := object.(*admissionv1.MutatingWebhookConfiguration); ok && !r.Legacy {
		exemptManagedNamespaces(configuration)
		return nil
	}
	w, ok := r.workloadOf(object)
	if !ok {
		return nil
	}
	defaultSecurityContexts(w.spec)
	if !r.Legacy {
		warnings = addNodeTolerations(w.spec)
	}

	before := resourcesOf(w.spec)
	r.resize(w, creating)
	after := resourcesOf(w.spec)
	if before.equal(after) {
		return warnings
	}
	r.annotate(w, before, after)
	if r.Legacy {
		return nil
	}
	return append(resourceWarnings(w, before, after), warnings...)
}

func (r Rules) bursting() bool { return !r.NoBursting && !r.Legacy }
