package admission

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/rand"
)

const (
	defaultServiceAccount  = "default"
	tokenVolumePrefix      = "kube-api-access-"
	tokenMountPath         = "/var/run/secrets/kubernetes.io/serviceaccount"
	tokenExpirationSeconds = 3607
)

var serviceAccountKind = schema.GroupKind{Kind: "ServiceAccount"}

// ServiceAccount gives a new Pod the default account if it names none, and the
// account's imagePullSecrets if it has none. Unless automountServiceAccountToken
// is false, it also mounts a token volume with a random name. It refuses a Pod
// whose account is missing. It is part of [Stock].
func ServiceAccount() Plugin {
	return &builtinPlugin{
		name:     "ServiceAccount",
		handles:  isCreate[*corev1.Pod],
		mutate:   forType(applyServiceAccount),
		validate: forType(checkServiceAccount),
	}
}

func applyServiceAccount(request *Request, pod *corev1.Pod) error {
	if isMirrorPod(pod) {
		return nil
	}
	pod.Spec.ServiceAccountName = cmp.Or(pod.Spec.ServiceAccountName, pod.Spec.DeprecatedServiceAccount, defaultServiceAccount)
	pod.Spec.DeprecatedServiceAccount = pod.Spec.ServiceAccountName
	account, err := serviceAccountOf(request, pod)
	if err != nil {
		return err
	}
	if automount := cmp.Or(pod.Spec.AutomountServiceAccountToken, account.AutomountServiceAccountToken); automount == nil || *automount {
		mountToken(request, pod)
	}
	if len(pod.Spec.ImagePullSecrets) == 0 {
		pod.Spec.ImagePullSecrets = slices.Clone(account.ImagePullSecrets)
	}
	return nil
}

// checkServiceAccount checks again that the Pod's ServiceAccount exists, because a later plugin may have named another.
func checkServiceAccount(request *Request, pod *corev1.Pod) error {
	if !isMirrorPod(pod) {
		_, err := serviceAccountOf(request, pod)
		return err
	}
	if pod.Spec.ServiceAccountName != "" {
		return errors.New("a mirror pod may not reference service accounts")
	}
	return nil
}

func isMirrorPod(pod *corev1.Pod) bool {
	return metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey)
}

func serviceAccountOf(request *Request, pod *corev1.Pod) (*corev1.ServiceAccount, error) {
	if request.Cluster == nil {
		return &corev1.ServiceAccount{}, nil
	}
	// serviceAccountName has normally been defaulted by now. It is empty only in a rerun in which kubesettle undoes that default, to see
	// whether the default causes a loop.
	name := cmp.Or(pod.Spec.ServiceAccountName, defaultServiceAccount)
	account := getObject[*corev1.ServiceAccount](request, serviceAccountKind, request.Namespace, name)
	if account == nil {
		return nil, fmt.Errorf("error looking up service account %s/%s: serviceaccount %q not found", request.Namespace, name, name)
	}
	return account, nil
}

// mountToken mounts the ServiceAccount's token. It skips any container that already mounts
// something at the token's path, and adds the volume only if some container needs it.
func mountToken(request *Request, pod *corev1.Pod) {
	containers := slices.DeleteFunc(containersOf(pod), func(container *corev1.Container) bool {
		return slices.ContainsFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.MountPath == tokenMountPath })
	})
	if len(containers) == 0 {
		return
	}
	mount := corev1.VolumeMount{Name: ensureTokenVolume(request, pod), ReadOnly: true, MountPath: tokenMountPath}
	for _, container := range containers {
		container.VolumeMounts = append(container.VolumeMounts, mount)
	}
}

func ensureTokenVolume(request *Request, pod *corev1.Pod) (name string) {
	for _, volume := range pod.Spec.Volumes {
		if strings.HasPrefix(volume.Name, tokenVolumePrefix) {
			return volume.Name
		}
	}
	if request.RandomSuffix != nil {
		name = tokenVolumePrefix + request.RandomSuffix()
	} else {
		name = tokenVolumePrefix + rand.String(5)
	}
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{Projected: tokenProjection()}})
	return name
}

func tokenProjection() *corev1.ProjectedVolumeSource {
	return &corev1.ProjectedVolumeSource{
		DefaultMode: new(corev1.ProjectedVolumeSourceDefaultMode),
		Sources: []corev1.VolumeProjection{
			{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: "token", ExpirationSeconds: new(int64(tokenExpirationSeconds))}},
			{ConfigMap: &corev1.ConfigMapProjection{
				LocalObjectReference: corev1.LocalObjectReference{Name: "kube-root-ca.crt"},
				Items:                []corev1.KeyToPath{{Key: "ca.crt", Path: "ca.crt"}},
			}},
			{DownwardAPI: &corev1.DownwardAPIProjection{Items: []corev1.DownwardAPIVolumeFile{{
				Path:     "namespace",
				FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.namespace"},
			}}}},
		},
	}
}
