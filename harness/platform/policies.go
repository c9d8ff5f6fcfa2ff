package platform

import (
	"errors"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/files/manifest"
	"github.com/kubesettle/kubesettle/internal/sim/dynamicadmission/policies"
	"github.com/kubesettle/kubesettle/internal/sim/platform/behavior"
)

// Policies enforces the ValidatingAdmissionPolicies and MutatingAdmissionPolicies in the given
// YAML files or folders, which are read during this call. A policy with no binding applies to
// everything that it matches. Any other object in the files, such as a policy's
// parameters, is created in the cluster.
func Policies(paths ...string) Behavior {
	name := formatSelection("policies", paths)
	if len(paths) == 0 {
		return invalidBehavior(name, errors.New("name at least one file or folder"))
	}
	documents, err := manifest.Load(paths...)
	if err != nil {
		return invalidBehavior(name, err)
	}
	var rules, others []client.Object
	for _, document := range documents {
		if kind := document.Object.GroupVersionKind(); kind.Group == admissionv1.GroupName && strings.Contains(kind.Kind, "AdmissionPolicy") {
			rules = append(rules, document.Object)
		} else {
			others = append(others, document.Object)
		}
	}
	plugin, err := policies.Static(rules)
	return newBehavior(behavior.Parts{Name: name, Err: err, Plugins: []admission.Plugin{plugin}, Objects: others})
}
