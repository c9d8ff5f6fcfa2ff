package scenarios

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/harness/platform"
	"github.com/kubesettle/kubesettle/reports"
	"github.com/kubesettle/kubesettle/scenarios/indexer"
	indexerv1 "github.com/kubesettle/kubesettle/scenarios/indexer/api/v1"
	"github.com/kubesettle/kubesettle/scenarios/internal/fixture"
	"github.com/kubesettle/kubesettle/scenarios/secretsync"
	secretsyncv1 "github.com/kubesettle/kubesettle/scenarios/secretsync/api/v1"
)

// Autopilot2021 is a ReplicaSet leak. One Update drops the seccompProfile that admission
// gave a Deployment. Admission still adds it to each new ReplicaSet, so none matches the
// Deployment's template, and the Deployment controller keeps making more.
func Autopilot2021() Loop {
	return Loop{
		Name:    "autopilot-2021",
		Report:  "1Password/onepassword-operator#81",
		Base:    secretSyncScenario,
		Trigger: On(platform.Autopilot2021()),
		Done: fixture.Expect("the Deployment has the finalizer and is available", "web", func(d *appsv1.Deployment) bool {
			return controllerutil.ContainsFinalizer(d, secretsync.Finalizer) && d.Status.AvailableReplicas == 2
		}),
		Want: Want{Finding: reports.Growth, Kind: "ReplicaSet", Field: "spec.template.spec.securityContext.seccompProfile", Mentions: []string{"Autopilot"}},
	}
}

func secretSyncScenario(fixed bool) harness.Scenario {
	labels := map[string]string{"app": "web"}
	deployment := &appsv1.Deployment{ObjectMeta: fixture.Named("web"), Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(2)),
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "example.com/web:1"}}},
		},
	}}
	deployment.Annotations = map[string]string{secretsync.ItemAnnotation: "database"}
	item := &secretsyncv1.VaultItem{ObjectMeta: fixture.Named("database"), Spec: secretsyncv1.VaultItemSpec{Path: "shop/database"}}

	return harness.Scenario{
		Scheme:  fixture.Scheme(secretsyncv1.AddToScheme),
		CRDs:    []string{fixture.Path("secretsync/config/crd/bases")},
		Objects: []client.Object{item, deployment},
		Candidates: []harness.Candidate{harness.Manager("secretsync", func(_ context.Context, mgr manager.Manager) error {
			return (&secretsync.DeploymentReconciler{Client: mgr.GetClient(), Fixed: fixed}).SetupWithManager(mgr)
		})},
	}
}

// AutopilotJob is a loop on today's Autopilot, whose admission sets a Job's resources. The
// operator replaces any Job whose resources differ from those that it asked for.
func AutopilotJob() Loop {
	return Loop{
		Name:   "autopilot-job",
		Report: "operator-framework/operator-lifecycle-manager#2976",
		Base: func(fixed bool) harness.Scenario {
			return indexerScenario(func(_ context.Context, mgr manager.Manager) error {
				return (&indexer.BuildReconciler{Client: mgr.GetClient(), Fixed: fixed}).SetupWithManager(mgr)
			})
		},
		Trigger: On(platform.Autopilot()),
		Done:    fixture.Expect("the index is built", "products-build", func(job *batchv1.Job) bool { return job.Status.Succeeded == 1 }),
		Want:    Want{Finding: reports.Recreate, Kind: "Job", Field: "spec.template.spec.containers[name=build].resources", Mentions: []string{"Autopilot"}},
	}
}

// AutopilotDeployment is the mistake of [AutopilotJob] with a Deployment. The operator's patch
// removes the resources that Autopilot set, and admission restores them within the same request.
func AutopilotDeployment() Loop {
	return Loop{
		Name:   "autopilot-deployment",
		Report: "Kong/kong-operator#888",
		Base: func(fixed bool) harness.Scenario {
			return indexerScenario(func(_ context.Context, mgr manager.Manager) error {
				return (&indexer.ServerReconciler{Client: mgr.GetClient(), Fixed: fixed}).SetupWithManager(mgr)
			})
		},
		Trigger: On(platform.Autopilot()),
		Done:    fixture.Expect("the index is served", "products-server", func(d *appsv1.Deployment) bool { return d.Status.AvailableReplicas == 1 }),
		Want:    Want{Finding: reports.Futile, Kind: "Deployment", Field: "spec.template.spec.containers[name=serve].resources", Mentions: []string{"Autopilot"}},
	}
}

func indexerScenario(setup func(context.Context, manager.Manager) error) harness.Scenario {
	return harness.Scenario{
		Scheme: fixture.Scheme(indexerv1.AddToScheme),
		CRDs:   []string{fixture.Path("indexer/config/crd/bases")},
		Objects: []client.Object{&indexerv1.Indexer{
			ObjectMeta: fixture.Named("products"),
			Spec:       indexerv1.IndexerSpec{Image: "example.com/indexer:1"},
		}},
		Candidates: []harness.Candidate{harness.Manager("indexer", setup)},
	}
}
