package fuzz_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubesettle/kubesettle/fuzz"
	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/reports"
)

func site() *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "example.com/v1", "kind": "Site",
		"metadata": map[string]any{"namespace": "shop", "name": "docs"}, "spec": map[string]any{},
	}}
}

// siteReconcile is the state of one reconcile of a Site, the tests' custom resource. Its data field is written to the Site's ConfigMap, so
// a test plants a bug by changing that field.
type siteReconcile struct {
	client.Client
	ctx  context.Context
	name string
	Spec struct {
		Mode       string   `json:"mode"`
		TLS        bool     `json:"tls"`
		Workers    int      `json:"workers"`
		SecretName string   `json:"secretName"`
		Aliases    []string `json:"aliases"`
	}
	data    map[string]string
	requeue time.Duration
}

// writeTimeIf writes the current time to a key of the ConfigMap if hasBug is set. Doing so in every reconcile
// makes the operator loop.
func (p *siteReconcile) writeTimeIf(hasBug bool, key string) error {
	if hasBug {
		p.data[key] = time.Now().Format(time.RFC3339)
	}
	return nil
}

// siteScenario returns a scenario with one Site, and an operator that keeps a ConfigMap for each Site. The
// operator calls act in every reconcile.
func siteScenario(act func(*siteReconcile) error, watching ...builder.ForOption) harness.Scenario {
	build := func(c client.Client) reconcile.Reconciler {
		return reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
			owner := site()
			if err := c.Get(ctx, request.NamespacedName, owner); err != nil || owner.GetDeletionTimestamp() != nil {
				return reconcile.Result{}, client.IgnoreNotFound(err)
			}
			config := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: request.Namespace, Name: request.Name}, Data: map[string]string{}}
			var fields siteReconcile
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(owner.Object["spec"].(map[string]any), &fields.Spec); err != nil {
				return reconcile.Result{}, err
			}
			p := &siteReconcile{Client: c, ctx: ctx, name: request.Name, Spec: fields.Spec}
			_, err := controllerutil.CreateOrUpdate(ctx, c, config, func() error {
				if config.Data == nil {
					config.Data = map[string]string{}
				}
				p.data, config.Data["mode"] = config.Data, p.Spec.Mode
				config.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())}
				return act(p)
			})
			return reconcile.Result{RequeueAfter: p.requeue}, err
		})
	}
	return harness.Scenario{
		CRDs: []string{"testdata/sites.yaml"}, Objects: []client.Object{site()},
		Candidates: []harness.Candidate{harness.Reconciler("sites", build, harness.For(site(), watching...), harness.Owns(&corev1.ConfigMap{}))},
		// Low limits keep these tests quick.
		Limits: harness.Limits{ForcedPasses: 8, Horizon: 20 * time.Minute}, SkipCause: true,
	}
}

func correct(*siteReconcile) error { return nil }

func loopsWithTLS(p *siteReconcile) error { return p.writeTimeIf(p.Spec.TLS, "issued") }

func specTrigger(lines ...string) string {
	return "objects:\n- object: Site shop/docs\n  patch:\n    spec:\n      " + strings.Join(lines, "\n      ")
}

// search runs fuzz.Run, and fails the test on any verdict but the given one. It uses FailFast unless an option overrides that.
func search(t *testing.T, s harness.Scenario, verdict reports.Verdict, options ...fuzz.Option) *reports.Result {
	t.Helper()
	result, err := fuzz.Run(t.Context(), s, append([]fuzz.Option{fuzz.FailFast()}, options...)...)
	if err != nil || result.Verdict != verdict {
		t.Fatalf("want the verdict %s, got %v:\n%s", verdict, err, result)
	}
	return result
}

func mustSay(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is missing from:\n%s", phrase, text)
		}
	}
}

// fakeTest is a harness.TB that records failures and logs, so that a test can inspect them.
type fakeTest struct {
	name     string
	deadline time.Time
	failure  string
	log      string
}

func (*fakeTest) Helper()                             {}
func (r *fakeTest) Name() string                      { return r.name }
func (r *fakeTest) Deadline() (time.Time, bool)       { return r.deadline, !r.deadline.IsZero() }
func (r *fakeTest) Logf(format string, args ...any)   { r.log += fmt.Sprintf(format, args...) }
func (r *fakeTest) Errorf(format string, args ...any) { r.failure += fmt.Sprintf(format, args...) }
func (r *fakeTest) Fatalf(format string, args ...any) { r.Errorf(format, args...) }
