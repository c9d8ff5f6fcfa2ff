package platform

import (
	"slices"

	"github.com/kubesettle/kubesettle/internal/sim/platform/behavior"
)

// matrixCells lists the clusters that [All] returns, each as the names of its platforms. Every cluster costs a whole
// run, so add-ons that change different fields are put in one cluster. A platform that may refuse workloads,
// such as Autopilot, has a cluster to itself, since a refused Pod would hide what the add-ons do.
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

// All returns the clusters of the platform matrix. Run a scenario on each one separately. A correct
// operator converges on all of them, unless a platform refuses its Pods, as Autopilot may.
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

// Variants returns the platform behaviours that the fuzzer may add to a cluster, the simplest first. It includes each behaviour in the
// [Catalog] on which a correct operator converges, once for each of its usual settings. It leaves out behaviours that are known only from a
// bug report ([Entry.Inferred]).
func Variants() []Behavior {
	var variants []Behavior
	for _, entry := range Catalog() {
		for _, sample := range entry.Samples[:entry.fuzzableSamples] {
			variants = append(variants, fromCatalog(sample))
		}
	}
	return variants
}

// Conflicts reports whether the named behaviour conflicts with one that the cluster already has, as listed in "present". Two behaviours
// conflict if they are the same apart from settings, if they do the same job (as Istio and Linkerd do), or if one would refuse every Pod
// that the other changes.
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
