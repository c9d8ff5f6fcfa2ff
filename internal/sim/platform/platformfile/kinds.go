package platformfile

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesettle/kubesettle/internal/files/suggest"
	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
)

// builtinTypes has the Go type of each built-in kind, in its latest stable version.
var builtinTypes = sync.OnceValue(func() map[schema.GroupKind]reflect.Type {
	types := map[schema.GroupKind]reflect.Type{}
	for _, stable := range []string{"v1", "v2"} {
		for kind, t := range apiserver.Scheme().AllKnownTypes() {
			if kind.Version == stable && reflect.PointerTo(t).Implements(reflect.TypeFor[metav1.Object]()) {
				types[kind.GroupKind()] = t
			}
		}
	}
	return types
})

// builtinKinds finds a built-in kind by its name alone.
var builtinKinds = sync.OnceValue(func() map[string]schema.GroupKind {
	kinds := map[string]schema.GroupKind{}
	for kind := range builtinTypes() {
		if _, taken := kinds[kind.Kind]; !taken || kind.Group == "" {
			kinds[kind.Kind] = kind
		}
	}
	return kinds
})

// parseKind parses a kind's name from a platform file. A built-in kind needs no group, as in "Pod". Any other is written "Kind.group".
func parseKind(text string) (schema.GroupKind, error) {
	kind := schema.ParseGroupKind(text)
	first, _, _ := strings.Cut(kind.Group, ".")
	switch builtin, known := builtinKinds()[kind.Kind]; {
	case kind.Group == "" && known:
		return builtin, nil
	case builtinTypes()[kind] != nil:
		return kind, nil
	case kind.Kind == "" || strings.Contains(text, "/") || len(first) > 1 && first[0] == 'v' && first[1] >= '1' && first[1] <= '9':
		return kind, fmt.Errorf("write the kind %q as Kind or Kind.group, with no version", text)
	case strings.Contains(kind.Group, ".") && kind.Kind != strings.ToLower(kind.Kind):
		return kind, nil
	}
	if meant, ok := suggest.Closest(kind.Kind, slices.Sorted(maps.Keys(builtinKinds()))); ok {
		return kind, fmt.Errorf("%q is not a kind; did you mean %q?", text, meant)
	}
	return kind, fmt.Errorf("%q is not a built-in kind; write a custom one with its group, such as Certificate.cert-manager.io", text)
}

// podPath returns the fields that lead from a workload to its Pod template. For a Pod, there are none.
func podPath(kind schema.GroupKind) (fields []string, ok bool) {
	switch kind.String() {
	case "Pod":
		return nil, true
	case "Deployment.apps", "StatefulSet.apps", "DaemonSet.apps", "ReplicaSet.apps", "ReplicationController", "Job.batch":
		return []string{"spec", "template"}, true
	case "CronJob.batch":
		return []string{"spec", "jobTemplate", "spec", "template"}, true
	}
	return nil, false
}

// suggestionFor returns a hint to append to an error about an unknown word: "did you mean ...?", or else the list of valid words.
func suggestionFor(word string, known []string) string {
	if meant, ok := suggest.Closest(word, known); ok {
		return fmt.Sprintf("; did you mean %q?", meant)
	}
	if len(known) == 0 {
		return "; there are none"
	}
	return "; there are " + strings.Join(known, ", ")
}
