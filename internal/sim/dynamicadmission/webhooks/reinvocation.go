package webhooks

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/dynamicadmission"
)

// ReinvokedAfter returns a plugin that makes the second call to mutating webhooks whose reinvocationPolicy is IfNeeded. The first argument
// lists the admission plugins that run between the two calls. If none of those plugins can mutate a request, no second call is made.
func ReinvokedAfter(later []admission.Plugin, route Router, skipped func(webhook, why string)) admission.Plugin {
	return reinvocationPlugin{later, &plugin{route, skipped}}
}

type reinvocationPlugin struct {
	later    []admission.Plugin
	webhooks *plugin
}

func (r reinvocationPlugin) Name() string { return r.webhooks.Name() }

func (r reinvocationPlugin) Handles(request *admission.Request) bool {
	return slices.ContainsFunc(r.later, func(later admission.Plugin) bool {
		_, mutates := later.(admission.Mutator)
		scope, scoped := later.(admission.Scoped)
		return mutates && (!scoped || scope.Handles(request))
	})
}

func (r reinvocationPlugin) Mutate(ctx context.Context, request *admission.Request) error {
	var mutations []dynamicadmission.Mutation
	for _, hook := range mutatingHooks(request) {
		if hook.reinvocation == dynamicadmission.Never {
			continue
		}
		mutations = append(mutations, dynamicadmission.Mutation{
			Name: "webhook " + hook.Name,
			Run: func(ctx context.Context) (*unstructured.Unstructured, bool, error) {
				return r.webhooks.callIfMatches(ctx, request, hook)
			},
		})
	}
	return dynamicadmission.Mutate(ctx, request, mutations)
}
