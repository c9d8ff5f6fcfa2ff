package policies

import (
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// The function Static enforces admission policies without storing them in the cluster, so the API server never validates them. The checks
// in this file catch the mistakes that would make such a policy silently match nothing.

func checkConstraints(constraints *registrationv1.MatchResources) error {
	path := field.NewPath("spec", "matchConstraints")
	if constraints == nil || len(constraints.ResourceRules) == 0 {
		return field.Required(path.Child("resourceRules"), "")
	}
	return checkMatchResources(path, constraints)
}

func checkMatchResources(path *field.Path, criteria *registrationv1.MatchResources) error {
	if criteria == nil {
		return nil
	}
	var options metav1validation.LabelSelectorValidationOptions
	errs := slices.Concat(
		metav1validation.ValidateLabelSelector(criteria.NamespaceSelector, options, path.Child("namespaceSelector")),
		metav1validation.ValidateLabelSelector(criteria.ObjectSelector, options, path.Child("objectSelector")))
	operations := []registrationv1.OperationType{registrationv1.OperationAll, registrationv1.Create, registrationv1.Update, registrationv1.Delete, registrationv1.Connect}
	for i, rule := range criteria.ResourceRules {
		path := path.Child("resourceRules").Index(i)
		errs = append(errs, checkChoices(path.Child("operations"), rule.Operations, operations)...)
		if len(rule.APIGroups) == 0 || len(rule.APIVersions) == 0 || len(rule.Resources) == 0 {
			errs = append(errs, field.Required(path, "apiGroups, apiVersions and resources"))
		}
	}
	return errs.ToAggregate()
}

func checkActions(actions []registrationv1.ValidationAction) error {
	known := []registrationv1.ValidationAction{registrationv1.Deny, registrationv1.Warn, registrationv1.Audit}
	return checkChoices(field.NewPath("spec", "validationActions"), actions, known).ToAggregate()
}

func checkChoices[T ~string](path *field.Path, chosen, known []T) (errs field.ErrorList) {
	if len(chosen) == 0 {
		errs = append(errs, field.Required(path, ""))
	}
	for i, choice := range chosen {
		if !slices.Contains(known, choice) {
			errs = append(errs, field.NotSupported(path.Index(i), choice, known))
		}
	}
	return errs
}
