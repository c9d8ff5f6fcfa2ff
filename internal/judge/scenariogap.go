package judge

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/kubesettle/kubesettle/internal/trace"
)

// These patterns recognise errors that come from something missing in the scenario, such as a Secret. That is not the operator's fault,
// so the run is inconclusive. The error's text is the only evidence: a cached read never reaches the API server, and operators wrap
// errors as strings.
var (
	notFound     = regexp.MustCompile(`[\w.]+ \\?"([^"\\]+)\\?" not found`)
	nothingFound = regexp.MustCompile(`(?i)\bno [\w ./"-]{1,80} (was |were )?found\b|no matches for |the server could not find the requested resource`)
	nodeLabel    = regexp.MustCompile(`(?i)\bnodes?\b[^:;]*\blabels?\b|\blabels?\b[^:;]*\bnodes?\b`)
	// saysMissing matches words which say that something is missing. It matches the error "node a has no label b", which is the scenario's
	// fault, but not "failed to label node a: index out of range", which is the operator's.
	saysMissing = regexp.MustCompile(`(?i)\b(no|not|none|missing|lack\w*|without|empty|absent|unset|requir\w+|need\w*|must|find|get|determine)\b|n't`)
)

// blameErrorOnScenario makes the run inconclusive, and returns true, if a persistent error is due to something that the scenario lacks.
func (j *Judge) blameErrorOnScenario(origin trace.Origin, failure trace.Failure) bool {
	doubt := trace.Doubt{Origin: origin, Text: failure.Message}
	switch missing := notFound.FindStringSubmatch(failure.Message); {
	case failure.Outside:
		doubt.Grounds = trace.OutsideCall
	case failure.File != "":
		doubt.Grounds, doubt.File = trace.MissingFile, failure.File
	case missing != nil && (j.isReconciledObjectGone(origin.Subject, missing[1]) || j.isOwnCreation(origin.Actor, missing[0], missing[1])):
		return false
	case nodeLabel.MatchString(failure.Message) && saysMissing.MatchString(failure.Message):
		doubt.Grounds = trace.MissingLabel
	case missing != nil:
		doubt.Grounds = trace.MissingObject
		if key := j.lastNotFound[origin.Actor]; key.Name == missing[1] {
			doubt.Key = key
		}
	case nothingFound.MatchString(failure.Message):
		doubt.Grounds = trace.NothingFound
	default:
		return false
	}
	j.markInconclusive(doubt)
	return true
}

// isReconciledObjectGone reports whether the missing object is the one being reconciled, and has been deleted. Every reconciler must
// cope with that, so the scenario is not to blame.
func (j *Judge) isReconciledObjectGone(subject, missing string) bool {
	key := j.keyOfSubject(subject)
	return key.Name == missing && j.objects[key] != nil && j.objects[key].gone
}

// isOwnCreation reports whether a message such as `ConfigMap "web" not found` names an existing object that the same candidate created.
// The candidate is then looking in the wrong place, such as another namespace, and the scenario lacks nothing.
func (j *Judge) isOwnCreation(candidate trace.Actor, message, name string) bool {
	resource, _, _ := strings.Cut(message, " ")
	resource, _, _ = strings.Cut(strings.ToLower(resource), ".")
	for key, o := range j.objects {
		if key.Name != name || o.gone || o.input || o.siblings == nil || o.siblings.creator != candidate {
			continue
		}
		if plural, singular := meta.UnsafeGuessKindToResource(key.Kind.WithVersion("")); resource == plural.Resource ||
			resource == singular.Resource {
			return true
		}
	}
	return false
}

// blameRefusalOnScenario reports whether a write keeps failing through no fault of the operator: the scenario lacks an object, or the
// platform rejects the write. For a missing object it also makes the run inconclusive.
func (j *Judge) blameRefusalOnScenario(e *Entry) bool {
	lacksSubresource := e.object != nil && e.Subresource != "" && e.RefusedBy == ""
	if message := e.Refusal.Message; e.Verb != trace.Delete && !lacksSubresource &&
		(notFound.MatchString(message) || nothingFound.MatchString(message)) {
		j.markInconclusive(trace.Doubt{Grounds: trace.MissingObject, Origin: e.Origin, Text: message})
		return true
	}
	return j.isPlatformRejection(e)
}

// isPlatformRejection reports whether a platform's admission rejected the write. An RBAC denial does not count.
func (j *Judge) isPlatformRejection(e *Entry) bool {
	denial := j.reconcilesOf(e.Origin).denial
	return slices.Contains(j.config.PlatformPlugins, e.RefusedBy) && (denial.Verb == "" || !denial.Time.Equal(e.Time))
}

// noteRejection remembers a write that a platform rejected, and forgets the rejection once the writer stores that object after all.
func (j *Judge) noteRejection(e *Entry) {
	rejected := e.RefusedBy != "" && j.isPlatformRejection(e)
	if !rejected && (len(j.rejected) == 0 || !e.Stored() || e.Subresource != "") {
		return
	}
	j.rejected = slices.DeleteFunc(j.rejected, func(old *Entry) bool {
		return old.Actor == e.Actor && old.Subject == e.Subject && old.Key.Kind == e.Key.Kind &&
			(old.Key == e.Key || old.Asked != nil && old.Asked.GetGenerateName() != "")
	})
	if rejected {
		j.rejected = append(j.rejected, e)
	}
}

// judgeRejections makes the run inconclusive if the platform rejects an
// object that the candidate wants, even if the candidate ignores the error.
func (j *Judge) judgeRejections() {
	for _, e := range j.rejected {
		j.markInconclusive(trace.Doubt{Grounds: trace.WorkloadRefused, Origin: e.Origin, Key: e.Key, Text: e.Refusal.Message})
	}
}
