package admission

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/builtin"
	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/sim/crd"
	"github.com/kubesettle/kubesettle/internal/sim/validation"
)

// builtinScheme is separate from client-go's global scheme, to which operators add their types.
var builtinScheme = sync.OnceValue(func() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(clientscheme.AddToScheme(scheme))
	utilruntime.Must(apiextensionsv1.AddToScheme(scheme))
	return scheme
})

// kindRules is what the server itself does to objects of one kind.
type kindRules struct {
	kind     schema.GroupVersionKind
	resource schema.GroupVersionResource
	// crdSchema is nil for a built-in kind.
	crdSchema *crd.Schema
}

// rulesAndCopy returns the defaulting and validation rules for an object's kind, and a copy of the object to pass to plugins. The copy
// is typed for a built-in kind, and unstructured for a custom resource.
func rulesAndCopy(object client.Object, crds []*apiextensionsv1.CustomResourceDefinition) (kindRules, client.Object, error) {
	if object == nil || reflect.ValueOf(object).IsZero() {
		return kindRules{}, nil, errors.New("the object is nil")
	}
	rules, err := rulesFor(object, crds)
	if err != nil {
		return rules, nil, err
	}
	var working client.Object = &unstructured.Unstructured{}
	if typed, err := builtinScheme().New(rules.kind); err == nil {
		working = typed.(client.Object)
	}
	source := object.DeepCopyObject()
	source.GetObjectKind().SetGroupVersionKind(rules.kind)
	if err := copyInto(working, source); err != nil {
		return rules, nil, apierrors.NewBadRequest(fmt.Sprintf("%s %q cannot be read: %v", rules.kind.Kind, object.GetName(), err))
	}
	return rules, working, nil
}

func rulesFor(object client.Object, crds []*apiextensionsv1.CustomResourceDefinition) (kindRules, error) {
	kind := object.GetObjectKind().GroupVersionKind()
	if kinds, _, err := builtinScheme().ObjectKinds(object); err == nil && builtinScheme().Recognizes(kinds[0]) {
		resource, _ := meta.UnsafeGuessKindToResource(kinds[0])
		return kindRules{kind: kinds[0], resource: resource}, nil
	}
	if kind.Kind == "" {
		kind.Kind = reflect.Indirect(reflect.ValueOf(object)).Type().Name()
	}
	for _, definition := range crds {
		if definition.Spec.Names.Kind == kind.Kind && (kind.Version == "" || kind.Group == definition.Spec.Group) {
			return customRules(definition, kind.Version)
		}
	}
	return kindRules{}, fmt.Errorf("%s %q is of no built-in kind, and its CRD is not given", kind.Kind, object.GetName())
}

// customRules returns the rules for a custom resource. One that has no apiVersion is
// taken to be in the storage version.
func customRules(definition *apiextensionsv1.CustomResourceDefinition, version string) (_ kindRules, err error) {
	if version == "" {
		if version, err = apihelpers.GetCRDStorageVersion(definition); err != nil {
			return kindRules{}, fmt.Errorf("CRD %s: %w", definition.Name, err)
		}
	}
	crdSchema, err := crd.Compile(definition, version)
	if err != nil {
		return kindRules{}, err
	}
	return kindRules{crdSchema.Kind, crdSchema.Kind.GroupVersion().WithResource(definition.Spec.Names.Plural), crdSchema}, nil
}

// copyInto copies source into target through JSON, as a request does. It leaves target alone on an error.
func copyInto(target client.Object, source runtime.Object) error {
	content, err := json.Marshal(source)
	if err != nil {
		return err
	}
	fresh := reflect.New(reflect.TypeOf(target).Elem())
	if err := utiljson.Unmarshal(content, fresh.Interface()); err != nil {
		return err
	}
	reflect.ValueOf(target).Elem().Set(fresh.Elem())
	return nil
}

// pruneAndDefault drops the fields that the kind's schema does not know, and fills in its defaults.
func (r kindRules) pruneAndDefault(object client.Object) error {
	if r.crdSchema == nil {
		builtin.DropUnknown(object)
		builtin.Default(object)
		builtinScheme().Default(object)
		return nil
	}
	if _, err := r.crdSchema.Prune(object.(*unstructured.Unstructured)); err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	r.crdSchema.Default(object.(*unstructured.Unstructured))
	return nil
}

// prepare applies the kind's create or update rules. Here and in validate, old is nil for a create.
func (r kindRules) prepare(object, old client.Object, reader controller.Reader) error {
	switch object := object.(type) {
	case *unstructured.Unstructured:
		if old == nil {
			r.crdSchema.PrepareCreate(object)
		} else {
			r.crdSchema.PrepareUpdate(object, old.(*unstructured.Unstructured), "")
		}
		return nil
	case *apiextensionsv1.CustomResourceDefinition:
		previous, _ := old.(*apiextensionsv1.CustomResourceDefinition)
		crd.PrepareDefinition(object, previous, "")
		return nil
	}
	if old == nil {
		return builtin.PrepareCreate(object, reader)
	}
	return builtin.PrepareUpdate(object, old, "", reader)
}

func (r kindRules) validate(ctx context.Context, object, old client.Object) field.ErrorList {
	switch object := object.(type) {
	case *unstructured.Unstructured:
		previous, _ := old.(*unstructured.Unstructured)
		return r.crdSchema.Validate(ctx, object, previous)
	case *apiextensionsv1.CustomResourceDefinition:
		previous, _ := old.(*apiextensionsv1.CustomResourceDefinition)
		return crd.ValidateDefinition(object, previous, "")
	}
	if old == nil {
		return validation.Create(object)
	}
	return validation.Update(object, old, "")
}
