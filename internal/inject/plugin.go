// Package inject holds the admission plugins by which platforms add to new
// objects: identities, sidecars and mirrored images.
package inject

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
)

// OnCreate returns a plugin that calls mutate for each new object of type T.
func OnCreate[T client.Object](name string, mutate func(T, *admission.Request) error) admission.Mutator {
	return onCreate[T]{name, mutate}
}

type onCreate[T client.Object] struct {
	name   string
	mutate func(T, *admission.Request) error
}

func (p onCreate[T]) Name() string { return p.name }

func (p onCreate[T]) Handles(request *admission.Request) bool {
	_, ok := request.Object.(T)
	return ok && request.Operation == admission.Create && request.Subresource == ""
}

func (p onCreate[T]) Mutate(_ context.Context, request *admission.Request) error {
	if !p.Handles(request) {
		return nil
	}
	return p.mutate(request.Object.(T), request)
}
