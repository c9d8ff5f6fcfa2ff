package platform

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kubesettle/kubesettle/internal/files/suggest"
)

// Entry describes a behaviour that can be selected by name.
type Entry struct {
	Name string
	// Description says in one line what the behaviour does.
	Description string
	// Samples are example strings that select the behaviour in [Parse], such as "version=v1.31.0". The
	// most usual comes first. The sample for "policies" has a made-up path, so it cannot be used as it is.
	Samples []string
	// InMatrix is whether the behaviour is part of any cluster that [All] returns.
	InMatrix bool
	// Inferred marks a platform whose behaviour was deduced from a bug report, so the real platform may
	// never have behaved that way. The matrix and the fuzzer leave it out: it runs only if a user names it.
	Inferred bool

	// The fuzzer may use only Samples[:fuzzableSamples]. Those are the platforms on which a correct operator converges, so that any loop
	// found there is the operator's fault.
	fuzzableSamples int
	// role, if set, is a job that only one behaviour in a cluster can do. For example, Istio and Linkerd are both the service mesh.
	role exclusiveRole
	// incompatibleAddOns names the add-ons, such as sidecar injectors, whose changes to a Pod this platform rejects.
	incompatibleAddOns []string
	// build makes the behaviour from the values in a "name=a,b" string. values is empty for a bare name.
	build func(values []string) Behavior
}

type exclusiveRole string

const (
	roleDistribution exclusiveRole = "distribution"
	roleServiceMesh  exclusiveRole = "mesh"
	roleGitOps       exclusiveRole = "delivery"
)

