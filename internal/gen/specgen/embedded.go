package specgen

import (
	"reflect"
	"slices"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/gen/kubegen"
	"github.com/kubesettle/kubesettle/internal/sim/builtin"
	"github.com/kubesettle/kubesettle/internal/sim/validation"
)

// embeddedType is a Kubernetes type that custom resources embed, such as a toleration. A CRD's schema accepts many values of such a type
// that the API server would reject once the operator copies them into, say, a Deployment. So each generated value is validated inside such
// a built-in object.
type embeddedType struct {
	goType reflect.Type
	fields map[string]goField
	// distinctive lists the fields that a struct in a CRD's schema must have to be recognised as this Kubernetes type. They keep a
	// similar struct of the user's own from being mistaken for it.
	distinctive []string
	samples     func() []any
	validate    func(value any) field.ErrorList
	// allowsDuplicates is whether a list of this type may hold the same value twice.
	allowsDuplicates bool
}

// sampleCount is how many sample values kubegen generates for each type. That is enough for every field to be
// set in at least one sample.
const sampleCount = 160

// newEmbeddedType describes the Kubernetes type T. wrap puts a value into a built-in object, so that it can be validated.
func newEmbeddedType[T any](distinctive string, generate func(kubegen.Gen, int) T, wrap func(T) client.Object) *embeddedType {
	t := reflect.TypeFor[T]()
	return &embeddedType{
		goType: t, fields: jsonFields(t), distinctive: strings.Fields(distinctive),
		samples: sync.OnceValue(func() []any { return generateSamples(func(g kubegen.Gen, i int) any { return generate(g, i) }) }),
		validate: func(value any) field.ErrorList {
			var typed T
			fields, _ := value.(map[string]any)
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &typed); err != nil {
				return field.ErrorList{field.Invalid(field.NewPath("json"), nil, err.Error())}
			}
			object := wrap(typed)
			builtin.DropUnknown(object)
			builtin.Default(object)
			if d, ok := object.(*appsv1.Deployment); ok {
				// PrepareCreate drops the fields whose feature gate is off. Its cluster reader can be nil for a Deployment, since the reader
				// is used only to allocate things such as a Service's IP.
				_ = builtin.PrepareCreate(d, nil)
				return append(validation.Create(d), validateVolumeSources(d.Spec.Template.Spec.Volumes)...)
			}
			return validation.Create(object)
		},
	}
}

// validateVolumeSources rejects a volume with two sources. The simulator's validation misses that for the rarer sources.
func validateVolumeSources(volumes []corev1.Volume) (errs field.ErrorList) {
	for _, volume := range volumes {
		sources := 0
		for _, source := range reflect.ValueOf(volume.VolumeSource).Fields() {
			if !source.IsZero() {
				sources++
			}
		}
		if sources > 1 {
			errs = append(errs, field.Forbidden(field.NewPath("volumes"), "more than one source"))
		}
	}
	return errs
}

// generateSamples generates a type's samples, the simplest first. They are the same in every process.
func generateSamples(generate func(g kubegen.Gen, index int) any) []any {
	samples := make([]any, sampleCount)
	g := kubegen.Gen{Source: simplestChoices{}}
	random := kubegen.Seeded(1)
	for i := range samples {
		samples[i], _ = ToJSONValue(generate(g, i%4)) // API types always encode
		g = kubegen.Gen{Source: random, Gated: i%4 == 3}
	}
	return samples
}

type simplestChoices struct{}

func (simplestChoices) Intn(int) int { return 0 }

func (e *embeddedType) withDuplicates() *embeddedType {
	e.allowsDuplicates = true
	return e
}

func ignoringIndex[T any](generate func(kubegen.Gen) T) func(kubegen.Gen, int) T {
	return func(g kubegen.Gen, _ int) T { return generate(g) }
}

var wrapperMeta = metav1.ObjectMeta{Namespace: "default", Name: "host"}

func inDeployment[T any](place func(*appsv1.DeploymentSpec, T)) func(T) client.Object {
	return func(value T) client.Object {
		d := &appsv1.Deployment{ObjectMeta: wrapperMeta}
		d.Spec.Template.Spec.Containers = []corev1.Container{{Name: "host", Image: "host"}}
		place(&d.Spec, value)
		metav1.SetMetaDataLabel(&d.Spec.Template.ObjectMeta, "host", "host")
		d.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"host": "host"}}
		return d
	}
}

func inPod[T any](place func(*corev1.PodSpec, T)) func(T) client.Object {
	return inDeployment(func(d *appsv1.DeploymentSpec, value T) { place(&d.Template.Spec, value) })
}

func inContainer[T any](place func(*corev1.Container, T)) func(T) client.Object {
	return inPod(func(pod *corev1.PodSpec, value T) {
		place(&pod.Containers[0], value)
		for _, mount := range pod.Containers[0].VolumeMounts {
			pod.Volumes = append(pod.Volumes, corev1.Volume{Name: mount.Name})
		}
	})
}

