package dynamicadmission

import (
	"context"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/removed"
)

// Reinvocation says when a mutating webhook or policy is run a second time on the same request.
type Reinvocation int

// A webhook with reinvocationPolicy IfNeeded uses AfterLaterChange: it runs again if a later webhook or plugin changed the object. A
// MutatingAdmissionPolicy with IfNeeded uses AfterAnyChange: it runs again if anything changed the object, even the policy itself.
const (
	Never Reinvocation = iota
	AfterLaterChange
	AfterAnyChange
)

// Mutation is one mutating webhook or policy.
type Mutation struct {
	// Name is the mutation's name in reports.
	Name string
	// Reinvocation says when the mutation is run a second time.
	Reinvocation Reinvocation
	// Run calls the webhook or policy. matched is whether it applies to the request. result is the mutated
	// object, in the API version that the webhook or policy asked for, or nil if there is no change.
	Run func(ctx context.Context) (result *unstructured.Unstructured, matched bool, err error)
}

// Mutate runs mutations in order. If any of them changes the object, kube-apiserver's built-in plugins run
// again, followed by the mutations whose reinvocationPolicy asks for it. Nothing runs a third time.
func Mutate(ctx context.Context, request *admission.Request, mutations []Mutation) error {
	runner := mutationRunner{request: request, changesAtLastRun: map[int]int{}}
	for i, mutation := range mutations {
		if err := runner.run(ctx, i, mutation); err != nil {
			return err
		}
	}
	if runner.changes == 0 {
		return nil
	}
	if err := runner.reinvokeBuiltinPlugins(ctx); err != nil {
		return err
	}
	for i, mutation := range mutations {
		if seen, ok := runner.changesAtLastRun[i]; !ok || seen == runner.changes {
			continue
		}
		if err := runner.run(ctx, i, mutation); err != nil {
			return err
		}
	}
	return nil
}

// mutationRunner runs the mutating webhooks or policies for one request. It counts the changes to the object, to decide which webhooks
// or policies must run a second time.
type mutationRunner struct {
	request *admission.Request
	changes int
	// changesAtLastRun maps the index of a webhook or policy to how many times the object had changed when it finished. It is reinvoked if
	// the count rises above that. A MutatingAdmissionPolicy gets 0 here, since any change reinvokes it, even its own.
	changesAtLastRun map[int]int
}

func (r *mutationRunner) run(ctx context.Context, index int, mutation Mutation) error {
	result, matched, err := mutation.Run(ctx)
	if err != nil {
		return err
	}
	if result != nil {
		if err := r.replaceObject(ctx, mutation.Name, result); err != nil {
			return apierrors.NewInternalError(err)
		}
	}
	switch {
	case matched && mutation.Reinvocation == AfterLaterChange:
		r.changesAtLastRun[index] = r.changes
	case matched && mutation.Reinvocation == AfterAnyChange:
		r.changesAtLastRun[index] = 0
	}
	return nil
}

// replaceObject replaces the request's object with result, converted back to the request's API version and Go type.
func (r *mutationRunner) replaceObject(ctx context.Context, name string, result *unstructured.Unstructured) error {
	request := r.request
	if kind := removed.Current(result.GroupVersionKind()).GroupKind(); kind != request.Kind.GroupKind() {
		return fmt.Errorf("%s turned a %s into a %s", name, request.Kind.GroupKind(), kind)
	}
	result, err := inVersion(ctx, request, result, request.Kind)
	if err != nil {
		return err
	}
	target := reflect.ValueOf(request.Object).Elem()
	object := reflect.New(target.Type()).Interface().(client.Object)
	if custom, ok := object.(*unstructured.Unstructured); ok {
		custom.Object = result.Object
	} else if err := runtime.DefaultUnstructuredConverter.FromUnstructured(result.Object, object); err != nil {
		return fmt.Errorf("%s made an unreadable %s: %w", name, request.Kind.Kind, err)
	}
	object.GetObjectKind().SetGroupVersionKind(request.Object.GetObjectKind().GroupVersionKind())
	if equality.Semantic.DeepEqual(object, request.Object) {
		return nil
	}
	target.Set(reflect.ValueOf(object).Elem())
	r.changes++
	if request.Credit != nil {
		request.Credit(name)
	}
	return nil
}

func (r *mutationRunner) reinvokeBuiltinPlugins(ctx context.Context) error {
	before := r.request.Object.DeepCopyObject()
	if err := r.request.Reinvoke(ctx); err != nil {
		return err
	}
	if !equality.Semantic.DeepEqual(before, r.request.Object) {
		r.changes++
	}
	return nil
}
