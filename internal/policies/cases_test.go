package policies_test

import (
	"testing"
	"time"

	"github.com/kubesettle/kubesettle/internal/admissiontest"
)

func TestLiveCases(t *testing.T) {
	admissiontest.Real{
		// The server reloads its policies once a second.
		Lag:   2500 * time.Millisecond,
		Flags: map[string]string{"feature-gates": "MutatingAdmissionPolicy=true", "runtime-config": "admissionregistration.k8s.io/v1beta1=true"},
	}.Run(t, "testdata/policies.yaml")
}
