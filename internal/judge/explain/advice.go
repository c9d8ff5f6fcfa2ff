package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesettle/kubesettle/internal/judge"
	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
	"github.com/kubesettle/kubesettle/reports"
)

const aggregationController = "clusterrole-aggregation-controller"

// remedy is the advice for a finding's Fix line. In the text, FIELD stands for the fields concerned, OTHER_WRITER for the other
// controller in the loop, and STAGE for the admission plugin or API server stage that is blamed.
type remedy struct {
	finding reports.FindingType // "" matches any type but Stuck
	fits    func(*loop) bool
	advice  string
}

// remedies are tried in order, and the first that fits a finding is used. A finding may get no advice. Advice must rest on evidence in
// the trace, and must never lose data or merely hide the fault.
var remedies = []remedy{
	{"", blames(trace.StagePruning), "add FIELD to the CRD's schema (regenerate and reinstall the CRD): the server prunes it, so it never reads back"},
	{"", blames(trace.StageConversion), "make the conversion to the storage version and back keep FIELD"},
	{"", (*loop).startDropsField, "that update drops FIELD, which STAGE then adds to every child: patch only what you change (client.MergeFrom), and do not send the whole object back"},
	{"", func(l *loop) bool { return l.Start != nil && len(l.blamed) > 0 }, "no child matches its owner once STAGE has changed FIELD: have it leave this kind alone, or set the same in the owner's template"},
	{"", (*loop).appliesShareManager, "these applies share one field manager, so each removes what the other set: send all the fields in one apply, or give each its own manager"},
	{"", (*loop).podsFail, "back off before replacing a failed Pod, bound the attempts, and report the failure in a condition"},

	{reports.Recreate, func(l *loop) bool { return len(l.cause.Spellings) > 0 && l.concerns("status") }, "FIELD does not repeat the spec as it was written: compare what you want with the object's spec, and not with its status"},
	{reports.Recreate, func(l *loop) bool { return len(l.cause.Spellings) > 0 }, "FIELD holds your value in another spelling: parse both sides and compare their values, and not their text"},
	{reports.Recreate, (*loop).recreatedWhileOwnerIsDeleted, "check for a deletionTimestamp first, and create no children while your resource is being deleted"},
	{reports.Recreate, garbageCollected(true), "return early once your resource has a deletionTimestamp, and create no children while it is being deleted"},
	{reports.Recreate, garbageCollected(false), "correct the ownerReference: its owner must exist, with that UID, in the object's namespace or at cluster scope"},
	{reports.Recreate, func(l *loop) bool { return l.otherWriter() == ttlController }, "record in your resource's status that the Job has finished, and do not create it again when its TTL removes it"},
	{reports.Recreate, func(l *loop) bool { return len(l.blamed) > 0 }, "leave FIELD alone where you set none, or compare a hash of what you sent"},
	{reports.Recreate, (*loop).deletedByOtherWriter, "OTHER_WRITER and this controller disagree on whether the object should exist: delete only what you own (check the ownerReference), and do not mark it as another's"},
	{reports.Recreate, (*loop).deletedOnCompletion, "record in your resource's status that it has finished, and do not create it again once you have deleted it"},
	{reports.Recreate, func(l *loop) bool { return len(l.Varying) > 0 }, "each object is sent with a different FIELD: if that is compared to decide on replacing it, build it from your inputs alone"},
	{reports.Recreate, func(l *loop) bool { return len(l.Edited) > 0 }, "others change FIELD once the object exists: compare only what you set, or a hash of what you sent"},

	{reports.Fight, (*loop).bothCandidatesSetValues, "OTHER_WRITER wants another value in FIELD: let only one of the two write it, and have the other ask for the change"},
	{reports.Fight, func(l *loop) bool { return l.otherWriter() == aggregationController }, "OTHER_WRITER owns all the rules of a ClusterRole that has an aggregationRule: leave them alone, and put yours in a ClusterRole that it selects"},
	{reports.Fight, func(l *loop) bool { return l.hasOtherWriter() && l.usesServerSideApply() }, "leave FIELD to OTHER_WRITER: omit it from what you apply"},
	{reports.Fight, (*loop).hasOtherWriter, "leave FIELD to OTHER_WRITER: keep the live value and set only your own fields, with a merge patch or server-side apply"},
	{reports.Fight, always, "two resources write FIELD of the same object: give each an object or a key of its own, or compute the value from all of them"},

	{reports.Growth, func(l *loop) bool { return l.Key.Kind.Kind == "Event" }, "record an Event when something changes, and not in every reconcile; use an event recorder, which counts repeats"},
	{reports.Growth, (*loop).onlyServerAppends, "STAGE adds to FIELD on every write: have it add only what is missing, and write only when something differs"},
	{reports.Growth, func(l *loop) bool { return len(l.Paths) > 0 }, "update the entry that is already in FIELD and do not add another, or bound how many it holds"},
	{reports.Growth, func(l *loop) bool { return l.Periodic }, "they are made on a timer and none is removed: if each is wanted, give the history a limit; if one is enough, find it before creating another"},
	{reports.Growth, func(l *loop) bool { return l.Start == nil }, "give the object a name that follows from its owner, or find the one you made before creating another"},

	{reports.Churn, (*loop).onlyMovesTransitionTime, "move lastTransitionTime only when the condition's status changes: call meta.SetStatusCondition, once in a reconcile"},
	{reports.Churn, func(l *loop) bool { return l.RepeatsEarlierValues && hasChange(fieldpath.Change.IsReordering)(l) }, "only the order of FIELD changes, as it does when code ranges over a Go map: sort the keys first"},
	{reports.Churn, func(l *loop) bool { return l.Period == trace.Restarting }, "read the value back from the cluster at start, and do not generate it afresh"},
	{reports.Churn, (*loop).recordsOwnVersion, "FIELD records the object's own generation or resourceVersion, which that write raises: record a hash of the spec"},
	{reports.Churn, (*loop).recordsVersionItRaises, "FIELD records the resourceVersion of an object that you write as well, which each such write raises: record its generation, or a hash of its spec"},
	{reports.Churn, (*loop).flipsWithinReconcile, "work out the final value of FIELD first, and write it once, only if it differs"},
	{reports.Churn, func(l *loop) bool { return len(l.blamed) > 0 }, "STAGE changes FIELD, so what you compare never matches: compare only what you set, or a hash of what you sent"},
	{reports.Churn, func(l *loop) bool { return l.RepeatsEarlierValues }, "earlier values of FIELD keep coming back: work the value out from your inputs alone, and keep the stored one while that is still right"},
	{reports.Churn, func(l *loop) bool {
		return l.usualTrigger() == trace.ByTimer && l.requeues() && l.period() < time.Second
	}, "requeue after a second or more, or write FIELD only when there is something new to say"},
	{reports.Churn, (*loop).mayBeRotation, "keep the stored value of FIELD while it is still valid; allow the change if it is meant to come this often"},
	{reports.Churn, always, "keep the stored value of FIELD while it is still valid, and do not make a new one in every reconcile"},

	{reports.Futile, func(l *loop) bool { return l.Wasted }, "read first, from the cache, and make the call only when something differs"},
	{reports.Futile, wrongSubresource(""), "an update ignores the status of a kind that has the status subresource: write FIELD with Status().Update"},
	{reports.Futile, wrongSubresource("status"), "the status subresource takes only the status: write FIELD with Update or Patch"},
	{reports.Futile, func(l *loop) bool { return l.concerns("stringData") }, "set data and not stringData, which the server folds into data and never returns"},
	{reports.Futile, func(l *loop) bool { return l.blamedFor(judge.Removes) }, "STAGE drops FIELD on this cluster: do not set it, or compare a hash of what you sent"},
	{reports.Futile, (*loop).omitsDefaultedBoolOrNumber, "STAGE puts FIELD back when it is left out, as omitempty does to false and 0: make it a pointer if you set it to that, and otherwise keep the live value"},
	{reports.Futile, func(l *loop) bool { return len(l.blamed) > 0 }, "STAGE puts FIELD back: assign only the fields that you own onto the live object, or use server-side apply"},
	{reports.Futile, always, "the server keeps its own FIELD: assign only the fields that you own onto the live object, or use server-side apply"},

	{reports.Stuck, func(l *loop) bool { return l.Failure != nil && l.Failure.Panicked }, "fix the panic; controller-runtime recovers it and retries for ever"},
	{reports.Stuck, func(l *loop) bool {
		return refusedAs(metav1.StatusReasonAlreadyExists)(l) && l.concerns("metadata.labels")
	}, "the object exists without your labels, so a cache that is filtered by label cannot see it: read it from the server, and put FIELD back"},
	{reports.Stuck, func(l *loop) bool { return refusedAs(metav1.StatusReasonAlreadyExists)(l) && len(l.Paths) > 0 }, "an object of that name exists and differs in FIELD: read it first, then update it if it is yours, and else report the clash"},
	{reports.Stuck, refusedAs(metav1.StatusReasonAlreadyExists), "the object exists as it was sent: read it before you create it, or use client.IgnoreAlreadyExists"},
	{reports.Stuck, func(l *loop) bool { return refusedAs(metav1.StatusReasonNotFound)(l) && len(l.Paths) > 0 }, "the object exists, but its CRD has no FIELD subresource: add it (+kubebuilder:subresource:FIELD), and reinstall the CRD"},
	{reports.Stuck, func(l *loop) bool {
		return refusedAs(metav1.StatusReasonNotFound)(l) && l.Cycle[0].Verb == trace.Delete
	}, "the object is already gone: use client.IgnoreNotFound"},
	{reports.Stuck, refusedAs(metav1.StatusReasonConflict), "write with the resourceVersion that you last read, or patch; for an apply, give up the field or force it"},
	{reports.Stuck, func(l *loop) bool { return l.describeSharedManagers() != "" }, "if both managers are yours, take the old one's fields over before you apply (csaupgrade, or rename its entry in managedFields)"},
	{reports.Stuck, (*loop).changesImmutable, "FIELD cannot change in this way: for such an edit, keep the live value and report the difference in a condition, or reject the edit when it is made"},
	{reports.Stuck, refusedAs(metav1.StatusReasonInvalid, metav1.StatusReasonForbidden, metav1.StatusReasonBadRequest), "no retry can succeed: send what the server accepts, or report the refusal in a condition"},
}

