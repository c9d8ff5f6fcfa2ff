package clientgo

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clienttesting "k8s.io/client-go/testing"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/internal/run/stages"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/reports"
)

// Run is like [harness.Run], but also returns the candidates' write requests, in order, as client-go actions. That includes requests that
// failed or changed nothing. The candidates need not use a fake clientset.
//
// A create or update action holds the object as it was sent. The object has its Go type if its kind is built in or in the scenario's
// scheme. Secret values are redacted in the result, but not in the actions.
func Run(ctx context.Context, s harness.Scenario) (*reports.Result, []clienttesting.Action, error) {
	var writes []*trace.Write
	result, err := stages.Run(ctx, s, stages.Observers{Writes: func(all []*trace.Write) { writes = all }})
	if err != nil {
		return nil, nil, err
	}
	var actions []clienttesting.Action
	for _, write := range writes {
		if write.Actor.Role != trace.Candidate {
			continue
		}
		action, err := actionOf(write, schemeWithBuiltins{s.Scheme})
		if err != nil {
			return result, nil, fmt.Errorf("clientgo: reading a write to %s: %w", write.Key, err)
		}
		actions = append(actions, action)
	}
	return result, actions, nil
}

func actionOf(w *trace.Write, scheme schemeWithBuiltins) (clienttesting.Action, error) {
	base := clienttesting.ActionImpl{Verb: string(w.Verb), Namespace: w.Key.Namespace, Resource: w.Resource, Subresource: w.Subresource}
	switch w.Verb {
	case trace.Delete:
		return clienttesting.DeleteActionImpl{ActionImpl: base, Name: w.Key.Name}, nil
	case trace.Patch, trace.Apply:
		base.Verb = string(trace.Patch)
		return clienttesting.PatchActionImpl{ActionImpl: base, Name: w.Key.Name, PatchType: w.PatchType, Patch: slices.Clone(w.Patch)}, nil
	}
	object, err := scheme.copyOf(w.Asked)
	if w.Verb == trace.Create {
		return clienttesting.CreateActionImpl{ActionImpl: base, Object: object}, err
	}
	return clienttesting.UpdateActionImpl{ActionImpl: base, Object: object}, err
}

// copyOf returns a copy of an object, converted to its Go type if the scheme knows that. A typed copy has apiVersion and kind cleared, so
// that it equals the struct literal that a test expects.
func (t schemeWithBuiltins) copyOf(object runtime.Object) (runtime.Object, error) {
	if object == nil { // the API server could not decode the request's body
		return nil, nil
	}
	object = object.DeepCopyObject()
	if fields, ok := object.(runtime.Unstructured); ok {
		kind := object.GetObjectKind().GroupVersionKind()
		if !t.Recognizes(kind) {
			return object, nil
		}
		var err error
		if object, err = t.New(kind); err == nil {
			err = runtime.DefaultUnstructuredConverter.FromUnstructured(fields.UnstructuredContent(), object)
		}
		if _, stillUnstructured := object.(runtime.Unstructured); err != nil || stillUnstructured {
			return object, err
		}
	}
	object.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	return object, nil
}
