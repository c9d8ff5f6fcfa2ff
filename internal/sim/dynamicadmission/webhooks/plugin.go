// Package webhooks calls an operator's own admission and conversion webhooks,
// in process and with no certificates.
package webhooks

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	webhookerrors "k8s.io/apiserver/pkg/admission/plugin/webhook/errors"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/dynamicadmission"
)

// New returns the plugin that calls the webhooks of the cluster's stored Mutating- and
// ValidatingWebhookConfigurations. A webhook that no operator under test serves is skipped, whatever
// its failurePolicy. skipped, which may be nil, is called each time that happens.
func New(route Router, skipped func(webhook, why string)) admission.Plugin {
	return &plugin{route, skipped}
}

type plugin struct {
	route   Router
	skipped func(webhook, why string)
}

func (*plugin) Name() string { return "webhook admission" }

func (*plugin) Handles(request *admission.Request) bool {
	return len(mutatingHooks(request)) > 0 || len(validatingHooks(request)) > 0
}

func (p *plugin) Mutate(ctx context.Context, request *admission.Request) error {
	var mutations []dynamicadmission.Mutation
	for _, hook := range mutatingHooks(request) {
		mutations = append(mutations, dynamicadmission.Mutation{
			Name:         "webhook " + hook.Name,
			Reinvocation: hook.reinvocation,
			Run: func(ctx context.Context) (*unstructured.Unstructured, bool, error) {
				return p.callIfMatches(ctx, request, hook)
			},
		})
	}
	return dynamicadmission.Mutate(ctx, request, mutations)
}

// Validate calls the validating webhooks, and returns the first error. It calls them all
// even after a denial, as kube-apiserver does.
func (p *plugin) Validate(ctx context.Context, request *admission.Request) error {
	var first error
	for _, hook := range validatingHooks(request) {
		_, _, err := p.callIfMatches(ctx, request, hook)
		first = cmp.Or(first, err)
	}
	return first
}

// callIfMatches calls a webhook if its rules, selectors and matchConditions match the request. It returns the mutated object, or nil if the
// webhook sent no patch. A webhook that no operator under test serves is treated as not matching.
func (p *plugin) callIfMatches(ctx context.Context, request *admission.Request, hook hook) (patched *unstructured.Unstructured, matched bool, err error) {
	view, err := hook.match(ctx, request)
	if view == nil {
		return nil, false, err
	}
	if request.DryRun && !hook.allowsDryRun() {
		return nil, true, webhookerrors.NewDryRunUnsupportedErr(hook.Name)
	}
	target, err := p.route.find(hook.ClientConfig)
	if err != nil {
		if p.skipped != nil {
			p.skipped(hook.Name, err.Error())
		}
		return nil, false, nil
	}
	patched, err = hook.admit(ctx, target, request, view)
	var refusal *apierrors.StatusError
	switch {
	case err == nil || errors.As(err, &refusal):
		return patched, true, err
	case dynamicadmission.FailsOpen(hook.FailurePolicy):
		return nil, true, nil
	}
	return nil, true, apierrors.NewInternalError(fmt.Errorf("failed calling webhook %q: %w", hook.Name, err))
}
