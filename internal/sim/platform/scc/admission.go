package scc

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/platform/writers"
	"github.com/kubesettle/kubesettle/internal/sim/rbac"
)

// Admission simulates OpenShift's SecurityContextConstraints admission. It admits a new Pod under the first constraint that allows the Pod.
// It tries only the constraints that the Pod's ServiceAccount or its creator may use.
type Admission struct{}

// Name is the plugin's name in reports.
func (Admission) Name() string { return "SecurityContextConstraint admission" }

// Handles selects new Pods in user namespaces. It leaves Windows Pods out, as OpenShift does.
func (Admission) Handles(request *admission.Request) bool {
	pod, isPod := request.Object.(*corev1.Pod)
	return isPod && request.Operation == admission.Create && request.Subresource == "" &&
		writers.IsUserNamespace(request.Namespace) && (pod.Spec.OS == nil || pod.Spec.OS.Name != corev1.Windows)
}

// Mutate picks the first constraint that allows the Pod, and fills in that constraint's defaults, such as runAsUser.
func (a Admission) Mutate(_ context.Context, request *admission.Request) error {
	if !a.Handles(request) {
		return nil
	}
	admitted, err := admit(request)
	if err == nil {
		*request.Object.(*corev1.Pod) = *admitted
	}
	return err
}

// Validate checks the Pod again, since a webhook may have added something that no constraint allows.
func (a Admission) Validate(_ context.Context, request *admission.Request) error {
	if !a.Handles(request) {
		return nil
	}
	_, err := admit(request)
	return err
}

func admit(request *admission.Request) (*corev1.Pod, error) {
	pod := request.Object.(*corev1.Pod)
	account := rbac.ServiceAccount(request.Namespace, cmp.Or(pod.Spec.ServiceAccountName, "default"))
	ranges := rangesOf(request.Cluster, request.Namespace)
	var refusals []string
	for _, c := range sortedConstraints(request.Cluster) {
		subjectType := "serviceaccount"
		switch {
		case cmp.Or(pod.Annotations["openshift.io/required-scc"], c.Name) != c.Name:
			continue
		case c.usableBy(account, request.Namespace, request.Allows):
		case c.usableBy(request.User, request.Namespace, request.Allows):
			subjectType = "user"
		default:
			continue
		}
		candidate, r := pod.DeepCopy(), provider{c, ranges}
		r.applyDefaults(candidate)
		if violations := r.violations(candidate); len(violations) > 0 {
			refusals = append(refusals, fmt.Sprintf("provider %s: %s", c.Name, strings.Join(violations, ", ")))
			continue
		}
		metav1.SetMetaDataAnnotation(&candidate.ObjectMeta, "openshift.io/scc", c.Name)
		metav1.SetMetaDataAnnotation(&candidate.ObjectMeta, "security.openshift.io/validated-scc-subject-type", subjectType)
		return candidate, nil
	}
	if len(refusals) == 0 {
		refusals = []string{"the constraint that openshift.io/required-scc names is not usable by user or serviceaccount"}
	}
	return nil, fmt.Errorf("unable to validate against any security context constraint: [%s]", strings.Join(refusals, "; "))
}
