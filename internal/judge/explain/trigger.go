package explain

import (
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/kubesettle/kubesettle/internal/judge"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
	"github.com/kubesettle/kubesettle/reports"
)

// These built-in controllers delete an object because of one of its own fields.
const garbageCollector, ttlController = "garbage-collector", "ttl-after-finished-controller"

var pathInText = regexp.MustCompile(`\b(metadata|spec|data)(\.[\w-]+|\[[^\]]+\])+`)

// deletion is the last delete of a recreate loop, or nil.
func (l *loop) deletion() *judge.Entry {
	for _, e := range slices.Backward(slices.Concat(l.Writes, l.Cycle)) {
		if e.Verb == trace.Delete && e.Before != nil && e.Before.GetDeletionTimestamp() == nil {
			return e
		}
	}
	return nil
}

// deletedOnCompletion reports whether a candidate deletes the Job or Pod in answer to its success.
func (l *loop) deletedOnCompletion() bool {
	e := l.deletion()
	return e != nil && e.Actor.Role == trace.Candidate && judge.HasSucceeded(e.Before) && e.Cause() != nil && e.Cause().Key == e.Key
}

// recreatedWhileOwnerIsDeleted reports whether a candidate cleans up after an
// owner that is being deleted, and also goes on creating the object for it.
func (l *loop) recreatedWhileOwnerIsDeleted() bool {
	e := l.deletion()
	return l.Type == reports.Recreate && e != nil && e.Actor.Role == trace.Candidate && e.OwnerTerminating()
}

// triggers returns the fields that, according to the trace, cause the delete in a recreate loop.
func (l *loop) triggers() (paths []string) {
	deletion := l.deletion()
	switch {
	case deletion == nil:
		return nil
	case deletion.Actor.Name == garbageCollector:
		return []string{"metadata.ownerReferences"}
	case deletion.Actor.Name == ttlController:
		return []string{"spec.ttlSecondsAfterFinished"}
	case deletion.Reason != "":
		return pathInText.FindAllString(deletion.Reason, maxNamed)
	case l.recreatedWhileOwnerIsDeleted():
		return []string{"metadata.deletionTimestamp"}
	case l.deletedOnCompletion():
		return []string{"status"}
	case len(l.Varying) > 0:
		return l.Varying
	case judge.HasFailed(deletion.Before):
		return []string{"status"}
	}
	for _, e := range l.Edited {
		for _, c := range fieldpath.Significant(e.Changes()) {
			paths = append(paths, c.Path.Stable())
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// retiresByAge matches a recreate loop in which no field is to blame, and the operator, woken
// by a timer, deletes an object that has existed for a long time.
func (l *loop) retiresByAge() bool {
	const longLife = 30 * time.Minute
	deletion := l.deletion()
	return l.Type == reports.Recreate && len(l.fields) == 0 && deletion != nil && deletion.Actor.Role == trace.Candidate &&
		deletion.Wake.Trigger == trace.ByTimer && deletion.Time.Sub(deletion.Before.GetCreationTimestamp().Time)-deletion.Wake.Held >= longLife
}

// deleteFacts describes what came before the delete, for a recreate loop in which no field is to blame.
func (l *loop) deleteFacts() string {
	deletion := l.deletion()
	if deletion == nil || len(l.fields) > 0 {
		return ""
	}
	prompt := "on a timer"
	switch cause := deletion.Cause(); {
	case cause != nil:
		prompt = fmt.Sprintf("when %s's %s of %s wakes it", writerOf(cause.Actor), cause.Verb, cause.Key)
	case deletion.Wake.Trigger != trace.ByTimer:
		prompt = "whenever it reconciles"
	}
	age := deletion.Time.Sub(deletion.Before.GetCreationTimestamp().Time).Round(time.Second)
	if deletion.Wake.Held > time.Second {
		return fmt.Sprintf("%s deletes it %s", writerOf(deletion.Actor), prompt)
	}
	return fmt.Sprintf("%s deletes it %s, at the age of %s", writerOf(deletion.Actor), prompt, age)
}
