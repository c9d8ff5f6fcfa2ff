package harness_test

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/kubesettle/kubesettle/harness"
)

func BenchmarkVerdict(b *testing.B) {
	for name, act := range map[string]behaviour{
		"converged": func(p pass) error { return p.setDeployment(func(*appsv1.Deployment) {}) },
		"recreate":  replacePod,
	} {
		b.Run(name, func(b *testing.B) {
			s := scenario(operator("op", act))
			s.SkipCause = true
			for b.Loop() {
				if _, err := harness.Run(b.Context(), s); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
