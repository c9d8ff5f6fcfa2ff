package policies_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/dynamicadmission/policies"
)

const (
	validating   = "ValidatingAdmissionPolicy"
	mutating     = "MutatingAdmissionPolicy"
	onConfigMaps = `matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]}, `
)

// object returns an admission policy or binding named "x", whose spec is given as YAML.
func object(t testing.TB, kind, spec string) client.Object {
	parsed := &unstructured.Unstructured{}
	text := "{apiVersion: admissionregistration.k8s.io/v1alpha1, kind: " + kind + ", metadata: {name: x}, spec: {" + spec + "}}"
	if err := yaml.Unmarshal([]byte(text), parsed); err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestStaticPoliciesNeedNoBinding(t *testing.T) {
	plugin, err := policies.Static([]client.Object{
		object(t, validating, onConfigMaps+`validations: [{expression: "false", messageExpression: "'color is ' + object.data.color"}]`),
		object(t, mutating, onConfigMaps+`mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: 'Object{data: {"color": "blue"}}'}}]`),
	})
	if err != nil {
		t.Fatal(err)
	}
	_, err = admission.Chain{Plugins: []admission.Plugin{plugin}}.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "c"}})
	if want := `configmaps "c" is forbidden: ValidatingAdmissionPolicy 'x' denied request: color is blue`; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestStaticNamesWhatIsWrong(t *testing.T) {
	valid := object(t, validating, onConfigMaps)
	for want, objects := range map[string][]client.Object{
		"found no ValidatingAdmissionPolicy":                                 nil,
		`Secret "s" is not an admission policy or binding`:                   {&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "s"}}},
		`ValidatingAdmissionPolicy "x" is given twice`:                       {valid, valid},
		`unknown field "spec.validation"`:                                    {object(t, validating, onConfigMaps+"validation: []")},
		"spec.matchConstraints.resourceRules: Required value":                {object(t, mutating, "")},
		`operations[0]: Unsupported value: "create"`:                         {object(t, validating, strings.Replace(onConfigMaps, "CREATE", "create", 1))},
		`ValidatingAdmissionPolicy "x": validations: compilation failed`:     {object(t, validating, onConfigMaps+"validations: [{expression: '1 +'}]")},
		"variable v: compilation failed":                                     {object(t, mutating, onConfigMaps+"variables: [{name: v, expression: nothing}]")},
		"mutations[0]: needs patchType JSONPatch with jsonPatch":             {object(t, mutating, onConfigMaps+"mutations: [{patchType: JSONPatch}]")},
		`binding "x" is for policy "other", which is not given`:              {valid, object(t, validating+"Binding", "policyName: other")},
		`ValidatingAdmissionPolicyBinding "x": spec.validationActions: Requ`: {valid, object(t, validating+"Binding", "policyName: x")},
	} {
		t.Run(want, func(t *testing.T) {
			if _, err := policies.Static(objects); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v", err)
			}
		})
	}
}
