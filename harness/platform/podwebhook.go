package platform

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubesettle/kubesettle/admission"
)

// podWebhook is a mutating webhook for new Pods in user namespaces.
type podWebhook struct {
	name   string
	mutate func(*admission.Request, *corev1.Pod)
}

func (w podWebhook) Name() string { return w.name }

func (w podWebhook) Handles(request *admission.Request) bool { return createsUserPod(request) }

func (w podWebhook) Mutate(ctx context.Context, request *admission.Request) error {
	if !w.Handles(request) {
		return nil
	}
	w.mutate(request, request.Object.(*corev1.Pod))
	return reinvoke(ctx, request, w.name)
}

func createsUserPod(request *admission.Request) bool {
	_, isPod := request.Object.(*corev1.Pod)
	return isPod && request.Operation == admission.Create && request.Subresource == "" && isUserNamespace(request.Namespace)
}

// reinvoke gives stock admission the second turn that it gets after a webhook.
func reinvoke(ctx context.Context, request *admission.Request, webhook string) error {
	if request.Credit != nil {
		request.Credit(webhook)
	}
	return request.Reinvoke(ctx)
}

func accountName(pod *corev1.Pod) string { return cmp.Or(pod.Spec.ServiceAccountName, defaultAccount) }

func accountAnnotations(request *admission.Request, pod *corev1.Pod) map[string]string {
	return metadataOf(request.Cluster, accountKind, request.Namespace, accountName(pod)).GetAnnotations()
}

// addEnv appends the variables together, unless the container has any of them.
func addEnv(container *corev1.Container, variables ...corev1.EnvVar) {
	for _, variable := range variables {
		if slices.ContainsFunc(container.Env, func(e corev1.EnvVar) bool { return e.Name == variable.Name }) {
			return
		}
	}
	container.Env = append(container.Env, variables...)
}

func mountReadOnly(container *corev1.Container, volume, path string) {
	if !slices.ContainsFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume || m.MountPath == path }) {
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: volume, MountPath: path, ReadOnly: true})
	}
}

func hasVolume(pod *corev1.Pod, name string) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == name })
}

func addVolume(pod *corev1.Pod, volume corev1.Volume) {
	if !hasVolume(pod, volume.Name) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, volume)
	}
}

func tokenVolume(name, file, audience string, seconds int64) corev1.Volume {
	token := &corev1.ServiceAccountTokenProjection{Audience: audience, ExpirationSeconds: &seconds, Path: file}
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
		Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{{ServiceAccountToken: token}}},
	}}
}
