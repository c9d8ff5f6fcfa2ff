package fuzz

import (
	"slices"
	"strings"
	"time"

	"github.com/kubesettle/kubesettle/harness/platform"
)

// oldAutopilot mutates a workload when it is created and not when it is updated,
// so there any operator that rolls out an edited template sets off a loop. It is
// therefore judged on the start alone.
const oldAutopilot = "autopilot-2021"

var (
	// narrow behaviours do one thing, so they explain a loop better than a distribution.
	narrow = []string{"pull-secrets", "limit-range", "always-pull-images", "image-mirror", "autoscaler", "cert-manager", "kubelet", "rancher", "istio"}
	// A cluster is at most one of the distributions.
	distributions = []string{"autopilot", oldAutopilot, "eks", "aks", "openshift", "openshift-4.15"}
)

// defaultPlatforms are those on which a correct operator converges, the simplest first.
func defaultPlatforms() []platform.Behavior {
	behaviors := []platform.Behavior{platform.Autopilot2021(), platform.KubeletSlow(slowStart)}
	for _, entry := range platform.Catalog() {
		for _, sample := range entry.Samples {
			if !entry.InMatrix {
				break
			}
			if behavior, err := platform.Parse(sample); err == nil {
				behaviors = append(behaviors, behavior)
			}
		}
	}
	order := slices.Concat(narrow, distributions)
	slices.SortStableFunc(behaviors, func(a, b platform.Behavior) int {
		return slices.Index(order, family(a.String())) - slices.Index(order, family(b.String()))
	})
	return behaviors
}

const slowStart = 30 * time.Second

// family is a behaviour's name without its settings.
func family(name string) string {
	name, _, _ = strings.Cut(name, "=")
	return name
}

// fits reports whether a cluster can have one more behaviour.
func fits(name string, present []string) bool {
	return !slices.ContainsFunc(present, func(other string) bool {
		a, b := family(name), family(other)
		return a == b || slices.Contains(distributions, a) && slices.Contains(distributions, b)
	})
}
