package harness_test

import (
	"context"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/reports"
)

func widget(name string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "example.com/v1", "kind": "Widget",
		"metadata": map[string]any{"namespace": "shop", "name": name}, "spec": map[string]any{},
	}}
}

// widgetReconcile is what a test's reconcile function gets: a client, the Widget, and the result to return if there is no error.
type widgetReconcile struct {
	client.Client
	ctx    context.Context
	widget *unstructured.Unstructured
	result *reconcile.Result
}

type reconcileFunc func(widgetReconcile) error

// operator returns a candidate that calls act to reconcile each Widget. With no options, it watches Widgets and the
// ConfigMaps, Pods and Deployments that they own.
func operator(name string, act reconcileFunc, options ...harness.CandidateOption) harness.Candidate {
	if len(options) == 0 {
		options = append(options, harness.For(widget("")), harness.Owns(&corev1.ConfigMap{}, &corev1.Pod{}, &appsv1.Deployment{}))
	}
	return harness.Reconciler(name, func(c client.Client) reconcile.Reconciler { return reconciler(c, act) }, options...)
}

func reconciler(c client.Client, act reconcileFunc) reconcile.Func {
	return func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		r := widgetReconcile{c, ctx, widget(request.Name), new(reconcile.Result)}
		if err := c.Get(ctx, request.NamespacedName, r.widget); err != nil {
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
		if err := act(r); err != nil {
			return reconcile.Result{}, err
		}
		return *r.result, nil
	}
}

// ignoreStatus makes an operator watch only its Widgets, and only changes to their spec, so that its own writes do not wake it.
var ignoreStatus = harness.For(widget(""), builder.WithPredicates(predicate.GenerationChangedPredicate{}))

func scenario(candidates ...harness.Candidate) harness.Scenario {
	return harness.Scenario{CRDs: []string{"testdata/crds"}, Objects: []client.Object{widget("w")}, Candidates: candidates}
}

func (r widgetReconcile) childMeta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: "shop", Name: name,
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(r.widget, r.widget.GroupVersionKind())},
	}
}

func (r widgetReconcile) status(field string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(r.widget.Object, "status", field)
	return value
}

func (r widgetReconcile) statusInt(field string) int64 { n, _ := r.status(field).(int64); return n }

func (r widgetReconcile) setStatus(field string, value any) error {
	if err := unstructured.SetNestedField(r.widget.Object, value, "status", field); err != nil {
		return err
	}
	return r.Status().Update(r.ctx, r.widget)
}

func (r widgetReconcile) setConfig(key, value string) error {
	config := &corev1.ConfigMap{ObjectMeta: r.childMeta("config")}
	_, err := controllerutil.CreateOrUpdate(r.ctx, r, config, func() error {
		if config.Data == nil {
			config.Data = map[string]string{}
		}
		config.Data[key] = value
		return nil
	})
	return err
}

func (r widgetReconcile) setDeployment(edit func(*appsv1.Deployment)) error {
	deployment := &appsv1.Deployment{ObjectMeta: r.childMeta("web")}
	_, err := controllerutil.CreateOrUpdate(r.ctx, r, deployment, func() error {
		if deployment.Spec.Selector == nil {
			labels := map[string]string{"app": "web"}
			deployment.Spec.Selector = &metav1.LabelSelector{MatchLabels: labels}
			deployment.Spec.Template = corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: podSpec()}
		}
		edit(deployment)
		return nil
	})
	return err
}

func podSpec() corev1.PodSpec {
	return corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app:1"}}}
}

// setsFixedConfig is a correct reconcile function. It keeps one ConfigMap with fixed data, so it converges.
func setsFixedConfig(r widgetReconcile) error { return r.setConfig("key", "value") }

func mustRun(t *testing.T, s harness.Scenario) *reports.Result {
	t.Helper()
	result, err := harness.Run(t.Context(), s)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// expect runs a scenario, and checks that it gets the verdict and that its report contains each phrase in says.
func expect(t *testing.T, s harness.Scenario, verdict reports.Verdict, says ...string) *reports.Result {
	t.Helper()
	result := mustRun(t, s)
	t.Logf("\n%s", result)
	if result.Verdict != verdict {
		t.Fatalf("the verdict is %s, want %s", result.Verdict, verdict)
	}
	mustSay(t, result.String(), says...)
	return result
}

func mustSay(t *testing.T, text string, says ...string) {
	t.Helper()
	for _, phrase := range says {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is missing from:\n%s", phrase, text)
		}
	}
}
