package validation

import (
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Review validates an access review or a TokenRequest, which are never stored.
func Review(object client.Object) field.ErrorList {
	var errs field.ErrorList
	root := fieldValidator{errs: &errs}
	switch review := object.(type) {
	case *authenticationv1.TokenRequest:
		root.child("spec", "expirationSeconds").tokenLifetime(review.Spec.ExpirationSeconds)
	case *authorizationv1.SelfSubjectAccessReview:
		checkAccessReview(root, review, review.Spec.ResourceAttributes, review.Spec.NonResourceAttributes)
	case *authorizationv1.SubjectAccessReview:
		checkSubjectReview(root, review, &review.Spec)
	case *authorizationv1.LocalSubjectAccessReview:
		checkSubjectReview(root, review, &review.Spec)
		if asked := review.Spec.ResourceAttributes; asked != nil && asked.Namespace != review.Namespace {
			root.child("spec", "resourceAttributes", "namespace").invalid(asked.Namespace, "must match metadata.namespace")
		}
	}
	return errs
}

func checkSubjectReview(root fieldValidator, review metav1.Object, spec *authorizationv1.SubjectAccessReviewSpec) {
	checkAccessReview(root, review, spec.ResourceAttributes, spec.NonResourceAttributes)
	if spec.User == "" && len(spec.Groups) == 0 {
		root.child("spec", "user").invalid("", "at least one of user or group must be specified")
	}
}

func checkAccessReview(root fieldValidator, review metav1.Object, onResource *authorizationv1.ResourceAttributes, other *authorizationv1.NonResourceAttributes) {
	if onResource != nil && other != nil {
		root.child("spec", "nonResourceAttributes").invalid(other, "cannot be specified in combination with resourceAttributes")
	} else if onResource == nil && other == nil {
		root.child("spec", "resourceAttributes").invalid(onResource, "exactly one of nonResourceAttributes or resourceAttributes must be specified")
	}
	if review.GetName() != "" || review.GetGenerateName() != "" || len(review.GetLabels())+len(review.GetAnnotations()) > 0 {
		root.child("metadata").invalid(field.OmitValueType{}, "must be empty")
	}
}

func (p fieldValidator) tokenLifetime(seconds *int64) {
	switch {
	case seconds == nil:
	case *seconds < 600:
		p.invalid(*seconds, "may not specify a duration less than 10 minutes")
	case *seconds > 1<<32:
		p.invalid(*seconds, "may not specify a duration larger than 2^32 seconds")
	}
}
