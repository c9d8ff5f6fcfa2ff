package window

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/kubesettle/kubesettle/internal/judge"
	"github.com/kubesettle/kubesettle/internal/live/rawjson"
	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
	"github.com/kubesettle/kubesettle/reports"
)

// maxReportedWrites is how many of a loop's writes its finding holds.
const maxReportedWrites = 32

var builtInKinds = sync.OnceValue(func() map[schema.GroupResource]string {
	kinds := map[schema.GroupResource]string{{Group: "apiextensions.k8s.io", Resource: "customresourcedefinitions"}: "CustomResourceDefinition"}
	for kind := range scheme.Scheme.AllKnownTypes() {
		resource, _ := meta.UnsafeGuessKindToResource(kind)
		kinds[resource.GroupResource()] = kind.Kind
	}
	return kinds
})

func builtInKind(r schema.GroupResource) string { return builtInKinds()[r] }

// kindOf returns a resource's kind, such as "Widget". If the kind is unknown it returns the resource name, such as "widgets". That
// happens for a custom resource in an audit log without bodies.
func (j *Judge) kindOf(r schema.GroupResource) string {
	if kind := cmp.Or(j.resource(r).kind, builtInKind(r)); kind != "" {
		return kind
	}
	for _, allowance := range j.config.Allow {
		kind, _, _ := strings.Cut(allowance.Kind, ".")
		if guess, _ := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Kind: kind}); guess.Resource == r.Resource || strings.ToLower(kind)+"s" == r.Resource {
			return kind
		}
	}
	return r.Resource
}

func (j *Judge) traceKey(k key) trace.Key {
	return trace.Key{Kind: schema.GroupKind{Group: k.resource.Group, Kind: j.kindOf(k.resource)}, Namespace: k.namespace, Name: cmp.Or(k.name, "*")}
}

func (j *Judge) findingOf(o *objectHistory, p *proof) *judge.Finding {
	k := p.key(o)
	f := &judge.Finding{Type: p.findingType, Key: j.traceKey(k), Paths: p.paths, RepeatsEarlierValues: p.oscillating, Wasted: p.wasted}
	entries := map[*pastWrite]*judge.Entry{}
	entryOf := func(pw *pastWrite) *judge.Entry {
		if entries[pw] == nil {
			entries[pw] = j.toEntry(k, pw, p.storedNothing)
		}
		return entries[pw]
	}
	f.Cycle = mapSlice(p.cycle, entryOf)
	for _, pw := range slicesx.Tail(p.writes, maxReportedWrites) {
		entryOf(pw)
	}
	for _, e := range entries {
		f.Writes = append(f.Writes, e)
	}
	slices.SortFunc(f.Writes, compareEntries)
	f.Origin = f.Cycle[max(slices.IndexFunc(p.cycle, func(pw *pastWrite) bool { return pw.by.Role == trace.Candidate }), 0)].Origin

	switch {
	case p.findingType == reports.Recreate:
		j.explainRecreate(k, p, f)
	case p.findingType == reports.Stuck:
		f.SetRefusal(f.Cycle[0])
	case p.findingType == reports.Churn && len(p.cycle) == 2 && p.count == 0 && periodOf(p.cycle) < hotLoopInterval:
		// The two writes are so close together that one reconcile must have made both, so give them the same reconcile number.
		f.Cycle[0].Pass, f.Cycle[1].Pass = 1, 1
	case p.parent != nil:
		if f.Start = j.triggeringWrite(p.parent); f.Start != nil {
			f.Origin = f.Start.Origin
		}
	}
	return f
}

func compareEntries(a, b *judge.Entry) int {
	return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Verb, b.Verb), cmp.Compare(a.Actor.Name, b.Actor.Name))
}

// explainRecreate adds two clues to the finding for an object that keeps being recreated: the fields that differ from one create to the
// next, and any updates that other clients made to the object.
func (j *Judge) explainRecreate(k key, p *proof, f *judge.Finding) {
	last := slicesx.Last(p.lifetimes)
	if !last.isDeletedByOtherClient() && last.delete.by.Client != "" {
		// The same client created and deleted the object. A delete request names no field manager, so give the deletes the creator's name.
		// Otherwise the report would show one program as two writers.
		for _, e := range f.Writes {
			if e.Verb == trace.Delete {
				e.Actor = last.create.by.Actor
			}
		}
	}
	// If every create sends the same object and an admission plugin changes it, that plugin is the likely cause, so add no other clues.
	if slices.ContainsFunc(judge.Suspects(f), func(s judge.ServerEdit) bool { return s.ByPlugin() && !s.AppliesToEveryPod() }) && !contentsDiffer(p.lifetimes) {
		return
	}
	for _, pw := range last.foreignUpdates {
		f.Edited = append(f.Edited, j.toEntry(k, pw, false))
	}
	creates := slicesx.Filter(f.Writes, func(e *judge.Entry) bool { return e.Verb == trace.Create && e.Asked != nil })
	if n := len(creates); n > 1 && contentsDiffer(p.lifetimes) {
		for _, c := range fieldpath.Diff(fieldpath.Fields(creates[n-2].Asked), fieldpath.Fields(creates[n-1].Asked)) {
			if !c.Path.Under("metadata") && len(f.Varying) < maxEdits {
				f.Varying = append(f.Varying, c.Path.Stable())
			}
		}
	}
}