// Catalog lists the behaviours that [Parse] knows, the simplest first.
func Catalog() []Entry {
	meshes, fixedUsers := []string{"istio", "linkerd"}, []string{"istio", "linkerd", "vault", "kyverno"}
	entries := []Entry{
		{Name: "pull-secrets", Description: "default ServiceAccounts list image pull secrets, which Pods inherit",
			Samples: []string{"pull-secrets=" + exampleSecret, "pull-secrets=regcred,mirror"}, fuzzableSamples: 2, build: withDefaultValue(exampleSecret, withValues(PullSecrets))},
		{Name: "limit-range", Description: "a LimitRange gives containers default requests and limits",
			Samples: []string{"limit-range"}, fuzzableSamples: 1, build: withNoValue(LimitRange)},
		{Name: "always-pull-images", Description: "admission sets every imagePullPolicy to Always",
			Samples: []string{"always-pull-images"}, fuzzableSamples: 1, build: withNoValue(AlwaysPullImages)},
		{Name: "image-mirror", Description: "a webhook points the images of Pods at a mirror",
			Samples: []string{"image-mirror=" + exampleMirror, "image-mirror=registry.example.com:5000/cache"}, fuzzableSamples: 2, build: withDefaultValue(exampleMirror, withOneValue(ImageMirror))},
		{Name: "autoscaler", Description: "HorizontalPodAutoscalers scale their targets up",
			Samples: []string{"autoscaler"}, fuzzableSamples: 1, build: withNoValue(Autoscaler)},
		{Name: "cert-manager", Description: "cert-manager fills in the caBundle of annotated webhooks and CRDs",
			Samples: []string{"cert-manager"}, fuzzableSamples: 1, build: withNoValue(CertManager)},
		{Name: "kubelet", Description: "Pods are slow to become ready, never ready, or fail",
			Samples: []string{"kubelet=slow:30s", "kubelet=never-ready", "kubelet=failing"}, fuzzableSamples: 1, build: withRequiredValue(withOneValue(parseKubelet))},
		{Name: "rancher", Description: "Rancher annotates exposed Services, Ingresses and their workloads",
			Samples: []string{"rancher"}, fuzzableSamples: 1, build: withNoValue(Rancher)},
		{Name: "calico", Description: "Calico annotates each Pod with its address",
			Samples: []string{"calico"}, fuzzableSamples: 1, build: withNoValue(Calico)},
		{Name: "metallb", Description: "MetalLB gives LoadBalancer Services an address, and keeps an annotation on them",
			Samples: []string{"metallb"}, fuzzableSamples: 1, build: withNoValue(MetalLB)},
		{Name: "reloader", Description: "Reloader rolls a workload out when its ConfigMaps or Secrets change",
			Samples: []string{"reloader", "reloader=opt-in"}, fuzzableSamples: 1, build: withSettings(Reloader)},
		{Name: "vpa", Description: "the Vertical Pod Autoscaler rewrites the resources of new Pods",
			Samples: []string{"vpa", "vpa=opt-in"}, fuzzableSamples: 1, build: withSettings(VPA)},
		{Name: "second-gateway", Description: "another Gateway API controller has routes in the cluster",
			Samples: []string{"second-gateway"}, fuzzableSamples: 1, build: withNoValue(SecondGateway)},
		{Name: "flux", Description: "Flux labels the scenario's objects, and undoes changes to its custom resources",
			Samples: []string{"flux", "flux=all-kinds"}, fuzzableSamples: 1, role: roleGitOps, build: withSettings(Flux)},
		{Name: "argocd", Description: "Argo CD labels the scenario's objects, undoes changes, and prunes what inherits the label",
			Samples: []string{"argocd", "argocd=instance-label", "argocd=tracking-annotation", "argocd=all-kinds"}, fuzzableSamples: 3, role: roleGitOps, build: withSettings(ArgoCD)},
		{Name: "kyverno", Description: "Kyverno's sample policies fill in Pods and workloads, and add a label",
			Samples: []string{"kyverno"}, fuzzableSamples: 1, build: withNoValue(Kyverno)},
		{Name: "vault", Description: "Vault injects its agent into Pods",
			Samples: []string{"vault", "vault=opt-in"}, fuzzableSamples: 1, build: withSettings(Vault)},
		{Name: "istio", Description: "Istio injects an init container and a sidecar into Pods, and rewrites their probes",
			Samples: []string{"istio", "istio=no-native-sidecar", "istio=opt-in"}, fuzzableSamples: 3, role: roleServiceMesh, build: withSettings(Istio)},
		{Name: "linkerd", Description: "Linkerd injects an init container and a proxy into Pods, ahead of their own",
			Samples: []string{"linkerd", "linkerd=no-native-sidecar", "linkerd=opt-in"}, fuzzableSamples: 2, role: roleServiceMesh, build: withSettings(Linkerd)},
		{Name: "webhooks-last", Description: "the platform's webhooks run after the operator's own",
			Samples: []string{"webhooks-last"}, fuzzableSamples: 1, build: withNoValue(WebhooksLast)},

		{Name: "gke", Description: "GKE annotates Services with their network endpoint groups",
			Samples: []string{"gke"}, fuzzableSamples: 1, role: roleDistribution, build: withNoValue(GKE)},
		{Name: "autopilot", Description: "GKE Autopilot rewrites resources and security contexts, and refuses access to the Node",
			Samples: []string{"autopilot", "autopilot=no-bursting", "autopilot=allow-net-admin"}, fuzzableSamples: 3, role: roleDistribution, incompatibleAddOns: meshes, build: withSettings(Autopilot)},
		{Name: "eks", Description: "EKS adds a token to Pods, and a class and a finalizer to LoadBalancer Services",
			Samples: []string{"eks", "eks=opt-in"}, fuzzableSamples: 2, role: roleDistribution, build: withSettings(EKS)},
		{Name: "aks", Description: "AKS edits webhook selectors, and workload identity adds a token to Pods",
			Samples: []string{"aks", "aks=opt-in"}, fuzzableSamples: 2, role: roleDistribution, build: withSettings(AKS)},
		{Name: "openshift", Description: "OpenShift 4.16 and later: pull secrets, security context constraints, CA injection, Routes",
			Samples: []string{"openshift"}, fuzzableSamples: 1, role: roleDistribution, incompatibleAddOns: fixedUsers, build: withNoValue(OpenShift)},
		{Name: "openshift-4.15", Description: "OpenShift up to 4.15, whose pull secrets leak when they are dropped",
			Samples: []string{"openshift-4.15"}, fuzzableSamples: 1, role: roleDistribution, incompatibleAddOns: fixedUsers, build: withNoValue(OpenShift415)},
		{Name: "autopilot-2021", Description: "GKE Autopilot 1.21, inferred: workloads are mutated on create and not on update",
			Samples: []string{"autopilot-2021", "autopilot-2021=on-update"}, Inferred: true, role: roleDistribution, build: withSettings(Autopilot2021)},

		{Name: "autoscale-all", Description: "an autoscaler holds every Deployment at a number of replicas",
			Samples: []string{"autoscale-all=3"}, build: withDefaultValue("3", withOneValue(parseAutoscaleAll))},
		{Name: "stand-in", Description: "serves someone else's custom resource, with no schema and no operator",
			Samples: []string{"stand-in=Certificate.v1.cert-manager.io,ready", "stand-in=ClusterIssuer.v1.cert-manager.io,cluster-scoped"}, build: withRequiredValue(parseStandIn)},
		{Name: "policies", Description: "enforces the CEL admission policies in YAML files",
			Samples: []string{"policies=config/policies"}, build: withValues(Policies)},
		{Name: "version", Description: "is that release, with its API versions",
			Samples: []string{"version=v1.31.0"}, build: withRequiredValue(withOneValue(Version))},
	}
	inMatrix := slices.Concat(matrixCells()...)
	for i, entry := range entries {
		entries[i].InMatrix = slices.ContainsFunc(inMatrix, entry.isSelectedBy) || entry.Name == "gke" // "gke" has no run of its own, but Autopilot includes it.
	}
	return entries
}