func (l *loop) remedy() string {
	if l.Denial != nil {
		return rbacRuleFor(l.Denial)
	}
	fields := collapseResources(pathsOf(l.blamed))
	if len(fields) == 0 || l.Type == reports.Fight {
		fields = l.fields
	}
	field := joinWithAnd(fields)
	if len(fields) > 2 {
		field = "these fields"
	} else if field == "" {
		field = "the field"
	}
	var stage string
	if len(l.blamed) > 0 {
		stage = l.blamed[0].Stage
	}
	for _, r := range remedies {
		if (r.finding == "" && l.Type != reports.Stuck || r.finding == l.Type) && r.fits(l) {
			return strings.NewReplacer("FIELD", field, "OTHER_WRITER", l.otherWriter(), "STAGE", stage).Replace(r.advice)
		}
	}
	return ""
}

// rbacRuleFor returns the RBAC rule that would allow a denied request.
func rbacRuleFor(d *trace.Denial) string {
	if strings.HasPrefix(d.Resource, "/") {
		return fmt.Sprintf("add to its ClusterRole: {nonResourceURLs: [%q], verbs: [%s]}", d.Resource, d.Verb)
	}
	role := "its ClusterRole"
	if d.Namespace != "" {
		role += ", or to a Role in " + d.Namespace
	}
	verbs := d.Verb
	if verbs == "list" || verbs == "watch" {
		verbs = "list, watch"
	}
	return fmt.Sprintf("add to %s: {apiGroups: [%q], resources: [%s], verbs: [%s]}", role, d.Group, d.Resource, verbs)
}

