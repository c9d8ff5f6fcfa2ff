//go:build unix

package benchmarks

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/internal/files/manifest"
	"github.com/kubesettle/kubesettle/reports"
	v1 "github.com/kubesettle/kubesettle/scenarios/catalogue/api/v1"
)

// appScenario returns a scenario that ends with the given number of objects: half are Apps, and half the ConfigMaps that the
// operator creates for them.
func appScenario(b *testing.B, objects int) harness.Scenario {
	s := harness.Scenario{Scheme: runtime.NewScheme(), CRDs: []string{appCRD}}
	mustSucceed(b, v1.AddToScheme(s.Scheme))
	for i := range objects / 2 {
		s.Objects = append(s.Objects, &v1.App{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("app-", i)}, Spec: v1.AppSpec{Image: "app:1"}})
	}
	s.Candidates = []harness.Candidate{harness.Reconciler("apps", func(c client.Client) reconcile.Reconciler {
		return reconcile.AsReconciler(c, appReconciler{c})
	}, harness.For(&v1.App{}), harness.Owns(&corev1.ConfigMap{}))}
	return s
}

type appReconciler struct{ client.Client }

func (r appReconciler) Reconcile(ctx context.Context, app *v1.App) (reconcile.Result, error) {
	config := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: app.Name}}
	_, err := controllerutil.CreateOrUpdate(ctx, r, config, func() error {
		config.Data = map[string]string{"image": app.Spec.Image}
		return controllerutil.SetControllerReference(app, config, r.Scheme())
	})
	if err != nil || app.Status.Phase == "Ready" {
		return reconcile.Result{}, err
	}
	app.Status.Phase = "Ready"
	return reconcile.Result{}, r.Status().Update(ctx, app)
}

func mustConverge(b *testing.B, s harness.Scenario) {
	if result := runScenario(b, s); result.Verdict != reports.Converged {
		b.Fatal(result)
	}
}

func BenchmarkScale(b *testing.B) {
	mustConverge(b, appScenario(b, 2))
	var took [2]time.Duration
	var peak [2]float64
	for b.Loop() {
		for i, objects := range []int{10_000, 100_000} {
			s := appScenario(b, objects)
			s.Limits.Iterations = 3 * objects
			peak[i] = peakMiB(func() { took[i] = cpuTimed(func() { mustConverge(b, s) }) })
		}
	}
	report(b, "s/10000", took[0].Seconds())
	report(b, "s/100000", took[1].Seconds())
	report(b, "x-time", float64(took[1])/float64(took[0]))
	report(b, "MiB/10000", peak[0])
	report(b, "MiB/100000", peak[1])
	report(b, "x-memory", peak[1]/peak[0])
}

// BenchmarkFirstRun compares a process's first run with its second, on a large CRD. Run it alone and with -benchtime=1x. Otherwise an
// earlier run will already have filled the process's caches.
func BenchmarkFirstRun(b *testing.B) {
	s := appScenario(b, 2)
	s.CRDs = []string{largeCRD(b)}
	var first, second time.Duration
	for b.Loop() {
		first, second = timed(func() { mustConverge(b, s) }), timed(func() { mustConverge(b, s) })
	}
	report(b, "ms/first", milliseconds(first))
	report(b, "ms/second", milliseconds(second))
}

// largeCRD pads the App's schema to 1 MB with described fields, in nested objects and lists.
func largeCRD(b *testing.B) string {
	documents, err := manifest.Load(appCRD)
	mustSucceed(b, err)
	crd := documents[0].Object.Object
	versions, _, err := unstructured.NestedFieldNoCopy(crd, "spec", "versions")
	mustSucceed(b, err)
	properties, _, err := unstructured.NestedFieldNoCopy(versions.([]any)[0].(map[string]any), "schema", "openAPIV3Schema", "properties", "spec", "properties")
	mustSucceed(b, err)
	var data []byte
	for section := 0; len(data) < 1<<20; section++ {
		fields := map[string]any{}
		for i := range 40 {
			fields[fmt.Sprint("field", i)] = map[string]any{"type": "string", "maxLength": 63, "description": strings.Repeat("What it is for. ", 12)}
		}
		properties.(map[string]any)[fmt.Sprint("section", section)] = map[string]any{
			"type": "array", "items": map[string]any{"type": "object", "properties": fields},
		}
		data, err = json.Marshal(crd)
		mustSucceed(b, err)
	}
	path := filepath.Join(b.TempDir(), "large.yaml")
	mustSucceed(b, os.WriteFile(path, append([]byte("# a comment makes it YAML\n"), data...), 0o600))
	return path
}
