package fuzz

import (
	"context"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/reports"
)

func TestRerunsEndBeforeTheTestsDeadline(t *testing.T) {
	var late bool
	var lateReconciles int
	build := func(c client.Client) reconcile.Reconciler {
		return reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
			var config corev1.ConfigMap
			if late {
				lateReconciles++
			}
			if err := c.Get(ctx, request.NamespacedName, &config); err != nil || config.Labels["stamp"] == "" {
				return reconcile.Result{}, client.IgnoreNotFound(err)
			}
			config.Data = map[string]string{"at": time.Now().Format(time.RFC3339)}
			return reconcile.Result{}, c.Update(ctx, &config)
		})
	}
	s, _ := newSettings([]Option{Only(Specs), Cases(20), Values("metadata.labels", map[string]string{"stamp": "yes"}), OnProgress(func(p Progress) {
		late = late || p.Shrinking
	})})
	c, err := newCampaign(harness.Scenario{
		Objects:    []client.Object{&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "docs"}}},
		Candidates: []harness.Candidate{harness.Reconciler("stamps", build, harness.For(&corev1.ConfigMap{}))},
	}, s, "")
	if err != nil {
		t.Fatal(err)
	}
	c.shrinkBy, c.confirmBy, c.keepGoing = time.Now(), time.Now(), false
	result, err := c.run(t.Context())
	if err != nil || result.Verdict == reports.Converged || !strings.Contains(result.String(), "stamp:") || lateReconciles > 10 {
		t.Errorf("want the case reported with no rerun, got %d reconciles and %v:\n%s", lateReconciles, err, result)
	}
}
