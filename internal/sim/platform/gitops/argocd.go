package gitops

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
)

// The labels by which Argo CD may track objects.
const (
	ArgoLabel     = "argocd.argoproj.io/instance"
	InstanceLabel = "app.kubernetes.io/instance"
)

const applicationName = "gitops"

// ArgoCD simulates Argo CD with selfHeal and prune turned on. It tracks its objects by trackingLabel or, if that is empty, by the
// tracking-id annotation. Argo CD does not prune a child to which an operator has copied the annotation, since the annotation names the
// original object.
func ArgoCD(trackingLabel string) Tool {
	return Tool{
		name:          "argocd-controller",
		trackingLabel: trackingLabel,
		trackingMetadata: func(key controller.Key, object client.Object) (labels, annotations map[string]string) {
			if trackingLabel == "" {
				id := fmt.Sprintf("%s:%s/%s:%s/%s", applicationName, key.Kind.Group, key.Kind.Kind, cmp.Or(key.Namespace, metav1.NamespaceDefault), key.Name)
				return nil, map[string]string{"argocd.argoproj.io/tracking-id": id}
			}
			return map[string]string{trackingLabel: cmp.Or(object.GetLabels()[ArgoLabel], applicationName)}, nil
		},
		correctionDelay: func(corrections int) time.Duration {
			delay := 2 * time.Second
			for range min(corrections, 5) {
				delay *= 3
			}
			return min(delay, 300*time.Second)
		},
		ignores: func(client.Object) bool { return false },
	}
}

// pruneFunc returns a function that deletes an object which is not in Git. It returns nil if Argo CD would keep the object: it does
// not watch the kind, an annotation such as Prune=false says so, or the object has an owner.
func (s *syncer) pruneFunc(writer controller.Client, key controller.Key, stored client.Object) func() error {
	unwatched := []string{"Endpoints", "EndpointSlice.discovery.k8s.io", "Lease.coordination.k8s.io", "Event", "Event.events.k8s.io", "CertificateSigningRequest.certificates.k8s.io", "CertificateRequest.cert-manager.io", crdKind.String()}
	annotations := stored.GetAnnotations()
	if slices.Contains(unwatched, key.Kind.String()) || hasImpliedOwner(writer, stored) ||
		strings.Contains(annotations["argocd.argoproj.io/sync-options"], "Prune=false") || strings.Contains(annotations["argocd.argoproj.io/compare-options"], "IgnoreExtraneous") {
		return nil
	}
	return func() error {
		return writer.Delete(key, metav1.DeleteOptions{}, fmt.Sprintf("metadata.labels[%s] marks it as the application's, and it has no owner and is not in Git", s.trackingLabel))
	}
}

func hasImpliedOwner(reader controller.Reader, object client.Object) bool {
	switch object := object.(type) {
	case *corev1.Secret:
		return object.Type == corev1.SecretTypeServiceAccountToken
	case *corev1.PersistentVolumeClaim:
		for _, set := range controller.List[*appsv1.StatefulSet](reader, schema.GroupKind{Group: appsv1.GroupName, Kind: "StatefulSet"}, object.Namespace) {
			for _, template := range set.Spec.VolumeClaimTemplates {
				if strings.HasPrefix(object.Name, template.Name+"-"+set.Name+"-") {
					return true
				}
			}
		}
	}
	return false
}
