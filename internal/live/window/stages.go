package window

import (
	"bytes"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
	managed "sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/kubesettle/kubesettle/internal/live/auditlog"
	"github.com/kubesettle/kubesettle/internal/live/rawjson"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
)

// unknownAdmission is the name to which a report attributes a change made during admission, if the plugin, policy or webhook that made
// it is unknown.
const unknownAdmission = "admission"

// serverSetFields lists, by kind, the fields that the API server fills in. stage names the part of the server that does so, such as an
// admission plugin.
var serverSetFields = []struct {
	kind, stage string
	paths       []string
}{
	{"Pod", "ServiceAccount admission", []string{"spec.serviceAccount", "spec.serviceAccountName", "spec.imagePullSecrets"}},
	{"Pod", "DefaultTolerationSeconds admission", []string{"spec.tolerations"}},
	{"Pod", "Priority admission", []string{"spec.priority", "spec.preemptionPolicy"}},
	{"Job", trace.StageRules, []string{"spec.selector", "spec.template.metadata.labels", "metadata.labels"}},
	{"Service", trace.StageRules, []string{"spec.clusterIP", "spec.clusterIPs", "spec.ipFamilies", "spec.ipFamilyPolicy", "spec.ports.nodePort", "spec.healthCheckNodePort"}},
	{"", trace.StageRules, []string{"status", "metadata.namespace", "metadata.name", "metadata.finalizers"}},
}

// stagesOf attributes each difference between the request and the stored object to the step in the API server that probably made it,
// such as a webhook or CRD pruning.
func stagesOf(w *trace.Write, source *Write, noOp bool) (stages []trace.Stage) {
	asked := fieldpath.Fields(w.Asked)
	for _, c := range fieldpath.Significant(fieldpath.Diff(asked, fieldpath.Fields(w.After))) {
		name := stageOf(w.Key.Kind.Kind, c, source, noOp)
		at := slices.IndexFunc(stages, func(s trace.Stage) bool { return s.Name == name })
		if at < 0 {
			at, stages = len(stages), append(stages, trace.Stage{Name: name, Before: w.Asked, After: w.Asked})
		}
		fields, _ := fieldpath.With(fieldpath.Fields(stages[at].After), c.Path, c.New).(map[string]any)
		stages[at].After = &unstructured.Unstructured{Object: fields}
	}
	return stages
}

func stageOf(kind string, c fieldpath.Change, source *Write, noOp bool) string {
	for _, webhook := range slices.Backward(source.Webhooks) {
		if patchesPath(c.Path)(webhook) {
			return "webhook " + webhook.Name
		}
	}
	// Recognise the ServiceAccount token's volume and mounts by searching the added value for "kube-api-access-". The field path is
	// not enough: if the Pod had no volumes, the path is just spec.volumes.
	if added, _ := json.Marshal(c.New); kind == "Pod" && bytes.Contains(added, []byte(`"kube-api-access-`)) {
		return "ServiceAccount admission"
	}
	path := fieldpath.WithoutItems(c.Path.String())
	for _, set := range serverSetFields {
		if (set.kind == "" || set.kind == kind) && slices.ContainsFunc(set.paths, func(outer string) bool { return fieldpath.Within(path, outer) }) {
			return set.stage
		}
	}
	switch custom := builtInKind(source.Resource.GroupResource()) == ""; {
	case noOp && custom && c.New == nil:
		return trace.StagePruning
	case noOp && custom && c.Old == nil:
		return trace.StageSchema
	case source.Verb != trace.Create:
		return trace.StageRules
	}
	return unknownAdmission
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// patchesPath returns a function that reports whether a webhook's JSON Patch changes the field at path. List indexes are ignored, so a
// patch to one item matches every item.
func patchesPath(path fieldpath.Path) func(auditlog.Webhook) bool {
	type operation struct {
		Op   string `json:"op"`
		Path string `json:"path"`
	}
	return func(webhook auditlog.Webhook) bool {
		return webhook.Mutated && slices.ContainsFunc(decodeAt[[]operation](webhook.Patch), func(o operation) bool {
			steps := strings.Split(o.Path, "/")[1:]
			for i, step := range path[:min(len(path), len(steps))] {
				if !step.InList && step.Field != pointerEscapes.Replace(steps[i]) {
					return false
				}
			}
			return o.Op != "test"
		})
	}
}

// withPatches applies the mutating webhooks' patches to a request's object. That approximates the stored object, for an audit log that
// has requests but no responses.
func withPatches(object []byte, webhooks []auditlog.Webhook) []byte {
	for _, webhook := range webhooks {
		if changed := applyJSONPatch(object, webhook.Patch); changed != nil {
			object = changed
		}
	}
	return object
}

var builtInTypes = sync.OnceValue(func() managedfields.TypeConverter { return applyconfigurations.NewTypeConverter(scheme.Scheme) })

// ownedPart reconstructs what a client sent to create an object, by removing the spec fields, labels and annotations that no field
// manager owns. Admission added those, since the server computes managedFields before admission runs. It returns nil if the object has
// no managedFields or is not of a built-in kind.
func ownedPart(object *unstructured.Unstructured) *unstructured.Unstructured {
	value, err := builtInTypes().ObjectToTyped(object)
	if err != nil || len(object.GetManagedFields()) == 0 {
		return nil
	}
	all, err := value.ToFieldSet()
	if err != nil {
		return nil
	}
	for _, entry := range object.GetManagedFields() {
		all = all.Difference(FieldsOf(entry))
	}
	added := managed.NewSet()
	for path := range all.All() {
		text := path.String()
		if strings.HasPrefix(text, ".spec.") || strings.HasPrefix(text, ".metadata.labels.") || strings.HasPrefix(text, ".metadata.annotations.") {
			added.Insert(path)
		}
	}
	fields, _ := value.RemoveItems(added).AsValue().Unstructured().(map[string]any)
	dropEmptyLists(fields)
	return &unstructured.Unstructured{Object: fields}
}

// dropEmptyLists removes empty lists from decoded JSON. Some versions of structured-merge-diff's RemoveItems leave a list behind after
// removing all its items.
func dropEmptyLists(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			dropEmptyLists(item)
		}
	case map[string]any:
		for name, field := range value {
			if list, isList := field.([]any); isList && len(list) == 0 {
				delete(value, name)
			}
			dropEmptyLists(field)
		}
	}
}

func decodeAt[T any](body []byte, path ...string) (value T) {
	if part := rawjson.Get(body, path...); part != nil {
		_ = json.Unmarshal(part, &value) // on an error, whatever could not be decoded keeps its zero value
	}
	return value
}
