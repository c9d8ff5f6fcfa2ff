package removed

import (
	"reflect"
	"slices"
	"sync"

	registrationv1beta1 "k8s.io/api/admissionregistration/v1beta1"
	appsv1beta1 "k8s.io/api/apps/v1beta1"
	appsv1beta2 "k8s.io/api/apps/v1beta2"
	authenticationv1beta1 "k8s.io/api/authentication/v1beta1"
	authorizationv1beta1 "k8s.io/api/authorization/v1beta1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1beta1 "k8s.io/api/batch/v1beta1"
	certificatesv1beta1 "k8s.io/api/certificates/v1beta1"
	coordinationv1beta1 "k8s.io/api/coordination/v1beta1"
	discoveryv1beta1 "k8s.io/api/discovery/v1beta1"
	eventsv1beta1 "k8s.io/api/events/v1beta1"
	extensionsv1beta1 "k8s.io/api/extensions/v1beta1"
	flowcontrolv1beta1 "k8s.io/api/flowcontrol/v1beta1"
	flowcontrolv1beta2 "k8s.io/api/flowcontrol/v1beta2"
	flowcontrolv1beta3 "k8s.io/api/flowcontrol/v1beta3"
	networkingv1beta1 "k8s.io/api/networking/v1beta1"
	nodev1beta1 "k8s.io/api/node/v1beta1"
	policyv1beta1 "k8s.io/api/policy/v1beta1"
	rbacv1beta1 "k8s.io/api/rbac/v1beta1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	storagev1beta1 "k8s.io/api/storage/v1beta1"
	apiextensionsv1beta1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1beta1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Versions lists every removed API version of every kind, with the newer versions of a kind first. It leaves out betas
// that were off by default, as all new betas have been since Kubernetes 1.24. The slice must not be changed.
func Versions() []*Version { return versions() }

var versions = sync.OnceValue(func() []*Version {
	var noDifferences differences
	appsV1beta1Scale, appsV1beta2Scale := versionOf[appsv1beta1.Scale](scales), versionOf[appsv1beta2.Scale](scales)
	extensionsScale := versionOf[extensionsv1beta1.Scale](scales)
	inAPIVersion("apps/v1beta1", "autoscaling/v1", appsV1beta1Scale)
	inAPIVersion("apps/v1beta2", "autoscaling/v1", appsV1beta2Scale)
	inAPIVersion("extensions/v1beta1", "autoscaling/v1", extensionsScale)
	return slices.Concat(
		inAPIVersion("admissionregistration.k8s.io/v1beta1", "admissionregistration.k8s.io/v1",
			versionOf[registrationv1beta1.MutatingWebhookConfiguration](webhooks), versionOf[registrationv1beta1.ValidatingWebhookConfiguration](webhooks)),
		inAPIVersion("apiextensions.k8s.io/v1beta1", "apiextensions.k8s.io/v1", versionOf[apiextensionsv1beta1.CustomResourceDefinition](customResourceDefinitions)),
		inAPIVersion("apiregistration.k8s.io/v1beta1", "apiregistration.k8s.io/v1", versionWithReleases[unstructured.Unstructured]("APIService", 7, 22, noDifferences)),
		inAPIVersion("apps/v1beta2", "apps/v1",
			versionOf[appsv1beta2.ControllerRevision](noDifferences), versionOf[appsv1beta2.DaemonSet](workload(nil)), versionOf[appsv1beta2.Deployment](workload(appsV1beta2Scale)),
			versionOf[appsv1beta2.ReplicaSet](workload(appsV1beta2Scale)), versionOf[appsv1beta2.StatefulSet](workload(appsV1beta2Scale))),
		inAPIVersion("apps/v1beta1", "apps/v1",
			versionOf[appsv1beta1.ControllerRevision](noDifferences), versionOf[appsv1beta1.Deployment](earlyDeployments(appsV1beta1Scale, defaultAppsDeployment)),
			versionOf[appsv1beta1.StatefulSet](earlyStatefulSets(appsV1beta1Scale))),
		inAPIVersion("authentication.k8s.io/v1beta1", "authentication.k8s.io/v1", versionOf[authenticationv1beta1.TokenReview](noDifferences)),
		inAPIVersion("authorization.k8s.io/v1beta1", "authorization.k8s.io/v1",
			versionOf[authorizationv1beta1.LocalSubjectAccessReview](accessReviews), versionOf[authorizationv1beta1.SelfSubjectAccessReview](noDifferences),
			versionOf[authorizationv1beta1.SelfSubjectRulesReview](noDifferences), versionOf[authorizationv1beta1.SubjectAccessReview](accessReviews)),
		// v2beta2 uses the Go type of autoscaling/v2, which has the same fields and protobuf field numbers.
		inAPIVersion("autoscaling/v2beta2", "autoscaling/v2", versionWithReleases[autoscalingv2.HorizontalPodAutoscaler]("HorizontalPodAutoscaler", 12, 26, autoscalersV2beta2)),
		inAPIVersion("autoscaling/v2beta1", "autoscaling/v2", versionWithReleases[autoscalerV2beta1]("HorizontalPodAutoscaler", 8, 25, autoscalersV2beta1)),
		inAPIVersion("batch/v1beta1", "batch/v1", versionOf[batchv1beta1.CronJob](differences{orphansByDefault: true})),
		inAPIVersion("certificates.k8s.io/v1beta1", "certificates.k8s.io/v1", versionOf[certificatesv1beta1.CertificateSigningRequest](signingRequests)),
		inAPIVersion("coordination.k8s.io/v1beta1", "coordination.k8s.io/v1", versionOf[coordinationv1beta1.Lease](noDifferences)),
		inAPIVersion("discovery.k8s.io/v1beta1", "discovery.k8s.io/v1", versionOf[discoveryv1beta1.EndpointSlice](endpointSlices)),
		// A v1beta1 Event is converted to a core/v1 Event, whose loose validation it shared. events.k8s.io/v1 is stricter.
		inAPIVersion("events.k8s.io/v1beta1", "v1", versionOf[eventsv1beta1.Event](events)),
		inAPIVersion("flowcontrol.apiserver.k8s.io/v1beta3", "flowcontrol.apiserver.k8s.io/v1",
			versionOf[flowcontrolv1beta3.FlowSchema](noDifferences), versionOf[flowcontrolv1beta3.PriorityLevelConfiguration](priorityLevels("nominalConcurrencyShares"))),
		inAPIVersion("flowcontrol.apiserver.k8s.io/v1beta2", "flowcontrol.apiserver.k8s.io/v1",
			versionOf[flowcontrolv1beta2.FlowSchema](noDifferences), versionOf[flowcontrolv1beta2.PriorityLevelConfiguration](priorityLevels("assuredConcurrencyShares"))),
		inAPIVersion("flowcontrol.apiserver.k8s.io/v1beta1", "flowcontrol.apiserver.k8s.io/v1",
			versionOf[flowcontrolv1beta1.FlowSchema](noDifferences), versionOf[flowcontrolv1beta1.PriorityLevelConfiguration](priorityLevels("assuredConcurrencyShares"))),
		inAPIVersion("networking.k8s.io/v1beta1", "networking.k8s.io/v1", versionOf[networkingv1beta1.IngressClass](noDifferences), versionOf[networkingv1beta1.Ingress](ingresses)),
		inAPIVersion("node.k8s.io/v1beta1", "node.k8s.io/v1", versionOf[nodev1beta1.RuntimeClass](noDifferences)),
		inAPIVersion("policy/v1beta1", "policy/v1", versionOf[policyv1beta1.PodDisruptionBudget](disruptionBudgets)),
		inAPIVersion("policy/v1beta1", "policy/v1beta1", versionWithReleases[podSecurityPolicy](PodSecurityPolicy.Kind, 10, 25, noDifferences)),
		inAPIVersion("rbac.authorization.k8s.io/v1beta1", "rbac.authorization.k8s.io/v1",
			versionOf[rbacv1beta1.ClusterRoleBinding](noDifferences), versionOf[rbacv1beta1.ClusterRole](noDifferences), versionOf[rbacv1beta1.RoleBinding](noDifferences), versionOf[rbacv1beta1.Role](noDifferences)),
		inAPIVersion("scheduling.k8s.io/v1beta1", "scheduling.k8s.io/v1", versionOf[schedulingv1beta1.PriorityClass](noDifferences)),
		inAPIVersion("storage.k8s.io/v1beta1", "storage.k8s.io/v1",
			versionOf[storagev1beta1.CSIDriver](noDifferences), versionOf[storagev1beta1.CSINode](noDifferences), versionOf[storagev1beta1.CSIStorageCapacity](noDifferences),
			versionOf[storagev1beta1.StorageClass](noDifferences), versionOf[storagev1beta1.VolumeAttachment](noDifferences)),
		inAPIVersion("extensions/v1beta1", "apps/v1",
			versionOf[extensionsv1beta1.DaemonSet](earlyDaemonSets), versionOf[extensionsv1beta1.Deployment](earlyDeployments(extensionsScale, defaultExtensionsDeployment)),
			versionOf[extensionsv1beta1.ReplicaSet](earlyReplicaSets(extensionsScale))),
		inAPIVersion("extensions/v1beta1", "networking.k8s.io/v1", versionOf[extensionsv1beta1.Ingress](ingresses), versionOf[extensionsv1beta1.NetworkPolicy](noDifferences)),
		inAPIVersion("extensions/v1beta1", "policy/v1beta1", versionWithReleases[podSecurityPolicy](PodSecurityPolicy.Kind, 2, 16, noDifferences)),
	)
})

// Find returns the Version for a group, version and kind, or nil if that is not a removed API version.
func Find(kind schema.GroupVersionKind) *Version {
	if kind.Version == "v1" {
		return nil
	}
	if i := slices.IndexFunc(versions(), func(v *Version) bool { return v.Kind == kind }); i >= 0 {
		return versions()[i]
	}
	return nil
}

// Current returns the current version of a removed kind. Any other kind is returned unchanged.
func Current(kind schema.GroupVersionKind) schema.GroupVersionKind {
	if version := Find(kind); version != nil {
		return version.Current
	}
	return kind
}

// LastRelease is the last minor release that serves the version.
func (v *Version) LastRelease() int { return v.removedIn - 1 }

// inAPIVersion records that the given kinds were served in the apiVersion old, and are now served in the apiVersion current.
func inAPIVersion(old, current string, members ...*Version) []*Version {
	for _, v := range members {
		v.Kind, v.Current = schema.FromAPIVersionAndKind(old, v.Kind.Kind), schema.FromAPIVersionAndKind(current, v.Kind.Kind)
	}
	return members
}

type objectPointer[T any] interface {
	*T
	client.Object
}

// versionOf returns the Version for a Go type of k8s.io/api. The type's APILifecycle methods say which releases served it.
func versionOf[T any, P interface {
	objectPointer[T]
	APILifecycleIntroduced() (major, minor int)
	APILifecycleRemoved() (major, minor int)
}](d differences) *Version {
	_, introduced := P(nil).APILifecycleIntroduced()
	_, removed := P(nil).APILifecycleRemoved()
	return versionWithReleases[T, P](reflect.TypeFor[T]().Name(), introduced, removed, d)
}

// versionWithReleases returns the Version for a Go type that does not say which
// releases served it. introduced and removed are minor releases.
func versionWithReleases[T any, P objectPointer[T]](kind string, introduced, removed int, d differences) *Version {
	empty := func() client.Object { return P(new(T)) }
	return &Version{Kind: schema.GroupVersionKind{Kind: kind}, introducedIn: introduced, removedIn: removed, newObject: empty, differences: d}
}
