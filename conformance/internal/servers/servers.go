// Package servers starts the two servers that the conformance tests compare.
package servers

import (
	"testing"

	"k8s.io/client-go/rest"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/apiserver"
	"github.com/kubesettle/kubesettle/internal/builtin"
	"github.com/kubesettle/kubesettle/internal/policies"
	"github.com/kubesettle/kubesettle/internal/reference"
)

// Real starts kube-apiserver with no controllers. It skips the test unless
// KUBESETTLE_CONFORMANCE=1.
func Real(t testing.TB) *rest.Config {
	t.Helper()
	options := reference.Options{Flags: map[string]string{"service-cluster-ip-range": builtin.ServiceCIDR}}
	return reference.StartForTest(t, options).Config
}

// Simulator starts the simulator with stock admission and no controllers.
func Simulator(t testing.TB) *rest.Config {
	t.Helper()
	server, err := apiserver.New(apiserver.Options{Admission: append(admission.Stock(), policies.New())})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	return &rest.Config{Host: "http://simulator.invalid", Transport: server, QPS: -1}
}
