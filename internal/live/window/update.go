package window

import (
	"bytes"
	"encoding/json"
	"hash/maphash"
	"reflect"
	"slices"
	"strconv"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"github.com/kubesettle/kubesettle/internal/live/rawjson"
	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
)

// maxEdits limits how many changed fields are recorded for one write.
const maxEdits = 16

// fieldEdit is a write's change to one field. old and new are hashes of the field's values, and 0 means that the field is absent.
type fieldEdit struct {
	path     string
	old, new uint64
	// reorders marks a list whose items only moved, and addsDuplicate one that gained an item which it already had.
	reorders, addsDuplicate bool
	// mayBeProgress is whether the change could be a step of work that will finish, such as a counter that rises or a list that
	// shrinks.
	mayBeProgress bool
}

func (e fieldEdit) isUnder(field string) bool { return fieldpath.Within(e.path, field) }

func (j *Judge) observeUpdate(o *objectHistory, pw *pastWrite) {
	w, l := pw.bodies.Write, &o.updates
	if pw.isStatus {
		l, o.lastStatusUpdate = &o.statusUpdates, pw.at
	}
	j.recordCompletion(o, pw)
	wasFromRequests := o.bodyFromRequests
	inOrder := o.updateBody(pw)
	before, after := pw.bodies.before, pw.bodies.after

	if pw.by.isStock() && len(l.writes) == 0 {
		if !pw.isStatus && (before == nil || !bytes.Equal(generationOf(before), generationOf(after))) {
			j.linkToParentEdit(o, pw, pw.at, true)
		}
		return
	}
	if w.SentVersion != "" {
		pw.sentVersionHash = maphash.String(digestSeed, w.SentVersion)
		o.moveNoOps(l, pw.sentVersionHash)
	}
	if pw.editsKnown = inOrder && before != nil && after != nil && !w.Partial && wasFromRequests == o.bodyFromRequests; pw.editsKnown {
		pw.edits = j.editsOf(o, pw)
		if len(pw.edits) == 0 && !w.Watched && (o.bodyFromRequests || versionOf(before) == versionOf(after) || w.Verb != trace.Update) {
			j.observeNoOp(o, pw)
			return
		}
		if !pw.isStatus && len(o.noOps.writes) > 0 && slicesx.Last(o.noOps.writes).by.Client == pw.by.Client {
			o.noOps = writeLog{} // the client has now stored a change, so its earlier no-op writes prove nothing
		}
	}
	if !pw.isStatus && o.resource != leases {
		j.linkToParentEdit(o, pw, l.lastTime(), true)
		o.recordForeignUpdate(pw)
	}
	if len(l.writes) < 2 {
		pw.by.newObjectWrites++
	}
	l.burst.extend(l, pw)
	if l.add(pw); l.isCheckDue() {
		j.applyRules(o, j.rulesFor(o, l)...)
	}
}

func (j *Judge) rulesFor(o *objectHistory, l *writeLog) []func() *proof {
	churn := func() *proof { return j.detectChurn(o, l) }
	if o.resource == leases {
		return []func() *proof{churn}
	}
	return []func() *proof{
		func() *proof { return j.detectFight(o, l) },
		func() *proof { return detectRepeatedItem(l) },
		churn,
		func() *proof { return j.detectFutileWrites(o) },
	}
}

// updateBody sets o.body to the object's JSON after the write. It returns false if resourceVersions show that the write was logged out
// of order, or that an earlier write is missing from the log.
func (o *objectHistory) updateBody(pw *pastWrite) (inOrder bool) {
	d := pw.bodies
	fromRequest := d.Object == nil
	switch {
	case pw.isScale && !d.Watched:
		d.after, fromRequest = applyScale(d.before, d.Object, d.Request), o.bodyFromRequests
	case d.Object != nil:
		d.after = d.Object
	case d.Verb == trace.Update:
		d.after = d.Request
	case d.before != nil && o.bodyFromRequests && d.Verb == trace.Patch && rawjson.IsObject(d.Request) && !bytes.ContainsRune(d.Request, '['):
		// Apply the patch as a JSON merge patch. The audit log does not give the patch type, but this patch has no lists, so a
		// strategic merge patch would give the same result.
		d.after, _ = jsonpatch.MergePatch(d.before, d.Request)
	}
	if !fromRequest && !o.bodyFromRequests && isOlder(d.after, d.before) {
		return false // this write was logged late, and o.body already holds a newer resourceVersion
	}
	inOrder = fromRequest || o.bodyFromRequests || d.SentVersion == "" || pw.isScale || d.SentVersion == versionOf(d.before)
	if o.body, o.bodyFromRequests = d.after, fromRequest; o.owner.name == "" && d.before == nil {
		o.owner = ownerOf(d.after)
	}
	return inOrder
}

