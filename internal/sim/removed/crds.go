package removed

import (
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensionsv1beta1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1beta1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/crd"
)

// customResourceDefinitions converts v1beta1 CRDs with the functions of
// k8s.io/apiextensions-apiserver. Those functions need the v1beta1 CRD to be defaulted first.
var customResourceDefinitions = differences{
	toCurrent: convertViaInternal(func(old *apiextensionsv1beta1.CustomResourceDefinition, internal *apiextensions.CustomResourceDefinition) error {
		apiextensionsv1beta1.SetObjectDefaults_CustomResourceDefinition(old)
		return apiextensionsv1beta1.Convert_v1beta1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(old, internal, nil)
	}, func(internal *apiextensions.CustomResourceDefinition, current *apiextensionsv1.CustomResourceDefinition) error {
		return apiextensionsv1.Convert_apiextensions_CustomResourceDefinition_To_v1_CustomResourceDefinition(internal, current, nil)
	}),
	fromCurrent: convertViaInternal(func(current *apiextensionsv1.CustomResourceDefinition, internal *apiextensions.CustomResourceDefinition) error {
		return apiextensionsv1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(current, internal, nil)
	}, func(internal *apiextensions.CustomResourceDefinition, old *apiextensionsv1beta1.CustomResourceDefinition) error {
		return apiextensionsv1beta1.Convert_apiextensions_CustomResourceDefinition_To_v1beta1_CustomResourceDefinition(internal, old, nil)
	}),
	filterErrors: filterCRDErrors,
}

func convertViaInternal[From, To any](in func(*From, *apiextensions.CustomResourceDefinition) error, out func(*apiextensions.CustomResourceDefinition, *To) error) func(jsonObject) error {
	return func(object jsonObject) error {
		from, internal, to := new(From), new(apiextensions.CustomResourceDefinition), new(To)
		if err := copyViaJSON(object, from); err != nil {
			return err
		}
		if err := in(from, internal); err != nil {
			return err
		}
		if err := out(internal, to); err != nil {
			return err
		}
		clear(object)
		return copyViaJSON(to, &object)
	}
}

// filterCRDErrors drops the validation errors that apply only to a v1 CRD: a v1beta1 CRD needs no structural schema, and may set
// preserveUnknownFields. The v1 validator waives those same rules for an update that changes nothing. So the CRD is validated again as such
// an update, and the errors that disappear are dropped.
func filterCRDErrors(object client.Object, errs field.ErrorList) field.ErrorList {
	stored := object.(*apiextensionsv1.CustomResourceDefinition).DeepCopy()
	stored.ResourceVersion = "1"
	updateErrs := crd.ValidateDefinition(stored, stored, "")
	return slices.DeleteFunc(errs, func(err *field.Error) bool {
		inName := err.Field == "metadata.name" // Always keep an error in the name, because validating an update would not find it.
		return !inName && err.Detail != "field is immutable" && !slices.ContainsFunc(updateErrs, func(other *field.Error) bool { return other.Field == err.Field })
	})
}
