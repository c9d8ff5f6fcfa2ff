package specgen

import (
	"context"
	"reflect"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/builtin"
	"github.com/kubesettle/kubesettle/internal/sim/validation"
)

// validationError is a field.Error without its value and message, so that the errors of two objects can be compared.
type validationError struct {
	// path is the path of the invalid field, without list items and map keys.
	path string
	kind field.ErrorType
}

var subscripts = regexp.MustCompile(`\[[^\]]*\]`)

// newErrors converts validation errors, and drops any that the scenario's original object also has. The original is assumed to work, so
// such an error must be about a field that a webhook, the API server or the operator fills in later.
func (s *Space) newErrors(prefix string, errs field.ErrorList) (found []validationError) {
	for _, err := range errs {
		if f := (validationError{prefix + subscripts.ReplaceAllString(err.Field, ""), err.Type}); !slices.Contains(s.baseErrors, f) {
			found = append(found, f)
		}
	}
	return found
}

// Accepts reports whether content is an object that the fuzzer may use. The API server must accept it, and it must not change any field
// that the user pinned with fuzz.Pin. If old is not nil, content is validated as an update of old.
func (s *Space) Accepts(content, old map[string]any) bool {
	return s.keepsPins(content) && len(s.serverErrors(content, old)) == 0
}

// embeddedTypesValid checks the Kubernetes types that a custom resource embeds, such as tolerations. It reports whether the API server
// would accept them once an operator has copied them into a built-in object, such as a Deployment.
func (s *Space) embeddedTypesValid(content map[string]any) bool {
	return len(s.embeddedErrors(content)) == 0
}

func (s *Space) serverErrors(content, old map[string]any) []validationError {
	object := s.defaulted(content)
	var typed client.Object
	if s.goType != nil {
		// Reject an object that the operator's Go type cannot decode. A single such object would make the operator's informer fail to
		// list the whole kind.
		var err error
		if typed, err = s.typed(object); err != nil {
			return s.newErrors("", field.ErrorList{field.TypeInvalid(field.NewPath("json"), nil, err.Error())})
		}
	}
	if s.schema != nil {
		// Validate it as a create first, since on an update CRD validation ratcheting ignores
		// errors in unchanged fields.
		errs := s.schema.Validate(context.Background(), object, nil)
		if old != nil && len(errs) == 0 {
			errs = s.schema.Validate(context.Background(), withResourceVersion(object), withResourceVersion(s.defaulted(old)))
		}
		return s.newErrors("", errs)
	}
	errs := validation.Create(typed)
	if old != nil {
		before, _ := s.typed(withResourceVersion(s.defaulted(old))) // cannot fail, as the old content has already been accepted
		typed.SetResourceVersion(before.GetResourceVersion())
		errs = append(errs, validation.Update(typed, before, "")...)
	}
	return s.newErrors("", errs)
}

func (s *Space) defaulted(content map[string]any) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: runtime.DeepCopyJSON(content)}
	if s.schema != nil {
		delete(object.Object, "status")
		if !s.schema.Namespaced {
			object.SetNamespace("")
		} else if object.GetNamespace() == "" {
			object.SetNamespace("default")
		}
		s.schema.Default(object)
	}
	return object
}

func withResourceVersion(object *unstructured.Unstructured) *unstructured.Unstructured {
	object.SetResourceVersion("1")
	return object
}

func (s *Space) typed(object *unstructured.Unstructured) (client.Object, error) {
	typed := reflect.New(s.goType).Interface().(client.Object)
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed)
	builtin.Default(typed)
	return typed, err
}

func (s *Space) embeddedErrors(content map[string]any) (found []validationError) {
	for _, outer := range s.embedded {
		for _, value := range outer.valuesIn(content) {
			found = append(found, s.newErrors(outer.path+" as ", outer.embedded.validate(value))...)
		}
	}
	return found
}
