package kubecontrollers

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
)

const (
	revisionAnnotation        = "deployment.kubernetes.io/revision"
	revisionHistoryAnnotation = "deployment.kubernetes.io/revision-history"
	desiredReplicasAnnotation = "deployment.kubernetes.io/desired-replicas"
	maxReplicasAnnotation     = "deployment.kubernetes.io/max-replicas"

	templateHashLabel = appsv1.DefaultDeploymentUniqueLabelKey

	maxRevisionHistoryLength = 2000
)

// uninheritedAnnotations are not copied from a Deployment to its ReplicaSet.
var uninheritedAnnotations = []string{
	corev1.LastAppliedConfigAnnotation, appsv1.DeprecatedRollbackTo,
	revisionAnnotation, revisionHistoryAnnotation, desiredReplicasAnnotation, maxReplicasAnnotation,
}

func revisionOf(set *appsv1.ReplicaSet) int { return intValue(set.Annotations, revisionAnnotation) }

// hasTemplate reports whether a ReplicaSet has the Deployment's Pod template, ignoring the pod-template-hash label.
func (r *deploymentSync) hasTemplate(set *appsv1.ReplicaSet) bool {
	if templatesClearlyDiffer(&set.Spec.Template, &r.deployment.Spec.Template) {
		return false
	}
	a, b := set.Spec.Template, r.deployment.Spec.Template
	a.Labels, b.Labels = withEntry(a.Labels, templateHashLabel, ""), withEntry(b.Labels, templateHashLabel, "")
	return semanticEqual(&a, &b)
}

// templatesClearlyDiffer is a fast check on a few fields of two Pod templates, which saves a deep comparison for most old ReplicaSets. If
// it returns false, the templates may still differ. It skips resource quantities, which can be equal though written differently.
func templatesClearlyDiffer(a, b *corev1.PodTemplateSpec) bool {
	alike := func(a, b corev1.Container) bool {
		return a.Image == b.Image && len(a.Env) == len(b.Env) && a.SecurityContext.Size() == b.SecurityContext.Size()
	}
	return a.Spec.SecurityContext.Size() != b.Spec.SecurityContext.Size() ||
		len(a.Spec.Tolerations) != len(b.Spec.Tolerations) ||
		!maps.Equal(a.Annotations, b.Annotations) ||
		!slices.EqualFunc(a.Spec.Containers, b.Spec.Containers, alike)
}

// annotationsFor returns the annotations that the current ReplicaSet should have: its existing annotations, the
// Deployment's, and a revision number above those of the old ReplicaSets.
func (r *deploymentSync) annotationsFor(existing map[string]string) map[string]string {
	annotations := map[string]string{}
	maps.Copy(annotations, existing)
	for key, value := range r.deployment.Annotations {
		if !slices.Contains(uninheritedAnnotations, key) {
			annotations[key] = value
		}
	}
	next := 1
	for _, set := range r.old {
		next = max(next, revisionOf(set)+1)
	}
	if intValue(existing, revisionAnnotation) >= next {
		return annotations
	}
	if former, ok := existing[revisionAnnotation]; ok {
		annotations[revisionHistoryAnnotation] = extendHistory(existing[revisionHistoryAnnotation], former)
	}
	annotations[revisionAnnotation] = strconv.Itoa(next)
	return annotations
}

func extendHistory(history, revision string) string {
	history = strings.TrimPrefix(history+","+revision, ",")
	for len(history) > maxRevisionHistoryLength {
		_, history, _ = strings.Cut(history, ",")
	}
	return history
}

