package settled

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubesettle/kubesettle/conformance/internal/compare"
)

// State holds a case's objects as JSON by "Kind/name", without the values that differ between two runs
// of kube-controller-manager. Objects whose names differ only by a generated suffix are numbered.
type State map[string]string

// Diff lists how the simulated state differs from s, the real cluster's state.
func (s State) Diff(simulated State) []string {
	var lines []string
	for _, difference := range compare.Diff(s.decoded(), simulated.decoded()) {
		lines = append(lines, difference.String())
	}
	return lines
}

func (s State) decoded() map[string]any {
	objects := map[string]any{}
	for key, text := range s {
		var object any
		_ = json.Unmarshal([]byte(text), &object) // A text that is not JSON stays null, and so shows as a difference.
		objects[key] = object
	}
	return objects
}

// ignoredFields lists, by kind, the fields that are not compared, with "|" between the parts of a path. Those
// under "" apply to every kind.
var ignoredFields = map[string][]string{
	"": {
		"apiVersion", "kind", "metadata|namespace", "metadata|uid", "metadata|resourceVersion", "metadata|managedFields", "metadata|creationTimestamp",
		"metadata|annotations|endpoints.kubernetes.io/last-change-trigger-time",
	},
	// The specs of workloads and Services are left out, since the Pods and Endpoints that result from them are compared instead.
	// Some Pod status fields are left out too, since the same fake kubelet (RunKubelet) writes them in both clusters.
	"Deployment": {"spec"}, "StatefulSet": {"spec"}, "DaemonSet": {"spec"}, "CronJob": {"spec"}, "Service": {"spec"},
	"ReplicaSet": {"spec|template|spec"}, "Job": {"spec|template|spec"}, "ControllerRevision": {"data|spec|template|spec"},
	"Pod": {"status|conditions", "status|containerStatuses", "status|podIP", "status|podIPs"},
}

// randomValuePattern matches values that differ between runs: times, UIDs, Pod IPs and the like. Node names are among them, since
// a DaemonSet takes its Nodes in any order.
var randomValuePattern = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:]{8}Z|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|198\.18\.\d+\.\d+|node-\d|kube-api-access-\w{5}|-----BEGIN CERTIFICATE-----[^"]*`)

func stateOf(objects []unstructured.Unstructured) State {
	aliases := aliasesFor(objects)
	alike := map[string][]string{}
	for _, object := range objects {
		key := object.GetKind() + "/" + aliases.Replace(object.GetName())
		removeIgnoredFields(&object)
		data, _ := json.Marshal(object.Object) // This cannot fail, as the object was decoded from JSON.
		var general any
		_ = json.Unmarshal(randomValuePattern.ReplaceAll([]byte(aliases.Replace(string(data))), []byte("*")), &general)
		data, _ = json.Marshal(sortUnorderedLists(general, ""))
		alike[key] = append(alike[key], string(data))
	}
	state := State{}
	for key, texts := range alike {
		slices.Sort(texts)
		for i, text := range texts {
			state[strings.TrimSuffix(fmt.Sprint(key, "#", i+1), "#1")] = text
		}
	}
	return state
}

// aliasesFor returns replacers that make object names equal between runs. A generateName suffix becomes "*", and the hash of a Pod
// template becomes the template's image.
func aliasesFor(objects []unstructured.Unstructured) replacers {
	var suffixes, hashes []string
	for _, object := range objects {
		name := object.GetName()
		if prefix := object.GetGenerateName(); prefix != "" && len(name) == len(prefix)+5 {
			suffixes = append(suffixes, name, prefix+"*")
		}
		switch kind := object.GetKind(); {
		case len(object.GetOwnerReferences()) > 0 && kind == "Job":
			hashes = append(hashes, lastPart(name), "MINUTE")
		case kind == "Pod" && object.GetLabels()[revisionLabel] != "":
			// Revision hashes differ between the two clusters, so the comparison uses the revision's container image in their place.
			// Read that image from the Pod, since its ControllerRevision may have been deleted.
			hashes = append(hashes, lastPart(object.GetLabels()[revisionLabel]), aliasOfHash(object, "spec", "containers"))
		case kind == "ControllerRevision":
			hashes = append(hashes, lastPart(name), aliasOfHash(object, "data", "spec", "template", "spec", "containers"))
		case kind == "ReplicaSet" && object.GetLabels()["pod-template-hash"] != "":
			hashes = append(hashes, lastPart(name), aliasOfHash(object, "spec", "template", "spec", "containers"))
		}
	}
	return replacers{strings.NewReplacer(suffixes...), strings.NewReplacer(hashes...)}
}

const revisionLabel = "controller-revision-hash"

func lastPart(name string) string { return name[strings.LastIndex(name, "-")+1:] }

func aliasOfHash(object unstructured.Unstructured, path ...string) string {
	containers, _, _ := unstructured.NestedSlice(object.Object, path...)
	return fmt.Sprint("hash-of-", containers[0].(map[string]any)["image"])
}

type replacers []*strings.Replacer

func (r replacers) Replace(text string) string {
	for _, replacer := range r {
		text = replacer.Replace(text)
	}
	return text
}

func removeIgnoredFields(object *unstructured.Unstructured) {
	kind := object.GetKind()
	for _, path := range slices.Concat(ignoredFields[""], ignoredFields[kind]) {
		unstructured.RemoveNestedField(object.Object, strings.Split(path, "|")...)
	}
	if len(object.GetAnnotations()) == 0 {
		object.SetAnnotations(nil)
	}
	if data, ok := object.Object["data"].(map[string]any); ok && kind == "Secret" {
		object.Object["data"] = slices.Sorted(maps.Keys(data))
	}
	// Drop the messages of an autoscaler's conditions, which quote the errors of a metrics client.
	if conditions, _, _ := unstructured.NestedFieldNoCopy(object.Object, "status", "conditions"); conditions != nil && kind == "HorizontalPodAutoscaler" {
		for _, condition := range conditions.([]any) {
			delete(condition.(map[string]any), "message")
		}
	}
	// The generation of these kinds depends on timing, since they are scaled or filled in several writes. So compare only how far
	// observedGeneration is behind the generation.
	if kind == "ReplicaSet" || kind == "EndpointSlice" {
		if observed, ok, _ := unstructured.NestedInt64(object.Object, "status", "observedGeneration"); ok {
			_ = unstructured.SetNestedField(object.Object, object.GetGeneration()-observed, "status", "observedGeneration")
		}
		object.SetGeneration(0)
	}
}

// unorderedLists names the list fields whose order depends on timing or on Go's map order.
var unorderedLists = []string{"conditions", "endpoints", "subsets", "addresses", "notReadyAddresses", "ports"}

// sortUnorderedLists sorts the lists that unorderedLists names, in place. It also removes every resourceVersion.
func sortUnorderedLists(value any, field string) any {
	switch value := value.(type) {
	case map[string]any:
		delete(value, "resourceVersion")
		for key, member := range value {
			sortUnorderedLists(member, key)
		}
	case []any:
		for _, item := range value {
			sortUnorderedLists(item, "")
		}
		if slices.Contains(unorderedLists, field) {
			slices.SortFunc(value, func(a, b any) int { return cmp.Compare(sortKey(a), sortKey(b)) })
		}
	}
	return value
}

func sortKey(item any) string {
	fields, _ := item.(map[string]any)
	return fmt.Sprint(fields["type"], item)
}
