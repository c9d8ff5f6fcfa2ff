package fuzz

import (
	"strings"

	"github.com/kubesettle/kubesettle/harness/platform"
)

// platformBaseName returns a platform behaviour's name without its settings: "pull-secrets" for "pull-secrets=regcred".
func platformBaseName(name string) string {
	name, _, _ = strings.Cut(name, "=")
	return name
}

// canCombine reports whether a platform behaviour can be added to those present without a conflict.
func canCombine(name string, present []string) bool { return !platform.Conflicts(present, name) }

// isDistribution reports whether a platform behaviour is a whole Kubernetes distribution, such as GKE, and not an
// add-on. A distribution bundles several behaviours, any one of which may cause a loop.
func isDistribution(name string) bool {
	return platform.Conflicts([]string{platform.GKE().String()}, name)
}
