package matchers_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubesettle/kubesettle/harness"
	. "github.com/kubesettle/kubesettle/harness/matchers"
	"github.com/kubesettle/kubesettle/reports"
)

// timestampScenario returns a scenario whose controller writes the time, in the given layout, to an annotation.
func timestampScenario(layout string) harness.Scenario {
	stamper := func(c client.Client) reconcile.Reconciler {
		return reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
			var secret corev1.Secret
			if err := c.Get(ctx, request.NamespacedName, &secret); err != nil {
				return reconcile.Result{}, err
			}
			metav1.SetMetaDataAnnotation(&secret.ObjectMeta, "checked", time.Now().Format(layout))
			return reconcile.Result{}, c.Update(ctx, &secret)
		})
	}
	return harness.Scenario{
		Objects:    []client.Object{&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "login"}}},
		Candidates: []harness.Candidate{harness.Reconciler("stamper", stamper, harness.For(&corev1.Secret{}))},
		SkipCause:  true,
	}
}

// failureMessages returns the failure messages of Expect(actual).To(matcher) and of Expect(actual).NotTo(matcher). An assertion that
// passes gives "".
func failureMessages(actual any, matcher types.GomegaMatcher) (to, notTo string) {
	NewGomega(func(message string, _ ...int) { to = message }).Expect(actual).To(matcher)
	NewGomega(func(message string, _ ...int) { notTo = message }).Expect(actual).NotTo(matcher)
	return to, notTo
}

var (
	converged = &reports.Result{Verdict: reports.Converged}
	stalled   = &reports.Result{Verdict: reports.Inconclusive, Reason: "the run stalled"}
	diverged  = &reports.Result{Verdict: reports.Diverged, Findings: []reports.Finding{
		{Type: reports.Fight, Fields: []string{"spec.replicas"}, Fingerprint: "aaaa"},
		{Type: reports.Churn, Fields: []string{"spec.containers[name=app].resources.limits", "metadata.labels"}, Fingerprint: "bbbb"},
	}}
)

func TestAScenarioIsRun(t *testing.T) {
	g := NewWithT(t)
	g.Expect(timestampScenario("yes")).To(Converge())
	g.Expect(new(timestampScenario(time.RFC3339))).To(HaveFinding(reports.Churn, "metadata.annotations.checked"))
	to, notTo := failureMessages(timestampScenario(time.RFC3339), Converge())
	g.Expect(to).To(HavePrefix("Expected the scenario to converge:\n\nDIVERGED  churn on Secret shop/login"))
	g.Expect(to).To(ContainSubstring("go test ./harness/matchers -run 'TestAScenarioIsRun$'"))
	g.Expect(notTo).To(BeEmpty())
}

func TestHaveFinding(t *testing.T) {
	g := NewWithT(t)
	g.Expect(diverged).To(HaveFinding(reports.Fight))
	g.Expect(diverged).To(HaveFinding(reports.Churn, "spec.containers[name=app]"))
	g.Expect(*diverged).To(HaveFinding(reports.Churn, "spec.containers.resources", "metadata.labels"))
	g.Expect(&reports.Suite{Results: []*reports.Result{converged, nil, diverged}}).To(HaveFinding(reports.Fight))

	g.Expect(converged).NotTo(HaveFinding(reports.Fight))
	g.Expect(diverged).NotTo(HaveFinding(reports.Recreate))
	g.Expect(diverged).NotTo(HaveFinding(reports.Fight, "metadata.labels"), "the field is another finding's")
	g.Expect(diverged).NotTo(HaveFinding(reports.Fight, "spec.replica"))
	g.Expect(diverged).NotTo(HaveFinding(reports.Churn, "spec.containers[name=proxy]"))
	g.Expect(diverged).NotTo(HaveFinding(reports.Churn, "metadata.labels", "status"))

	_, notTo := failureMessages(diverged, HaveFinding(reports.Fight, "spec"))
	g.Expect(notTo).To(Equal("Expected the scenario not to have a finding of type fight on spec:\n\n" + diverged.String()))
}

func TestWhatProvesNothingFailsBothWays(t *testing.T) {
	for _, test := range []struct {
		actual  any
		matcher types.GomegaMatcher
		want    string
	}{
		{stalled, Converge(), "INCONCLUSIVE  the run stalled"},
		{stalled, HaveFinding(reports.Churn), "INCONCLUSIVE  the run stalled"},
		{&reports.Suite{}, Converge(), "no results"},
		{harness.Scenario{}, Converge(), "the scenario could not run"},
		{(*reports.Result)(nil), Converge(), "the *reports.Result is nil"},
		{"scenario", Converge(), "and got string"},
		{diverged, HaveFinding("loop"), `"loop" is not a type of finding`},
		{diverged, HaveFinding(reports.Churn, ""), "a field is empty"},
	} {
		to, notTo := failureMessages(test.actual, test.matcher)
		NewWithT(t).Expect([]string{to, notTo}).To(HaveEach(ContainSubstring(test.want)))
	}
}

func TestResultsAreSaved(t *testing.T) {
	g, folder := NewWithT(t), t.TempDir()
	t.Setenv("KUBESETTLE_REPORTS", folder)
	g.Expect(harness.Check(t, timestampScenario("yes"))).To(Converge())
	g.Expect(diverged).To(And(HaveFinding(reports.Fight), Not(Converge())))
	g.Expect(os.ReadDir(folder)).To(HaveLen(2), "each result once")

	file := filepath.Join(folder, "file")
	g.Expect(os.WriteFile(file, nil, 0o644)).To(Succeed())
	t.Setenv("KUBESETTLE_REPORTS", file)
	to, _ := failureMessages(converged, Converge())
	g.Expect(to).To(And(HavePrefix("CONVERGED"), ContainSubstring("could not be saved: cannot write "+file)))
}

// failureRecorder captures a check's failure message, so that the real test does not fail.
type failureRecorder struct {
	*testing.T
	failure string
}

func (r *failureRecorder) Errorf(format string, args ...any) {
	r.failure = fmt.Sprintf(format, args...)
}

func TestABaselinePassesOnlyItsOwnFindings(t *testing.T) {
	g, file := NewWithT(t), filepath.Join(t.TempDir(), "baseline.json")
	t.Setenv("KUBESETTLE_BASELINE", file)
	check := &failureRecorder{T: t}
	known := harness.Check(check, timestampScenario(time.RFC3339))
	g.Expect(check.failure).To(And(ContainSubstring("DIVERGED"), ContainSubstring("the baseline could not be read")))

	g.Expect((&reports.Suite{Results: []*reports.Result{known}}).Baseline().WriteFile(file)).To(Succeed())
	reseeded := timestampScenario(time.RFC3339)
	reseeded.Seed = 7
	g.Expect(harness.Check(t, reseeded)).To(And(Converge(), HaveFinding(reports.Churn)))
	g.Expect(diverged).NotTo(Converge())
}
