package catalogue

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/reports"
	"github.com/kubesettle/kubesettle/scenarios"
	v1 "github.com/kubesettle/kubesettle/scenarios/catalogue/api/v1"
	"github.com/kubesettle/kubesettle/scenarios/internal/fixture"
)

// In these loops, two operators compete.

func twoOperators(first, second operator) func(fixed bool) harness.Scenario {
	return func(fixed bool) harness.Scenario { return appScenario(first.candidate(fixed), second.candidate(fixed)) }
}

// sharedSecret has one operator replace a Secret's data, and another add a key to it.
func sharedSecret() scenarios.Loop {
	sync := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		secret := &corev1.Secret{ObjectMeta: childOf(app)}
		_, err := controllerutil.CreateOrUpdate(ctx, r, secret, func() error {
			if !r.Fixed || secret.Data == nil {
				secret.Data = map[string][]byte{}
			}
			secret.Data["password"] = []byte("from the vault")
			return nil
		})
		return ctrl.Result{}, err
	}
	connect := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		secret := &corev1.Secret{}
		if err := r.Get(ctx, client.ObjectKeyFromObject(app), secret); err != nil || secret.Data["host"] != nil {
			return ctrl.Result{}, client.IgnoreNotFound(err)
		}
		secret.Data["host"] = []byte("db.shop.svc")
		return ctrl.Result{}, r.Update(ctx, secret)
	}
	return scenarios.Loop{
		Name:   "shared-secret",
		Report: "external-secrets/external-secrets#3817",
		Base: twoOperators(
			operator{Name: "secrets", Reconcile: sync, Owns: kinds(&corev1.Secret{})},
			operator{Name: "databases", Reconcile: connect, Watches: kinds(&corev1.Secret{})}),
		Done: fixture.Expect("the Secret has both keys", "web", func(s *corev1.Secret) bool { return len(s.Data) == 2 }),
		Want: scenarios.Want{Finding: reports.Fight, Kind: "Secret", Field: "data.host", Mentions: []string{"secrets", "databases"}},
	}
}

// prunedByLabel has two operators. The first deletes every ConfigMap with the App's labels, except the one that it
// created. The second puts the same labels on its own ConfigMap, and recreates it after each deletion.
func prunedByLabel() scenarios.Loop {
	prune := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		var labelled corev1.ConfigMapList
		if err := r.List(ctx, &labelled, client.InNamespace(app.Namespace), client.MatchingLabels(labelsOf(app))); err != nil {
			return ctrl.Result{}, err
		}
		for _, found := range labelled.Items {
			if found.Name == app.Name || r.Fixed && !metav1.IsControlledBy(&found, app) {
				continue
			}
			if err := r.Delete(ctx, &found); client.IgnoreNotFound(err) != nil {
				return ctrl.Result{}, err
			}
		}
		return ctrl.Result{}, ensure(ctx, r, newConfigMap(app), nil)
	}
	chart := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		dashboard := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: app.Name + "-dashboard", Labels: labelsOf(app)}}
		return ctrl.Result{}, ensure(ctx, r, dashboard, nil)
	}
	return scenarios.Loop{
		Name:   "pruned-by-label",
		Report: "kubernetes-sigs/kro#1153",
		Base: twoOperators(
			operator{Name: "pruner", Reconcile: prune, Watches: kinds(&corev1.ConfigMap{})},
			operator{Name: "dashboards", Reconcile: chart, Watches: kinds(&corev1.ConfigMap{})}),
		Done: fixture.ExpectCount("each operator has its ConfigMap", 2, &corev1.ConfigMapList{}, client.HasLabels{"app"}),
		Want: scenarios.Want{Finding: reports.Recreate, Kind: "ConfigMap", Mentions: []string{"pruner", "dashboards"}},
	}
}