func wrongSubresource(subresource string) func(*loop) bool {
	return func(l *loop) bool {
		e := l.Cycle[0]
		return e.Subresource == subresource && slices.ContainsFunc(e.Requested(), func(c fieldpath.Change) bool { return !e.MayWrite(c.Path) && l.concerns(c.Path.String()) })
	}
}

func (l *loop) deletedByOtherWriter() bool {
	deletion := l.lastDelete()
	return deletion != nil && deletion.Actor.Name != "" && deletion.Actor.Role != trace.Stock &&
		slices.ContainsFunc(l.Writes, func(e *judge.Entry) bool {
			return e.Created() && e.Actor.Role != trace.Stock && e.Actor != deletion.Actor
		})
}

func always(*loop) bool { return true }

func blames(stage string) func(*loop) bool {
	return func(l *loop) bool { return len(l.blamed) > 0 && l.blamed[0].Stage == stage }
}

func (l *loop) blamedFor(effect judge.Effect) bool {
	return len(l.blamed) > 0 && l.blamed[0].Effect == effect
}

// hasChange returns a predicate on loops. It is true if the loop changes one of the finding's fields, and matches(change) is true.
func hasChange(matches func(fieldpath.Change) bool) func(*loop) bool {
	return func(l *loop) bool {
		return slices.ContainsFunc(l.Cycle, func(e *judge.Entry) bool {
			return slices.ContainsFunc(e.Changes(), func(c fieldpath.Change) bool { return l.concerns(c.Path.String()) && matches(c) })
		})
	}
}

