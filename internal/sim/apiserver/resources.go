package apiserver

import (
	"slices"
	"strings"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
)

// Resource describes one version of a served kind.
type Resource struct {
	Kind         schema.GroupVersionKind
	Plural       string
	Namespaced   bool
	Verbs        []string
	Subresources []string
	ShortNames   []string
	Categories   []string
}

// Resources lists the built-in resources, in discovery order.
func Resources() []Resource {
	var resources []Resource
	for _, e := range releaseOf(defaultMinor).endpoints {
		resources = append(resources, e.Resource)
	}
	return resources
}

// Scheme returns a scheme with the built-in types and CustomResourceDefinition. It is shared, so callers must add nothing to it.
func Scheme() *runtime.Scheme { return sharedScheme() }

var sharedScheme = sync.OnceValue(func() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(clientgoscheme.AddToScheme(scheme))
	utilruntime.Must(apiextensionsv1.AddToScheme(scheme))
	return scheme
})

// trait is a set of flags for the ways in which the API server treats kinds differently, such as being cluster-scoped.
type trait uint

const (
	clusterScoped            trait = 1 << iota
	createOnUpdate                 // a PUT of a missing object creates it
	requiresResourceVersion        // a PUT must carry a resourceVersion
	returnsDeleted                 // a DELETE answers with the object and not a Status
	orphanByDefault                // a DELETE without a policy leaves the dependents
	ignoresPropagationPolicy       // a DELETE ignores the propagation policy
	createOnly                     // only POST is served, and nothing is stored, as for a TokenReview
	readOnly
	noCollectionDelete
	inCategoryAll           // listed by "kubectl get all"
	inCategoryAPIExtensions // listed by "kubectl get api-extensions"
)

type builtinKind struct {
	kind, plural, shortNames, subresources string
	traits                                 trait
}

