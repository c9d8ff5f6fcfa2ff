package platform

import (
	"crypto/sha1"
	"encoding/base64"
	"encoding/hex"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/sim/platform/behavior"
	"github.com/kubesettle/kubesettle/internal/sim/platform/podspec"
	"github.com/kubesettle/kubesettle/internal/sim/platform/writers"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// Reloader is Stakater's Reloader. When the data of a ConfigMap or Secret
// changes, it sets a variable in the workloads that use it, which rolls them out.
// With [OptIn], a workload must ask for that by one of Reloader's annotations.
func Reloader(settings ...Setting) Behavior {
	r := reloader{optIn: slices.Contains(settings, OptIn)}
	return newBehavior(behavior.Parts{
		Name:        formatSelection("reloader", settings),
		Err:         checkSettings(settings, OptIn),
		Controllers: []controller.Controller{writers.New("Reloader", writers.Existing(r.reload), keysOnDataChange)},
	})
}

type reloader struct{ optIn bool }

func keysOnDataChange(_ controller.Reader, event controller.Event) []controller.Key {
	if event.Old == nil || event.New == nil || checksumOfData(event.Old) == checksumOfData(event.New) {
		return nil
	}
	return []controller.Key{trace.KeyOf(event.New)}
}

// checksumOfData returns a checksum of a ConfigMap's or Secret's data, and "" for any other kind.
func checksumOfData(object client.Object) string {
	var pairs []string
	switch object := object.(type) {
	case *corev1.ConfigMap:
		for key, value := range object.Data {
			pairs = append(pairs, key+"="+value)
		}
		for key, value := range object.BinaryData {
			pairs = append(pairs, key+"="+base64.StdEncoding.EncodeToString(value))
		}
	case *corev1.Secret:
		for key, value := range object.Data {
			pairs = append(pairs, key+"="+string(value))
		}
	default:
		return ""
	}
	slices.Sort(pairs)
	sum := sha1.Sum([]byte(strings.Join(pairs, ";")))
	return hex.EncodeToString(sum[:])
}

var notAlphanumeric = regexp.MustCompile(`[^A-Z0-9]+`)

func (r reloader) reload(writer controller.Client, changed client.Object) error {
	source := trace.KeyOf(changed)
	if !writers.IsUserNamespace(source.Namespace) || changed.GetAnnotations()["reloader.stakater.com/ignore"] == "true" {
		return nil
	}
	variable := corev1.EnvVar{
		Name:  "STAKATER_" + notAlphanumeric.ReplaceAllString(strings.ToUpper(source.Name+"_"+source.Kind.Kind), "_"),
		Value: checksumOfData(changed),
	}
	for _, kind := range workloadKinds {
		for _, workload := range writer.List(kind, source.Namespace) {
			err := writers.Update(writer, workload, "the data of "+source.Kind.Kind+" "+source.Name+" has changed", func(workload client.Object) {
				if container := r.containerFor(workload, source); container != nil {
					setEnv(container, variable)
				}
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// containerFor returns the container in which Reloader sets an environment variable to restart the workload when
// source, a ConfigMap or Secret, changes. It returns nil if a change to source does not restart this workload.
func (r reloader) containerFor(workload client.Object, source controller.Key) *corev1.Container {
	spec, annotations := podSpecOf(workload), workload.GetAnnotations()
	prefix := strings.ToLower(source.Kind.Kind) + ".reloader.stakater.com/"
	named := slices.Contains(strings.Split(strings.ReplaceAll(annotations[prefix+"reload"], " ", ""), ","), source.Name)
	auto := annotations["reloader.stakater.com/auto"] + annotations[prefix+"auto"]
	uses := func(c *corev1.Container) bool { return usesData(spec, c, source) }
	if automatic := strings.Contains(auto, "true") || auto == "" && !r.optIn; !named && (!automatic || !slices.ContainsFunc(podspec.Containers(spec), uses)) {
		return nil
	}
	return &spec.Containers[max(slices.IndexFunc(spec.Containers, func(c corev1.Container) bool { return uses(&c) }), 0)]
}

func podSpecOf(workload client.Object) *corev1.PodSpec {
	switch workload := workload.(type) {
	case *appsv1.StatefulSet:
		return &workload.Spec.Template.Spec
	case *appsv1.DaemonSet:
		return &workload.Spec.Template.Spec
	default:
		return &workload.(*appsv1.Deployment).Spec.Template.Spec
	}
}

func usesData(spec *corev1.PodSpec, container *corev1.Container, source controller.Key) bool {
	var configMaps, secrets []string
	for _, volume := range spec.Volumes {
		if !slices.ContainsFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume.Name }) {
			continue
		}
		configMaps, secrets = append(configMaps, derefOrZero(volume.ConfigMap).Name), append(secrets, derefOrZero(volume.Secret).SecretName)
		for _, projected := range derefOrZero(volume.Projected).Sources {
			configMaps, secrets = append(configMaps, derefOrZero(projected.ConfigMap).Name), append(secrets, derefOrZero(projected.Secret).Name)
		}
	}
	for _, variable := range container.Env {
		from := derefOrZero(variable.ValueFrom)
		configMaps, secrets = append(configMaps, derefOrZero(from.ConfigMapKeyRef).Name), append(secrets, derefOrZero(from.SecretKeyRef).Name)
	}
	for _, from := range container.EnvFrom {
		configMaps, secrets = append(configMaps, derefOrZero(from.ConfigMapRef).Name), append(secrets, derefOrZero(from.SecretRef).Name)
	}
	if source.Kind == secretKind {
		return slices.Contains(secrets, source.Name)
	}
	return slices.Contains(configMaps, source.Name)
}

func derefOrZero[T any](field *T) T { return *podspec.Ensure(&field) }

func setEnv(container *corev1.Container, variable corev1.EnvVar) {
	if i := slices.IndexFunc(container.Env, func(e corev1.EnvVar) bool { return e.Name == variable.Name }); i >= 0 {
		container.Env[i] = variable
	} else {
		container.Env = append(container.Env, variable)
	}
}