// garbageCollected matches a loop in which the garbage collector deletes the object. The argument says whether the object's owner must
// be terminating at that time (true), or must not be (false).
func garbageCollected(ownerTerminating bool) func(*loop) bool {
	return func(l *loop) bool {
		return slices.ContainsFunc(l.Writes, func(e *judge.Entry) bool {
			return e.Actor.Name == garbageCollector && e.Verb == trace.Delete && e.OwnerTerminating() == ownerTerminating
		})
	}
}

func refusedAs(reasons ...metav1.StatusReason) func(*loop) bool {
	return func(l *loop) bool { return len(l.Cycle) > 0 && slices.Contains(reasons, l.Cycle[0].Refusal.Reason) }
}

func (l *loop) changesImmutable() bool {
	return refusedAs(metav1.StatusReasonInvalid)(l) && l.Cycle[0].Before != nil &&
		(strings.Contains(l.Cycle[0].Refusal.Message, "immutable") || strings.Contains(l.Cycle[0].Refusal.Message, "Forbidden") || strings.Contains(l.Cycle[0].Refusal.Message, "may not change"))
}

// startDropsField matches a loop that began when a write removed a field which the API server or admission adds. For example, an update
// drops a field from a Deployment's template, admission adds it to each new ReplicaSet, and so no ReplicaSet ever matches.
func (l *loop) startDropsField() bool {
	return l.Start != nil && len(l.blamed) > 0 && slices.ContainsFunc(l.Start.Changes(), func(c fieldpath.Change) bool {
		return c.New == nil && l.concerns(c.Path.String())
	})
}

func (l *loop) podsFail() bool {
	if l.Key.Kind != podKind || l.Type != reports.Growth && l.Type != reports.Recreate {
		return false
	}
	if deletion := l.lastDelete(); deletion != nil {
		return judge.HasFailed(deletion.Before)
	}
	return judge.HasFailed(l.Writes[0].Latest())
}

func (l *loop) onlyMovesTransitionTime() bool {
	stamp := func(path string) bool { return strings.HasSuffix(path, ".lastTransitionTime") }
	return slices.ContainsFunc(l.Paths, stamp) && !l.RepeatsEarlierValues &&
		!slices.ContainsFunc(l.Paths, func(path string) bool { return strings.HasSuffix(path, "].status") })
}

// recordsOwnVersion matches a writer that keeps storing the object's own resourceVersion or generation in the object, which raises that
// number again.
func (l *loop) recordsOwnVersion() bool {
	own := slices.DeleteFunc(slices.Clone(l.Writes), func(e *judge.Entry) bool { return e.Actor != l.Origin.Actor || e.Before == nil || e.After == nil })
	return len(own) > 0 && !slices.ContainsFunc(own, func(e *judge.Entry) bool {
		return !slices.ContainsFunc(e.Changes(), func(c fieldpath.Change) bool {
			value, generation := fmt.Sprint(c.New), e.Before.GetGeneration()
			// A numeric field may equal metadata.generation by chance, so only a string field, such as an annotation, counts as a copy of
			// the generation.
			_, isText := c.New.(string)
			return isText && l.concerns(c.Path.String()) &&
				(value == e.Before.GetResourceVersion() || value == fmt.Sprint(generation) && e.After.GetGeneration() > generation)
		})
	})
}

