package admission

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Mutate returns a plugin that lets f change each T that is created or updated.
// Writes to a subresource, such as status, are left alone.
//
// T is a built-in kind's Go type, or the Go type of a custom resource, which is
// matched by its name. Fields of a custom resource that T lacks are kept, unless
// they are inside a list that f changes. With *unstructured.Unstructured, f sees
// every custom resource, and with client.Object, every object.
func Mutate[T client.Object](name string, f func(*Request, T) error) Plugin {
	return typedMutator[T]{newTyped(name, f)}
}

// Validate returns a plugin that lets f refuse each T that is created or
// updated. See [Mutate] for the types that T may be.
func Validate[T client.Object](name string, f func(*Request, T) error) Plugin {
	return typedValidator[T]{newTyped(name, f)}
}

type typedPlugin[T client.Object] struct {
	name string
	call func(*Request, T) error
	// customKind is the name of T's Go type if T may be a custom resource, and empty for a built-in type.
	customKind string
}

func newTyped[T client.Object](name string, call func(*Request, T) error) typedPlugin[T] {
	plugin := typedPlugin[T]{name: name, call: call}
	// T is a custom resource if its Go package is outside k8s.io/api. Its name would not show that: Knative, for example, also has a
	// Service.
	if t := reflect.TypeFor[T](); t.Kind() == reflect.Pointer && !strings.HasPrefix(t.Elem().PkgPath(), "k8s.io/api/") {
		plugin.customKind = t.Elem().Name()
	}
	return plugin
}

func (p typedPlugin[T]) Name() string { return p.name }

func (p typedPlugin[T]) Handles(request *Request) bool {
	if request.Subresource != "" {
		return false
	}
	switch request.Object.(type) {
	case T:
		return true
	case *unstructured.Unstructured:
		return p.customKind != "" && p.customKind == request.Kind.Kind
	}
	return false
}

// typedObject returns the request's object as a T. A custom resource has to be converted, and is then a copy.
func (p typedPlugin[T]) typedObject(request *Request) (object T, copied bool, err error) {
	if object, ok := request.Object.(T); ok {
		return object, false, nil
	}
	object = reflect.New(reflect.TypeFor[T]().Elem()).Interface().(T)
	content := request.Object.(*unstructured.Unstructured).Object
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(content, object); err != nil {
		return object, true, fmt.Errorf("%s cannot read the object as %T: %w", p.name, object, err)
	}
	return object, true, nil
}

type typedValidator[T client.Object] struct{ typedPlugin[T] }

func (p typedValidator[T]) Validate(_ context.Context, request *Request) error {
	if !p.Handles(request) {
		return nil
	}
	object, _, err := p.typedObject(request)
	if err != nil {
		return err
	}
	return p.call(request, object)
}

type typedMutator[T client.Object] struct{ typedPlugin[T] }

func (p typedMutator[T]) Mutate(_ context.Context, request *Request) error {
	if !p.Handles(request) {
		return nil
	}
	object, copied, err := p.typedObject(request)
	if err != nil {
		return err
	}
	if !copied {
		return p.call(request, object)
	}
	before, err := json.Marshal(object)
	if err != nil {
		return err
	}
	if err := p.call(request, object); err != nil {
		return err
	}
	return applyDiff(before, object, request.Object.(*unstructured.Unstructured))
}

// applyDiff patches target with the changes that a plugin made to a typed copy of it. Replacing target with that copy would drop the
// fields that the Go type lacks, and add zero values.
func applyDiff(before []byte, after client.Object, target *unstructured.Unstructured) error {
	changed, err := json.Marshal(after)
	if err != nil {
		return err
	}
	patch, err := jsonpatch.CreateMergePatch(before, changed)
	if err != nil {
		return err
	}
	original, err := target.MarshalJSON()
	if err != nil {
		return err
	}
	patched, err := jsonpatch.MergePatch(original, patch)
	if err != nil {
		return err
	}
	return target.UnmarshalJSON(patched)
}
