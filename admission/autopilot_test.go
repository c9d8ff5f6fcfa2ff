package admission_test

import (
	"context"
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
)

func ExampleAutopilot() {
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app"}}}}
	request := &admission.Request{Operation: admission.Create, Object: pod}
	if err := (admission.Autopilot{}).Mutate(context.Background(), request); err != nil {
		fmt.Println(err)
	}
	requests := pod.Spec.Containers[0].Resources.Requests
	fmt.Println(requests.Cpu(), requests.Memory(), pod.Spec.SecurityContext.SeccompProfile.Type)
	// Output: 500m 2Gi RuntimeDefault
}

func TestAutopilotScope(t *testing.T) {
	type plugin interface {
		admission.Mutator
		admission.Validator
	}
	template := corev1.PodTemplateSpec{Spec: corev1.PodSpec{HostPID: true, Containers: []corev1.Container{{Name: "app"}}}}
	pod := &corev1.Pod{Spec: template.Spec}
	deployment := &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Template: template}}
	replicaSet := &appsv1.ReplicaSet{Spec: appsv1.ReplicaSetSpec{Template: template}}
	today, old, control := admission.Autopilot{}, admission.Autopilot2021{}, admission.Autopilot2021{OnUpdate: true}

	for _, test := range []struct {
		plugin           plugin
		operation        admission.Operation
		object           client.Object
		subresource      string
		mutates, refuses bool
	}{
		{today, admission.Create, deployment, "", true, true},
		{today, admission.Update, deployment, "", true, true},
		{today, admission.Update, deployment, "status", false, false},
		{today, admission.Create, replicaSet, "", false, false},
		{today, admission.Create, pod, "", true, true},
		{today, admission.Update, pod, "", false, false},
		{old, admission.Create, deployment, "", true, true},
		{old, admission.Update, deployment, "", false, true},
		{old, admission.Create, replicaSet, "", true, true},
		{old, admission.Update, replicaSet, "", false, true},
		{control, admission.Update, deployment, "", true, true},
		{control, admission.Update, pod, "", false, false},
	} {
		request := &admission.Request{Operation: test.operation, Subresource: test.subresource, Object: test.object.DeepCopyObject().(client.Object)}
		if err := test.plugin.Mutate(t.Context(), request); err != nil {
			t.Fatal(err)
		}
		mutates, refuses := !equality.Semantic.DeepEqual(request.Object, test.object), test.plugin.Validate(t.Context(), request) != nil
		if mutates != test.mutates || refuses != test.refuses {
			t.Errorf("%#v, %s of %T %q: mutates is %t and refuses is %t", test.plugin, test.operation, test.object, test.subresource, mutates, refuses)
		}
	}
}