// applyScale returns the object with spec.replicas taken from a write to its scale subresource. stored and sent are the Scale in the
// response and in the request. It returns nil if the object or both Scales are unknown.
func applyScale(object, stored, sent []byte) []byte {
	if stored == nil {
		stored = sent
	}
	spec := rawjson.Get(stored, "spec")
	if object == nil || spec == nil {
		return nil
	}
	replicas, version := rawjson.Get(spec, "replicas"), rawjson.Get(stored, "metadata", "resourceVersion")
	if replicas == nil {
		replicas = []byte("0")
	}
	if version == nil {
		version = []byte("null")
	}
	object, _ = jsonpatch.MergePatch(object, slices.Concat([]byte(`{"spec":{"replicas":`), replicas, []byte(`},"metadata":{"generation":null,"resourceVersion":`), version, []byte("}}")))
	return object
}

func versionOf(body []byte) string { return rawjson.Text(body, "metadata", "resourceVersion") }

func generationOf(body []byte) []byte { return rawjson.Get(body, "metadata", "generation") }

func isOlder(body, than []byte) bool {
	version, err := strconv.ParseUint(versionOf(body), 10, 64)
	other, _ := strconv.ParseUint(versionOf(than), 10, 64)
	return err == nil && version < other
}

// moveNoOps finds earlier updates that turn out to have stored nothing, and moves them from l to o.noOps. If two successful updates send the
// same resourceVersion, the first one changed nothing, and neither did any write between them. The argument is a hash of the resourceVersion
// that the newest update sent.
func (o *objectHistory) moveNoOps(l *writeLog, sent uint64) {
	first := slices.IndexFunc(l.writes, func(pw *pastWrite) bool { return pw.sentVersionHash == sent })
	if first < 0 {
		return
	}
	for _, pw := range l.writes[first:] {
		o.noOps.add(pw)
	}
	l.burst.writes -= len(l.writes) - first
	l.writes = slices.Delete(l.writes, first, len(l.writes))
}

func (j *Judge) editsOf(o *objectHistory, pw *pastWrite) (edits []fieldEdit) {
	d := pw.bodies
	if bytes.Equal(d.before, d.after) {
		return nil
	}
	hasStatus := j.resource(o.resource).hasStatus
	for _, c := range fieldpath.Diff(rawjson.Differing(d.before, d.after, "managedFields")) {
		// An ordinary write cannot change the status, and a write to the status subresource can change nothing else. Skip any such change:
		// it comes from another write, which is missing from the audit log.
		if status := c.Path.Under("status"); !d.Watched && hasStatus && status != pw.isStatus {
			continue
		}
		e := fieldEdit{path: c.Path.String(), old: digestOf(c.Old), new: digestOf(c.New), reorders: c.Reordered}
		old, _ := c.Old.([]any)
		switch now := c.New.(type) {
		case []any:
			e.reorders = c.Reordered || len(now) == len(old) && c.IsReordering()
			e.addsDuplicate = len(now) > len(old) && len(old) > 0 && reflect.DeepEqual(now[:len(old)], old) &&
				slices.ContainsFunc(old, func(item any) bool { return reflect.DeepEqual(item, slicesx.Last(now)) })
			e.mayBeProgress = len(now) != len(old)
		case int64, float64:
			e.mayBeProgress = true
		case string:
			was, _ := c.Old.(string)
			e.mayBeProgress, e.reorders = isProgressText(now), !c.Path.Under("status") && haveSameItems(was, now)
		}
		e.mayBeProgress = e.mayBeProgress || c.Old == nil || c.New == nil
		if edits = append(edits, e); len(edits) == maxEdits {
			break
		}
	}
	return edits
}

// haveSameItems reports whether two strings hold the same lines or comma-separated items in any order, as "a,b" and "b,a" do.
func haveSameItems(a, b string) bool {
	items := func(text string) []string {
		parts := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune("\n,;[]{}", r) })
		return slices.Sorted(slices.Values(mapSlice(parts, strings.TrimSpace)))
	}
	return len(a) == len(b) && slices.Equal(items(a), items(b))
}

// isProgressText recognises strings that count progress, such as "17", "17/40" and "42%".
func isProgressText(text string) bool {
	return len(text) < 10 && strings.Trim(text, "0123456789./% ") == ""
}

func digestOf(value any) uint64 {
	switch v := value.(type) {
	case nil:
		return 0
	case string:
		return maphash.String(digestSeed, v)
	}
	data, _ := json.Marshal(value) // cannot fail, as the value was decoded from JSON
	return ^maphash.Bytes(digestSeed, data)
}
