package platformfile

import (
	"context"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/files/manifest"
	"github.com/kubesettle/kubesettle/internal/sim/platform/writers"
)

type webhookSpec struct {
	ruleSpec
	Operations []admission.Operation `json:"operations"`
}

type webhookRule struct {
	rule
	operations []admission.Operation
}

func (c *compiler) webhook(s webhookSpec, node *manifest.Node) (*webhookRule, error) {
	r, err := c.rule(s.ruleSpec, node)
	if err != nil {
		return nil, err
	}
	if len(r.mutations) == 0 {
		return nil, node.Errorf("%s has no mutations; to refuse writes, list a ValidatingAdmissionPolicy under \"policies\"", r.name)
	}
	for i, item := range node.Field("operations").Items() {
		if operation := s.Operations[i]; operation != admission.Create && operation != admission.Update {
			return nil, item.Errorf("the operations are CREATE and UPDATE, not %.80q", operation)
		}
	}
	return &webhookRule{r, s.Operations}, nil
}

// webhook runs a webhookRule as an admission plugin.
type webhook struct {
	*webhookRule
	settings []string
}

func (w webhook) Name() string { return w.name }

func (w webhook) Handles(request *admission.Request) bool {
	kind := request.Kind.GroupKind()
	switch {
	case request.Object == nil || request.Subresource != "" || !w.appliesTo(kind, request.Object):
		return false
	case len(w.operations) > 0:
		return slices.Contains(w.operations, request.Operation)
	}
	// By default a Pod is mutated only on create, since little of its spec may change later.
	return request.Operation == admission.Create || kind.String() != "Pod"
}

func (w webhook) Mutate(ctx context.Context, request *admission.Request) error {
	if !w.Handles(request) {
		return nil
	}
	s := ruleInput{
		kind: request.Kind.GroupKind(), object: request.Object, old: request.Old, reader: request.Cluster, settings: w.settings, randomSuffix: request.RandomSuffix,
		request: map[string]any{
			"operation": string(request.Operation), "namespace": request.Namespace, "name": request.Name, "dryRun": request.DryRun,
			"userInfo": map[string]any{"username": request.User.Username, "groups": request.User.Groups},
		},
	}
	vars, err := w.match(s, w.when)
	if err != nil {
		return apierrors.NewInternalError(w.fileError(err))
	} else if vars == nil {
		return nil
	}
	changed, err := w.mutatedCopy(s, vars)
	if err != nil {
		return apierrors.NewInternalError(w.fileError(err))
	} else if changed == nil {
		return nil
	}
	reflect.ValueOf(request.Object).Elem().Set(reflect.ValueOf(changed).Elem())
	return writers.Reinvoke(ctx, request, w.name)
}
