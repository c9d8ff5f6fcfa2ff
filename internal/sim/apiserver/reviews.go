package apiserver

import (
	"net/http"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/validation"
)

// serveUnstored answers a POST to a resource that is never stored, such as a SubjectAccessReview or a Binding.
func (c *httpCall) serveUnstored() (response, error) {
	if c.endpoint.Plural == "bindings" {
		return serveAction(c, c.bind)
	}
	object, err := c.decodeReview()
	if err != nil {
		return response{}, err
	}
	authorizer, user := c.server.authorizer(), c.sender.User
	switch review := object.(type) {
	case *authorizationv1.SubjectAccessReview:
		review.Status = authorizer.Review(review.Spec)
	case *authorizationv1.LocalSubjectAccessReview:
		review.Status = authorizer.Review(review.Spec)
	case *authorizationv1.SelfSubjectAccessReview:
		review.Status = authorizer.Review(authorizationv1.SubjectAccessReviewSpec{
			User: user.Username, Groups: user.Groups, ResourceAttributes: review.Spec.ResourceAttributes, NonResourceAttributes: review.Spec.NonResourceAttributes,
		})
	case *authorizationv1.SelfSubjectRulesReview:
		if review.Spec.Namespace == "" {
			return response{}, apierrors.NewBadRequest("no namespace on request")
		}
		*review = authorizationv1.SelfSubjectRulesReview{TypeMeta: review.TypeMeta, Status: rulesStatus(authorizer.Rules(user, review.Spec.Namespace))}
	case *authenticationv1.SelfSubjectReview:
		review.CreationTimestamp, review.Status.UserInfo = now(), user
	case *authenticationv1.TokenReview:
		if review.Spec.Token == "" {
			return response{}, apierrors.NewBadRequest("token is required for TokenReview in authentication")
		}
		review.Status = c.server.authenticate(review.Spec)
	}
	return c.format.send(http.StatusCreated, object)
}

func rulesStatus(rules []rbacv1.PolicyRule, unresolved error) authorizationv1.SubjectRulesReviewStatus {
	status := authorizationv1.SubjectRulesReviewStatus{ResourceRules: []authorizationv1.ResourceRule{}, NonResourceRules: []authorizationv1.NonResourceRule{}}
	for _, rule := range rules {
		if len(rule.Resources) > 0 {
			status.ResourceRules = append(status.ResourceRules,
				authorizationv1.ResourceRule{Verbs: rule.Verbs, APIGroups: rule.APIGroups, Resources: rule.Resources, ResourceNames: rule.ResourceNames})
		} else {
			status.NonResourceRules = append(status.NonResourceRules, authorizationv1.NonResourceRule{Verbs: rule.Verbs, NonResourceURLs: rule.NonResourceURLs})
		}
	}
	if unresolved != nil {
		status.EvaluationError = unresolved.Error()
	}
	return status
}

// decodeReview decodes, defaults and validates the body of a TokenRequest or of a review, such as a SubjectAccessReview.
func (c *httpCall) decodeReview() (client.Object, error) {
	object, err := c.decodeUnstored()
	if err != nil {
		return nil, err
	}
	object.SetNamespace(c.namespace)
	if token, ok := object.(*authenticationv1.TokenRequest); ok && token.Spec.ExpirationSeconds == nil {
		token.Spec.ExpirationSeconds = new(int64(defaultTokenSeconds))
	}
	kind := subresourceKind(c.endpoint, c.subresource)
	if errs := validation.Review(object); len(errs) > 0 {
		refused := kind.GroupKind()
		if refused.Group == authorizationv1.GroupName {
			refused.Kind = "" // kube-apiserver's validation errors for authorization.k8s.io name no kind.
		}
		return nil, apierrors.NewInvalid(refused, "", errs)
	}
	manager, err := c.fieldManager(unstoredEndpoint(kind))
	if err == nil {
		_, err = manager.Update(newTyped(kind), object, c.manager)
	}
	return object, err
}
