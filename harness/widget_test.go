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

// pass is one reconcile of a Widget.
type pass struct {
	client.Client
	ctx     context.Context
	widget  *unstructured.Unstructured
	requeue *reconcile.Result
}

type behaviour func(pass) error

func operator(name string, act behaviour, options ...harness.CandidateOption) harness.Candidate {
	if len(options) == 0 {
		options = append(options, harness.For(widget("")), harness.Owns(&corev1.ConfigMap{}, &corev1.Pod{}, &appsv1.Deployment{}))
	}
	return harness.Reconciler(name, func(c client.Client) reconcile.Reconciler { return reconciler(c, act) }, options...)
}

func reconciler(c client.Client, act behaviour) reconcile.Func {
	return func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		p := pass{c, ctx, widget(request.Name), new(reconcile.Result)}
		if err := c.Get(ctx, request.NamespacedName, p.widget); err != nil {
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
		if err := act(p); err != nil {
			return reconcile.Result{}, err
		}
		return *p.requeue, nil
	}
}

// deaf keeps an operator from waking for its own status writes.
var deaf = harness.For(widget(""), builder.WithPredicates(predicate.GenerationChangedPredicate{}))

func scenario(candidates ...harness.Candidate) harness.Scenario {
	return harness.Scenario{CRDs: []string{"testdata/crds"}, Objects: []client.Object{widget("w")}, Candidates: candidates}
}

func (p pass) child(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: "shop", Name: name,
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(p.widget, p.widget.GroupVersionKind())},
	}
}

func (p pass) status(field string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(p.widget.Object, "status", field)
	return value
}

func (p pass) count(field string) int64 { n, _ := p.status(field).(int64); return n }

func (p pass) setStatus(field string, value any) error {
	if err := unstructured.SetNestedField(p.widget.Object, value, "status", field); err != nil {
		return err
	}
	return p.Status().Update(p.ctx, p.widget)
}

func (p pass) setConfig(key, value string) error {
	config := &corev1.ConfigMap{ObjectMeta: p.child("config")}
	_, err := controllerutil.CreateOrUpdate(p.ctx, p, config, func() error {
		if config.Data == nil {
			config.Data = map[string]string{}
		}
		config.Data[key] = value
		return nil
	})
	return err
}

func (p pass) setDeployment(edit func(*appsv1.Deployment)) error {
	deployment := &appsv1.Deployment{ObjectMeta: p.child("web")}
	_, err := controllerutil.CreateOrUpdate(p.ctx, p, deployment, func() error {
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

func settles(p pass) error { return p.setConfig("key", "value") }

func mustRun(t *testing.T, s harness.Scenario) *reports.Result {
	t.Helper()
	result, err := harness.Run(t.Context(), s)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// expect runs a scenario, and checks its verdict and that its report says each thing.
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
