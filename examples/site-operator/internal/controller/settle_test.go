package controller

import (
	"context"
	"errors"
	"testing"

	"github.com/kubesettle/kubesettle/fuzz"
	"github.com/kubesettle/kubesettle/harness"
	. "github.com/kubesettle/kubesettle/harness/matchers"
	"github.com/kubesettle/kubesettle/harness/platform"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	webv1 "example.com/site-operator/api/v1"
)

// siteScenario is the operator and its sample, on a stock cluster.
func siteScenario() harness.Scenario {
	scheme := runtime.NewScheme()
	utilruntime.Must(webv1.AddToScheme(scheme))
	return harness.Scenario{
		Scheme:    scheme,
		CRDs:      []string{"../../config/crd/bases"},
		Manifests: []string{"../../config/samples"},
		Candidates: []harness.Candidate{harness.Manager("site-operator", func(_ context.Context, mgr ctrl.Manager) error {
			return (&SiteReconciler{Client: mgr.GetClient()}).SetupWithManager(mgr)
		})},
	}
}

// This Ginkgo spec runs beside the envtest suite in suite_test.go, but has its own simulated cluster.
var _ = Describe("Site controller", func() {
	It("settles on GKE Autopilot", func() {
		scenario := siteScenario()
		scenario.Platform = []platform.Behavior{platform.Autopilot()}
		Expect(scenario).To(Converge())
	})
})

// This plain Go test checks on every platform that the operator settles, before and after a change of image.
func TestSettlesEverywhere(t *testing.T) {
	sample := &webv1.Site{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "storefront"}}
	scenario := siteScenario()
	scenario.Steps = []harness.Step{
		harness.Patch(sample, `{"spec": {"image": "example.com/storefront:2"}}`),
		harness.Assert("the Site is available", func(ctx context.Context, c client.Client) error {
			var site webv1.Site
			if err := c.Get(ctx, client.ObjectKeyFromObject(sample), &site); err != nil {
				return err
			}
			if !meta.IsStatusConditionTrue(site.Status.Conditions, "Available") {
				return errors.New("it is not")
			}
			return nil
		}),
	}
	harness.CheckMatrix(t, scenario)
}

// TestSearch fuzzes the operator with 30 cases, few enough for each pull request. The nightly CI job runs the same test for longer, by
// setting KUBESETTLE_FUZZ_TIME and KUBESETTLE_FUZZ_SHARD.
func TestSearch(t *testing.T) {
	fuzz.Check(t, siteScenario(), fuzz.Cases(30))
}

// FuzzSite is for `go test -fuzz FuzzSite`, which uses code coverage to choose the cases to try.
func FuzzSite(f *testing.F) {
	fuzz.Target(f, siteScenario())
}
