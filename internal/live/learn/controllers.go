package learn

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/kubesettle/kubesettle/internal/live/auditlog"
	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
)

const versionsPerObject = 32

// recordsByObject holds each object's latest audit records, oldest first. The response in one record shows the object as it was before
// the next write.
type recordsByObject map[objectKey][]*auditlog.Record

type objectKey struct {
	resource        schema.GroupVersionResource
	namespace, name string
}

func (l *Log) addVersion(r *auditlog.Record) {
	if r.Refusal != nil || r.DryRun || r.Name == "" || r.Subresource != "" && r.Subresource != "status" {
		return
	}
	version := *r
	if version.Webhooks = nil; r.Verb != "patch" {
		version.Request = nil
	}
	if key := (objectKey{r.Resource, r.Namespace, r.Name}); l.hasRoom(&version) {
		l.histories[key] = l.insertBounded(l.histories[key], &version, versionsPerObject)
	}
}

func programOf(r *auditlog.Record) string {
	program, _, _ := strings.Cut(r.UserAgent, "/")
	return program
}

// writerOf names who made a write: namespace/name for a ServiceAccount, or else the program in the user agent.
func writerOf(r *auditlog.Record) string {
	if namespace, name, err := serviceaccount.SplitUsername(r.User); err == nil {
		return namespace + "/" + name
	}
	return cmp.Or(programOf(r), r.User)
}

func (l *Log) isOperator(r *auditlog.Record) bool {
	name := l.options.Operator
	return name == r.User || name == writerOf(r) || strings.HasSuffix(writerOf(r), "/"+name) || name == programOf(r) || name == r.FieldManager
}

// isKubernetes reports whether a write came from one of Kubernetes' own components, or from kubectl. Neither belongs to a platform, so no
// rule is learned from their writes.
func isKubernetes(r *auditlog.Record) bool {
	return slices.Contains([]string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kubectl"}, programOf(r))
}

// addControllers finds, in the audit log, the changes that other controllers made to the objects that the operator writes. It adds each to
// l.samples as a pair of objects, before and after the change. The platform's rules are later learned from those pairs.
func (l *Log) addControllers() error {
	var others []string
	found, limit := false, len(l.samples)+maxComparedWrites
	for _, key := range slices.SortedFunc(maps.Keys(l.histories), func(a, b objectKey) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) }) {
		history := l.histories[key]
		if !slices.ContainsFunc(history, func(r *auditlog.Record) bool { return l.isOperator(r) && r.Subresource == "" }) {
			others = append(others, distinct(slicesx.Filter(history, func(r *auditlog.Record) bool { return !isKubernetes(r) }), writerOf)...)
			continue
		}
		if found = true; len(l.samples) >= limit {
			l.noteUnknownOutcome("", "only %d of the other writers' changes were compared; choose a namespace with -n", maxComparedWrites)
			break
		}
		isLeftAlone := true
		for n, r := range history {
			switch {
			case l.isOperator(r) || isKubernetes(r):
			case r.Subresource != "":
				l.noteGap(key.resource.Resource, "%s writes their status, which is not learned", writerOf(r))
			case r.Response == nil:
				l.noteUnknownOutcome(key.resource.GroupResource().String(), "%s writes to them, but the log has no responses; log them at level RequestResponse", writerOf(r))
			case n > 0 && r.Verb != "create":
				isLeftAlone = !l.addChange(history[n-1], r) && isLeftAlone
			}
		}
		if last := history[len(history)-1]; isLeftAlone {
			l.addChange(last, last)
		}
	}
	if !found {
		others = distinct(others, func(name string) string { return name })
		return fmt.Errorf("nothing in the log was written by %q; its writers are: %s", l.options.Operator, oneLine(cmp.Or(strings.Join(others, ", "), "none")))
	}
	return nil
}

// addChange records what the write r did to an object, as an example to learn the platform's rules from. It takes the object before r from
// the previous write's response. It returns false if the two versions cannot be compared, as when the object was recreated in between.
func (l *Log) addChange(previous, r *auditlog.Record) bool {
	old, stored := &unstructured.Unstructured{Object: parse(previous.Response)}, &unstructured.Unstructured{Object: parse(r.Response)}
	isNext := previous == r || r.SentVersion == "" || r.SentVersion == old.GetResourceVersion()
	if old.GetUID() == "" || old.GetUID() != stored.GetUID() || !isNext || stored.GetDeletionTimestamp() != nil {
		return false
	}
	s := &sample{
		kind: stored.GroupVersionKind(), at: r.Time, namespace: r.Namespace, name: r.Name, groupName: r.Name, delay: r.Time.Sub(previous.Time),
		authorOf: func(change) author { return author{name: writerOf(r)} },
	}
	if !l.setSampleObjects(s, old.Object, stored.Object) {
		return false
	}
	// If a field changed but the patch does not mention it, the patch did not change it, so ignore it. Such a change comes from a write
	// that is missing from the log, or from a write to the scale subresource.
	if patch := string(r.Request); r.Verb == "patch" {
		for _, c := range fieldpath.Diff(s.before, s.after) {
			if leaf := c.Path.Leaf(); c.New != nil && !strings.Contains(patch, leaf) && !strings.Contains(patch, strings.ReplaceAll(leaf, "/", "~1")) {
				s.before, _ = fieldpath.With(s.before, c.Path, c.New).(map[string]any)
			}
		}
	}
	l.samples = append(l.samples, s)
	return true
}
