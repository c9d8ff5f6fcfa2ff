package scenarios_test

import (
	"testing"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/scenarios"
	"github.com/kubesettle/kubesettle/scenarios/catalogue"
)

// BenchmarkLoop times each loop and its twin alone, for profiling.
func BenchmarkLoop(b *testing.B) {
	for _, loop := range append(scenarios.Loops(), catalogue.Loops()...) {
		for name, s := range map[string]harness.Scenario{"broken": loop.Broken(), "fixed": loop.Fixed()} {
			b.Run(loop.Name+"/"+name, func(b *testing.B) {
				for b.Loop() {
					if _, err := harness.Run(b.Context(), s); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
