package harness_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/reports"
)

var assertNever = harness.Assert("never", func(context.Context, client.Client) error { return errors.New("it is not so") })

func assertConfig(key, want string) harness.Step {
	return harness.Assert(key+" is "+want, func(ctx context.Context, c client.Client) error {
		var config corev1.ConfigMap
		if err := c.Get(ctx, client.ObjectKey{Namespace: "shop", Name: "config"}, &config); err != nil || config.Data[key] == want {
			return err
		}
		return fmt.Errorf("it is %q", config.Data[key])
	})
}

func copiesColour(r widgetReconcile) error {
	colour, _, _ := unstructured.NestedString(r.widget.Object, "spec", "colour")
	return r.setConfig("colour", colour)
}

func TestEachStepIsCarriedOutAndSettles(t *testing.T) {
	t.Parallel()
	green := widget("w")
	green.Object["spec"] = map[string]any{"colour": "green", "replicas": 2} // an int, which DeepCopy would panic on
	s := scenario(operator("old", copiesColour))
	s.Steps = []harness.Step{
		harness.Patch(widget("w"), `{"spec":{"colour":"red"}}`), assertConfig("colour", "red"),
		harness.Apply(green), assertConfig("colour", "green"),
		harness.Edit(widget("w"), func(w *unstructured.Unstructured) { w.Object["spec"] = map[string]any{"colour": "blue"} }),
		harness.Restart("old"), harness.Wait(48 * time.Hour), assertConfig("colour", "blue"),
		harness.Upgrade("old", operator("new", setsFixedConfig)), assertConfig("key", "value"),
		harness.Delete(widget("w"), client.PropagationPolicy(metav1.DeletePropagationBackground)),
	}
	if result := expect(t, s, reports.Converged); result.Elapsed < 48*time.Hour {
		t.Errorf("only %s passed", result.Elapsed)
	}
	if !reflect.DeepEqual(s.Objects[0], client.Object(widget("w"))) || green.GetUID() != "" {
		t.Error("the run changed the scenario's objects")
	}
}

func TestADeletionMustFinish(t *testing.T) {
	t.Parallel()
	s := scenario(operator("op", func(r widgetReconcile) error {
		if controllerutil.AddFinalizer(r.widget, "example.com/forgotten") {
			return r.Update(r.ctx, r.widget)
		}
		return nil
	}))
	s.Steps = []harness.Step{harness.Delete(widget("w"))}
	expect(t, s, reports.Diverged, "unmet assertion on Widget shop/w", "example.com/forgotten")
}

func TestFaultsStrikeAndStopBeforeTheJudging(t *testing.T) {
	t.Parallel()
	var starts, failures atomic.Int32
	s := scenario(harness.Reconciler("op", func(c client.Client) reconcile.Reconciler {
		starts.Add(1)
		return reconciler(c, func(r widgetReconcile) (err error) {
			if n := r.statusInt("n"); n < 20 {
				if err = r.setStatus("n", n+1); err != nil {
					failures.Add(1)
				}
			}
			return err
		})
	}, harness.For(widget(""))))
	s.Faults = harness.Faults{Conflicts: 3, ServerErrors: 2, Restarts: 2}
	expect(t, s, reports.Converged)
	if starts.Load() != 4 || failures.Load() != 5 {
		t.Errorf("%d starts and %d failures, want 4 and 5", starts.Load(), failures.Load())
	}
}

func TestCacheLagShowsADuplicate(t *testing.T) {
	t.Parallel()
	s := scenario(operator("op", requeueEvery(time.Second, func(r widgetReconcile) error {
		var pods corev1.PodList
		if err := r.List(r.ctx, &pods); err != nil || len(pods.Items) > 0 {
			return err
		}
		meta := r.childMeta("")
		meta.GenerateName = "pod-"
		return r.Create(r.ctx, &corev1.Pod{ObjectMeta: meta, Spec: podSpec()})
	})))
	if result := expect(t, s, reports.Converged); len(result.Notes) > 0 {
		t.Error("a cache with no lag needs no note")
	}
	s.Faults.CacheLag = 1500 * time.Millisecond
	expect(t, s, reports.Converged, "made a duplicate")
}

func TestAMisspeltFieldIsNoted(t *testing.T) {
	t.Parallel()
	s := scenario(operator("op", setsFixedConfig))
	s.Objects = append(s.Objects, &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": "typo"}, "datta": map[string]any{"a": "b"},
	}})
	expect(t, s, reports.Converged, `ConfigMap typo: the server dropped the unknown field "datta"`)
}

func TestAPatchMayGiveAStatus(t *testing.T) {
	t.Parallel()
	s := scenario(operator("op", func(r widgetReconcile) error { return r.setConfig("primary", fmt.Sprint(r.status("primary"))) }))
	s.Steps = []harness.Step{harness.Patch(widget("w"), `{"status":{"primary":"db-1"}}`), assertConfig("primary", "db-1")}
	expect(t, s, reports.Converged)
}
