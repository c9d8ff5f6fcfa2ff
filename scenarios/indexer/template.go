// Package indexer is an operator whose two controllers compare a live container's resources with
// those that they asked for. GKE Autopilot rewrites resources, so there one controller recreates
// its Job for ever, and the other patches its Deployment in every reconcile.
package indexer

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	indexerv1 "github.com/kubesettle/kubesettle/scenarios/indexer/api/v1"
)

const templateHashAnnotation = "indexer.example.com/template-hash"

// newTemplate returns the Pod template that runs a command. An annotation on it holds a hash of the template.
func newTemplate(indexer *indexerv1.Indexer, command string) (corev1.PodTemplateSpec, error) {
	own := indexer.Spec.DeepCopy()
	container := corev1.Container{Name: command, Image: own.Image, Args: []string{command}, Resources: own.Resources}
	if own.LogLevel != "" {
		container.Args = append(container.Args, "--log-level="+own.LogLevel)
	}
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"indexer": indexer.Name, "command": command}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{container}, Tolerations: own.Tolerations},
	}
	encoded, err := json.Marshal(template)
	template.Annotations = map[string]string{templateHashAnnotation: fmt.Sprintf("%.8x", sha256.Sum256(encoded))}
	return template, err
}

func childMeta(indexer *indexerv1.Indexer, suffix string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace:       indexer.Namespace,
		Name:            indexer.Name + suffix,
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(indexer, indexerv1.GroupVersion.WithKind("Indexer"))},
	}
}

func sameHash(live, desired corev1.PodTemplateSpec) bool {
	return live.Annotations[templateHashAnnotation] == desired.Annotations[templateHashAnnotation]
}

// sameResources is the mistake: it expects resources to be stored as they were sent.
func sameResources(live, desired corev1.PodTemplateSpec) bool {
	return equality.Semantic.DeepEqual(live.Spec.Containers[0].Resources, desired.Spec.Containers[0].Resources)
}
