package fuzz_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/kubesettle/kubesettle/fuzz"
	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/reports"
)

func TestTheSearchGoesOnPastTheBaseline(t *testing.T) {
	inEmptyFolder(t)
	always := func(p *siteReconcile) error { return p.writeTimeIf(true, "at") }
	own, _ := check(siteScenario(always))
	if err := (&reports.Suite{Results: []*reports.Result{own}}).Baseline().WriteFile("known.json"); err != nil {
		t.Fatal(err)
	}
	path, _ := filepath.Abs("known.json")
	t.Setenv("KUBESETTLE_BASELINE", path)

	if result, failure := check(siteScenario(always), specsOnly, fuzz.Cases(6)); failure != "" || result.Search.Cases != 6 {
		t.Errorf("want a pass after six cases:\n%s\n%s", result, failure)
	}
	_, failure := check(siteScenario(always), specsOnly, fuzz.Pin("Site:"))
	mustSay(t, failure, "no case was judged")
	_, failure = check(siteScenario(func(p *siteReconcile) error {
		if p.Spec.TLS {
			panic("no certificate")
		}
		return always(p)
	}), specsOnly)
	mustSay(t, failure, "no certificate", "tls: true")
}

func TestAPanicOutsideReconcileIsAFailure(t *testing.T) {
	s := siteScenario(correct, builder.WithPredicates(predicate.NewPredicateFuncs(func(object client.Object) bool {
		if len(object.GetName()) > 60 {
			panic("too long")
		}
		return true
	})))
	mustSay(t, search(t, s, reports.Diverged, specsOnly).String(), "too long", "known_test.go:", "copyOf")
}

func TestASavedCaseMustConverge(t *testing.T) {
	folder := t.TempDir()
	if err := os.WriteFile(filepath.Join(folder, "tls.yaml"), []byte("version: 1\ncase: {objects: [{object: Site shop/docs, patch: {spec: {tls: true}}}]}"), 0o666); err != nil {
		t.Fatal(err)
	}
	for says, fix := range map[string]func() error{
		"half done":        func() error { panic("half done") },
		"is not supported": func() error { return errors.New("TLS is not supported") },
		"no longer shows":  func() error { return errors.New("dial tcp: connection refused") },
	} {
		_, failure := check(siteScenario(func(p *siteReconcile) error {
			if p.Spec.TLS {
				return fix()
			}
			return nil
		}), fuzz.SaveIn(folder), fuzz.Cases(0))
		mustSay(t, failure, says, "tls.yaml")
	}
}

func TestAnAllowanceHoldsForCopies(t *testing.T) {
	s := siteScenario(func(p *siteReconcile) error { return p.writeTimeIf(true, "at") })
	s.Allow = []harness.Allowance{{Finding: reports.Churn, Kind: "ConfigMap", Namespace: "shop", Name: "docs", Field: "data.at", Reason: "it is known"}}
	s.Limits.Horizon /= 4
	search(t, s, reports.Converged, specsOnly, fuzz.Pin("metadata", "spec.mode", "spec.workers", "spec.secretName", "spec.aliases"), fuzz.Cases(12))
}
