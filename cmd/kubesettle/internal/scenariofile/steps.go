package scenariofile

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/cmd/kubesettle/internal/bundle"
	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/internal/files/manifest"
	"github.com/kubesettle/kubesettle/internal/files/suggest"
	"github.com/kubesettle/kubesettle/internal/run/engine"
	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// StepBuilder builds a harness.Step. Building is put off until after parsing, because flags such as -n and -f can still change the
// namespace and add CRDs.
type StepBuilder func(StepContext) (harness.Step, error)

// StepContext is what a StepBuilder needs from the scenario, once the command line's flags are merged in.
type StepContext struct {
	Namespace string
	// Documents are the starting objects. Their CRDs are used to look kinds up by name.
	Documents []manifest.Document
	// Candidate builds the new version of the operator that an upgrade step starts.
	Candidate func(Process) (harness.Candidate, error)
}

var (
	stepKeys     = []string{"apply", "patch", "delete", "restart", "upgrade", "wait", "assert"}
	cascadeModes = []string{"background", "foreground", "orphan"}
)

func (r reader) addStep(f *File, s step, n *manifest.Node) error {
	keys := slices.DeleteFunc(slices.Clone(stepKeys), func(key string) bool { return n.Field(key) == nil })
	if len(keys) != 1 {
		return n.Errorf("a step has exactly one of %s, and this has %d", strings.Join(stepKeys, ", "), len(keys))
	}
	body := n.Field(keys[0])
	if body.Value() == nil && keys[0] != "restart" {
		return body.Errorf("%s is empty", keys[0])
	}
	made, err := r.step(keys[0], s, body)
	f.Steps = append(f.Steps, made)
	return err
}

func (r reader) step(key string, s step, n *manifest.Node) (StepBuilder, error) {
	switch key {
	case "apply":
		return r.apply(n)
	case "patch":
		return s.Patch.step(n)
	case "delete":
		return s.Delete.step(n)
	case "assert":
		return s.Assert.step(n)
	case "upgrade":
		if s.Upgrade.Name == "" {
			return nil, n.Errorf("upgrade needs the name of the process that it replaces")
		}
		next, err := r.resolveProcess(*s.Upgrade, n)
		return func(scenario StepContext) (harness.Step, error) {
			candidate, err := scenario.Candidate(next)
			return harness.Upgrade(next.Name, candidate), err
		}, err
	case "wait":
		return constantStep(harness.Wait(time.Duration(s.Wait))), nil
	}
	return constantStep(harness.Restart(s.Restart...)), nil
}

func constantStep(step harness.Step) StepBuilder {
	return func(StepContext) (harness.Step, error) { return step, nil }
}

func (r reader) apply(n *manifest.Node) (StepBuilder, error) {
	documents, err := r.documents(n)
	if err == nil && len(documents) == 0 {
		err = n.Errorf("apply has no objects")
	}
	return func(scenario StepContext) (harness.Step, error) {
		objects := bundle.Objects(documents)
		for i, object := range objects {
			objects[i].Unstructured = object.DeepCopy()
			objects[i].SetNamespace(cmp.Or(object.GetNamespace(), scenario.Namespace))
		}
		name := "apply " + trace.KeyOf(objects[0].Unstructured).String()
		if len(objects) > 1 {
			name += fmt.Sprintf(" and %d more", len(objects)-1)
		}
		return harness.Do(name, func(ctx context.Context, c client.Client) error {
			for _, object := range objects {
				if err := object.Install(ctx, c); err != nil {
					return err
				}
			}
			return nil
		}), nil
	}, err
}

func (p *patch) step(n *manifest.Node) (StepBuilder, error) {
	merge, err := json.Marshal(p.Merge)
	if err != nil || len(p.Merge) == 0 {
		return nil, n.Errorf("patch needs the fields to change, under \"merge\"")
	}
	return p.stepOnObject(n, func(object *unstructured.Unstructured) harness.Step { return harness.Patch(object, string(merge)) })
}

