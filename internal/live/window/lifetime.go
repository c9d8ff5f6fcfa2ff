package window

import (
	"bytes"
	"hash/maphash"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kubesettle/kubesettle/internal/live/rawjson"
	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// maxKeptLifetimes is how many of an object's latest create-and-delete cycles are examined for a recreate loop.
const maxKeptLifetimes = 16

// lifetime follows one object from its create to its delete. Either may have happened outside the observed period.
type lifetime struct {
	create, delete *pastWrite
	// goneAt is when the object finally disappeared, after any finalizers. replacedAt is when its replacement was created.
	goneAt, replacedAt time.Time
	// contentHash is a hash of the object as it was created, without its metadata. It is 0 if the audit log has no bodies.
	contentHash uint64
	// namePattern is set if the object has an owner and a generated name. It is "web-*" for a Pod named "web-x7k2p".
	namePattern string
	owned       bool
	completion  completion
	// bound is whether the object is a Pod that was bound to a Node. kubeletConfirmed is whether a second delete request was seen,
	// which the kubelet sends once it has stopped the Pod's containers.
	bound, kubeletConfirmed bool
	// foreignUpdates holds the object's first two updates by a third party: a client that is neither its creator nor a Kubernetes
	// controller.
	foreignUpdates []*pastWrite
}

// isAlive reports whether the object's create has been observed, and no delete since.
func (l *lifetime) isAlive() bool { return l != nil && l.create != nil && l.delete == nil }

// completion is whether a Pod, a Job or the like had finished or failed when it was deleted.
type completion int

const (
	unfinished completion = iota
	finished
	failed
)

// createTracker tracks the creates and deletes of all of a resource's objects in one namespace.
type createTracker struct {
	// unnamed holds the latest creates that used generateName, if the audit log does not show which names the objects got.
	unnamed []*pastWrite
	// lastDeleteCollection is the latest deletecollection request, as sent by DeleteAllOf. Such a request does not name the objects
	// that it deletes.
	lastDeleteCollection *pastWrite
	possibleLeaks        []*possibleLeak
}

// generatedSuffix matches the random suffix that Kubernetes appends to a generateName.
var generatedSuffix = regexp.MustCompile(`-[bcdfghjklmnpqrstvwxz2456789]{5}$`)

func (j *Judge) createTrackerFor(c collection) *createTracker {
	o := j.historyFor(key{collection: c})
	if o.creates == nil {
		o.creates = new(createTracker)
	}
	j.updateMemoryUsage(o)
	return o.creates
}

func (j *Judge) groupHistory(c collection, name string) *objectHistory {
	return j.historyFor(key{c, name})
}

// isCreatedBy reports whether w is a server-side apply that recreates the deleted object. It has to be inferred, because GKE's audit
// log does not record status 201 (Created) for such an apply.
func (o *objectHistory) isCreatedBy(w *Write) bool {
	return w.Verb == trace.Apply && w.Subresource == "" && w.Object != nil && o.current != nil && o.current.delete != nil &&
		rawjson.Text(w.Object, "metadata", "deletionTimestamp") == ""
}

func (j *Judge) observeCreate(o *objectHistory, pw *pastWrite) {
	w, creates := pw.bodies.Write, j.createTrackerFor(o.collection)
	pw.by.newObjectWrites++
	pw.bodies.before, pw.bodies.after = nil, w.Object
	body := w.Object
	if body == nil {
		body = w.Request
	}
	if o.name == "" {
		creates.unnamed = slicesx.AppendBounded(creates.unnamed, pw, maxKeptBodies)
		creates.trackLeak(pw, rawjson.Text(body, "metadata", "generateName"), hashContent(w))
		return
	}
	last := o.current
	if last.isAlive() && creates.lastDeleteCollection != nil && creates.lastDeleteCollection.at.After(last.create.at) {
		deleteAll := *creates.lastDeleteCollection
		last.delete, last.goneAt = &deleteAll, deleteAll.at
		o.addLifetime(last)
	}
	o.body, o.bodyFromRequests, o.owner = body, w.Object == nil, ownerOf(body)
	o.updates, o.statusUpdates, o.noOps = writeLog{}, writeLog{}, writeLog{}
	o.current = &lifetime{create: pw, contentHash: hashContent(w), owned: o.owner.name != ""}
	var previous time.Time
	if last != nil && last.create != nil {
		previous = last.create.at
	}
	if isRevision(o.resource) && pw.by.isStock() {
		_, r := j.revisionsFor(o)
		previous = r.lastTime()
	}
	j.linkToParentEdit(o, pw, previous, true)
	// If the namespace itself was recreated since this name was last used, the create is part of a fresh install and not of a loop.
	if namespace := j.objects[key{collection{o.cluster, namespaces, ""}, o.namespace}]; o.namespace != "" && namespace != nil && namespace.current.isAlive() && !previous.IsZero() {
		pw.followsParentEdit = pw.followsParentEdit || namespace.current.create.at.After(previous)
	}
	if o.resource == jobs && pw.by.isStock() {
		j.schedules.observe(o.key, pw.at)
	}

	prefix := rawjson.Text(body, "metadata", "generateName")
	switch {
	case last != nil && last.delete != nil:
		last.replacedAt = pw.at
		j.applyRules(o, func() *proof { return j.detectRecreate(o) })
	case isRevision(o.resource) && pw.by.isStock():
		j.observeRevision(o, pw)
	case o.current.owned || prefix != "":
		if prefix == "" {
			prefix = namePrefixOf(o.name)
		}
		if creates.trackLeak(pw, prefix, o.current.contentHash); o.current.owned {
			j.recordReplacement(o, prefix, pw.at)
		}
	}
}

// recordReplacement treats a new object as the replacement of the last deleted object with the same name prefix, as when Pod web-x7k2p
// replaces web-9fz4q. It then checks whether objects with that prefix are being deleted and recreated in a loop.
func (j *Judge) recordReplacement(o *objectHistory, prefix string, created time.Time) {
	o.current.namePattern = prefix + "*"
	group := j.objects[key{o.collection, o.current.namePattern}]
	if group == nil {
		return
	}
	for _, l := range slices.Backward(group.lifetimes) {
		if l.replacedAt.IsZero() {
			l.replacedAt = created
			j.applyRules(group, func() *proof { return j.detectRecreate(group) })
			return
		}
	}
}

// currentLifetime returns the record of the object's latest create and delete. It starts a new record if the object has none.
func (j *Judge) currentLifetime(o *objectHistory) *lifetime {
	if o.current != nil {
		return o.current
	}
	o.current = new(lifetime)
	// An audit log without response bodies does not show which name a create with generateName produced. So when a generated name first
	// appears, guess: pair it with the oldest such create of the last few seconds that is not yet paired with a name.
	if creates := j.objects[key{collection: o.collection}]; creates != nil && creates.creates != nil && generatedSuffix.MatchString(o.name) {
		for c := creates.creates; len(c.unnamed) > 0 && o.current.create == nil; c.unnamed = c.unnamed[1:] {
			if pw := c.unnamed[0]; j.now.Sub(pw.at) <= maxReactionTime {
				o.current.create = pw
				j.recordReplacement(o, namePrefixOf(o.name), pw.at)
			}
		}
	}
	return o.current
}

func (j *Judge) observeDelete(o *objectHistory, pw *pastWrite) {
	creates := j.createTrackerFor(o.collection)
	pw.by.newObjectWrites++
	if o.name == "" {
		creates.lastDeleteCollection, creates.possibleLeaks = pw, nil
		return
	}
	l := j.currentLifetime(o)
	creates.dropLeaksFor(o.name, l)
	if l.goneAt = pw.at; l.delete != nil {
		l.kubeletConfirmed = true
		return
	}
	if body := pw.bodies.Object; body != nil && o.body == nil {
		pw.bodies.before = body
	}
	if l.delete = pw; pw.bodies.before != nil && l.completion == unfinished {
		l.completion = completionOf(pw.bodies.before)
	}
	if o.body = pw.bodies.Object; l.create == nil {
		return
	}
	j.linkToParentEdit(o, pw, l.create.at, false)
	if o.addLifetime(l); l.namePattern != "" && len(o.lifetimes) == 1 {
		group := j.groupHistory(o.collection, l.namePattern)
		group.addLifetime(l)
		j.updateMemoryUsage(group)
	}
}

func (o *objectHistory) addLifetime(l *lifetime) {
	if len(o.lifetimes) == 0 || l.length() > maxReactionTime || l.create.at.Sub(slicesx.Last(o.lifetimes).goneAt) > maxReactionTime {
		o.shortLivedSince = l.delete.at
	}
	o.lifetimes = slicesx.AppendBounded(o.lifetimes, l, maxKeptLifetimes+1)
	if old := len(o.lifetimes) - 4; old >= 0 {
		o.lifetimes[old].dropBodies()
	}
}

func (l *lifetime) dropBodies() {
	for _, pw := range []*pastWrite{l.create, l.delete} {
		if pw != nil {
			pw.bodies = nil
		}
	}
	l.foreignUpdates = nil
}

// recordCompletion checks an update for two signs: that a deleted object is still held by a finalizer, and that a Job has finished.
func (j *Judge) recordCompletion(o *objectHistory, pw *pastWrite) {
	if o.current != nil && o.current.delete != nil {
		o.current.goneAt = pw.at // an update after the delete request shows that a finalizer still holds the object
	}
	// The Job controller patches a Pod to remove its finalizer once the Pod has finished. So take that patch as a sign that the Job
	// has finished, which works even if the audit log has no bodies.
	if o.resource == pods && pw.by.Name == "job-controller" && pw.verb == trace.Patch && o.current.isAlive() {
		job := j.objects[key{collection{o.cluster, jobs, o.namespace}, strings.TrimSuffix(namePrefixOf(o.name), "-")}]
		if job != nil && job.current.isAlive() && job.current.create.at.Before(o.current.create.at) {
			job.current.completion = finished
		}
	}
}

func (o *objectHistory) recordForeignUpdate(pw *pastWrite) {
	if l := o.current; l.isAlive() && !pw.by.isStock() && pw.by.Client != l.create.by.Client && len(l.foreignUpdates) < 2 {
		l.foreignUpdates = append(l.foreignUpdates, pw)
	}
}

func completionOf(body []byte) completion {
	status := rawjson.Get(body, "status")
	switch phase := rawjson.Text(status, "phase"); {
	case phase == "Failed":
		return failed
	case phase == "Succeeded", phase == "Completed", rawjson.Get(status, "completionTime") != nil:
		return finished
	case rawjson.Get(status, "failed") != nil && rawjson.Get(status, "active") == nil && rawjson.Get(status, "conditions") != nil:
		return failed
	}
	return unfinished
}

// hashContent hashes what an object is created with, without its metadata and the values derived from its name. It
// returns 0 if the log has no bodies.
func hashContent(w *Write) uint64 {
	body := w.Request
	if body == nil {
		body = w.Object
	}
	if body == nil || w.Partial {
		return 0
	}
	var h maphash.Hash
	h.SetSeed(digestSeed)
	perObjectValues := []string{strings.TrimPrefix(w.Name, namePrefixOf(w.Name)), rawjson.Text(body, "metadata", "uid")}
	if _, token, ok := bytes.Cut(body, []byte(`"kube-api-access-`)); ok {
		perObjectValues = append(perObjectValues, string(token[:min(len(token), 5)]))
	}
	if w.Resource.Resource == "replicasets" {
		// Hash the fields of a ReplicaSet's spec one by one, so that the loop below can skip spec.replicas, which varies during a rollout.
		body = rawjson.Get(body, "spec")
	}
	for name, value := range rawjson.Members(body) {
		if slices.Contains([]string{"metadata", "status", "replicas", "revision"}, string(name)) {
			continue
		}
		for _, text := range perObjectValues {
			if len(text) >= 5 {
				value = bytes.ReplaceAll(value, []byte(text), nil)
			}
		}
		_, _ = h.Write(value) // it never fails
	}
	return h.Sum64()
}
