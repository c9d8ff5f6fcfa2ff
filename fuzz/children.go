package fuzz

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/internal/gen/casefile"
	"github.com/kubesettle/kubesettle/internal/judge"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
)

// children describes the objects that the operator created when the unchanged scenario ran. The fuzzer edits and deletes these objects,
// as people and other tools would in a real cluster.
type children struct {
	// childChanges holds one step for each outside change to try, such as deleting a child or removing its labels. The steps
	// likeliest to find a loop come first.
	childChanges []casefile.Step
	// applyManagers holds, by kind, the field managers that the operator uses for server-side apply.
	applyManagers map[schema.GroupVersionKind][]string
}

const (
	childrenPerKind = 2
	// everyName, as the name in a delete step, deletes all objects of the kind in the namespace.
	everyName = "*"
)

// timestampedName matches an object name that holds a date or a timestamp. A step cannot refer to such a name,
// since it would differ in a later run.
var timestampedName = regexp.MustCompile(`\d{8}`)

// recordChildren records the objects that the unchanged scenario creates, so that cases can change or delete them.
func (sc *loadedScenario) recordChildren(outcome *judge.Outcome) {
	sc.applyManagers = map[schema.GroupVersionKind][]string{}
	var lists [][]casefile.Step
	countByKind := map[schema.GroupKind]int{}
	for _, e := range outcome.Log {
		object := e.Latest()
		if !e.Stored() || object == nil || e.Key.Kind.Kind == "Event" || e.Key.Kind.Kind == "Lease" {
			continue
		}
		kind := object.GetObjectKind().GroupVersionKind()
		if kind.Kind == "Pod" && sc.addChild(kind, e.Key.Namespace, everyName) {
			lists = append(lists, []casefile.Step{{Do: casefile.Delete, Object: casefile.NewRef(kind.Kind, e.Key.Namespace, everyName)}})
		}
		if e.Actor.Role != trace.Candidate {
			continue
		}
		for _, entry := range object.GetManagedFields() {
			if e.Verb == trace.Apply && entry.Operation == metav1.ManagedFieldsOperationApply && !slices.Contains(sc.applyManagers[kind], entry.Manager) {
				sc.applyManagers[kind] = append(sc.applyManagers[kind], entry.Manager)
			}
		}
		hasFixedName := object.GetGenerateName() == "" && !timestampedName.MatchString(e.Key.Name)
		if !e.Created() || !hasFixedName || countByKind[e.Key.Kind] == childrenPerKind || !sc.addChild(kind, e.Key.Namespace, e.Key.Name) {
			continue
		}
		countByKind[e.Key.Kind]++
		lists = append(lists, outsideChangesTo(casefile.NewRef(kind.Kind, e.Key.Namespace, e.Key.Name), object))
		if core := (schema.GroupVersion{Version: "v1"}); e.Key.Namespace != "" && sc.addChild(core.WithKind("ServiceAccount"), e.Key.Namespace, "default") {
			sc.addChild(core.WithKind("Namespace"), "", e.Key.Namespace)
			lists = append(lists, []casefile.Step{
				patchStep(casefile.NewRef("Namespace", "", e.Key.Namespace), foreignMetadata(), "metadata"),
				{Do: casefile.Delete, Object: casefile.NewRef("ServiceAccount", e.Key.Namespace, "default")},
			})
		}
	}
	for round := 0; len(lists) > 0; round++ {
		lists = slices.DeleteFunc(lists, func(steps []casefile.Step) bool { return len(steps) == round })
		for _, steps := range lists {
			sc.childChanges = append(sc.childChanges, steps[round])
		}
	}
}

// addChild records a child object, and reports whether it was new.
func (sc *loadedScenario) addChild(kind schema.GroupVersionKind, namespace, name string) bool {
	ref := casefile.NewRef(kind.Kind, namespace, name)
	if sc.findEditable(casefile.Case{}, ref) != nil {
		return false
	}
	s := &editableObject{ref: ref, child: true}
	s.Unstructured = new(unstructured.Unstructured)
	s.SetGroupVersionKind(kind)
	sc.editable = append(sc.editable, s)
	return true
}