// builtinGroups lists the kinds that kube-apiserver 1.34 serves by default, and
// PodSecurityPolicy, which older releases served. A group's preferred version comes first.
var builtinGroups = []struct {
	groupVersion string
	kinds        []builtinKind
}{
	{"v1", []builtinKind{
		{"Binding", "bindings", "", "", createOnly},
		{"ComponentStatus", "componentstatuses", "cs", "", clusterScoped | readOnly},
		{"ConfigMap", "configmaps", "cm", "", 0},
		{"Endpoints", "endpoints", "ep", "", createOnUpdate},
		{"Event", "events", "ev", "", createOnUpdate | ignoresPropagationPolicy},
		{"LimitRange", "limitranges", "limits", "", createOnUpdate},
		{"Namespace", "namespaces", "ns", "finalize status", clusterScoped | returnsDeleted | noCollectionDelete},
		{"Node", "nodes", "no", "proxy status", clusterScoped},
		{"PersistentVolumeClaim", "persistentvolumeclaims", "pvc", "status", returnsDeleted},
		{"PersistentVolume", "persistentvolumes", "pv", "status", clusterScoped | returnsDeleted},
		{"Pod", "pods", "po", "attach binding ephemeralcontainers eviction exec log portforward proxy resize status", returnsDeleted | inCategoryAll},
		{"PodTemplate", "podtemplates", "", "", returnsDeleted},
		{"ReplicationController", "replicationcontrollers", "rc", "scale status", orphanByDefault | inCategoryAll},
		{"ResourceQuota", "resourcequotas", "quota", "status", returnsDeleted},
		{"Secret", "secrets", "", "", 0},
		{"ServiceAccount", "serviceaccounts", "sa", "token", returnsDeleted},
		{"Service", "services", "svc", "proxy status", createOnUpdate | returnsDeleted | inCategoryAll},
	}},
	{"apiregistration.k8s.io/v1", []builtinKind{
		{"APIService", "apiservices", "", "status", clusterScoped | requiresResourceVersion | inCategoryAPIExtensions},
	}},
	{"apps/v1", []builtinKind{
		{"ControllerRevision", "controllerrevisions", "", "", 0},
		{"DaemonSet", "daemonsets", "ds", "status", inCategoryAll},
		{"Deployment", "deployments", "deploy", "scale status", inCategoryAll},
		{"ReplicaSet", "replicasets", "rs", "scale status", inCategoryAll},
		{"StatefulSet", "statefulsets", "sts", "scale status", inCategoryAll},
	}},
	{"events.k8s.io/v1", []builtinKind{
		{"Event", "events", "ev", "", createOnUpdate | ignoresPropagationPolicy},
	}},
	{"authentication.k8s.io/v1", []builtinKind{
		{"SelfSubjectReview", "selfsubjectreviews", "", "", clusterScoped | createOnly},
		{"TokenReview", "tokenreviews", "", "", clusterScoped | createOnly},
	}},
	{"authorization.k8s.io/v1", []builtinKind{
		{"LocalSubjectAccessReview", "localsubjectaccessreviews", "", "", createOnly},
		{"SelfSubjectAccessReview", "selfsubjectaccessreviews", "", "", clusterScoped | createOnly},
		{"SelfSubjectRulesReview", "selfsubjectrulesreviews", "", "", clusterScoped | createOnly},
		{"SubjectAccessReview", "subjectaccessreviews", "", "", clusterScoped | createOnly},
	}},
	{"autoscaling/v2", []builtinKind{
		{"HorizontalPodAutoscaler", "horizontalpodautoscalers", "hpa", "status", inCategoryAll},
	}},
	{"autoscaling/v1", []builtinKind{
		{"HorizontalPodAutoscaler", "horizontalpodautoscalers", "hpa", "status", inCategoryAll},
	}},
	{"batch/v1", []builtinKind{
		{"CronJob", "cronjobs", "cj", "status", inCategoryAll},
		{"Job", "jobs", "", "status", orphanByDefault | inCategoryAll},
	}},
	{"certificates.k8s.io/v1", []builtinKind{
		{"CertificateSigningRequest", "certificatesigningrequests", "csr", "approval status", clusterScoped},
	}},
	{"networking.k8s.io/v1", []builtinKind{
		{"IngressClass", "ingressclasses", "", "", clusterScoped},
		{"Ingress", "ingresses", "ing", "status", 0},
		{"IPAddress", "ipaddresses", "ip", "", clusterScoped},
		{"NetworkPolicy", "networkpolicies", "netpol", "", 0},
		{"ServiceCIDR", "servicecidrs", "", "status", clusterScoped},
	}},
	{"policy/v1", []builtinKind{
		{"PodDisruptionBudget", "poddisruptionbudgets", "pdb", "status", requiresResourceVersion},
	}},
	{"policy/v1beta1", []builtinKind{
		{"PodSecurityPolicy", "podsecuritypolicies", "psp", "", clusterScoped | returnsDeleted},
	}},
	{"rbac.authorization.k8s.io/v1", []builtinKind{
		{"ClusterRoleBinding", "clusterrolebindings", "", "", clusterScoped | createOnUpdate},
		{"ClusterRole", "clusterroles", "", "", clusterScoped | createOnUpdate},
		{"RoleBinding", "rolebindings", "", "", createOnUpdate},
		{"Role", "roles", "", "", createOnUpdate},
	}},
	{"storage.k8s.io/v1", []builtinKind{
		{"CSIDriver", "csidrivers", "", "", clusterScoped | requiresResourceVersion | returnsDeleted},
		{"CSINode", "csinodes", "", "", clusterScoped | requiresResourceVersion | returnsDeleted},
		{"CSIStorageCapacity", "csistoragecapacities", "", "", requiresResourceVersion},
		{"StorageClass", "storageclasses", "sc", "", clusterScoped | returnsDeleted},
		{"VolumeAttachment", "volumeattachments", "", "status", clusterScoped | requiresResourceVersion | returnsDeleted},
		{"VolumeAttributesClass", "volumeattributesclasses", "vac", "", clusterScoped | returnsDeleted},
	}},
	{"admissionregistration.k8s.io/v1", []builtinKind{
		{"MutatingWebhookConfiguration", "mutatingwebhookconfigurations", "", "", clusterScoped | requiresResourceVersion | inCategoryAPIExtensions},
		{"ValidatingAdmissionPolicy", "validatingadmissionpolicies", "", "status", clusterScoped | requiresResourceVersion | inCategoryAPIExtensions},
		{"ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", "", "", clusterScoped | requiresResourceVersion | inCategoryAPIExtensions},
		{"ValidatingWebhookConfiguration", "validatingwebhookconfigurations", "", "", clusterScoped | requiresResourceVersion | inCategoryAPIExtensions},
	}},
	{"apiextensions.k8s.io/v1", []builtinKind{
		{"CustomResourceDefinition", "customresourcedefinitions", "crd crds", "status", clusterScoped | requiresResourceVersion | inCategoryAPIExtensions},
	}},
	{"scheduling.k8s.io/v1", []builtinKind{
		{"PriorityClass", "priorityclasses", "pc", "", clusterScoped},
	}},
	{"coordination.k8s.io/v1", []builtinKind{
		{"Lease", "leases", "", "", createOnUpdate | requiresResourceVersion},
	}},
	{"node.k8s.io/v1", []builtinKind{
		{"RuntimeClass", "runtimeclasses", "", "", clusterScoped | createOnUpdate | requiresResourceVersion},
	}},
	{"discovery.k8s.io/v1", []builtinKind{
		{"EndpointSlice", "endpointslices", "", "", 0},
	}},
	{"resource.k8s.io/v1", []builtinKind{
		{"DeviceClass", "deviceclasses", "", "", clusterScoped | returnsDeleted},
		{"ResourceClaim", "resourceclaims", "", "status", returnsDeleted},
		{"ResourceClaimTemplate", "resourceclaimtemplates", "", "", returnsDeleted},
		{"ResourceSlice", "resourceslices", "", "", clusterScoped | returnsDeleted},
	}},
	{"flowcontrol.apiserver.k8s.io/v1", []builtinKind{
		{"FlowSchema", "flowschemas", "", "status", clusterScoped},
		{"PriorityLevelConfiguration", "prioritylevelconfigurations", "", "status", clusterScoped},
	}},
}

