package harness_test

import (
	"context"
	"errors"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/reports"
)

// An owner is deleted in the foreground, and the operator recreates its child each time the garbage collector deletes that child. On a real
// cluster the owner is soon gone anyway, so this must not be reported as a loop.
func TestForegroundDeletionOutrunsAnOperatorThatRecreatesOneChild(t *testing.T) {
	t.Parallel()
	deployment := func(r widgetReconcile) error { return r.setDeployment(func(*appsv1.Deployment) {}) }
	for _, act := range []reconcileFunc{setsFixedConfig, deployment} {
		for seed := range uint64(4) {
			s := scenario(operator("widgets", act))
			s.Seed, s.Limits.ForcedPasses = seed, 2
			s.Steps = []harness.Step{
				harness.Delete(widget("w"), client.PropagationPolicy(metav1.DeletePropagationForeground)),
				harness.Assert("the Widget is gone", func(ctx context.Context, c client.Client) error {
					if err := c.Get(ctx, client.ObjectKeyFromObject(widget("w")), widget("w")); !apierrors.IsNotFound(err) {
						return errors.New("it is still there")
					}
					return nil
				}),
			}
			expect(t, s, reports.Converged)
		}
	}
}

// The foreground deletion of an owner must finish even if a plain client-go program keeps recreating the owner's child. Such a program
// reacts to a watch event at once, so it recreates the child sooner than a controller-runtime operator, whose reconciles the harness
// queues.
func TestForegroundDeletionOutrunsAClientGoProgramToo(t *testing.T) {
	t.Parallel()
	owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "owner"}}
	run := func(ctx context.Context, config *rest.Config) error {
		clients := kubernetes.NewForConfigOrDie(config)
		ensure := func(any) {
			if live, err := clients.CoreV1().ConfigMaps("shop").Get(ctx, "owner", metav1.GetOptions{}); err == nil {
				child := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "child"}}
				child.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(live, corev1.SchemeGroupVersion.WithKind("ConfigMap"))}
				_, _ = clients.CoreV1().Secrets("shop").Create(ctx, child, metav1.CreateOptions{})
			}
		}
		ensure(nil)
		factory := informers.NewSharedInformerFactory(clients, 0)
		_, err := factory.Core().V1().Secrets().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: ensure})
		factory.Start(ctx.Done())
		<-ctx.Done()
		return err
	}
	expect(t, harness.Scenario{
		Objects: []client.Object{owner}, Candidates: []harness.Candidate{harness.Func("op", run)}, Limits: harness.Limits{ForcedPasses: 2},
		Steps: []harness.Step{harness.Delete(owner, client.PropagationPolicy(metav1.DeletePropagationForeground))},
	}, reports.Converged)
}
