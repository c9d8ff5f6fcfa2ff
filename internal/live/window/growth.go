package window

import (
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/reports"
)

const (
	// minLeakedObjects is how many similar objects must pile up before a leak is reported. minLeakedInBurst is so many objects that one
	// minute of growth proves the leak; with fewer, the growth must last at least maxFiniteWork.
	minLeakedObjects, minLeakedInBurst = 250, 2400
	// maxPossibleLeaks limits how many suspected leaks are tracked for one resource in one namespace.
	maxPossibleLeaks = 16
)

// isRevision reports whether the resource is ReplicaSets or ControllerRevisions, of which Kubernetes creates one for each version of a
// workload's Pod template.
func isRevision(r schema.GroupResource) bool {
	return r.Group == "apps" && (r.Resource == "replicasets" || r.Resource == "controllerrevisions")
}

// revisionSeries is a series of ReplicaSets or ControllerRevisions that were created for one owner although
// its template did not change.
type revisionSeries struct {
	writeLog
	contentHash uint64
	// collision is the latest create that failed with AlreadyExists, which Kubernetes treats as a collision of template hashes.
	collision *pastWrite
}

func (j *Judge) revisionsFor(o *objectHistory) (*objectHistory, *revisionSeries) {
	group := j.groupHistory(o.collection, namePrefixOf(o.name)+"*")
	if group.revisions == nil {
		group.revisions = new(revisionSeries)
	}
	return group, group.revisions
}

func (j *Judge) observeRevision(o *objectHistory, pw *pastWrite) {
	group, r := j.revisionsFor(o)
	collided := r.collision != nil && !r.collision.at.Before(r.lastTime())
	again := r.contentHash != 0 && o.current.contentHash == r.contentHash || o.current.contentHash == 0 && collided && !pw.followsParentEdit && pw.at.Sub(r.lastTime()) < time.Minute
	if r.contentHash = o.current.contentHash; !again {
		r.writeLog = writeLog{}
	}
	if r.add(pw); r.isCheckDue() {
		j.applyRules(group, func() *proof { return j.detectHashCollisions(group) })
	}
	j.updateMemoryUsage(group)
}

// detectHashCollisions looks for a workload that keeps getting new ReplicaSets or ControllerRevisions for the same Pod template. That
// happens when the stored copy never equals the template, as when a webhook mutates it.
func (j *Judge) detectHashCollisions(group *objectHistory) *proof {
	r := group.revisions
	if r == nil || len(r.writes) < someTurns {
		return nil
	}
	p := &proof{findingType: reports.Growth, turns: r.writes, writes: r.writes, cycle: slicesx.Tail(r.writes, 1)}
	p.evidence = "Kubernetes makes one after another for an owner that has not changed, so stopping an operator does not end it"
	if c := r.collision; c != nil && c.at.After(r.writes[len(r.writes)-2].at) {
		if p.cycle = []*pastWrite{slicesx.Last(r.writes), c}; c.at.Before(r.lastTime()) {
			p.cycle[0] = r.writes[len(r.writes)-2]
		}
	}
	for _, resource := range []string{"deployments", "statefulsets", "daemonsets"} {
		parent := key{collection{group.cluster, schema.GroupResource{Group: "apps", Resource: resource}, group.namespace}, strings.TrimSuffix(group.name, "-*")}
		if p.parent == nil && (resource == "deployments") == (group.resource.Resource == "replicasets") {
			p.parent = j.objects[parent]
		}
	}
	return p
}

// possibleLeak tracks a suspected leak: similar objects that one client keeps creating in a namespace. It is discarded as soon as one
// of the objects is deleted.
type possibleLeak struct {
	writeLog
	client, namePrefix string
	contentHash        uint64
	since              time.Time
}

