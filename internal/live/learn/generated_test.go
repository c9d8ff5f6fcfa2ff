package learn

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/harness/platform"
	"github.com/kubesettle/kubesettle/internal/envtest/binaries"
	"github.com/kubesettle/kubesettle/internal/gen/kubegen"
	"github.com/kubesettle/kubesettle/internal/live/auditlog"
	"github.com/kubesettle/kubesettle/internal/sim/platform/behavior"
	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
)

// writeGenerated creates and updates some objects of each kind. It skips those that the cluster refuses.
func (c *fakeCluster) writeGenerated(kinds []kubegen.Kind, each uint64) {
	api := dynamic.NewForConfigOrDie(c.config)
	for _, kind := range kinds {
		content := func(o client.Object) *unstructured.Unstructured {
			u := &unstructured.Unstructured{Object: fieldpath.Fields(o)}
			u.SetGroupVersionKind(kind.GroupVersionKind)
			return u
		}
		for seed := range each {
			g := kubegen.Gen{Source: kubegen.Seeded(seed)}
			sent := content(g.Object(kind, "shop", fmt.Sprint("generated-", seed)))
			collection := api.Resource(kind.GroupVersion().WithResource(kind.Resource)).Namespace(sent.GetNamespace())
			created, err := collection.Create(c.t.Context(), sent, metav1.CreateOptions{})
			if stored := kind.Empty(); err == nil && runtime.DefaultUnstructuredConverter.FromUnstructured(created.Object, stored) == nil {
				_, _ = collection.Update(c.t.Context(), content(g.Update(kind, stored, "")), metav1.UpdateOptions{})
			}
		}
	}
}

// The platforms that kubesettle ships, such as Istio, serve here as realistic webhooks to learn from.
func TestShippedPlatformsAreLearnedFromGeneratedObjects(t *testing.T) {
	kinds := slicesx.Filter(kubegen.Kinds(), func(k kubegen.Kind) bool { return slices.Contains([]string{"Pod", "Deployment"}, k.Kind) })
	run := newCluster(t)
	run.writeGenerated(kinds, 3)
	for _, name := range []string{"istio", "linkerd", "eks", "kyverno"} {
		shipped, err := platform.Parse(name)
		if err != nil {
			t.Fatal(err)
		}
		real := newCluster(t, behavior.Behavior(shipped).Parts().Plugins...)
		byDryRuns := real.learnFromRun(run)
		real.writeGenerated(kinds, 3)
		for _, learned := range []*Platform{byDryRuns, learnFromLog(t, LogOptions{}, real.records()...)} {
			offline := clusterWithPlatform(t, learned)
			offline.writeGenerated(kinds, 6)
			for _, w := range offline.writes {
				if w.Refusal != nil && strings.Contains(w.Refusal.Message, "learned.yaml") {
					t.Errorf("%s: %s", name, w.Refusal.Message)
				}
			}
			expectFileContains(t, learned, "mutations:")
			// The simulated Kyverno derives a container's requests from its limits, which a learned rule cannot express. So only the
			// platform file that is learned from Kyverno may warn that it does not always match the cluster.
			if name != "kyverno" {
				expectNoMention(t, learned, "does not always give")
			}
		}
	}
}

func TestLiveAPlainClusterTeachesNothing(t *testing.T) {
	folder := t.TempDir()
	path, policy := filepath.Join(folder, "audit.log"), filepath.Join(folder, "policy.yaml")
	if err := os.WriteFile(policy, []byte("apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: RequestResponse}]"), 0o600); err != nil {
		t.Fatal(err)
	}
	real := &fakeCluster{t: t, config: binaries.StartForTest(t, binaries.Options{Flags: map[string]string{"audit-policy-file": policy, "audit-log-path": path}}).Config}
	real.config.WarningHandlerWithContext = rest.NoWarnings{}
	real.create(baseObjects...)
	// Leave out the kinds whose objects would make the cluster mutate or reject requests, or call other servers.
	kinds := slicesx.Filter(kubegen.Kinds(), func(k kubegen.Kind) bool {
		return !slices.Contains([]string{"LimitRange", "ResourceQuota", "PriorityClass", "IngressClass", "APIService"}, k.Kind) && k.Group != "admissionregistration.k8s.io"
	})
	run := newCluster(t)
	run.writeGenerated(kinds, 4)
	byDryRuns := real.learnFromRun(run)

	real.writeGenerated(kinds, 12)
	real.create(crd)
	for err := os.ErrNotExist; err != nil && t.Context().Err() == nil; { // until the CRD is served
		_, err = real.resource(object(t, widget)).Create(t.Context(), object(t, widget), metav1.CreateOptions{})
	}
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	var records []*auditlog.Record
	if _, err := auditlog.Read(path, file, func(r *auditlog.Record) error { records = append(records, r); return nil }); err != nil {
		t.Fatal(err)
	}
	for _, learned := range []*Platform{byDryRuns, learnFromLog(t, LogOptions{}, records...)} {
		if t.Logf("%d writes of %d kinds", learned.Observed, len(kinds)); len(learned.Learned) > 0 || learned.Observed < 100 {
			t.Errorf("learned:\n%s", learned.File)
		}
	}
}
