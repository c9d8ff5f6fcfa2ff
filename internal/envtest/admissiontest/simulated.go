package admissiontest

import (
	"fmt"
	"testing"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
)

// Simulate runs a file of admission test cases, each on a new simulated API server. The configure function returns that server's options,
// given the admission policies that the case wants loaded at start-up.
func Simulate(t *testing.T, file string, configure func(t *testing.T, static []client.Object) apiserver.Options) {
	cases := load(t, file)
	for i, c := range cases.Cases {
		t.Run(c.Name, func(t *testing.T) {
			namespace := fmt.Sprintf("case-%d", i)
			c := c.inNamespace(t, namespace)
			var static []client.Object
			for _, policy := range c.Static {
				static = append(static, policy)
			}
			server, err := apiserver.New(configure(t, static))
			if err != nil {
				t.Fatal(err)
			}
			defer server.Close()
			s := connect(t, &rest.Config{Host: "http://simulator.invalid", Transport: server}, namespace)
			s.applyGiven(cases.Shared...)
			s.createNamespace()
			s.applyGiven(c.Given...)
			s.check(c)
		})
	}
}