const (
	exampleMirror = "mirror.example.com"
	exampleSecret = "regcred"
)

func (e Entry) isSelectedBy(selection string) bool {
	name, _ := splitSelection(selection)
	return name == e.Name
}

func entryOf(selection string) (Entry, bool) {
	entries := Catalog()
	if i := slices.IndexFunc(entries, func(e Entry) bool { return e.isSelectedBy(selection) }); i >= 0 {
		return entries[i], true
	}
	return Entry{}, false
}

// Parse turns the value of a --platform flag into a behaviour. The value is a name such as "istio", a name with a setting such as
// "pull-secrets=regcred", or several of these joined by "+". A name that has a path separator, or ends in .yaml, .yml or .json, is
// read as a platform file, as by [File]. The String method of the result gives a value that Parse accepts.
func Parse(selection string) (Behavior, error) {
	if selections := splitCombination(selection); len(selections) > 1 {
		members := make([]Behavior, len(selections))
		for i, member := range selections {
			var err error
			if members[i], err = Parse(member); err != nil {
				return Behavior{}, err
			}
		}
		return combine(members), nil
	}
	name, values := splitSelection(selection)
	if entry, ok := entryOf(selection); ok {
		return entry.parse(values)
	}
	if path, settings, ok := splitFileSelection(selection); ok {
		file := File(path, settings...)
		return file, file.parts().Err
	}
	var names []string
	for _, entry := range Catalog() {
		names = append(names, entry.Name)
	}
	if closest, ok := suggest.Closest(name, names); ok {
		return Behavior{}, fmt.Errorf("unknown platform %q; did you mean %q?", name, closest)
	}
	return Behavior{}, fmt.Errorf("unknown platform %q; the platforms are %s, or the path of a platform file", name, join(names, ", "))
}