// updateCurrentAnnotations copies the Deployment's annotations and minReadySeconds to the current ReplicaSet. After a
// rollback, it also gives that ReplicaSet a new revision number.
func (r *deploymentSync) updateCurrentAnnotations() error {
	if r.current == nil {
		return nil
	}
	annotations, minReady := r.annotationsFor(r.current.Annotations), r.deployment.Spec.MinReadySeconds
	if !maps.Equal(annotations, r.current.Annotations) || minReady != r.current.Spec.MinReadySeconds {
		reason := "it takes the Deployment's annotations and minReadySeconds"
		if annotations[revisionAnnotation] != r.current.Annotations[revisionAnnotation] {
			reason = "its template is the Deployment's again, as revision " + annotations[revisionAnnotation]
		}
		updated, err := updateObject(r.writer, r.current, reason, func(set *appsv1.ReplicaSet) {
			set.Annotations, set.Spec.MinReadySeconds = annotations, minReady
		})
		if err != nil {
			return err
		}
		r.current = updated
	}
	r.setRevisionAnnotation()
	if r.condition(appsv1.DeploymentProgressing) == nil {
		r.setProgressing(corev1.ConditionTrue, "FoundNewReplicaSet", fmt.Sprintf("Found new replica set %q", r.current.Name))
	}
	return nil
}

func (r *deploymentSync) setRevisionAnnotation() {
	metav1.SetMetaDataAnnotation(&r.deployment.ObjectMeta, revisionAnnotation, r.current.Annotations[revisionAnnotation])
}

// createCurrent creates the ReplicaSet for the Deployment's template. If admission changes that ReplicaSet's template, the next sync
// finds that it does not match, counts a hash collision, and creates another. Kubernetes does the same.
func (r *deploymentSync) createCurrent() error {
	set := r.newReplicaSet()
	created, err := createObject(r.writer, set, "no ReplicaSet matches the template")
	switch {
	case apierrors.IsAlreadyExists(err):
		r.countCollision(set.Name)
		return err
	case err != nil:
		r.setProgressing(corev1.ConditionFalse, "ReplicaSetCreateError", fmt.Sprintf("Failed to create new replica set %q: %v", set.Name, err))
		r.statusReason = "its new ReplicaSet was refused"
		return err
	}
	r.current = created
	r.setRevisionAnnotation()
	r.setProgressing(corev1.ConditionTrue, "NewReplicaSetCreated", fmt.Sprintf("Created new replica set %q", set.Name))
	return nil
}

// countCollision raises status.collisionCount if an unrelated ReplicaSet, or one with another template, has the wanted name.
// The count is part of the template's hash, so the next sync tries another name.
func (r *deploymentSync) countCollision(name string) {
	taken, ok := getObject[*appsv1.ReplicaSet](r.writer, replicaSetKind, r.deployment.Namespace, name)
	switch {
	case !ok:
		return
	case !metav1.IsControlledBy(taken, r.deployment):
		r.statusReason = fmt.Sprintf("hash collision: ReplicaSet %s exists and is not this Deployment's", name)
	case !r.hasTemplate(taken):
		r.statusReason = fmt.Sprintf("hash collision: ReplicaSet %s exists with a different template", name)
	default:
		return
	}
	r.deployment.Status.CollisionCount = new(ptr.Deref(r.deployment.Status.CollisionCount, 0) + 1)
}

func (r *deploymentSync) newReplicaSet() *appsv1.ReplicaSet {
	d := r.deployment
	hash := templateHash(&d.Spec.Template, d.Status.CollisionCount)
	template := d.Spec.Template.DeepCopy()
	template.Labels = withEntry(template.Labels, templateHashLabel, hash)
	selector := d.Spec.Selector.DeepCopy()
	selector.MatchLabels = withEntry(selector.MatchLabels, templateHashLabel, hash)
	set := &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       d.Namespace,
			Name:            nameWithHash(d.Name, hash),
			Labels:          maps.Clone(template.Labels),
			Annotations:     r.annotationsFor(nil),
			OwnerReferences: controllerRef(d),
		},
		Spec: appsv1.ReplicaSetSpec{MinReadySeconds: d.Spec.MinReadySeconds, Selector: selector, Template: *template},
	}
	r.setReplicas(set, r.allowedReplicas(0))
	return set
}

// nameWithHash joins a name and a hash, shortening the name if the whole would be too long.
func nameWithHash(name, hash string) string {
	return name[:min(len(name), validation.DNS1123SubdomainMaxLength-len(hash)-1)] + "-" + hash
}
