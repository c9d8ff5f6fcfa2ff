package learn

import (
	"context"
	"slices"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	batchv1 "k8s.io/api/batch/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
	"github.com/kubesettle/kubesettle/internal/sim/builtin"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
)

var (
	podKind    = schema.GroupKind{Kind: "Pod"}
	secretKind = schema.GroupKind{Kind: "Secret"}
)

// builtinKinds holds the built-in kinds, in the API versions for which a platform file can have rules.
var builtinKinds = sync.OnceValue(func() sets.Set[schema.GroupVersionKind] {
	kinds := sets.New[schema.GroupVersionKind]()
	for _, resource := range apiserver.Resources() {
		if apiserver.Scheme().Recognizes(resource.Kind) && resource.Kind.GroupVersion() != autoscalingv1.SchemeGroupVersion {
			kinds.Insert(resource.Kind)
		}
	}
	return kinds
})

func isCustom(kind schema.GroupVersionKind) bool {
	return strings.Contains(kind.Group, ".") && !apiserver.Scheme().IsGroupRegistered(kind.Group)
}

// decode returns a copy of an object. A built-in kind is converted to its Go type, gets the simulator's defaults, and loses the fields
// that the simulator does not know. So a difference between Kubernetes releases does not look like a webhook's change.
func decode(content map[string]any) (client.Object, error) {
	object := &unstructured.Unstructured{Object: content}
	typed, err := apiserver.Scheme().New(object.GroupVersionKind())
	if err != nil {
		return object.DeepCopy(), nil
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(content, typed); err != nil {
		return nil, err
	}
	builtin.DropUnknown(typed.(client.Object))
	builtin.Default(typed.(client.Object))
	if definition, ok := typed.(*apiextensionsv1.CustomResourceDefinition); ok {
		apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(definition)
	}
	return typed.(client.Object), nil
}

// admit runs Kubernetes' default admission plugins on an object that is being created, as if the cluster were otherwise empty. The result
// is the object that the webhooks would receive.
func admit(content map[string]any, operation admission.Operation) (client.Object, error) {
	object, err := decode(content)
	if err != nil || operation != admission.Create {
		return object, err
	}
	request := &admission.Request{
		Operation: operation, Kind: object.GetObjectKind().GroupVersionKind(), Namespace: object.GetNamespace(), Name: object.GetName(), Object: object,
	}
	for _, plugin := range admission.Stock() {
		if mutator, ok := plugin.(admission.Mutator); ok {
			_ = mutator.Mutate(context.Background(), request) // this fails if, say, the PriorityClass is missing; the plugin then changes nothing
		}
	}
	return object, nil
}

// setSampleObjects stores two copies of an object in s: the one that the client sent, and the one that the cluster stored. If the API
// version is unsupported or a copy cannot be decoded, it adds a note for the user and returns false.
func (l *learner) setSampleObjects(s *sample, sent, stored map[string]any) bool {
	if !builtinKinds().Has(s.kind) && !isCustom(s.kind) {
		l.noteGap(s.kind.Kind+" in "+s.kind.GroupVersion().String(), "platform files have no rules for that version")
		return false
	}
	before, err := admit(sent, s.operation)
	var after client.Object
	if err == nil {
		after, err = decode(stored)
	}
	if err != nil {
		l.noteUnknownOutcome(s.String(), "it cannot be read as its kind")
		return false
	}
	s.admitted = runtime.DeepCopyJSON(fieldpath.Fields(before))
	s.before, s.after = withoutStock(before, after, s.operation)
	return true
}

// withoutStock returns both objects without the fields that Kubernetes itself fills in, so that the differences left are the platform's.
// Examples are uid, a Service's clusterIP, a Pod's priority and a claim's default storageClassName.
func withoutStock(before, after client.Object, operation admission.Operation) (_, _ map[string]any) {
	switch before := before.(type) {
	case *corev1.Pod:
		if operation == admission.Create {
			_ = builtin.PrepareCreate(before, nil) // PrepareCreate never fails for a Pod
		}
		if stored := &after.(*corev1.Pod).Spec; stored.PriorityClassName == before.Spec.PriorityClassName {
			stored.Priority, stored.PreemptionPolicy = before.Spec.Priority, before.Spec.PreemptionPolicy
		}
	case *corev1.PersistentVolumeClaim:
		if before.Spec.StorageClassName == nil {
			after.(*corev1.PersistentVolumeClaim).Spec.StorageClassName = nil
		}
	case *corev1.Namespace:
		after.(*corev1.Namespace).Spec = before.Spec
		if before.Name == "" {
			delete(after.GetLabels(), corev1.LabelMetadataName)
		}
	}
	after.SetName(before.GetName())
	after.SetNamespace(before.GetNamespace())
	return withoutGenerated(before), withoutGenerated(after)
}

func withoutGenerated(object client.Object) map[string]any {
	switch object := object.(type) {
	case *corev1.Pod:
		clearGeneratedPodFields(&object.Spec)
	case *corev1.Service:
		clearAllocations(&object.Spec)
	case *batchv1.Job:
		clearJobSelector(object)
	case *certificatesv1.CertificateSigningRequest:
		// Ignore the whole spec. The API server adds the requesting user to it on create, and discards changes to it on update.
		object.Spec = certificatesv1.CertificateSigningRequestSpec{}
	case *corev1.ServiceAccount:
		for i, secret := range object.Secrets {
			object.Secrets[i] = corev1.ObjectReference{Name: secret.Name}
		}
	}
	content := fieldpath.Fields(object)
	delete(content, "status")
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "managedFields", "selfLink"} {
		unstructured.RemoveNestedField(content, "metadata", field)
	}
	for _, key := range []string{appsv1.DeprecatedTemplateGeneration, corev1.LastAppliedConfigAnnotation, "deployment.kubernetes.io/revision"} {
		unstructured.RemoveNestedField(content, "metadata", "annotations", key)
	}
	return content
}

