package scenarios

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/reports"
	"github.com/kubesettle/kubesettle/scenarios/internal/fixture"
	"github.com/kubesettle/kubesettle/scenarios/registry"
	registryv1 "github.com/kubesettle/kubesettle/scenarios/registry/api/v1"
)

// WipedDefault is a fight. One operator assigns the whole of a RegistryConfig's spec.storage, which
// wipes its managementState. A second operator then fills that field in again.
func WipedDefault() Loop {
	return Loop{
		Name:   "wiped-default",
		Report: "openshift/hypershift#1794",
		Base: func(fixed bool) harness.Scenario {
			return hostedClusterScenario("bases", hostedClusterOperator(fixed), registryOperator(0))
		},
		Trigger: With(func(cluster *registryv1.HostedCluster) { cluster.Spec.Infrastructure = registryv1.None }),
		Done: fixture.Expect("the registry has managed emptyDir storage", "guest", func(config *registryv1.RegistryConfig) bool {
			return config.Spec.Storage.EmptyDir != nil && config.Spec.Storage.ManagementState == registryv1.Managed
		}),
		Want: Want{Finding: reports.Fight, Kind: "RegistryConfig", Field: "spec.storage.managementState", Mentions: []string{"image-registry"}},
	}
}

// WipedDefaultOnTimer is [WipedDefault] with the second operator polling once a minute.
// Between the two operators' writes comes a reconcile with nothing to change, which
// fools a detector that takes one such reconcile for convergence.
func WipedDefaultOnTimer() Loop {
	loop := WipedDefault()
	loop.Name = "wiped-default-on-timer"
	loop.Base = func(fixed bool) harness.Scenario {
		return hostedClusterScenario("bases", hostedClusterOperator(fixed), registryOperator(time.Minute))
	}
	loop.LongTimer = true
	return loop
}

// WipedSchemaDefault is [WipedDefault] with the default in the CRD's schema, and no second
// operator. The API server restores the field within each update, so the update stores nothing.
func WipedSchemaDefault() Loop {
	loop := WipedDefault()
	loop.Name = "wiped-schema-default"
	loop.Base = func(fixed bool) harness.Scenario {
		return hostedClusterScenario("defaulted", hostedClusterOperator(fixed))
	}
	loop.Want.Finding, loop.Want.Mentions = reports.Futile, []string{"default"}
	return loop
}

func hostedClusterScenario(configCRDFolder string, candidates ...harness.Candidate) harness.Scenario {
	return harness.Scenario{
		Scheme: fixture.Scheme(registryv1.AddToScheme),
		CRDs: []string{
			fixture.Path("registry/config/crd/bases/registry.example.com_hostedclusters.yaml"),
			fixture.Path("registry/config/crd/" + configCRDFolder + "/registry.example.com_registryconfigs.yaml"),
		},
		Objects: []client.Object{&registryv1.HostedCluster{
			ObjectMeta: fixture.Named("guest"),
			Spec:       registryv1.HostedClusterSpec{Infrastructure: registryv1.AWS},
		}},
		Candidates: candidates,
	}
}

func hostedClusterOperator(fixed bool) harness.Candidate {
	return harness.Manager("hosted-clusters", func(_ context.Context, mgr manager.Manager) error {
		return (&registry.HostedClusterReconciler{Client: mgr.GetClient(), Fixed: fixed}).SetupWithManager(mgr)
	})
}

func registryOperator(period time.Duration) harness.Candidate {
	return harness.Manager("image-registry", func(_ context.Context, mgr manager.Manager) error {
		return (&registry.RegistryConfigReconciler{Client: mgr.GetClient(), Period: period}).SetupWithManager(mgr)
	})
}
