package autopilot

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

const (
	adjustmentAnnotation = "autopilot.gke.io/resource-adjustment"
	versionAnnotation    = "autopilot.gke.io/warden-version"
	wardenVersion        = "37.9.0-gke.3"

	defaultsLink  = "http://g.co/gke/autopilot-defaults"
	resourcesLink = "http://g.co/gke/autopilot-resources"
)

// adjustment is the JSON of the resource-adjustment annotation, with its fields in Autopilot's order.
type adjustment struct {
	Input    podResources `json:"input"`
	Output   podResources `json:"output"`
	Class    string       `json:"computeClassAtAdmission,omitempty"`
	Modified bool         `json:"modified"`
}

type podResources struct {
	InitContainers []containerResources `json:"initContainers,omitempty"`
	Containers     []containerResources `json:"containers"`
}

type containerResources struct {
	Limits   corev1.ResourceList `json:"limits,omitempty"`
	Requests corev1.ResourceList `json:"requests,omitempty"`
	Name     string              `json:"name"`
}

func resourcesOf(spec *corev1.PodSpec) podResources {
	sizes := func(containers []corev1.Container) []containerResources {
		all := make([]containerResources, len(containers))
		for i, c := range containers {
			all[i] = containerResources{c.Resources.Limits.DeepCopy(), c.Resources.Requests.DeepCopy(), c.Name}
		}
		return all
	}
	return podResources{sizes(spec.InitContainers), sizes(spec.Containers)}
}

func (p podResources) equal(other podResources) bool { return equality.Semantic.DeepEqual(p, other) }

func (p podResources) all() []containerResources {
	return slices.Concat(p.InitContainers, p.Containers)
}

// annotate adds Autopilot's resource-adjustment annotation, which lists the resources before and after. The annotation goes on the
// workload itself, not on its Pod template.
func (r Rules) annotate(w workload, before, after podResources) {
	annotations := w.object.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	record := adjustment{Input: before, Output: after, Modified: true}
	if !r.Legacy {
		record.Class = r.classOf(w).name
		annotations[versionAnnotation] = wardenVersion
	}
	encoded, _ := json.Marshal(record) // strings and quantities always encode
	annotations[adjustmentAnnotation] = string(encoded)
	w.object.SetAnnotations(annotations)
}

// changedContainers lists the containers whose resources Autopilot changed, for use in one warning. includesCPU is whether any of the
// changes was to CPU, since the warning is then worded differently.
type changedContainers struct {
	containers  []string
	includesCPU bool
}

func (t *changedContainers) add(container string, name corev1.ResourceName) {
	if !slices.Contains(t.containers, container) {
		t.containers = append(t.containers, container)
	}
	t.includesCPU = t.includesCPU || name == cpu
}

func classifyChanges(before, after podResources) (defaulted, adjusted changedContainers) {
	outputs := after.all()
	for i, in := range before.all() {
		for _, name := range managedResources {
			was := [2]int64{amount(in.Requests, name), amount(in.Limits, name)}
			is := [2]int64{amount(outputs[i].Requests, name), amount(outputs[i].Limits, name)}
			switch was {
			case is:
			case [2]int64{}:
				defaulted.add(in.Name, name)
			default:
				adjusted.add(in.Name, name)
			}
		}
	}
	return defaulted, adjusted
}

// resourceWarnings returns the warnings that Autopilot sends when it changes containers' resources. Autopilot's current wording is known
// only for a change to CPU. For other changes this uses the wording of an older GKE release, which names no resource.
func resourceWarnings(w workload, before, after podResources) []string {
	prefix := fmt.Sprintf("autopilot-default-resources-mutator:Autopilot updated %s %s/%s: ", w.kind, w.object.GetNamespace(), w.object.GetName())
	var warnings []string
	warn := func(t changedContainers, withCPU, without string) {
		if len(t.containers) == 0 {
			return
		}
		format := without
		if t.includesCPU {
			format = withCPU
		}
		warnings = append(warnings, prefix+fmt.Sprintf(format, strings.Join(t.containers, ", ")))
	}
	defaulted, adjusted := classifyChanges(before, after)
	warn(defaulted,
		"defaulted unspecified 'cpu' resource for containers [%s] (see "+defaultsLink+").",
		"defaulted unspecified resources for containers [%s] (see "+defaultsLink+")")
	warn(adjusted,
		"adjusted 'cpu' resource to meet requirements for containers [%s] (see "+defaultsLink+").",
		"adjusted resources to meet requirements for containers [%s] (see "+resourcesLink+")")
	return warnings
}
