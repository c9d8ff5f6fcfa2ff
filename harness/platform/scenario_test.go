package platform_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/harness/platform"
)

var certificateKind = schema.GroupVersionKind{Group: "cert-manager.io", Version: "v1", Kind: "Certificate"}

func certificate() *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: map[string]any{"metadata": map[string]any{"namespace": "shop", "name": "web"}}}
	object.SetGroupVersionKind(certificateKind)
	return object
}

// setUpPodObserver sets up a correct operator, which copies each Pod's log and status to another project's custom
// resource.
func setUpPodObserver(_ context.Context, mgr manager.Manager) error {
	c, clients := mgr.GetClient(), kubernetes.NewForConfigOrDie(mgr.GetConfig())
	return builder.ControllerManagedBy(mgr).For(&corev1.Pod{}).Complete(reconcile.AsReconciler(c,
		podReconcilerFunc(func(ctx context.Context, pod *corev1.Pod) (reconcile.Result, error) {
			if pod.Status.Phase != corev1.PodRunning {
				return reconcile.Result{}, nil
			}
			log, err := clients.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{}).DoRaw(ctx)
			if err != nil {
				return reconcile.Result{}, err
			}
			seen, status := certificate(), pod.Status.ContainerStatuses[0]
			seen.Object["spec"] = map[string]any{"seen": fmt.Sprintf("%s, ready %t, %d restarts", log, status.Ready, status.RestartCount)}
			return reconcile.Result{}, c.Apply(ctx, client.ApplyConfigurationFromUnstructured(seen), client.FieldOwner("observer"))
		})))
}

type podReconcilerFunc func(context.Context, *corev1.Pod) (reconcile.Result, error)

func (f podReconcilerFunc) Reconcile(ctx context.Context, pod *corev1.Pod) (reconcile.Result, error) {
	return f(ctx, pod)
}

func TestAScenarioScriptsPodsAndStandsInForACRDWithoutAccusingItsOperator(t *testing.T) {
	labels := map[string]string{"app": "web"}
	web := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}, Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "web"}}}},
	}}
	for want, kubelet := range map[string]platform.Behavior{
		"web started, ready true, 0 restarts":  platform.KubeletSlow(5 * time.Minute),
		"web started, ready false, 0 restarts": platform.KubeletNeverReady(),
		"web started, ready false, 5 restarts": platform.KubeletFailing(),
	} {
		t.Run(kubelet.String(), func(t *testing.T) {
			t.Parallel()
			harness.Check(t, harness.Scenario{
				Platform: []platform.Behavior{
					kubelet,
					platform.Logs(func(_ *corev1.Pod, container string) string { return container + " started" }),
					platform.StandIn(certificateKind, platform.Ready),
				},
				Objects:    []client.Object{web},
				Candidates: []harness.Candidate{harness.Manager("observer", setUpPodObserver)},
				Steps: []harness.Step{harness.Assert("it saw the Pod", func(ctx context.Context, c client.Client) error {
					stored := certificate()
					err := c.Get(ctx, client.ObjectKeyFromObject(stored), stored)
					if got, _, _ := unstructured.NestedString(stored.Object, "spec", "seen"); err == nil && got != want {
						return fmt.Errorf("it saw %q, want %q", got, want)
					}
					return err
				})},
			})
		})
	}
}
