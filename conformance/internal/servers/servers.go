// Package servers starts the two API servers that the conformance tests compare: the real kube-apiserver and the simulator.
package servers

import (
	"testing"

	"k8s.io/client-go/rest"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/envtest/binaries"
	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
	"github.com/kubesettle/kubesettle/internal/sim/builtin"
	"github.com/kubesettle/kubesettle/internal/sim/dynamicadmission/policies"
)

// Real starts kube-apiserver with no controllers. It skips the test unless
// KUBESETTLE_CONFORMANCE=1.
func Real(t testing.TB) *rest.Config {
	t.Helper()
	// Turn API Priority and Fairness off. Otherwise kube-apiserver would write to the FlowSchemas that a test creates.
	config := binaries.StartForTest(t, binaries.Options{Flags: map[string]string{
		"enable-priority-and-fairness": "false", "service-cluster-ip-range": builtin.ServiceCIDR,
		// This admission plugin never refuses an administrator, so it affects only the test scripts that impersonate another user.
		"enable-admission-plugins": "OwnerReferencesPermissionEnforcement",
	}}).Config
	// Act as the same user as on the simulator, since SelfSubjectReviews and CertificateSigningRequests show who sent them.
	config.Impersonate = rest.ImpersonationConfig{UserName: "kubesettle", Groups: []string{"system:masters"}}
	return config
}

// Simulator starts the simulator with stock admission and no controllers.
func Simulator(t testing.TB) *rest.Config {
	t.Helper()
	server, err := apiserver.New(apiserver.Options{
		Admission: append(admission.Stock(), admission.OwnerReferencesPermissionEnforcement(), policies.New()),
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	return &rest.Config{Host: "http://simulator.invalid", Transport: server, QPS: -1}
}
