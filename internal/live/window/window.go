// Package window looks for loops in a real cluster's writes during a window of time, which is the period that an
// audit log or a watch covers.
//
// In a real cluster, most repeated writes are normal work. So they count as a loop only if they keep themselves going. For example, an
// object is replaced as soon as it is deleted, two writers undo each other, or the writes come too fast to have an outside cause.
// docs/clusters.md states the rules.
//
// The package keeps a short history of each object (history.go). Each rule examines one such history, and has a file of its own, such as
// fight.go. A proven loop is reported in the same way as a finding of a simulated run (finding.go, result.go).
package window

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesettle/kubesettle/internal/judge"
	"github.com/kubesettle/kubesettle/internal/live/auditlog"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/redact"
)

// Config holds the options of a Judge. The zero value is valid.
type Config struct {
	Allow []judge.Allowance
	// Strict also reports repeated no-op writes, which only send what is already stored.
	Strict bool
	// Found, if set, is called once for each loop, with a one-line summary, as soon as the loop is proven.
	Found func(summary string)
}

// Judge finds loops in the writes that are passed to Observe, which must come in time order. Its memory is bounded. It is not safe for
// concurrent use.
type Judge struct {
	config Config
	now    time.Time

	objects        map[key]*objectHistory
	memory         memoryUsage
	resources      map[schema.GroupResource]*resourceInfo
	writers        map[Writer]*writer
	streaks        map[streakKey]*streak
	reactionScores map[clientPair]int
	recentEdits    recentEdits
	schedules      cronSchedules
	secrets        redact.Secrets

	loops []*loop
	// droppedProofs counts the times that a new loop was detected but not recorded, because loops already had maxLoops entries.
	droppedProofs int
	allowanceUsed []bool // for each entry of config.Allow, whether it has matched a loop
}

// resourceInfo is what the observed writes have shown about one resource.
type resourceInfo struct {
	version, kind string
	writes        int
	// hasStatus is whether a write to the resource's status subresource was seen. stored is whether an update, patch or delete of a
	// named object succeeded, which shows that the server really stores objects of this resource.
	hasStatus, stored bool
}

// writer is an interned Writer: all writes by the same client point to one copy. That saves memory, and gives the client a single
// newObjectWrites counter.
type writer struct {
	Writer
	// newObjectWrites counts each create, each delete, and the writer's first update of each object. While this count keeps rising, the
	// writer is working through many objects rather than looping on one.
	newObjectWrites int
}

// New returns a Judge that has seen nothing.
func New(config Config) *Judge {
	return &Judge{
		config: config, objects: map[key]*objectHistory{}, resources: map[schema.GroupResource]*resourceInfo{}, writers: map[Writer]*writer{},
		streaks: map[streakKey]*streak{}, reactionScores: map[clientPair]int{}, schedules: cronSchedules{}, memory: memoryUsage{limit: defaultMemoryLimit}, allowanceUsed: make([]bool, len(config.Allow)),
	}
}

// Ignores reports whether writes to a resource or subresource are irrelevant to finding loops. That is true of Events, and of requests
// that store no object, such as access reviews and pods/exec.
func Ignores(r schema.GroupResource, subresource string) bool {
	switch subresource {
	case "", "status", "scale", "eviction", "binding", "approval", "finalize", "resize", "ephemeralcontainers":
		return r.Resource == "events" && (r.Group == "" || r.Group == "events.k8s.io") || r.Group == "" && r.Resource == "bindings" ||
			r.Group == "authorization.k8s.io" || r.Group == "authentication.k8s.io"
	}
	return true
}

// Last looks up the object that w writes to, and returns its most recently seen JSON, or nil if none was seen.
func (j *Judge) Last(w *Write) []byte {
	if o := j.objects[w.key()]; o != nil {
		return o.body
	}
	return nil
}

// Observe adds a write to its object's history, and checks that history for loops. The Judge retains w.
func (j *Judge) Observe(w *Write) {
	k := w.key()
	if Ignores(k.resource, w.Subresource) {
		return
	}
	j.now = w.Time
	j.recentEdits.expire(w.Time)
	j.recordResourceAndSecrets(w)
	if k.resource == leases {
		// Creating, deleting and taking over a Lease are all normal, so ignore those. A Lease is checked only for being updated too
		// fast.
		if w.Request, w.Object = nil, nil; w.Refusal != nil || w.Verb == trace.Create || w.Verb == trace.Delete {
			return
		}
	}
	o := j.historyFor(k)
	pw := &pastWrite{at: w.Time, by: j.internWriter(w.Writer), verb: w.Verb, mutated: w.mutated(), bodies: &writeBodies{Write: w, before: o.body}}
	pw.isScale, pw.isStatus = w.Subresource == "scale", w.Subresource == "status"
	j.extendStreak(o, pw)
	if o.isCreatedBy(w) {
		w.Verb, pw.verb = trace.Create, trace.Create
	}
	switch {
	case w.Refusal != nil:
		j.observeRefusal(o, pw)
	case w.Subresource == "binding":
		j.currentLifetime(o).bound = true
	case w.Verb == trace.Create:
		j.observeCreate(o, pw)
	case w.Verb == trace.Delete:
		j.observeDelete(o, pw)
	default:
		j.observeUpdate(o, pw)
	}
	if w.Refusal == nil {
		o.clearRefusals(pw)
	}
	j.updateMemoryUsage(o)
	j.evictIfFull()
}

// recordResourceAndSecrets records what a write shows about its resource, such as that it has a status subresource. If the write is to a
// Secret, it also records the Secret's values, so that reports can hide them.
func (j *Judge) recordResourceAndSecrets(w *Write) {
	name := w.Resource.GroupResource()
	r := j.resources[name]
	if r == nil {
		clearIfFull(j.resources) // cap the map's size, since requests can name any number of made-up resources
		r = new(resourceInfo)
		j.resources[name] = r
	}
	if w.Kind != "" {
		r.kind = w.Kind
	}
	if r.version = w.Resource.Version; w.Refusal == nil {
		r.writes++
		r.hasStatus, r.stored = r.hasStatus || w.Subresource == "status", r.stored || w.Name != "" && w.Verb != trace.Create
	}
	if name != secrets || w.Partial {
		return
	}
	for _, secret := range auditlog.Secrets(w.Request, w.Object, w.Webhooks) {
		j.secrets.Learn(secret)
	}
}

func (j *Judge) resource(name schema.GroupResource) resourceInfo {
	if r := j.resources[name]; r != nil {
		return *r
	}
	return resourceInfo{}
}

func (j *Judge) historyFor(k key) *objectHistory {
	o := j.objects[k]
	if o == nil {
		// Copy the strings. They may be substrings of a whole audit log record, which would then stay in memory.
		k.namespace, k.name = strings.Clone(k.namespace), strings.Clone(k.name)
		o = &objectHistory{key: k}
		j.objects[k] = o
	}
	o.lastSeen = j.now
	return o
}

func (j *Judge) internWriter(w Writer) *writer {
	known := j.writers[w]
	if known == nil {
		clearIfFull(j.writers) // cap the map's size, since new Nodes and user sessions keep adding writers
		known = &writer{Writer: w}
		j.writers[w] = known
	}
	return known
}

// applyRules runs the given loop detectors on an object in order, and records the first result that is a proven loop.
func (j *Judge) applyRules(o *objectHistory, rules ...func() *proof) {
	for _, rule := range rules {
		if p := rule(); p != nil && p.doubt == "" {
			j.record(o, p)
			return
		}
	}
}