func (c *createTracker) trackLeak(pw *pastWrite, prefix string, content uint64) {
	if pw.by.isStock() {
		return
	}
	at := slices.IndexFunc(c.possibleLeaks, func(p *possibleLeak) bool { return p.client == pw.by.Client && p.namePrefix == prefix })
	if at < 0 {
		if len(c.possibleLeaks) == maxPossibleLeaks {
			smallest := slices.MinFunc(c.possibleLeaks, func(a, b *possibleLeak) int { return a.count - b.count })
			c.possibleLeaks = slices.DeleteFunc(c.possibleLeaks, func(p *possibleLeak) bool { return p == smallest })
		}
		at, c.possibleLeaks = len(c.possibleLeaks), append(c.possibleLeaks, new(possibleLeak))
	}
	p := c.possibleLeaks[at]
	if p.count == 0 || p.contentHash != content {
		*p = possibleLeak{client: pw.by.Client, namePrefix: prefix, contentHash: content, since: pw.at}
	}
	// Store a copy, because the object's history also holds pw. Both the history and p clear the bodies of their older writes to save
	// memory, so with a shared write, one could clear a body that the other still needs.
	copied := *pw
	p.add(&copied)
}

// dropLeaksFor discards the suspected leaks that a deleted object may be part of, since the deletion shows that something cleans up.
func (c *createTracker) dropLeaksFor(name string, l *lifetime) {
	c.possibleLeaks = slices.DeleteFunc(c.possibleLeaks, func(p *possibleLeak) bool {
		return strings.HasPrefix(name, p.namePrefix) && (l.create == nil || l.create.by.Client == p.client)
	})
}

// detectLeak looks for evidence that similar objects pile up, and are still being created when the log or the watch ends.
func (j *Judge) detectLeak(o *objectHistory, p *possibleLeak) *proof {
	period, lasted := periodOf(p.writes), p.lastTime().Sub(p.since)
	// A POST to an aggregated API is logged as a create even if it stores nothing. So require some sign that the objects exist.
	stores := builtInKind(o.resource) != "" || j.resource(o.resource).stored || slicesx.Last(p.writes).hasObject()
	if p.count < minLeakedObjects || !stores || j.now.Sub(p.lastTime()) > 3*period+burstIdleTimeout || !areNearMedian(gapsOf(p.writes), 2) && period > hotLoopInterval {
		return nil
	}
	proven := p.count >= minLeakedInBurst && lasted >= time.Minute || lasted >= maxFiniteWork && (period < shortLifetime || p.contentHash != 0 && !j.runsToCompletion(o, p)) || lasted >= 25*time.Hour
	return &proof{
		findingType: reports.Growth, name: p.namePrefix + "*", turns: p.writes, writes: p.writes, cycle: slicesx.Tail(p.writes, 1), count: p.count, since: p.since,
		evidence: "they are made at a steady pace, and none is deleted", doubt: doubtIf(!proven, "a schedule or a large rollout looks the same so far"),
	}
}

// runsToCompletion reports whether the objects each do some work and finish, as Jobs and backups do.
func (j *Judge) runsToCompletion(o *objectHistory, p *possibleLeak) bool {
	return o.resource == jobs || slices.ContainsFunc(p.writes, func(pw *pastWrite) bool {
		if pw.bodies == nil {
			return false
		}
		created := j.objects[key{o.collection, pw.bodies.Name}]
		return created != nil && completionOf(created.body) == finished
	})
}

func (pw *pastWrite) hasObject() bool { return pw.bodies != nil && versionOf(pw.bodies.after) != "" }

// detectRepeatedItem looks for evidence that a list keeps gaining an item that it already has.
func detectRepeatedItem(l *writeLog) *proof {
	adding := slicesx.Filter(l.writes, func(pw *pastWrite) bool {
		return slices.ContainsFunc(pw.edits, func(e fieldEdit) bool { return e.addsDuplicate })
	})
	byPath := changesByPath(adding)
	for _, path := range slices.Sorted(maps.Keys(byPath)) {
		changes := slicesx.Filter(changesByPath(l.writes)[path], func(c fieldChange) bool { return !c.by.isStock() })
		needed := someTurns
		if len(changes) > 0 && changes[0].isUnder("status") {
			needed = maxKeptWrites // a status list may be a history of results that has not yet reached its size limit
		}
		if len(changes) >= needed && slicesx.Count(slicesx.Tail(changes, needed), func(c fieldChange) bool { return c.addsDuplicate }) == needed {
			writes := writesOf(changes)
			return &proof{findingType: reports.Growth, paths: []string{path}, turns: writes, writes: writes, cycle: slicesx.Tail(writes, 1), evidence: "each write adds an item that the list already has"}
		}
	}
	return nil
}