func clearGeneratedPodFields(spec *corev1.PodSpec) {
	const tokenVolume = "kube-api-access-"
	spec.Volumes = slices.DeleteFunc(spec.Volumes, func(v corev1.Volume) bool { return strings.HasPrefix(v.Name, tokenVolume) })
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			containers[i].VolumeMounts = slices.DeleteFunc(containers[i].VolumeMounts, func(m corev1.VolumeMount) bool { return strings.HasPrefix(m.Name, tokenVolume) })
		}
	}
	spec.Tolerations = slices.DeleteFunc(spec.Tolerations, func(t corev1.Toleration) bool {
		return t.TolerationSeconds != nil && (t.Key == corev1.TaintNodeNotReady || t.Key == corev1.TaintNodeUnreachable)
	})
	spec.NodeName, spec.Overhead = "", nil
}

func clearAllocations(spec *corev1.ServiceSpec) {
	if spec.ClusterIP != corev1.ClusterIPNone {
		spec.ClusterIP = ""
	}
	spec.ClusterIPs, spec.IPFamilies, spec.IPFamilyPolicy, spec.HealthCheckNodePort = nil, nil, nil, 0
	for i := range spec.Ports {
		spec.Ports[i].NodePort = 0
	}
	// When a Service's type changes, the server drops the fields that belong to the old type.
	if spec.Type != corev1.ServiceTypeLoadBalancer {
		spec.AllocateLoadBalancerNodePorts, spec.LoadBalancerClass = nil, nil
		if spec.Type != corev1.ServiceTypeNodePort && len(spec.ExternalIPs) == 0 {
			spec.ExternalTrafficPolicy = ""
		}
	}
}

func clearJobSelector(job *batchv1.Job) {
	if manual := job.Spec.ManualSelector; manual != nil && *manual {
		return
	}
	job.Spec.Selector = nil
	for _, key := range []string{batchv1.JobNameLabel, "job-name", batchv1.ControllerUidLabel, "controller-uid"} {
		delete(job.Labels, key)
		delete(job.Spec.Template.Labels, key)
	}
}

// isDefault reports whether Kubernetes would put the value at the path back, if it were missing.
func isDefault(object map[string]any, path fieldpath.Path) bool {
	without, _ := fieldpath.With(object, path, nil).(map[string]any)
	decoded, err := decode(without)
	return err == nil && deepEqual(fieldpath.Get(fieldpath.Fields(decoded), path), fieldpath.Get(object, path))
}

// withoutDefaults shortens a value that a webhook added, such as an injected container, by removing the fields that Kubernetes would
// default anyway. The template parameter is the added value, and path says where it is in object.
func withoutDefaults(template any, object map[string]any, path fieldpath.Path) any {
	switch template := template.(type) {
	case []any:
		for i, item := range template {
			template[i] = withoutDefaults(item, object, appendStep(path, fieldpath.Step{InList: true, Index: i}))
		}
	case map[string]any:
		for name, field := range template {
			// A volume's emptyDir is a default too, but keep it so that a reader sees the volume's type.
			if inner := appendStep(path, fieldpath.Step{Field: name}); name != "emptyDir" && isDefault(object, inner) {
				delete(template, name)
			} else {
				template[name] = withoutDefaults(field, object, inner)
			}
		}
	}
	return template
}

var (
	serviceAccountPath = pathOf("spec", "serviceAccountName")
	pullSecretsPath    = pathOf("spec", "imagePullSecrets")
	limitRangePath     = pathOf("metadata", "annotations", "kubernetes.io/limit-ranger")
)

// stockAuthor checks whether a change could have come from Kubernetes' own LimitRanger or ServiceAccount admission plugin. It returns a
// name for that plugin, or "" if neither could have made the change.
func stockAuthor(s *sample, c change) string {
	isResource := slices.ContainsFunc(c.path, func(step fieldpath.Step) bool { return step.Field == "resources" })
	switch {
	case slices.Equal(c.path, limitRangePath), isResource && c.from == nil && fieldpath.Get(s.after, limitRangePath) != nil:
		return limitRangeAuthor
	case s.kind.GroupKind() == podKind && slices.Equal(c.path, pullSecretsPath) && fieldpath.Get(s.before, pullSecretsPath) == nil:
		return serviceAccountAuthor
	}
	return ""
}
