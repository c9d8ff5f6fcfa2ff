package platform

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/sim/platform/behavior"
	"github.com/kubesettle/kubesettle/internal/sim/platform/scc"
	"github.com/kubesettle/kubesettle/internal/sim/platform/writers"
)

// OpenShift simulates OpenShift 4.16 and later. It adds a pull secret for every ServiceAccount,
// security context constraints, CA injection, serving certificates, Routes, network annotations,
// the image registry's operator, and OpenShift's API groups.
func OpenShift() Behavior { return openShift("openshift", boundPullSecretController()) }

// OpenShift415 simulates [OpenShift] 4.15 and earlier. Each time that a ServiceAccount loses its pull secret, these versions create two new
// Secrets and leave the old ones behind.
func OpenShift415() Behavior { return openShift("openshift-4.15", leakingPullSecretController()) }

func openShift(name string, pullSecrets controller.Controller) Behavior {
	constraints := behavior.Parts{Managed: true, Plugins: []admission.Plugin{scc.Admission{}}, Controllers: scc.Controllers(), Objects: scc.Roles()}
	return newBehavior(behavior.Merge(name, constraints, shippedParts("openshift"), behavior.Parts{
		// This plugin is kept apart from the constraints above, whose Managed flag means that a rejection is not the operator's fault. A
		// rejection by this plugin is the operator's fault: its RBAC role lacks a rule.
		Plugins: []admission.Plugin{admission.OwnerReferencesPermissionEnforcement()},
		Controllers: []controller.Controller{
			pullSecrets,
			writers.New("service-ca-operator", writers.Existing(syncServiceCA), writers.On(configMapKind, serviceKind), writers.On(caBundleKinds...), serviceOfSecret),
			writers.New("cluster-network-operator/configmap_ca", writers.Existing(injectTrustedCA), writers.On(configMapKind)),
		},
		Objects: openShiftCRDs(),
	}))
}

// openShiftCRDs returns schemaless CRDs for OpenShift's own kinds, such as Route. Operators look
// for some of these to detect OpenShift, and then create or read the others.
func openShiftCRDs() []client.Object {
	crd := func(kind, group string, settings ...Setting) client.Object {
		return standInCRD(schema.GroupVersionKind{Group: group + ".openshift.io", Version: "v1", Kind: kind}, settings)
	}
	return []client.Object{
		crd("Route", "route"), crd("DeploymentConfig", "apps"), crd("ImageStream", "image"), crd("IngressController", "operator"),
		crd("Project", "project", ClusterScoped), crd("Config", "imageregistry.operator", ClusterScoped),
		crd(scc.Kind.Kind, "security", ClusterScoped, Plural(scc.Resource)),
		crd("APIServer", "config", ClusterScoped), crd("ClusterVersion", "config", ClusterScoped),
		crd("Infrastructure", "config", ClusterScoped), crd("Proxy", "config", ClusterScoped),
	}
}
