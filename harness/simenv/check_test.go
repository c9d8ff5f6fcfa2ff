package simenv_test

import (
	"context"
	"fmt"
	"strconv"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubesettle/kubesettle/harness/simenv"
)

type failureRecorder struct{ failure string }

func (*failureRecorder) Helper() {}
func (r *failureRecorder) Errorf(format string, args ...any) {
	r.failure += fmt.Sprintf(format, args...)
}
func (r *failureRecorder) Fatalf(format string, args ...any) { r.Errorf(format, args...) }

// togglingReconciler changes its ConfigMap in every reconcile.
type togglingReconciler struct{ client.Client }

func (r togglingReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var config corev1.ConfigMap
	if err := r.Get(ctx, request.NamespacedName, &config); err != nil {
		return reconcile.Result{}, err
	}
	config.Data = map[string]string{"on": strconv.FormatBool(config.Data["on"] != "true")}
	return reconcile.Result{}, r.Update(ctx, &config)
}

func TestCheckReportsTheOperatorsLoopsAndNotTheTests(t *testing.T) {
	for _, byOperator := range []bool{true, false} {
		environment := simenv.Use(&envtest.Environment{})
		g, c := start(t, environment)
		config := &corev1.ConfigMap{ObjectMeta: objectMeta("switch")}
		g.Expect(c.Create(t.Context(), config)).To(Succeed())
		for turn := range 100 {
			if byOperator {
				g.Expect(togglingReconciler{c}.Reconcile(t.Context(), reconcile.Request{NamespacedName: client.ObjectKeyFromObject(config)})).To(BeZero())
				continue
			}
			config.Data = map[string]string{"on": strconv.Itoa(turn % 2)}
			g.Expect(c.Update(t.Context(), config)).To(Succeed())
		}
		g.Expect(environment.Stop()).To(Succeed())
		var test failureRecorder
		if simenv.Check(&test, environment); byOperator {
			g.Expect(test.failure).To(And(ContainSubstring("ConfigMap default/switch"), ContainSubstring("data.on"), ContainSubstring("check_test.go:")))
		} else {
			g.Expect(test.failure).To(BeEmpty())
		}
	}
}

func TestCheckNeedsASimulatedEnvironment(t *testing.T) {
	var test failureRecorder
	simenv.Check(&test, &envtest.Environment{})
	NewWithT(t).Expect(test.failure).To(ContainSubstring("simenv.Use"))
}