func inClaim(spec corev1.PersistentVolumeClaimSpec) client.Object {
	return &corev1.PersistentVolumeClaim{ObjectMeta: wrapperMeta, Spec: spec}
}

func inService(spec corev1.ServiceSpec) client.Object {
	return &corev1.Service{ObjectMeta: wrapperMeta, Spec: spec}
}

// affinityPart returns a generator for one field of corev1.Affinity, such as NodeAffinity.
func affinityPart[T any](part func(corev1.Affinity) *T) func(kubegen.Gen, int) T {
	return func(g kubegen.Gen, _ int) (value T) {
		if made := part(g.Affinity()); made != nil {
			value = *made
		}
		return value
	}
}

var embeddedTypes = []*embeddedType{
	newEmbeddedType("spec.containers.image", ignoringIndex(kubegen.Gen.PodTemplateSpec),
		inDeployment(func(d *appsv1.DeploymentSpec, v corev1.PodTemplateSpec) { d.Template = v })),
	newEmbeddedType("containers.image", ignoringIndex(kubegen.Gen.PodSpec), inPod(func(p *corev1.PodSpec, v corev1.PodSpec) { *p = v })),
	newEmbeddedType("name image imagePullPolicy env ports", kubegen.Gen.Container, inContainer(func(c *corev1.Container, v corev1.Container) { *c = v })),
	newEmbeddedType("limits requests", ignoringIndex(kubegen.Gen.ResourceRequirements),
		inContainer(func(c *corev1.Container, v corev1.ResourceRequirements) { c.Resources = v })),
	newEmbeddedType("name value valueFrom.secretKeyRef", kubegen.Gen.EnvVar,
		inContainer(func(c *corev1.Container, v corev1.EnvVar) { c.Env = []corev1.EnvVar{v} })).withDuplicates(),
	newEmbeddedType("configMapRef secretRef prefix", ignoringIndex(kubegen.Gen.EnvFromSource),
		inContainer(func(c *corev1.Container, v corev1.EnvFromSource) { c.EnvFrom = []corev1.EnvFromSource{v} })).withDuplicates(),
	newEmbeddedType("containerPort hostPort", kubegen.Gen.ContainerPort,
		inContainer(func(c *corev1.Container, v corev1.ContainerPort) { c.Ports = []corev1.ContainerPort{v} })),
	newEmbeddedType("httpGet periodSeconds", ignoringIndex(kubegen.Gen.Probe), inContainer(func(c *corev1.Container, v corev1.Probe) { c.LivenessProbe = &v })),
	newEmbeddedType("postStart.exec preStop.exec", ignoringIndex(kubegen.Gen.Lifecycle), inContainer(func(c *corev1.Container, v corev1.Lifecycle) { c.Lifecycle = &v })),
	newEmbeddedType("capabilities runAsUser", ignoringIndex(kubegen.Gen.SecurityContext),
		inContainer(func(c *corev1.Container, v corev1.SecurityContext) { c.SecurityContext = &v })),
	newEmbeddedType("name mountPath subPath", func(g kubegen.Gen, i int) corev1.VolumeMount { return g.VolumeMount(g.Volume(i).Name) },
		inContainer(func(c *corev1.Container, v corev1.VolumeMount) { c.VolumeMounts = []corev1.VolumeMount{v} })),
	newEmbeddedType("fsGroup runAsUser", ignoringIndex(kubegen.Gen.PodSecurityContext),
		inPod(func(p *corev1.PodSpec, v corev1.PodSecurityContext) { p.SecurityContext = &v })),
	newEmbeddedType("name emptyDir configMap", kubegen.Gen.Volume, inPod(func(p *corev1.PodSpec, v corev1.Volume) { p.Volumes = []corev1.Volume{v} })),
	newEmbeddedType("emptyDir configMap", func(g kubegen.Gen, i int) corev1.VolumeSource { return g.Volume(i).VolumeSource },
		inPod(func(p *corev1.PodSpec, v corev1.VolumeSource) {
			p.Volumes = []corev1.Volume{{Name: "host", VolumeSource: v}}
		})),
	newEmbeddedType("key operator effect", ignoringIndex(kubegen.Gen.Toleration),
		inPod(func(p *corev1.PodSpec, v corev1.Toleration) { p.Tolerations = []corev1.Toleration{v} })).withDuplicates(),
	newEmbeddedType("nodeAffinity podAntiAffinity", ignoringIndex(kubegen.Gen.Affinity), inPod(func(p *corev1.PodSpec, v corev1.Affinity) { p.Affinity = &v })),
	newEmbeddedType("requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms", affinityPart(func(a corev1.Affinity) *corev1.NodeAffinity { return a.NodeAffinity }),
		inPod(func(p *corev1.PodSpec, v corev1.NodeAffinity) { p.Affinity = &corev1.Affinity{NodeAffinity: &v} })),
	newEmbeddedType("requiredDuringSchedulingIgnoredDuringExecution.topologyKey", affinityPart(func(a corev1.Affinity) *corev1.PodAffinity { return a.PodAffinity }),
		inPod(func(p *corev1.PodSpec, v corev1.PodAffinity) { p.Affinity = &corev1.Affinity{PodAffinity: &v} })),
	newEmbeddedType("maxSkew topologyKey", kubegen.Gen.TopologySpreadConstraint, inPod(func(p *corev1.PodSpec, v corev1.TopologySpreadConstraint) {
		p.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{v}
	})),
	newEmbeddedType("matchLabels matchExpressions", ignoringIndex(kubegen.Gen.LabelSelector), func(v metav1.LabelSelector) client.Object {
		return &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "host"}, AggregationRule: &rbacv1.AggregationRule{ClusterRoleSelectors: []metav1.LabelSelector{v}}}
	}),
	newEmbeddedType("type rollingUpdate.maxSurge", ignoringIndex(kubegen.Gen.DeploymentStrategy),
		inDeployment(func(d *appsv1.DeploymentSpec, v appsv1.DeploymentStrategy) { d.Strategy = v })),
	newEmbeddedType("type rollingUpdate.partition", ignoringIndex(kubegen.Gen.StatefulSetUpdateStrategy), func(v appsv1.StatefulSetUpdateStrategy) client.Object {
		d := inDeployment(func(*appsv1.DeploymentSpec, bool) {})(false).(*appsv1.Deployment)
		return &appsv1.StatefulSet{ObjectMeta: wrapperMeta, Spec: appsv1.StatefulSetSpec{Selector: d.Spec.Selector, Template: d.Spec.Template, UpdateStrategy: v}}
	}),
	newEmbeddedType("accessModes resources.requests", ignoringIndex(kubegen.Gen.PersistentVolumeClaimSpec), inClaim),
	newEmbeddedType("spec.accessModes spec.resources.requests", kubegen.Gen.PersistentVolumeClaim, func(v corev1.PersistentVolumeClaim) client.Object { return inClaim(v.Spec) }),
	newEmbeddedType("ports.targetPort clusterIP type", ignoringIndex(kubegen.Gen.ServiceSpec), inService),
	newEmbeddedType("port targetPort protocol", kubegen.Gen.ServicePort, func(v corev1.ServicePort) client.Object {
		return inService(corev1.ServiceSpec{Type: corev1.ServiceTypeNodePort, Ports: []corev1.ServicePort{v}})
	}),
	newEmbeddedType("apiGroups resources verbs", ignoringIndex(kubegen.Gen.PolicyRule), func(v rbacv1.PolicyRule) client.Object {
		return &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "host"}, Rules: []rbacv1.PolicyRule{v}}
	}).withDuplicates(),
}