// splitCombination splits "a+b". It cuts only where a platform's name follows
// the +, since versions and paths may contain one too.
func splitCombination(selection string) []string {
	pieces := strings.Split(selection, "+")
	if _, named := entryOf(pieces[0]); !named {
		return []string{selection}
	}
	members := pieces[:1]
	for _, piece := range pieces[1:] {
		last := &members[len(members)-1]
		if _, named := entryOf(piece); named || !strings.Contains(*last, "=") {
			members = append(members, piece)
		} else {
			*last += "+" + piece
		}
	}
	return members
}

var fileSelection = regexp.MustCompile(`(?i)^(?:(.*\.(?:ya?ml|json))(?:=([^/\\]*))?|([^=]*[/\\].*))$`)

func splitFileSelection(selection string) (path string, settings []Setting, ok bool) {
	match := fileSelection.FindStringSubmatch(selection)
	if match == nil {
		return "", nil, false
	}
	if match[2] != "" {
		settings = asSettings(strings.Split(match[2], ","))
	}
	return match[1] + match[3], settings, true
}

// Rebase takes a string in the form that [Parse] reads, and replaces each file path in it with resolve(path).
// Use it when the string comes from a file, and its paths are relative to that file's folder.
func Rebase(selection string, resolve func(path string) string) string {
	members := splitCombination(selection)
	for i, member := range members {
		name, values := splitSelection(member)
		if _, named := entryOf(member); name == "policies" {
			for j := range values {
				values[j] = resolve(values[j])
			}
			members[i] = formatSelection(name, values)
		} else if path, settings, isFile := splitFileSelection(member); isFile && !named {
			members[i] = formatSelection(resolve(path), settings)
		}
	}
	return strings.Join(members, "+")
}

func splitSelection(selection string) (name string, values []string) {
	name, value, hasValue := strings.Cut(selection, "=")
	if hasValue {
		values = strings.Split(value, ",")
	}
	return name, values
}

func (e Entry) parse(values []string) (Behavior, error) {
	behavior := e.build(values)
	if err := behavior.parts().Err; err != nil {
		return Behavior{}, fmt.Errorf("platform %s: %w (for example, %s)", formatSelection(e.Name, values), errors.Unwrap(err), e.Samples[0])
	}
	return behavior, nil
}

// The functions below adapt a constructor, such as Version, to the signature of Entry.build, which receives the a and b of "name=a,b".

func withNoValue(construct func() Behavior) func([]string) Behavior {
	return func(values []string) Behavior {
		if len(values) > 0 {
			return invalidBehavior("", errors.New("it takes no value"))
		}
		return construct()
	}
}

func withSettings(construct func(...Setting) Behavior) func([]string) Behavior {
	return func(values []string) Behavior { return construct(asSettings(values)...) }
}

func withOneValue(construct func(string) Behavior) func([]string) Behavior {
	return func(values []string) Behavior { return construct(strings.Join(values, ",")) }
}

func withValues(construct func(...string) Behavior) func([]string) Behavior {
	return func(values []string) Behavior { return construct(values...) }
}

func withDefaultValue(value string, build func([]string) Behavior) func([]string) Behavior {
	return func(values []string) Behavior {
		if len(values) == 0 {
			values = []string{value}
		}
		return build(values)
	}
}

func withRequiredValue(build func([]string) Behavior) func([]string) Behavior {
	return func(values []string) Behavior {
		if len(values) == 0 {
			return invalidBehavior("", errors.New("it needs a value"))
		}
		return build(values)
	}
}

func asSettings(values []string) []Setting {
	settings := make([]Setting, len(values))
	for i, value := range values {
		settings[i] = Setting(value)
	}
	return settings
}

func parseAutoscaleAll(value string) Behavior {
	replicas, err := strconv.ParseInt(value, 10, 32)
	if err != nil {
		return invalidBehavior("", fmt.Errorf("%q is not a number of replicas", value))
	}
	return AutoscaleAll(int32(replicas))
}
