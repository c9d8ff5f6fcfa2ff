package harness_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/harness/platform"
	"github.com/kubesettle/kubesettle/reports"
)

func TestARefusalFailsAMatrixOnlyOnANamedPlatform(t *testing.T) {
	t.Parallel()
	s := scenario(operator("op", func(r widgetReconcile) error {
		pod := &corev1.Pod{ObjectMeta: r.childMeta("web"), Spec: podSpec()}
		pod.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(1001))}
		if r.exists(&corev1.Pod{ObjectMeta: r.childMeta("web")}) {
			return nil
		}
		return client.IgnoreAlreadyExists(r.Create(r.ctx, pod))
	}))
	s.Limits.ForcedPasses = 4
	for want, platforms := range map[reports.Verdict][]platform.Behavior{reports.Converged: nil, reports.Inconclusive: {platform.OpenShift()}} {
		suite, err := harness.Matrix(t.Context(), s, platforms...)
		if err != nil {
			t.Fatal(err)
		}
		if suite.Verdict() != want || !slices.ContainsFunc(suite.Results, func(r *reports.Result) bool { return r.Refused }) {
			t.Errorf("want %s, with a refusal:\n%s", want, suite)
		}
		mustSay(t, suite.String(), "refuse")
	}
}

func TestWaitingForPodsThatCannotRunIsNotStuck(t *testing.T) {
	t.Parallel()
	for says, edit := range map[string]func(*corev1.PodSpec){
		"refuses":          func(p *corev1.PodSpec) { p.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(1001))} },
		"no PriorityClass": func(p *corev1.PodSpec) { p.PriorityClassName = "absent" },
	} {
		s := scenario(operator("op", func(r widgetReconcile) error {
			labels := map[string]string{"app": "web"}
			web := &appsv1.Deployment{ObjectMeta: r.childMeta("web")}
			if !r.exists(web) {
				web.Spec.Selector = &metav1.LabelSelector{MatchLabels: labels}
				web.Spec.Template = corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: podSpec()}
				edit(&web.Spec.Template.Spec)
				return r.Create(r.ctx, web)
			}
			if web.Status.ReadyReplicas == 0 {
				return errors.New("web is not ready")
			}
			return nil
		}))
		s.Limits.ForcedPasses, s.Platform = 4, []platform.Behavior{platform.OpenShift()}
		result, err := harness.Run(t.Context(), s)
		if err != nil || result.Verdict != reports.Inconclusive {
			t.Fatalf("want it inconclusive, got %v:\n%s", err, result)
		}
		mustSay(t, result.String(), says, "web is not ready")
	}
}

func TestAPlatformThatRefusesAStartingObjectIsACellOfTheMatrix(t *testing.T) {
	t.Parallel()
	s := scenario(operator("op", setsFixedConfig))
	s.Objects = append(s.Objects, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "agent"}, Spec: podSpec()})
	suite, err := harness.Matrix(t.Context(), s, platform.Autopilot())
	if err != nil {
		t.Fatal(err)
	}
	if !suite.Results[1].Refused {
		t.Errorf("want a refusal:\n%s", suite)
	}
	mustSay(t, suite.String(), "kube-system is managed")
}

func TestAMatrixCutsShortOnlyThePlatformsThatTheCandidatesCannotSee(t *testing.T) {
	t.Parallel()
	onDeployments := func(act reconcileFunc) harness.Scenario {
		s := scenario(operator("op", func(r widgetReconcile) error {
			return errors.Join(r.setDeployment(func(*appsv1.Deployment) {}), act(r))
		}, harness.For(widget("")), harness.Owns(&appsv1.Deployment{})))
		s.SkipCause = true
		return s
	}
	// stripsLabels returns a reconciler that removes the Deployment's labels every time, but only once the Widget has reached the given age.
	stripsLabels := func(after time.Duration) reconcileFunc {
		return func(r widgetReconcile) error {
			web := &appsv1.Deployment{ObjectMeta: r.childMeta("web")}
			if time.Since(r.widget.GetCreationTimestamp().Time) < after || !r.exists(web) {
				return nil
			}
			web.Labels = nil
			return r.Update(r.ctx, web)
		}
	}
	labelsUpdates := platform.Admission(admission.Mutate("labeller", func(request *admission.Request, d *appsv1.Deployment) error {
		if request.Operation == admission.Update && request.Subresource == "" && d.Status.ReadyReplicas > 0 {
			d.Labels = map[string]string{"team": "a"}
		}
		return nil
	}))
	// This operator sends the same patch in every reconcile. Its predicate drops status events, so
	// once the Deployment is ready, only a forced reconcile sends the patch again.
	filtered := scenario(operator("op", func(r widgetReconcile) error {
		stripLabels := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":null}}`))
		return errors.Join(r.setDeployment(func(*appsv1.Deployment) {}), r.Patch(r.ctx, &appsv1.Deployment{ObjectMeta: r.childMeta("web")}, stripLabels))
	}, ignoreStatus))
	filtered.SkipCause = true
	asserting := onDeployments(doNothing)
	asserting.Steps = []harness.Step{harness.Assert("four hours have passed", func(ctx context.Context, c client.Client) error {
		w := widget("w")
		if err := c.Get(ctx, client.ObjectKeyFromObject(w), w); err != nil || time.Since(w.GetCreationTimestamp().Time) < 4*time.Hour {
			return errors.New("not yet")
		}
		return nil
	})}
	for name, test := range map[string]struct {
		scenario harness.Scenario
		platform platform.Behavior
		verdict  reports.Verdict
		unseen   bool
	}{
		"it changes only Pods":              {onDeployments(doNothing), platform.Istio(), reports.Converged, true},
		"it brings kinds that nobody seeks": {onDeployments(doNothing), platform.Rancher(), reports.Converged, true},
		"the operator reads Pods":           {onDeployments(func(r widgetReconcile) error { return r.List(r.ctx, new(corev1.PodList)) }), platform.PullSecrets("regcred"), reports.Converged, false},
		"it changes the Deployment":         {onDeployments(doNothing), platform.Kyverno(), reports.Converged, false},
		"it shows in the status":            {onDeployments(doNothing), platform.KubeletNeverReady(), reports.Converged, false},
		"the operator seeks its kinds": {onDeployments(func(r widgetReconcile) error {
			_, _ = r.RESTMapper().RESTMapping(schema.GroupKind{Group: "management.cattle.io", Kind: "Setting"})
			return nil
		}), platform.Rancher(), reports.Converged, false},
		"it changes a write that comes late": {onDeployments(stripsLabels(time.Hour)), labelsUpdates, reports.Diverged, false},
		"it changes only a forced write":     {filtered, labelsUpdates, reports.Diverged, false},
		"an assertion needs the whole run":   {asserting, platform.Istio(), reports.Converged, false},
	} {
		t.Run(name, func(t *testing.T) {
			suite, err := harness.Matrix(t.Context(), test.scenario, test.platform)
			if err != nil {
				t.Fatal(err)
			}
			base, cell := suite.Results[0], suite.Results[1]
			if base.Verdict != reports.Converged || cell.Verdict != test.verdict || cell.Unseen != test.unseen || test.unseen != (cell.Progress.Passes < 40) {
				t.Fatalf("want %s, with Unseen %t:\n%s", test.verdict, test.unseen, suite)
			}
			if test.unseen {
				mustSay(t, suite.String(), "see nothing of it")
				mustSay(t, cell.String(), "were not repeated")
			}
		})
	}
}