// findEmbeddedType returns the Kubernetes type that a field holds, or nil. It matches the field's Go type, or else its schema. The
// schema may come from an older Kubernetes release, or have only some of the type's fields.
func findEmbeddedType(s *schemaNode) *embeddedType {
	if s.jsonType != objectType || s.parent == nil {
		return nil
	}
	i := slices.IndexFunc(embeddedTypes, func(e *embeddedType) bool { return e.goType == s.goType })
	if i < 0 && !s.inEmbedded {
		i = slices.IndexFunc(embeddedTypes, func(e *embeddedType) bool { return e.matchesSchema(s) })
	}
	if i < 0 {
		return nil
	}
	return embeddedTypes[i]
}

func (e *embeddedType) matchesSchema(s *schemaNode) bool {
	// Allow one schema field in ten to be unknown to the Go type, since the CRD may come from a newer release.
	unknownFields := 0
	for name := range s.schema.Properties {
		if _, ok := e.fields[name]; !ok {
			unknownFields++
		}
	}
	lacks := func(fieldPath string) bool {
		schema := *s.schema
		for name := range strings.SplitSeq(fieldPath, ".") {
			if schema.Items != nil {
				schema = *schema.Items
			}
			var ok bool
			if schema, ok = schema.Properties[name]; !ok {
				return true
			}
		}
		// A field named "limits" counts as missing unless it is a map, as it is in Kubernetes' ResourceRequirements. A struct of that
		// name belongs to a lookalike type that the CRD's author defined.
		return fieldPath == "limits" && schema.AdditionalProperties == nil
	}
	return 10*unknownFields <= len(s.schema.Properties) && !slices.ContainsFunc(e.distinctive, lacks)
}

// gatherSamples returns valid example values for a field that holds a Kubernetes type, or lies inside one. For example, a container's
// securityContext gets generated SecurityContexts, and also the securityContext of each generated Container.
func (s *schemaNode) gatherSamples() []any {
	var samples []any
	if s.parent != nil {
		samples = descend(s.parent.samples(), s.descendKey())
	}
	if s.embedded != nil {
		own := slices.Clone(s.embedded.samples())
		for i, sample := range own {
			own[i] = s.pruned(sample)
		}
		samples = append(own, samples[:min(len(samples), sampleCount)]...)
	}
	return samples
}
