package apiserver

import (
	"context"
	"encoding/json"
	"fmt"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/sim/crd"
)

// apiService is a copy of the APIService spec type in k8s.io/kube-aggregator, so that users need not download that module.
type apiService struct {
	Service *struct {
		Namespace string `json:"namespace,omitempty"`
		Name      string `json:"name,omitempty"`
		Port      *int32 `json:"port,omitempty"`
	} `json:"service,omitempty"`
	Group                 string `json:"group,omitempty"`
	Version               string `json:"version,omitempty"`
	InsecureSkipTLSVerify bool   `json:"insecureSkipTLSVerify,omitempty"`
	CABundle              []byte `json:"caBundle,omitempty"`
	GroupPriorityMinimum  int32  `json:"groupPriorityMinimum"`
	VersionPriority       int32  `json:"versionPriority"`
}

const apiServiceCRD = `{"spec": {
"group": "apiregistration.k8s.io", "names": {"kind": "APIService"}, "scope": "Cluster",
"versions": [{"name": "v1", "subresources": {"status": {}}, "schema": {"openAPIV3Schema": {"type": "object", "properties": {
	"status": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
	"spec": {"type": "object", "properties": {
		"service": {"type": "object", "properties": {"namespace": {"type": "string"}, "name": {"type": "string"}, "port": {"type": "integer", "default": 443}}},
		"group": {"type": "string"}, "version": {"type": "string"}, "caBundle": {"type": "string"}, "insecureSkipTLSVerify": {"type": "boolean"},
		"groupPriorityMinimum": {"type": "integer"}, "versionPriority": {"type": "integer"}}}}}}}]}}`

// compileBuiltinSchema compiles a CRD given as JSON. Such CRDs describe the
// built-in kinds that k8s.io/api has no Go type for, such as APIService.
func compileBuiltinSchema(text string) *crd.Schema {
	var definition apiextensionsv1.CustomResourceDefinition
	utilruntime.Must(json.Unmarshal([]byte(text), &definition))
	compiled, err := crd.Compile(&definition, definition.Spec.Versions[0].Name)
	utilruntime.Must(err)
	return compiled
}

// apiServiceRules give an APIService, which is stored as an unstructured
// object, the defaults and validation that it has in kube-apiserver.
type apiServiceRules struct{ customResourceRules }

func apiServiceSpec(object client.Object) (spec apiService, err error) {
	content, _ := asUnstructured(object).Object["spec"].(map[string]any)
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(content, &spec)
	return spec, err
}

func (r apiServiceRules) prune(object client.Object) ([]string, error) {
	unknown, err := r.customResourceRules.prune(object)
	if err != nil {
		return nil, err
	}
	spec, err := apiServiceSpec(object)
	if err != nil {
		return nil, err
	}
	content := asUnstructured(object).Object
	if content["status"] == nil {
		content["status"] = map[string]any{}
	}
	content["spec"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&spec)
	return unknown, err
}

func (r apiServiceRules) prepare(object, old client.Object, subresource string, reader controller.Reader) error {
	if err := r.customResourceRules.prepare(object, old, subresource, reader); err != nil {
		return err
	}
	object.SetGeneration(0)
	if old != nil {
		return nil
	}
	status := map[string]any{}
	spec, err := apiServiceSpec(object)
	if spec.Service == nil {
		status["conditions"] = []any{map[string]any{
			"type": "Available", "status": "True", "reason": "Local", "message": "Local APIServices are always available",
			"lastTransitionTime": now().ToUnstructured(),
		}}
	}
	asUnstructured(object).Object["status"] = status
	return err
}

func (r apiServiceRules) validate(ctx context.Context, object, old client.Object, subresource string) field.ErrorList {
	errs, path := r.customResourceRules.validate(ctx, object, old, subresource), field.NewPath("spec")
	spec, err := apiServiceSpec(object)
	if err != nil {
		return append(errs, field.Invalid(path, field.OmitValueType{}, err.Error()))
	}
	refuseIf := func(wrong bool, err *field.Error) {
		if wrong {
			errs = append(errs, err)
		}
	}
	name := spec.Version + "." + spec.Group
	refuseIf(object.GetName() != name, field.Invalid(field.NewPath("metadata", "name"), object.GetName(), fmt.Sprintf("must be `spec.version+\".\"+spec.group`: %q", name)))
	refuseIf(spec.GroupPriorityMinimum <= 0 || spec.GroupPriorityMinimum > 20000,
		field.Invalid(path.Child("groupPriorityMinimum"), spec.GroupPriorityMinimum, "must be positive and less than 20000"))
	refuseIf(spec.VersionPriority <= 0 || spec.VersionPriority > 1000,
		field.Invalid(path.Child("versionPriority"), spec.VersionPriority, "must be positive and less than 1000"))
	if service := spec.Service; service != nil {
		refuseIf(service.Namespace == "", field.Required(path.Child("service", "namespace"), ""))
		refuseIf(service.Name == "", field.Required(path.Child("service", "name"), ""))
		refuseIf(spec.InsecureSkipTLSVerify && len(spec.CABundle) > 0, field.Invalid(path.Child("insecureSkipTLSVerify"), true, "may not be true if caBundle is present"))
	}
	return errs
}
