package scenarios_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/harness/platform"
	"github.com/kubesettle/kubesettle/reports"
	"github.com/kubesettle/kubesettle/scenarios"
	"github.com/kubesettle/kubesettle/scenarios/internal/fixture"
	"github.com/kubesettle/kubesettle/scenarios/registry"
	tabletsv1 "github.com/kubesettle/kubesettle/scenarios/tablets/api/v1"
)

// checkSite checks that a report points at the first line of file that contains call.
func checkSite(t *testing.T, site reports.Site, file, call string) {
	t.Helper()
	source, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	line := 1 + slices.IndexFunc(strings.Split(string(source), "\n"), func(line string) bool { return strings.Contains(line, call) })
	if site.File != "scenarios/"+file || site.Line != line {
		t.Errorf("the site is %s:%d, want %s:%d, which has %s", site.File, site.Line, file, line, call)
	}
}

// checkAuthor checks that the finding's writes name author as the controller or admission plugin that sets the field.
func checkAuthor(t *testing.T, finding reports.Finding, field, author string) {
	t.Helper()
	var authors []string
	for _, write := range finding.Cycle {
		for _, change := range write.Changes {
			if strings.Contains(change.Path, field) && change.New != "" {
				authors = append(authors, write.Writer.Name)
			}
		}
		for _, change := range write.Server {
			if strings.Contains(change.Path, field) && change.New != "" {
				authors = append(authors, change.By)
			}
		}
	}
	if !slices.ContainsFunc(authors, func(name string) bool { return strings.Contains(name, author) }) {
		t.Errorf("the cycle puts %s down to %q, want %s", field, authors, author)
	}
}

func TestFindingsNameTheAuthorAndTheLine(t *testing.T) {
	for _, test := range []struct {
		loop          scenarios.Loop
		field, author string
		file, call    string
	}{
		{scenarios.PullSecrets(), "imagePullSecrets", "ServiceAccount admission", "tablets/tablet_controller.go", "r.Delete(ctx, pod,"},
		{scenarios.Autopilot2021(), "seccompProfile", "Autopilot", "secretsync/deployment_controller.go", "r.deployments.Update("},
		{scenarios.AutopilotJob(), "resources", "Autopilot", "indexer/build_controller.go", "r.Delete("},
		{scenarios.AutopilotDeployment(), "resources", "Autopilot", "indexer/server_controller.go", "r.Patch("},
		{scenarios.WipedDefault(), "managementState", "image-registry", "registry/hostedcluster_controller.go", "controllerutil.CreateOrUpdate("},
		{scenarios.WipedSchemaDefault(), "managementState", "default", "registry/hostedcluster_controller.go", "controllerutil.CreateOrUpdate("},
	} {
		inParallel(t, test.loop.Name, func(t *testing.T) {
			skipInRealTime(t, test.loop.LongTimer)
			s := test.loop.Broken()
			s.SkipCause = true
			finding := onlyFinding(t, run(t, s), test.loop.Want.Finding)
			checkAuthor(t, finding, test.field, test.author)
			checkSite(t, finding.Site, test.file, test.call)
		})
	}
}

func candidateWrites(result *reports.Result, verb, kind string) []reports.Write {
	return slices.DeleteFunc(slices.Clone(result.Timeline), func(write reports.Write) bool {
		return write.Writer.Role != reports.Candidate || write.Verb != verb || write.Object.Kind != kind || !write.Stored
	})
}

func TestFixedTabletRestartsOnlyForAnEdit(t *testing.T) {
	edit := harness.Patch(&tabletsv1.Tablet{ObjectMeta: fixture.Named("tablet")}, `{"spec": {"image": "example.com/tablet:2"}}`)
	for restarts, steps := range [][]harness.Step{nil, {edit, scenarios.PullSecrets().Done}} {
		inParallel(t, fmt.Sprint(restarts, " edits"), func(t *testing.T) {
			skipInRealTime(t, true)
			s := scenarios.PullSecrets().Fixed()
			scenarios.Then(steps...)(&s)
			if deletes := candidateWrites(harness.Check(t, s), "delete", "Pod"); len(deletes) != restarts {
				t.Errorf("the Pod was restarted %d times, want %d", len(deletes), restarts)
			}
		})
	}
}

