package platform

import (
	"slices"

	"github.com/kubesettle/kubesettle/internal/sim/platform/behavior"
)

// matrixCells lists the clusters of [All], each as the names of its platforms. Each costs
// a whole run, so add-ons that touch different fields share a cluster. A platform that
// refuses workloads gets its own, since a refusal would hide what the others do.
func matrixCells() [][]string {
	return [][]string{
		{"autopilot"},
		{"openshift"},
		{"openshift-4.15"},
		{"eks", "flux", "autoscaler"},
		{"aks", "argocd", "cert-manager"},
		{"rancher", "calico", "metallb", "second-gateway"},
		{"istio", "vault"},
		{"linkerd=no-native-sidecar", "webhooks-last"},
		{"kyverno", "vpa", "reloader"},
		{"pull-secrets", "limit-range", "image-mirror", "always-pull-images"},
	}
}

// All returns the cells of the platform matrix, each to be run on its own. A
// correct operator converges on every one that admits its workload.
func All() []Behavior {
	var all []Behavior
	for _, cell := range matrixCells() {
		var members []Behavior
		for _, selection := range cell {
			members = append(members, fromCatalog(selection))
		}
		all = append(all, combine(members))
	}
	return all
}

// Variants returns, the simplest first, each behaviour of the [Catalog] on which
// a correct operator converges, in each of its usual settings. None is inferred.
// The fuzzer builds its clusters from them.
func Variants() []Behavior {
	var variants []Behavior
	for _, entry := range Catalog() {
		for _, sample := range entry.Samples[:entry.fuzzableSamples] {
			variants = append(variants, fromCatalog(sample))
		}
	}
	return variants
}

// Conflicts reports whether the named behaviour cannot share a cluster with those present. That is so
// if it is there already with any settings, if another has the same role (as with two distributions),
// or if one would refuse every Pod that the other changes.
func Conflicts(present []string, name string) bool {
	added, known := entryOf(name)
	return slices.ContainsFunc(present, func(other string) bool {
		entry, _ := entryOf(other)
		sameRole := entry.Name == added.Name || entry.role == added.role && added.role != ""
		return other == name || known && (sameRole || rejectsAddOn(other, name) || rejectsAddOn(name, other))
	})
}

func rejectsAddOn(platform, addOn string) bool {
	entry, _ := entryOf(platform)
	_, settings := splitSelection(platform)
	name, _ := splitSelection(addOn)
	return slices.Contains(entry.incompatibleAddOns, name) && !slices.Contains(settings, string(AllowNetAdmin))
}

func fromCatalog(selection string) Behavior {
	entry, _ := entryOf(selection)
	_, values := splitSelection(selection)
	return entry.build(values)
}

func combine(members []Behavior) Behavior {
	if len(members) == 1 {
		return members[0]
	}
	parts := make([]behavior.Parts, len(members))
	for i, member := range members {
		parts[i] = member.parts()
	}
	return Behavior(behavior.New(behavior.Combine(parts...)))
}
