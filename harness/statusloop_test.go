package harness_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/reports"
)

func TestAStatusBesideALoopIsAFindingOnlyIfItWouldGoOnAlone(t *testing.T) {
	if testing.Short() {
		t.Skip("slow; make test SLOW=1 runs it")
	}
	t.Parallel()
	both := func(first, second reconcileFunc) reconcileFunc {
		return func(r widgetReconcile) error { return errors.Join(first(r), second(r)) }
	}
	mode := func(value string) reconcileFunc {
		return func(r widgetReconcile) error { return r.setConfig("mode", value) }
	}
	fast, slow := operator("rival", mode("b")), operator("rival", requeueEvery(time.Minute, mode("b")), ignoreStatus)
	salts := func(r widgetReconcile) error { return r.setConfig("salt", rand.String(12)) }
	stamps := func(r widgetReconcile) error { return r.setStatus("at", now()) }
	stampsFinely := func(r widgetReconcile) error { return r.setStatus("at", time.Now().Format(time.RFC3339Nano)) }
	counts := func(r widgetReconcile) error { return r.setStatus("n", r.statusInt("n")+1) }
	onDrift := func(record reconcileFunc) reconcileFunc {
		return func(r widgetReconcile) error {
			config := new(corev1.ConfigMap)
			if r.Get(r.ctx, client.ObjectKey{Namespace: "shop", Name: "config"}, config) == nil && config.Data["mode"] == "a" {
				return nil
			}
			return both(mode("a"), record)(r)
		}
	}
	copiesSalt := func(r widgetReconcile) error {
		salt := rand.String(12)
		config := &corev1.ConfigMap{ObjectMeta: r.childMeta(r.widget.GetName())}
		return errors.Join(r.createOrUpdate(config, func() { config.Data = map[string]string{"salt": salt} }), r.setStatus("message", "applied "+salt))
	}
	twoCopies := scenario(operator("op", copiesSalt))
	twoCopies.Objects = append(twoCopies.Objects, widget("x"))

	for name, test := range map[string]struct {
		scenario harness.Scenario
		alone    bool
	}{
		"a timestamp beside churn":         {scenario(operator("op", both(salts, stamps))), true},
		"a timestamp beside a recreate":    {scenario(operator("op", both(replacePod, stamps))), true},
		"a timestamp beside a fast fight":  {scenario(operator("op", both(mode("a"), stamps)), fast), true},
		"a timestamp beside a slow fight":  {scenario(operator("op", both(mode("a"), stamps)), slow), true},
		"a finer timestamp beside a fight": {scenario(operator("op", both(mode("a"), stampsFinely)), fast), true},
		"the time of a fast fight's undo":  {scenario(operator("op", onDrift(stamps)), fast), false},
		"the time of a slow fight's undo":  {scenario(operator("op", onDrift(stampsFinely)), slow), false},
		"a count of a fight's undos":       {scenario(operator("op", onDrift(counts)), fast), false},
		"a copy of the value that churns":  {scenario(operator("op", copiesSalt)), false},
		"a copy on each of two objects":    {twoCopies, false},
		"a timestamp that wakes no one":    {scenario(operator("op", both(salts, stampsFinely), ignoreStatus, harness.Owns(&corev1.ConfigMap{}))), false},
	} {
		t.Run(name, func(t *testing.T) {
			test.scenario.SkipCause = true
			result := expect(t, test.scenario, reports.Diverged)
			ofStatus := func(f reports.Finding) bool { return f.Object.Kind == "Widget" }
			if slices.ContainsFunc(result.Findings, ofStatus) != test.alone {
				t.Errorf("want a finding for the status: %t", test.alone)
			}
			if others := slices.DeleteFunc(result.Findings, ofStatus); len(others) != 1 {
				t.Errorf("%d other findings, want 1", len(others))
			}
		})
	}
}

func TestAnAllowanceCoversAStatusOnlyIfItFollowsTheLoop(t *testing.T) {
	t.Parallel()
	rotates := func(stamp reconcileFunc) harness.Scenario {
		s := scenario(operator("op", requeueEvery(time.Minute, func(r widgetReconcile) error {
			return errors.Join(r.setConfig("token", time.Now().Truncate(time.Minute).Format(time.RFC3339)), stamp(r))
		})))
		s.Allow = []harness.Allowance{{Finding: reports.Churn, Kind: "ConfigMap", Reason: "it rotates a token"}}
		return s
	}
	expect(t, rotates(func(r widgetReconcile) error {
		return r.setStatus("at", time.Now().Truncate(time.Minute).Format(time.RFC3339))
	}), reports.Converged)
	expect(t, rotates(func(r widgetReconcile) error { return r.setStatus("at", now()) }), reports.Diverged, "churn on Widget shop/w")
}