// triggeringWrite returns the write that probably made a stock controller loop on parent, a workload such as a Deployment. It picks the
// last write to parent that did not come from a stock controller.
func (j *Judge) triggeringWrite(parent *objectHistory) *judge.Entry {
	if writes := slicesx.Filter(parent.updates.writes, func(pw *pastWrite) bool { return !pw.by.isStock() }); len(writes) > 0 {
		return j.toEntry(parent.key, slicesx.Last(writes), false)
	}
	if parent.current.isAlive() {
		return j.toEntry(parent.key, parent.current.create, false)
	}
	// The write happened before the audit log or the watch began, so look for its writer in managedFields.
	var latest *pastWrite
	for _, entry := range ManagedFields(parent.body) {
		if by := Manager(entry.Manager); entry.Subresource == "" && entry.Time != nil && !by.isStock() && (latest == nil || !entry.Time.Time.Before(latest.at)) {
			latest = &pastWrite{at: entry.Time.Time, by: &writer{Writer: by}, verb: trace.Update}
		}
	}
	if latest == nil {
		return nil
	}
	return j.toEntry(parent.key, latest, false)
}

// toEntry converts a write to a judge.Entry, from which reports are built. If the write's JSON is unknown, the entry identifies the
// object but has none of its fields.
func (j *Judge) toEntry(k key, pw *pastWrite, noOp bool) *judge.Entry {
	d := pw.bodies
	if d == nil {
		d = &writeBodies{Write: &Write{Resource: k.resource.WithVersion(j.resource(k.resource).version)}}
		if pw.isStatus {
			d.Subresource = "status"
		}
	}
	w := &trace.Write{
		Origin: trace.Origin{Actor: pw.by.Actor}, Time: pw.at, Verb: pw.verb, Key: j.traceKey(key{k.collection, cmp.Or(d.Name, k.name)}),
		Resource: d.Resource, Subresource: d.Subresource, HasStatus: j.resource(k.resource).hasStatus || builtInKind(k.resource) != "", Refusal: d.Refusal,
	}
	if pw.by.Presumed {
		w.Reason = "its writer is presumed, since managedFields do not say who removes a field"
	}
	decode := func(body []byte) *unstructured.Unstructured {
		fields, _ := rawjson.Decode(body).(map[string]any)
		object := &unstructured.Unstructured{Object: fields}
		object.SetGroupVersionKind(w.Key.Kind.WithVersion(d.Resource.Version))
		return object
	}
	before, after, asked := decode(d.before), decode(d.after), d.requestedObject(pw)
	if pw.verb != trace.Create && pw.verb != trace.Delete && !pw.editsKnown {
		before, after = decode(nil), decode(nil)
	}
	if pw.verb == trace.Create && d.Object == nil {
		after = decode(withPatches(asked, d.Webhooks))
	}
	if !noOp && d.Refusal == nil {
		w.Revision = 1
	}
	switch pw.verb {
	case trace.Create:
		if d.Refusal == nil {
			w.After = after
		}
	case trace.Delete:
		w.Before = before
	default:
		w.Before, w.After = before, after
	}
	if asked != nil && d.Refusal == nil && (pw.verb == trace.Create || pw.editsKnown) {
		w.Asked = decode(asked)
	} else if d.Watched && pw.verb == trace.Create && !d.Partial {
		if owned := ownedPart(after); owned != nil {
			w.Asked = owned
		}
	}
	if w.Asked != nil {
		w.Stages = stagesOf(w, d.Write, noOp)
	}
	j.secrets.Learn(w.Asked, w.After)
	return &judge.Entry{Write: w}
}

// requestedObject returns the whole object as the client wanted it: the body of a create or update, or the result of applying a patch.
// It returns nil if that cannot be worked out.
func (d *writeBodies) requestedObject(pw *pastWrite) []byte {
	switch {
	case pw.verb == trace.Delete || pw.verb == trace.Apply || pw.isScale || d.Request == nil:
		return nil
	case pw.verb != trace.Patch:
		return d.Request
	case d.before == nil:
		return nil
	case rawjson.IsObject(d.Request):
		patched, _ := jsonpatch.MergePatch(d.before, d.Request) // nil if the patch cannot be applied
		return patched
	}
	return applyJSONPatch(d.before, d.Request)
}

// applyJSONPatch returns the object with a JSON Patch applied, or nil if the patch cannot be applied.
func applyJSONPatch(object, patch []byte) []byte {
	operations, err := jsonpatch.DecodePatch(patch)
	if err != nil || object == nil {
		return nil
	}
	object, _ = operations.ApplyWithOptions(object, &jsonpatch.ApplyOptions{AllowMissingPathOnRemove: true, EnsurePathExistsOnAdd: true, AccumulatedCopySizeLimit: 3 << 20})
	return object
}

// ManagedFields returns the managedFields of an object, given as JSON.
func ManagedFields(body []byte) []metav1.ManagedFieldsEntry {
	return decodeAt[[]metav1.ManagedFieldsEntry](body, "metadata", "managedFields")
}