// outsideChangesTo returns a step for each change that kubectl and other tools commonly make to an object, such
// as scaling it or removing its labels.
func outsideChangesTo(ref casefile.Ref, object client.Object) (steps []casefile.Step) {
	if len(object.GetLabels()) > 0 {
		steps = append(steps, patchStep(ref, nil, "metadata", "labels"))
	}
	steps = append(steps, casefile.Step{Do: casefile.Delete, Object: ref}, patchStep(ref, foreignMetadata(), "metadata"))
	fields := fieldpath.Fields(object)
	if replicas, has, _ := unstructured.NestedInt64(fields, "spec", "replicas"); has {
		steps = append(steps, patchStep(ref, replicas+1, "spec", "replicas"))
	}
	if _, has, _ := unstructured.NestedFieldNoCopy(fields, "spec", "template", "spec", "containers"); has && object.GetObjectKind().GroupVersionKind().Group == "apps" {
		steps = append(steps, patchStep(ref, "2025-01-01T00:00:00Z", "spec", "template", "metadata", "annotations", "kubectl.kubernetes.io/restartedAt"))
	}
	if data, _ := fields["data"].(map[string]any); len(data) > 0 {
		steps = append(steps, patchStep(ref, nil, "data", slices.Min(slices.Collect(maps.Keys(data)))))
	}
	if len(object.GetOwnerReferences()) > 0 {
		steps = append(steps, patchStep(ref, nil, "metadata", "ownerReferences"))
	}
	return steps
}

func foreignMetadata() map[string]any {
	return map[string]any{"labels": map[string]any{"example.com/team": "shop"}, "annotations": map[string]any{"example.com/note": "edited"}}
}

// patchStep returns a step that sets the field at a path, or removes it if the value is nil.
func patchStep(ref casefile.Ref, value any, path ...string) casefile.Step {
	for _, name := range slices.Backward(path) {
		value = map[string]any{name: value}
	}
	return casefile.Step{Do: casefile.Patch, Object: ref, Patch: value.(map[string]any)}
}

// childStep returns a step that patches or deletes an object that the operator created. The step ignores NotFound, since with this
// case's spec the operator may not create the object.
func childStep(child *unstructured.Unstructured, step casefile.Step) harness.Step {
	return harness.Do(fmt.Sprint(step.Do, " ", step.Object), func(ctx context.Context, c client.Client) error {
		target := child.DeepCopy()
		switch {
		case step.Do == casefile.Patch:
			patch, _ := json.Marshal(step.Patch) // cannot fail, as the patch was decoded from JSON
			return client.IgnoreNotFound(c.Patch(ctx, target, client.RawPatch(types.MergePatchType, patch)))
		case target.GetName() == everyName:
			return c.DeleteAllOf(ctx, target, client.InNamespace(target.GetNamespace()))
		}
		return client.IgnoreNotFound(c.Delete(ctx, target, client.PropagationPolicy(metav1.DeletePropagationBackground)))
	})
}

// renameManagers renames the operator's server-side apply field managers in every object's managedFields, as if an earlier release
// of the operator had used other names.
func (sc *loadedScenario) renameManagers(ctx context.Context, c client.Client) error {
	byName := func(a, b schema.GroupVersionKind) int { return strings.Compare(a.String(), b.String()) }
	for _, kind := range slices.SortedFunc(maps.Keys(sc.applyManagers), byName) {
		err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
			var list unstructured.UnstructuredList
			list.SetGroupVersionKind(kind)
			if err := c.List(ctx, &list); err != nil {
				return err
			}
			for _, object := range list.Items {
				entries, renamed := object.GetManagedFields(), false
				for i, entry := range entries {
					if entry.Operation == metav1.ManagedFieldsOperationApply && slices.Contains(sc.applyManagers[kind], entry.Manager) {
						entries[i].Manager, renamed = entry.Manager+"-previous", true
					}
				}
				if object.SetManagedFields(entries); renamed {
					if err := c.Update(ctx, &object); err != nil {
						return err
					}
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
