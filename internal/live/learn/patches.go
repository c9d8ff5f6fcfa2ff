package learn

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/live/auditlog"
	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
)

// patchOperation is one step of a webhook's JSON Patch.
type patchOperation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

func operationsOf(webhook auditlog.Webhook) (operations []patchOperation) {
	_ = json.Unmarshal(webhook.Patch, &operations) // a log at level Metadata has no patches
	return operations
}

var unescapePointer = strings.NewReplacer("~1", "/", "~0", "~")

func (o patchOperation) segments() []string {
	segments := strings.Split(o.Path, "/")[1:]
	for i, segment := range segments {
		segments[i] = unescapePointer.Replace(segment)
	}
	return segments
}

// fieldPathIn converts the operation's JSON Pointer to a field path, given the object after the operation was applied.
func (o patchOperation) fieldPathIn(object map[string]any) (path fieldpath.Path) {
	for _, segment := range o.segments() {
		step := fieldpath.Step{Field: segment}
		if items, isList := fieldpath.Get(object, path).([]any); isList {
			step = fieldpath.Step{InList: true, Index: max(len(items)-1, 0)}
			if index, err := strconv.ParseUint(segment, 10, 31); err == nil {
				step.Index = int(index)
			}
		}
		path = appendStep(path, step)
	}
	return path
}

// webhookThatChanged returns the name of the webhook whose logged patch made a change, or "" if no patch did.
func webhookThatChanged(c change, r *auditlog.Record) (name string) {
	value := toJSON(c.to)
	if key := keyField([]any{c.to}); key != "" {
		value = toJSON(itemKeys([]any{c.to}, key)[0])
	}
	for _, webhook := range slicesx.Filter(r.Webhooks, func(w auditlog.Webhook) bool { return w.Mutated }) {
		for _, o := range operationsOf(webhook) {
			segments, overlaps := o.segments(), true
			for i := range min(len(segments), len(c.path)) {
				overlaps = overlaps && (c.path[i].InList || c.path[i].Field == segments[i])
			}
			switch {
			case overlaps && strings.Contains(toJSON(o.Value), value):
				return webhookPrefix + webhook.Name
			case overlaps && (c.isItem || len(segments) >= len(c.path)):
				name = webhookPrefix + webhook.Name
			}
		}
	}
	return name
}

var errNoPatch = errors.New("the log lacks its patch")

// afterWebhooks applies the logged webhook patches to a request's object, for a log that
// has no response bodies.
func afterWebhooks(r *auditlog.Record, sent map[string]any, operation admission.Operation) (map[string]any, error) {
	object, err := admit(sent, operation)
	if err != nil {
		return nil, errors.New("the request's body does not fit its kind")
	}
	text := []byte(toJSON(fieldpath.Fields(object)))
	for _, webhook := range r.Webhooks {
		if !webhook.Mutated {
			continue
		}
		patch, err := jsonpatch.DecodePatch(webhook.Patch)
		if err != nil {
			return nil, errNoPatch
		}
		if text, err = patch.Apply(text); err != nil {
			return nil, errors.New("its patch builds on changes that only level RequestResponse shows")
		}
	}
	return parse(text), nil
}

// beforeWebhooks reconstructs a patched object as it was after the client's patch and before the webhooks. An audit log does not record
// that state, so it starts from the stored object and undoes each webhook's patch.
func beforeWebhooks(r *auditlog.Record, stored map[string]any) (map[string]any, error) {
	asked := applyClientPatch(stored, r.Request)
	var object any = runtime.DeepCopyJSON(stored)
	for _, webhook := range slices.Backward(r.Webhooks) {
		if !webhook.Mutated {
			continue
		}
		operations := operationsOf(webhook)
		if len(operations) == 0 {
			return nil, errNoPatch
		}
		for _, o := range slices.Backward(operations) {
			path := o.fieldPathIn(object.(map[string]any))
			if len(path) == 0 {
				return nil, errors.New("it replaces the whole object")
			}
			wanted, inList := fieldpath.Get(asked, path), path[len(path)-1].InList
			switch isKnown := wanted != nil && !deepEqual(wanted, fieldpath.Get(stored, path)); {
			case o.Op == "test":
			case o.Op == "add" && (inList || !isKnown):
				object = fieldpath.With(object, path, nil)
			case isKnown && (o.Op == "replace" || !inList):
				object = fieldpath.With(object, path, wanted)
			case slices.ContainsFunc(path, func(step fieldpath.Step) bool { return step.InList }):
				return nil, errors.New("the log does not show what it replaced in a patched object")
			}
		}
	}
	return object.(map[string]any), nil
}

// applyClientPatch applies a client's patch to an object. An audit log does not record the patch's type. So an array is taken as a JSON
// Patch, and anything else as a strategic merge patch or, for a custom resource, a merge patch.
func applyClientPatch(object map[string]any, patch []byte) map[string]any {
	text := []byte(toJSON(object))
	var result []byte
	if typed, err := apiserver.Scheme().New((&unstructured.Unstructured{Object: object}).GroupVersionKind()); patch[0] == '[' {
		if operations, err := jsonpatch.DecodePatch(patch); err == nil {
			result, _ = operations.Apply(text)
		}
	} else if err == nil {
		result, _ = strategicpatch.StrategicMergePatch(text, patch, typed)
	} else {
		result, _ = jsonpatch.MergePatch(text, patch)
	}
	return parse(result) // nil if the patch does not apply
}
