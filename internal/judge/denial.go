package judge

import (
	"cmp"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/reports"
)

func (j *Judge) observeDenial(d trace.Denial) {
	if d.Actor.Role != trace.Candidate {
		return
	}
	if d.Resource == "events" {
		j.note(Note{Topic: Remark, Text: deniedText(d) + ", so its Events are lost"})
		return
	}
	j.reconcilesOf(d.Origin).denial = d
	// RBAC denials are counted for the whole operator and not for each reconciled object, since
	// the same missing rule affects every object.
	origin := trace.Origin{Actor: trace.Actor{Role: d.Actor.Role, Name: d.Actor.Name}}
	j.noteError(origin, d.Time, trace.Failure{Message: deniedText(d)}).denial = &d
}

func deniedText(d trace.Denial) string {
	verb := d.Verb
	if isListing(verb) {
		verb = "list and watch" // an informer needs both verbs
	}
	if d.Group == "" || strings.HasPrefix(d.Resource, "/") {
		return d.User + " may not " + verb + " " + d.Resource
	}
	resource, subresource, _ := strings.Cut(d.Resource, "/")
	return d.User + " may not " + verb + " " + path.Join(resource+"."+d.Group, subresource)
}

func isListing(verb string) bool { return verb == "list" || verb == "watch" }

// judgeDenials reports a Stuck finding for each RBAC denial for which persists returns true.
func (j *Judge) judgeDenials(persists func(*recurringError) bool) {
	for _, recurring := range j.sortedErrors() {
		if d := recurring.denial; d != nil && persists(recurring) {
			f := &Finding{Type: reports.Stuck, Step: j.mark.Step, Origin: d.Origin, Turns: recurring.count, Denial: d, Failure: &recurring.failure, errorText: recurring.failure.Message}
			if f.Key = j.keyOfDenied(d); !j.allows(f) {
				j.addFinding(&j.outcome.Findings, f)
			}
		}
	}
}

// keyOfDenied returns the key of the object in a request that RBAC denied. The name is "*" for a list. RBAC does not see the name in a
// create either, so that name is taken from the refused write, if the trace has one.
func (j *Judge) keyOfDenied(d *trace.Denial) trace.Key {
	key := trace.Key{Namespace: d.Namespace, Name: cmp.Or(d.Name, "*")}
	key.Kind.Group, key.Kind.Kind = d.Group, cmp.Or(d.Kind, d.Resource)
	if refusal := j.reconcilesOf(d.Origin).refusal; refusal != nil && refusal.Refusal.Reason == metav1.StatusReasonForbidden &&
		refusal.Time.Equal(d.Time) {
		return refusal.Key
	}
	return key
}

// isReportedDenial reports whether an error message is about an RBAC denial that is already a finding.
func (j *Judge) isReportedDenial(message string) bool {
	return slices.ContainsFunc(j.outcome.Findings, func(f *Finding) bool {
		if f.Denial == nil || !strings.Contains(message, f.Denial.Resource) {
			return false
		}
		denies := func(verb string) bool { return strings.Contains(message, "cannot "+verb+" resource") }
		return denies(f.Denial.Verb) || isListing(f.Denial.Verb) && (denies("list") || denies("watch"))
	})
}
