package fuzz

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesettle/kubesettle/internal/files/suggest"
	"github.com/kubesettle/kubesettle/internal/gen/casefile"
	"github.com/kubesettle/kubesettle/internal/gen/specgen"
	"github.com/kubesettle/kubesettle/internal/run/engine"
	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
	"github.com/kubesettle/kubesettle/internal/sim/crd"
	"github.com/kubesettle/kubesettle/internal/sim/platform/behavior"
	"github.com/kubesettle/kubesettle/internal/sim/removed"
)

// editableObject is an object that the fuzzer may change: one of the scenario's starting objects, or one that is created during the run.
type editableObject struct {
	engine.Object
	ref casefile.Ref
	// custom is set for a custom resource.
	custom, namespaced bool
	// The field child is true for an object that is created during the run, usually by the operator. The content of such an object is not
	// known in advance, so the embedded engine.Object gives only its kind.
	child bool
	// space generates the altered copies of this object that the fuzzer tries. It is nil if the fuzzer leaves the object's fields alone.
	space *specgen.Space
}

// builtInSections lists the built-in kinds that operators take as input. For each kind, it gives the top-level fields to vary
// besides labels and annotations.
var builtInSections = map[string][]string{
	"Deployment": {"spec"}, "StatefulSet": {"spec"}, "DaemonSet": {"spec"}, "Job": {"spec"}, "CronJob": {"spec"},
	"Pod": {"spec"}, "Service": {"spec"}, "Ingress": {"spec"}, "PersistentVolumeClaim": {"spec"},
	"HorizontalPodAutoscaler": {"spec"}, "PodDisruptionBudget": {"spec"}, "NetworkPolicy": {"spec"},
	"ConfigMap": {"data"}, "Secret": {}, "ServiceAccount": {}, "Namespace": {},
}

// maxPerKind limits how many objects of one kind the fuzzer alters. Further objects of that kind would exercise the same operator code.
const maxPerKind = 3

func findEditableObjects(plan *engine.Plan) ([]*editableObject, error) {
	schemas, err := compileSchemas(plan.Objects)
	if err != nil {
		return nil, err
	}
	objects := slices.DeleteFunc(slices.Clone(plan.Objects), func(o engine.Object) bool {
		fromPlatform := func(parts behavior.Parts) bool { return strings.HasPrefix(o.Source, parts.Name+"[") }
		return o.IsCRD() || o.Optional || plan.StandsInFor(o) || o.GetName() == "" || slices.ContainsFunc(plan.Platform, fromPlatform)
	})
	groups := map[string]string{}
	for _, o := range slices.Backward(objects) {
		groups[o.GetKind()] = o.GroupVersionKind().Group
	}
	scheme, varied := plan.NewScheme(), map[schema.GroupVersionKind]int{}
	var editable []*editableObject
	for _, o := range objects {
		kind, label := o.GroupVersionKind(), o.GetKind()
		if groups[label] != kind.Group {
			label += "." + kind.Group
		}
		s := &editableObject{Object: o, ref: casefile.NewRef(label, o.GetNamespace(), o.GetName()), custom: schemas[kind] != nil}
		sections, input := builtInSections[kind.Kind]
		if s.custom && varied[kind] < maxPerKind {
			s.space, s.namespaced = specgen.New(o.Unstructured, schemas[kind], goType(scheme, kind), nil), schemas[kind].Namespaced
		} else if t := goType(apiserver.Scheme(), kind); input && t != nil && varied[kind] < maxPerKind {
			s.space = specgen.New(o.Unstructured, nil, t, sections)
		}
		varied[kind]++
		// If two objects have the same name, the later one replaces the earlier.
		editable = append(slices.DeleteFunc(editable, func(other *editableObject) bool { return other.ref == s.ref }), s)
	}
	return editable, nil
}

func compileSchemas(objects []engine.Object) (map[schema.GroupVersionKind]*crd.Schema, error) {
	schemas := map[schema.GroupVersionKind]*crd.Schema{}
	for _, o := range objects {
		if !o.IsCRD() {
			continue
		}
		current := o.Unstructured
		if beta := removed.Find(o.GroupVersionKind()); beta != nil {
			var err error
			if current, err = beta.ToCurrent(current); err != nil {
				return nil, fmt.Errorf("%s: %w", o.Source, err)
			}
		}
		var definition apiextensionsv1.CustomResourceDefinition
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(current.Object, &definition); err != nil {
			return nil, fmt.Errorf("%s: %w", o.Source, err)
		}
		apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(&definition)
		versions, err := crd.CompileAll(&definition)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", o.Source, err)
		}
		for _, version := range versions {
			schemas[version.Kind] = version
		}
	}
	return schemas, nil
}

// goType returns the Go type that the scheme has for a kind, or nil.
func goType(scheme *runtime.Scheme, kind schema.GroupVersionKind) reflect.Type {
	object, err := scheme.New(kind)
	if _, unstructured := object.(runtime.Unstructured); err != nil || unstructured {
		return nil
	}
	return reflect.TypeOf(object)
}

// apply applies a fuzz.Pin, fuzz.Values or fuzz.Generate option to every object that has the option's field. It returns an error if no
// object has that field, so that a typo in the path is noticed.
func (o fieldOption) apply(editable []*editableObject) error {
	kind, path, ofKind := strings.Cut(o.path, ":")
	if !ofKind {
		kind, path = "", o.path
	}
	rule, err := o.rule(strings.TrimPrefix(path, "."))
	if err != nil {
		return fmt.Errorf("%q: %w", o.path, err)
	}
	var known []string
	applied := false
	for _, s := range editable {
		if s.space == nil || ofKind && s.GetKind() != kind {
			continue
		}
		has, err := s.space.AddRule(rule)
		if err != nil {
			return fmt.Errorf("%q in %s: %w", o.path, s.ref, err)
		}
		applied, known = applied || has, append(known, s.space.Paths()...)
	}
	switch closest, ok := suggest.Closest(rule.Path, known); {
	case applied:
		return nil
	case ofKind && known == nil:
		return fmt.Errorf("%q: the search varies no object of kind %s", o.path, kind)
	case ok:
		return fmt.Errorf("no object that the search varies has the field %q; did you mean %q?", o.path, closest)
	}
	return fmt.Errorf(`no object that the search varies has the field %q; write a path without list items or map keys, such as "spec.sidecars.image"`, o.path)
}

func (o fieldOption) rule(path string) (specgen.Rule, error) {
	rule := specgen.Rule{Path: path}
	if o.path == "" || path == "" && (o.values != nil || o.generate != nil) {
		return rule, errors.New("the path names no field")
	}
	for _, value := range o.values {
		decoded, err := specgen.ToJSONValue(value)
		if err != nil {
			return rule, err
		}
		rule.Values = append(rule.Values, decoded)
	}
	if o.generate != nil {
		if _, err := specgen.ToJSONValue(o.generate(rand.New(rand.NewPCG(0, 0)))); err != nil {
			return rule, err
		}
		rule.Generate = func(random *rand.Rand) any {
			decoded, _ := specgen.ToJSONValue(o.generate(random)) // on an error the value is nil, which leaves the field out
			return decoded
		}
	}
	return rule, nil
}