// These are the kinds that this package treats specially.
var (
	podKind        = schema.GroupKind{Kind: "Pod"}
	namespaceKind  = schema.GroupKind{Kind: "Namespace"}
	serviceKind    = schema.GroupKind{Kind: "Service"}
	limitRangeKind = schema.GroupKind{Kind: "LimitRange"}
	eventKind      = schema.GroupKind{Kind: "Event"}
	jobKind        = schema.GroupKind{Group: "batch", Kind: "Job"}
	budgetKind     = schema.GroupKind{Group: "policy", Kind: "PodDisruptionBudget"}
	autoscalerKind = schema.GroupKind{Group: "autoscaling", Kind: "HorizontalPodAutoscaler"}
	crdKind        = schema.GroupKind{Group: apiextensionsv1.GroupName, Kind: "CustomResourceDefinition"}
	apiServiceKind = schema.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}
)

func (r builtinKind) resource(groupVersion string) Resource {
	resource := Resource{
		Kind:         schema.FromAPIVersionAndKind(groupVersion, r.kind),
		Plural:       r.plural,
		Namespaced:   r.traits&clusterScoped == 0,
		Verbs:        r.traits.verbs(),
		Subresources: strings.Fields(r.subresources),
		ShortNames:   strings.Fields(r.shortNames),
	}
	if r.traits&inCategoryAll != 0 {
		resource.Categories = []string{"all"}
	}
	if r.traits&inCategoryAPIExtensions != 0 {
		resource.Categories = []string{"api-extensions"}
	}
	return resource
}

func (t trait) verbs() []string {
	verbs := []string{"create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"}
	switch {
	case t&createOnly != 0:
		return []string{"create"}
	case t&readOnly != 0:
		return []string{"get", "list"}
	case t&noCollectionDelete != 0:
		return slices.DeleteFunc(verbs, func(verb string) bool { return verb == "deletecollection" })
	}
	return verbs
}
