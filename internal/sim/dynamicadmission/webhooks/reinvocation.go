package webhooks

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/dynamicadmission"
)

// ReinvokedAfter returns a plugin that calls the webhooks with reinvocationPolicy IfNeeded a second
// time, so that they see what the later plugins changed. later lists the plugins that run after the
// webhooks' first call. The new plugin skips a request that none of them can mutate.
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