func (d *deletion) step(n *manifest.Node) (StepBuilder, error) {
	if err := checkOneOf(n, "cascade", d.Cascade, cascadeModes); err != nil {
		return nil, err
	}
	cascade := cmp.Or(d.Cascade, cascadeModes[0])
	policy := metav1.DeletionPropagation(strings.ToUpper(cascade[:1]) + cascade[1:])
	return d.stepOnObject(n, func(object *unstructured.Unstructured) harness.Step {
		return harness.Delete(object, client.PropagationPolicy(policy))
	})
}

// stepOnObject returns a StepBuilder for a step, such as a delete, that acts on the object that ref names. The step function is given an
// object with only its apiVersion, kind, namespace and name set.
func (ref objectRef) stepOnObject(n *manifest.Node, step func(*unstructured.Unstructured) harness.Step) (StepBuilder, error) {
	if ref.Kind == "" || ref.Name == "" {
		return nil, n.Errorf("the step needs the kind and the name of its object")
	}
	return func(scenario StepContext) (harness.Step, error) {
		object := new(unstructured.Unstructured)
		object.SetGroupVersionKind(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind))
		object.SetNamespace(cmp.Or(ref.Namespace, scenario.Namespace))
		object.SetName(ref.Name)
		if ref.APIVersion == "" {
			kind, err := findKind(ref.Kind, scenario.Documents)
			if err != nil {
				return harness.Step{}, n.Field("kind").Errorf("%w", err)
			}
			object.SetGroupVersionKind(kind)
		}
		return step(object), nil
	}, nil
}

// findKind finds the group and version of a kind such as "Deployment". It searches the CRDs among the documents first, then the core
// group, then the other built-in groups.
func findKind(name string, documents []manifest.Document) (schema.GroupVersionKind, error) {
	kinds := customKinds(documents)
	for _, core := range []bool{true, false} {
		for _, version := range apiserver.Scheme().PrioritizedVersionsAllGroups() {
			if (version.Group == "") == core && !strings.Contains(version.Version, "alpha") && !strings.Contains(version.Version, "beta") {
				for kind := range apiserver.Scheme().KnownTypes(version) {
					kinds = append(kinds, version.WithKind(kind))
				}
			}
		}
	}
	var names []string
	for _, kind := range kinds {
		if strings.EqualFold(kind.Kind, name) {
			return kind, nil
		}
		names = append(names, kind.Kind)
	}
	slices.Sort(names)
	if meant, ok := suggest.Closest(name, names); ok {
		return schema.GroupVersionKind{}, fmt.Errorf("unknown kind %.80q; did you mean %q?", name, meant)
	}
	return schema.GroupVersionKind{}, fmt.Errorf("unknown kind %.80q; load its CRD, or give its apiVersion", name)
}

// customKinds returns the kind that each CRD among the documents defines, at its storage version.
func customKinds(documents []manifest.Document) (kinds []schema.GroupVersionKind) {
	for _, object := range engine.FromDocuments(documents) {
		if !object.IsCRD() {
			continue
		}
		group, _, _ := unstructured.NestedString(object.Object, "spec", "group")
		kind, _, _ := unstructured.NestedString(object.Object, "spec", "names", "kind")
		for _, version := range listAt(object.Unstructured, "spec", "versions") {
			if name, _ := version["name"].(string); version["storage"] == true {
				kinds = append(kinds, schema.GroupVersionKind{Group: group, Version: name, Kind: kind})
			}
		}
	}
	return kinds
}

func listAt(object *unstructured.Unstructured, path ...string) (items []map[string]any) {
	value, _, _ := unstructured.NestedFieldNoCopy(object.Object, path...)
	list, _ := value.([]any)
	for _, item := range list {
		if fields, ok := item.(map[string]any); ok {
			items = append(items, fields)
		}
	}
	return items
}

// checkOneOf returns an error unless value is empty or one of the choices. The error points to the key's line in the YAML file.
func checkOneOf[T ~string](n *manifest.Node, key string, value T, choices []T) error {
	if value == "" || slices.Contains(choices, value) {
		return nil
	}
	var known []string
	for _, choice := range choices {
		known = append(known, string(choice))
	}
	if meant, ok := suggest.Closest(string(value), known); ok {
		return n.Field(key).Errorf("%s cannot be %.80q; did you mean %q?", key, value, meant)
	}
	return n.Field(key).Errorf("%s cannot be %.80q; it is one of %s", key, value, strings.Join(known, ", "))
}