// recordsVersionItRaises matches a controller that updates object B, and copies B's resourceVersion into a field of object A. Every
// update of B then changes A too.
func (l *loop) recordsVersionItRaises() bool {
	return slices.ContainsFunc(l.Cycle, func(other *judge.Entry) bool {
		if other.Actor != l.Origin.Actor || other.Key == l.Key || other.Before == nil || other.After == nil {
			return false
		}
		return hasChange(func(c fieldpath.Change) bool {
			return c.New == other.Before.GetResourceVersion() || c.New == other.After.GetResourceVersion()
		})(l)
	})
}

// usesServerSideApply reports whether the controller at fault writes with server-side apply.
func (l *loop) usesServerSideApply() bool {
	return slices.ContainsFunc(l.Cycle, func(e *judge.Entry) bool { return e.Actor == l.Origin.Actor && e.Key == l.Key && e.Verb == trace.Apply })
}

// onlyServerAppends matches a list that grows although the writer sends it unchanged, because admission adds to it.
func (l *loop) onlyServerAppends() bool {
	return len(l.Paths) > 0 && len(l.blamed) > 0 && !slices.ContainsFunc(l.Cycle, func(e *judge.Entry) bool {
		return e.Key == l.Key && (e.Asked == nil || slices.ContainsFunc(e.Requested(), func(c fieldpath.Change) bool { return c.New != nil && l.concerns(c.Path.String()) }))
	})
}

// omitsDefaultedBoolOrNumber matches an update that leaves out a boolean or a number which the CRD's schema defaults. The usual reason
// is omitempty, which drops false and 0.
func (l *loop) omitsDefaultedBoolOrNumber() bool {
	return blames(trace.StageSchema)(l) && slices.ContainsFunc(l.Cycle[0].Requested(), func(c fieldpath.Change) bool {
		_, isNumber := c.Old.(int64)
		return c.New == nil && (c.Old == true || isNumber) && l.concerns(c.Path.String())
	})
}

// appliesShareManager matches two server-side applies that use the same field manager, so that each removes the fields which the other
// set. They may come from two writers, or from one reconcile.
func (l *loop) appliesShareManager() bool {
	var first *judge.Entry
	return slices.ContainsFunc(l.Cycle, func(e *judge.Entry) bool {
		if e.Verb != trace.Apply || e.After == nil || !slices.ContainsFunc(e.Changes(), func(c fieldpath.Change) bool { return c.New == nil && l.concerns(c.Path.String()) }) {
			return false
		}
		appliers := slicesx.Count(e.After.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
			return entry.Operation == metav1.ManagedFieldsOperationApply && entry.Subresource == e.Subresource
		})
		first = cmp.Or(first, e)
		return appliers == 1 && e != first && e.Key == first.Key &&
			(e.Actor != first.Actor || e.Subject != first.Subject || e.Pass != 0 && e.Pass == first.Pass)
	})
}

func (l *loop) flipsWithinReconcile() bool {
	return len(l.Cycle) > 1 && l.Cycle[0].Pass != 0 && l.Cycle[0].Pass == l.Cycle[1].Pass && l.Cycle[0].Key == l.Cycle[1].Key
}

// otherWriter names the first writer in the loop other than the controller at fault, or returns "" if there is none.
func (l *loop) otherWriter() string {
	for _, e := range l.Writes {
		if e.Actor != l.Origin.Actor {
			return writerOf(e.Actor).String()
		}
	}
	return ""
}

// bothCandidatesSetValues matches a fight in which two controllers under test each set a value of their own, and neither just removes
// the field. The trace cannot show which controller is right.
func (l *loop) bothCandidatesSetValues() bool {
	return l.hasOtherWriter() && !hasChange(func(c fieldpath.Change) bool { return c.New == nil })(l) &&
		!slices.ContainsFunc(l.Writes, func(e *judge.Entry) bool { return e.Actor.Role != trace.Candidate })
}

func (l *loop) hasOtherWriter() bool { return l.otherWriter() != "" }