// ServiceAccount admission adds no pull secrets to a Pod that lists its own, so even the broken operator converges.
func TestTabletWithItsOwnPullSecretConverges(t *testing.T) {
	skipInRealTime(t, true)
	loop := scenarios.PullSecrets()
	s := loop.Broken()
	scenarios.With(func(tablet *tabletsv1.Tablet) {
		tablet.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "own"}}
	})(&s)
	scenarios.Then(loop.Done)(&s)
	converges(t, s)
}

// blockedRollout returns the pull-secrets scenario, with its custom resource (a Tablet) set to leave Pod restarts to an
// administrator. The operator still wants to change the Pod but never recreates it, so nothing loops.
func blockedRollout() harness.Scenario {
	s := scenarios.PullSecrets().Broken()
	scenarios.With(func(tablet *tabletsv1.Tablet) { tablet.Spec.UpdateStrategy = tabletsv1.External })(&s)
	return s
}

func TestOnlyAnAssertionSeesABlockedRollout(t *testing.T) {
	skipInRealTime(t, true)
	s := blockedRollout()
	converges(t, s)

	scenarios.Then(scenarios.PullSecrets().Done)(&s)
	checkFinding(t, run(t, s), scenarios.Want{Finding: reports.Unmet, Mentions: []string{"imagePullSecrets"}})
}

func TestAPodThatIsNeverReadyHidesTheRestarts(t *testing.T) {
	skipInRealTime(t, true)
	s := scenarios.PullSecrets().Broken()
	scenarios.On(platform.KubeletNeverReady())(&s)
	converges(t, s)
}

func TestAutopilotLoopGoesBackToTheOneUpdate(t *testing.T) {
	s := scenarios.Autopilot2021().Broken()
	s.SkipCause = true
	result := run(t, s)
	start := onlyFinding(t, result, reports.Growth).Start
	updates := candidateWrites(result, "update", "Deployment")
	if start == nil || len(updates) != 1 || start.ID != updates[0].ID {
		t.Fatalf("the operator made %d updates, and want the loop to start at its only one:\n%s", len(updates), result)
	}
	checkSite(t, start.Site, "secretsync/deployment_controller.go", "r.deployments.Update(")
	if !slices.ContainsFunc(start.Changes, func(c reports.Change) bool { return strings.Contains(c.Path, ".seccompProfile") && c.New == "" }) {
		t.Errorf("the start does not show seccompProfile being dropped: %v", start.Changes)
	}
}

func TestAutopilotControls(t *testing.T) {
	loop := scenarios.Autopilot2021()
	inParallel(t, "without the annotation", func(t *testing.T) {
		s := loop.Base(false)
		loop.Trigger(&s)
		scenarios.With(func(deployment *appsv1.Deployment) { deployment.Annotations = nil })(&s)
		// Without the annotation, the operator ignores the Deployment and never updates it, so no extra ReplicaSets are created.
		scenarios.Then(fixture.ExpectCount("there is one ReplicaSet", 1, &appsv1.ReplicaSetList{}))(&s)
		converges(t, s)
	})
	for name, behavior := range map[string]platform.Behavior{
		"with admission on update": platform.Autopilot2021(platform.OnUpdate),
		"on Autopilot today":       platform.Autopilot(),
	} {
		inParallel(t, name, func(t *testing.T) {
			s := loop.Base(false)
			scenarios.On(behavior)(&s)
			scenarios.Then(loop.Done)(&s)
			converges(t, s)
		})
	}
}

// Each of the operator's updates is followed by a reconcile with nothing to change. A detector that took one such
// reconcile for convergence would miss this fight.
func TestFightIsCaughtDespiteQuietReconciles(t *testing.T) {
	loop := scenarios.WipedDefaultOnTimer()
	skipInRealTime(t, loop.LongTimer)
	var last controllerutil.OperationResult
	updatesAfterQuiet := 0
	observe := func(result controllerutil.OperationResult) {
		if last == controllerutil.OperationResultNone && result == controllerutil.OperationResultUpdated {
			updatesAfterQuiet++
		}
		last = result
	}
	s := loop.Broken()
	s.SkipCause = true
	s.Candidates[0] = harness.Manager("hosted-clusters", func(_ context.Context, mgr ctrl.Manager) error {
		return (&registry.HostedClusterReconciler{Client: mgr.GetClient(), Observe: observe}).SetupWithManager(mgr)
	})

	checkFinding(t, run(t, s), loop.Want)
	if updatesAfterQuiet < 10 {
		t.Errorf("only %d updates followed a quiet reconcile, so this is not the schedule under test", updatesAfterQuiet)
	}
}
