package process

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
)

// podScheduleTimeout is how long to wait for one of the Deployment's Pods to be scheduled.
const podScheduleTimeout, podPollInterval = 5 * time.Second, 10 * time.Millisecond

var (
	deploymentKind = schema.GroupKind{Group: appsv1.GroupName, Kind: "Deployment"}
	podKind        = schema.GroupKind{Kind: "Pod"}
	serviceKind    = schema.GroupKind{Kind: "Service"}
	configMapKind  = schema.GroupKind{Kind: "ConfigMap"}
	secretKind     = schema.GroupKind{Kind: "Secret"}
)

// pod is the Pod that the operator binary would run in on a real cluster. If the user named no Deployment for the binary, the Pod has only
// a name and a namespace.
type pod struct {
	*corev1.Pod
	// template is the Deployment's Pod template. The binary gets its environment variables and volumes from here and not from the Pod,
	// because a platform may inject ones into the Pod that work only on a real cluster, such as a cloud token.
	template  *corev1.PodSpec
	container *corev1.Container
}

func (s *binarySpec) findPod(ctx context.Context, reader controller.Reader) (*pod, error) {
	if s.Deployment.Name == "" {
		return &pod{&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace(), Name: "kubesettle"}}, new(corev1.PodSpec), new(corev1.Container)}, nil
	}
	deployment, found := reader.Get(deploymentKind, s.Deployment.Namespace, s.Deployment.Name).(*appsv1.Deployment)
	if !found {
		return nil, fmt.Errorf("the cluster has no Deployment %s to take its environment from", s.Deployment)
	}
	template := &deployment.Spec.Template.Spec
	at := slices.IndexFunc(template.Containers, func(c corev1.Container) bool { return s.Container == "" || c.Name == s.Container })
	if at < 0 {
		return nil, fmt.Errorf("the Deployment %s has no container named %q", s.Deployment, s.Container)
	}
	return &pod{awaitPod(ctx, reader, deployment), template, &template.Containers[at]}, nil
}

// awaitPod waits for one of the Deployment's Pods and returns it, since many operators look up their own Pod by name. If no Pod
// appears, it builds one from the template.
func awaitPod(ctx context.Context, reader controller.Reader, deployment *appsv1.Deployment) *corev1.Pod {
	template := deployment.Spec.Template.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.Name = deployment.Namespace, deployment.Name+"-0"
	// After a time-out, use whichever Pod was found, even if it is not running.
	_ = wait.PollUntilContextTimeout(ctx, podPollInterval, podScheduleTimeout, true, func(context.Context) (bool, error) {
		for _, replicaSet := range reader.Dependents(deployment.UID) {
			for _, object := range reader.Dependents(replicaSet.GetUID()) {
				if found, ok := object.(*corev1.Pod); ok && found.DeletionTimestamp == nil {
					pod = found
					return pod.Spec.NodeName != "", nil
				}
			}
		}
		return ptr.Deref(deployment.Spec.Replicas, 1) == 0, nil
	})
	return pod
}

// targetPort returns the Pod's port that a Service's port leads to, or 0 if the Service does not lead to this Pod.
func (p *pod) targetPort(service *corev1.Service, port int32) uint16 {
	if !selects(service, p.Pod) {
		return 0
	}
	for _, offered := range service.Spec.Ports {
		if offered.Port != port {
			continue
		}
		if offered.TargetPort.Type == intstr.Int {
			return uint16(offered.TargetPort.IntVal)
		}
		for _, own := range p.container.Ports {
			if own.Name == offered.TargetPort.StrVal {
				return uint16(own.ContainerPort)
			}
		}
	}
	return 0
}
