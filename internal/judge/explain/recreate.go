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

// When one of these built-in controllers deletes an object, a single field is to blame: metadata.ownerReferences for the garbage
// collector, and spec.ttlSecondsAfterFinished for the TTL controller.
const garbageCollector, ttlController = "garbage-collector", "ttl-after-finished-controller"

var pathInText = regexp.MustCompile(`\b(metadata|spec|data)(\.[\w-]+|\[[^\]]+\])+`)

// lastDelete returns the latest delete in a recreate loop, or nil.
func (l *loop) lastDelete() *judge.Entry {
	for _, e := range slices.Backward(slices.Concat(l.Writes, l.Cycle)) {
		if e.Verb == trace.Delete && e.Before != nil && e.Before.GetDeletionTimestamp() == nil {
			return e
		}
	}
	return nil
}

// deletedOnCompletion reports whether a candidate deletes the Job or Pod when a watch event shows that it has succeeded.
func (l *loop) deletedOnCompletion() bool {
	e := l.lastDelete()
	return e != nil && e.Actor.Role == trace.Candidate && judge.HasSucceeded(e.Before) && e.Cause() != nil && e.Cause().Key == e.Key
}

// recreatedWhileOwnerIsDeleted reports whether a candidate keeps deleting a child and creating it again while the child's owner has a
// deletionTimestamp.
func (l *loop) recreatedWhileOwnerIsDeleted() bool {
	e := l.lastDelete()
	return l.Type == reports.Recreate && e != nil && e.Actor.Role == trace.Candidate && e.OwnerTerminating()
}

// fieldsBehindDelete returns the fields that, according to the trace, cause the delete in a recreate loop.
func (l *loop) fieldsBehindDelete() (paths []string) {
	deletion := l.lastDelete()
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

// deletesByAge reports whether a recreate loop looks intended, like the rotation of a certificate. It looks intended if the operator
// deletes the object on a timer, the object is at least half an hour old, and no field explains the delete.
func (l *loop) deletesByAge() bool {
	const longLife = 30 * time.Minute
	deletion := l.lastDelete()
	return l.Type == reports.Recreate && len(l.fields) == 0 && deletion != nil && deletion.Actor.Role == trace.Candidate &&
		deletion.Wake.Trigger == trace.ByTimer && deletion.Time.Sub(deletion.Before.GetCreationTimestamp().Time)-deletion.Wake.Held >= longLife
}

// describeDelete says who deletes the object in a delete-and-recreate loop, what woke that controller, and how old the object was. It
// returns "" if a field is known to cause the deletes, since naming that field is the better explanation.
func (l *loop) describeDelete() string {
	deletion := l.lastDelete()
	if deletion == nil || len(l.fields) > 0 {
		return ""
	}
	trigger := "on a timer"
	switch cause := deletion.Cause(); {
	case cause != nil:
		trigger = fmt.Sprintf("when %s's %s of %s wakes it", writerOf(cause.Actor), cause.Verb, cause.Key)
	case deletion.Wake.Trigger != trace.ByTimer:
		trigger = "whenever it reconciles"
	}
	age := deletion.Time.Sub(deletion.Before.GetCreationTimestamp().Time).Round(time.Second)
	if deletion.Wake.Held > time.Second {
		return fmt.Sprintf("%s deletes it %s", writerOf(deletion.Actor), trigger)
	}
	return fmt.Sprintf("%s deletes it %s, at the age of %s", writerOf(deletion.Actor), trigger, age)
}
