package policies_test

import (
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/envtest/admissiontest"
	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
	"github.com/kubesettle/kubesettle/internal/sim/dynamicadmission/policies"
)

func TestCases(t *testing.T) {
	admissiontest.Simulate(t, "testdata/policies.yaml", func(t *testing.T, static []client.Object) apiserver.Options {
		chain := append(admission.Stock(), policies.New())
		if len(static) > 0 {
			plugin, err := policies.Static(static)
			if err != nil {
				t.Fatal(err)
			}
			chain = append(chain, plugin)
		}
		return apiserver.Options{Admission: chain}
	})
}

func TestLiveCases(t *testing.T) {
	admissiontest.Real{
		// Wait for the real kube-apiserver, which reloads its policies once a second.
		Lag:   2500 * time.Millisecond,
		Flags: map[string]string{"feature-gates": "MutatingAdmissionPolicy=true", "runtime-config": "admissionregistration.k8s.io/v1beta1=true"},
	}.Run(t, "testdata/policies.yaml")
}
