package catalogue

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesettle/kubesettle/harness"
	v1 "github.com/kubesettle/kubesettle/scenarios/catalogue/api/v1"
	"github.com/kubesettle/kubesettle/scenarios/internal/fixture"
)

func labelsOf(app *v1.App) map[string]string { return map[string]string{"app": app.Name} }

// childOf returns the metadata for an object that the App owns. The object gets the App's own name and namespace.
func childOf(app *v1.App) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace:       app.Namespace,
		Name:            app.Name,
		Labels:          labelsOf(app),
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(app, v1.GroupVersion.WithKind("App"))},
	}
}

func newPod(app *v1.App) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: childOf(app), Spec: newTemplate(app).Spec}
}

func newTemplate(app *v1.App) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: labelsOf(app)},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: app.Spec.Image}}},
	}
}

func newDeployment(app *v1.App) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: childOf(app), Spec: appsv1.DeploymentSpec{
		Replicas: app.Spec.Replicas,
		Selector: &metav1.LabelSelector{MatchLabels: labelsOf(app)},
		Template: newTemplate(app),
	}}
}

func newStatefulSet(app *v1.App) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{ObjectMeta: childOf(app), Spec: appsv1.StatefulSetSpec{
		Replicas:            app.Spec.Replicas,
		ServiceName:         app.Name,
		PodManagementPolicy: app.Spec.PodManagementPolicy,
		Selector:            &metav1.LabelSelector{MatchLabels: labelsOf(app)},
		Template:            newTemplate(app),
	}}
}

func newService(app *v1.App) *corev1.Service {
	return &corev1.Service{ObjectMeta: childOf(app), Spec: corev1.ServiceSpec{
		Selector: labelsOf(app),
		Ports:    []corev1.ServicePort{{Name: "http", Port: 80}},
	}}
}

func newConfigMap(app *v1.App) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: childOf(app), Data: map[string]string{"image": app.Spec.Image}}
}

// appContainer returns the container named "app". It searches by name, since admission may have put
// a sidecar before it.
func appContainer(spec *corev1.PodSpec) *corev1.Container {
	for i := range spec.Containers {
		if spec.Containers[i].Name == "app" {
			return &spec.Containers[i]
		}
	}
	return &corev1.Container{}
}

func readyCondition(status metav1.ConditionStatus, reason string) metav1.Condition {
	return metav1.Condition{Type: "Ready", Status: status, Reason: reason}
}

func podRuns() harness.Step {
	return fixture.Expect("the Pod runs", "web", func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning })
}

func deploymentAvailable(replicas int32) harness.Step {
	return fixture.Expect("the Deployment is up to date and available", "web", func(d *appsv1.Deployment) bool {
		return d.Status.UpdatedReplicas == replicas && d.Status.AvailableReplicas == replicas
	})
}

func appReady() harness.Step {
	return fixture.Expect("the App is ready", "web", func(app *v1.App) bool {
		return meta.IsStatusConditionTrue(app.Status.Conditions, "Ready")
	})
}

func configured() harness.Step {
	return fixture.Expect("the ConfigMap names the image", "web", func(c *corev1.ConfigMap) bool {
		return c.Data["image"] == webApp().Spec.Image
	})
}

func phaseIs(phase string) harness.Step {
	return fixture.Expect("the App is "+phase, "web", func(app *v1.App) bool { return app.Status.Phase == phase })
}
