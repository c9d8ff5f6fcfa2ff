package fuzz_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubesettle/kubesettle/fuzz"
	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/reports"
)

var historiesOnly = fuzz.Only(fuzz.Histories)

func TestSomeoneEditsAChild(t *testing.T) {
	// The operator writes the ConfigMap entry "key" only once, and loops if someone later removes that entry.
	s := siteScenario(func(p *siteReconcile) error {
		if p.data["made"] == "" {
			p.data["made"], p.data["key"] = "yes", "secret"
		}
		return p.writeTimeIf(p.data["key"] == "", "missedAt")
	})
	mustSay(t, search(t, s, reports.Diverged, historiesOnly).Search.Trigger, "do: patch", "ConfigMap shop/docs", "key: null")
}

func TestASecondReplica(t *testing.T) {
	own := map[client.Client]string{}
	s := siteScenario(func(p *siteReconcile) error {
		if own[p.Client] == "" {
			own[p.Client] = rand.Text()
		}
		p.data["token"] = own[p.Client]
		return nil
	})

	mustSay(t, search(t, s, reports.Converged, historiesOnly, onlyTLS, fuzz.Cases(25)).String(), "Set aside", "fight", "secondReplica: true")

	labels := map[string]string{"app": "sites"}
	s.Objects = append(s.Objects, &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "sites"}, Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(2)), Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "manager", Image: "sites"}}},
		},
	}})
	mustSay(t, search(t, s, reports.Diverged, historiesOnly, onlyTLS, fuzz.Pin("Deployment:")).String(), "fight", "secondReplica: true", "elect a leader")
}

func TestAnUpgradeChangesTheFieldManager(t *testing.T) {
	s := siteScenario(correct)
	s.Candidates = []harness.Candidate{harness.Reconciler("sites", func(c client.Client) reconcile.Reconciler {
		return reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
			owner := site()
			if err := c.Get(ctx, request.NamespacedName, owner); err != nil {
				return reconcile.Result{}, client.IgnoreNotFound(err)
			}
			// Without force, an apply conflicts with whoever else owns the field.
			config := corev1apply.ConfigMap(request.Name, request.Namespace).WithData(map[string]string{"spec": fmt.Sprint(owner.Object["spec"])})
			return reconcile.Result{}, c.Apply(ctx, config, client.FieldOwner("sites"))
		})
	}, harness.For(site()), harness.Owns(&corev1.ConfigMap{}))}
	mustSay(t, search(t, s, reports.Diverged, historiesOnly, fuzz.FailOn(reports.Stuck)).Search.Trigger, "do: upgrade", "do: patch")
}

func TestNoCaseIsSpentOnADefaultSpeltOut(t *testing.T) {
	// The CRD's spec.mode defaults to Plain, so setting it to Plain must not count as a new case.
	onlyMode := fuzz.Pin("metadata", "spec.tls", "spec.workers", "spec.secretName", "spec.aliases")
	result := search(t, siteScenario(correct), reports.Converged, specsOnly, onlyMode, fuzz.Values("spec.mode", "Plain"), fuzz.Cases(50))
	if mustSay(t, result.String(), "ran out of new cases", "the search tried"); result.Search.Cases > 16 {
		t.Errorf("want only copies, of which there are 16 sets:\n%s", result)
	}
}

// The fuzzer runs cases in parallel by starting helper processes, which must not change its result. Each helper runs this same test
// function, and creates a file to show that it has run a case.
func TestHelpersChangeNoResult(t *testing.T) {
	if testing.Short() {
		t.Skip("slow; make test SLOW=1 runs it")
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	mark := os.Getenv("HELPER_MARK")
	helping := mark != ""
	if !helping {
		mark = filepath.Join(t.TempDir(), "probed")
		t.Setenv("HELPER_MARK", mark)
	}
	s := siteScenario(func(p *siteReconcile) error {
		if helping && p.Spec.Workers > 0 {
			_ = os.WriteFile(mark, nil, 0o666)
		}
		return nil
	})
	helped := func() bool { _, err := os.Stat(mark); return err == nil }
	options := []fuzz.Option{specsOnly, fuzz.Cases(200), fuzz.SaveIn("")}
	together := fuzz.Check(t, s, append(options, fuzz.OnProgress(func(p fuzz.Progress) {
		if p.Cases > 50 && !helped() {
			time.Sleep(time.Second)
		}
	}))...)
	alone := fuzz.Check(t, s, append(options, fuzz.Workers(1))...)
	if !helped() || together.Search.Cases != alone.Search.Cases || !slices.Equal(together.Notes, alone.Notes) {
		t.Errorf("helped: %t\n%s\n%s", helped(), together, alone)
	}
}
