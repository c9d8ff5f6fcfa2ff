package scenarios

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/harness/platform"
	"github.com/kubesettle/kubesettle/reports"
	"github.com/kubesettle/kubesettle/scenarios/internal/fixture"
	"github.com/kubesettle/kubesettle/scenarios/tablets"
	tabletsv1 "github.com/kubesettle/kubesettle/scenarios/tablets/api/v1"
)

// PullSecrets is a recreate loop. Admission copies the ServiceAccount's image pull secrets into a
// Pod. The operator did not ask for them, so it recreates the Pod, which gets them again.
func PullSecrets() Loop {
	return Loop{
		Name:    "pull-secrets",
		Report:  "planetscale/vitess-operator#277",
		Base:    tabletScenario,
		Trigger: On(platform.PullSecrets("regcred")),
		Done:    harness.Assert("no change is pending", tabletUpToDate),
		Want:    Want{Finding: reports.Recreate, Kind: "Pod", Field: "spec.imagePullSecrets", Mentions: []string{"ServiceAccount admission"}},
	}
}

func tabletScenario(fixed bool) harness.Scenario {
	return harness.Scenario{
		Scheme: fixture.Scheme(tabletsv1.AddToScheme),
		CRDs:   []string{fixture.Path("tablets/config/crd/bases")},
		Objects: []client.Object{&tabletsv1.Tablet{
			ObjectMeta: fixture.Named("tablet"),
			Spec:       tabletsv1.TabletSpec{Image: "example.com/tablet:1"},
		}},
		Candidates: []harness.Candidate{harness.Manager("tablets", func(_ context.Context, mgr manager.Manager) error {
			r := &tablets.TabletReconciler{Client: mgr.GetClient(), Recorder: mgr.GetEventRecorder("tablets"), Fixed: fixed}
			return r.SetupWithManager(mgr)
		})},
	}
}

func tabletUpToDate(ctx context.Context, c client.Client) error {
	var tablet tabletsv1.Tablet
	if err := c.Get(ctx, client.ObjectKey{Namespace: fixture.Namespace, Name: "tablet"}, &tablet); err != nil {
		return err
	}
	if len(tablet.Status.PendingChanges) > 0 {
		return fmt.Errorf("pending changes: %v", tablet.Status.PendingChanges)
	}
	if !meta.IsStatusConditionTrue(tablet.Status.Conditions, "Available") {
		return errors.New("the Tablet is not available")
	}
	return nil
}
