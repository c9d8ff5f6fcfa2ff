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

// A spec for the existing suite. It needs nothing from suite_test.go.
var _ = Describe("Site controller", func() {
	It("settles on GKE Autopilot", func() {
		scenario := siteScenario()
		scenario.Platform = []platform.Behavior{platform.Autopilot()}
		Expect(scenario).To(Converge())
	})
})

// The same without Ginkgo, on every platform, and through an edit.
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

// A short search for each pull request. The nightly campaign runs the same test
// for longer, through KUBESETTLE_FUZZ_TIME and KUBESETTLE_FUZZ_SHARD.
func TestSearch(t *testing.T) {
	fuzz.Check(t, siteScenario(), fuzz.Cases(30))
}

// For go test -fuzz FuzzSite, which steers the search by code coverage.
func FuzzSite(f *testing.F) {
	fuzz.Target(f, siteScenario())
}
