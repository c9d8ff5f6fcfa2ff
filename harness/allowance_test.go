package harness_test

import (
	"errors"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/harness/platform"
	"github.com/kubesettle/kubesettle/reports"
)

func wipesDefaults(r widgetReconcile) error {
	return r.setDeployment(func(d *appsv1.Deployment) { d.Spec.Template.Spec, d.Spec.Replicas = podSpec(), new(int32(1)) })
}

func TestThePrintedAllowanceCoversAFutileWriteButNotAFight(t *testing.T) {
	t.Parallel()
	s := scenario(operator("op", wipesDefaults))
	s.Strict = true
	expect(t, s, reports.Diverged, `harness.Allowance{Finding: reports.Futile, Kind: "Deployment", Name: "web", Field: "spec.template.spec", Reason: "..."}`)
	s.Allow = []harness.Allowance{{Finding: reports.Futile, Kind: "Deployment", Name: "web", Field: "spec.template.spec", Reason: "known"}}
	expect(t, s, reports.Converged, "allowed", "known")
	s.Platform = []platform.Behavior{platform.AutoscaleAll(3)}
	expect(t, s, reports.Diverged, "fight over", "spec.replicas")
}

func TestAnAllowedLoopDoesNotEndTheRun(t *testing.T) {
	t.Parallel()
	rotate := func(r widgetReconcile) error { return r.setConfig("salt", rand.String(8)) }
	salt := []harness.Allowance{{Kind: "ConfigMap", Field: "data.salt", Reason: "it rotates"}}
	for name, operator := range map[string]harness.Candidate{
		"on a timer": operator("op", requeueEvery(time.Hour, rotate), ignoreStatus),
		"hot":        operator("op", rotate),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := scenario(operator)
			s.Allow, s.Limits.ChangesPerObject = salt, 200
			expect(t, s, reports.Converged, "it rotates")
			s.Steps = []harness.Step{assertNever}
			expect(t, s, reports.Diverged, "unmet assertion")
		})
	}
	t.Run("beside another field", func(t *testing.T) {
		s := scenario(operator("op", requeueEvery(time.Hour, func(r widgetReconcile) error {
			return errors.Join(rotate(r), r.setConfig("pepper", rand.String(8)))
		}), ignoreStatus))
		s.Allow = salt
		expect(t, s, reports.Diverged, "data.pepper")
	})
}

func TestAnAllowanceThatMatchesNothingIsNoted(t *testing.T) {
	t.Parallel()
	s := scenario(operator("op", setsFixedConfig))
	s.Allow = []harness.Allowance{{Kind: "Secret", Reason: "long gone"}}
	expect(t, s, reports.Converged, "matched nothing", "long gone")
}
