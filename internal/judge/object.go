package judge

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
)

const maxOwnerDepth = 8

// object is the history of one kind, namespace and name, across deletions and recreations.
type object struct {
	last     *Entry
	current  client.Object
	gone     bool
	size     int
	siblings *siblingSet
	owner    *object
	// createdAt is the sequence number of the write that created the object, or 0 if the trace lacks that write.
	createdAt int
	// createdBy is the series of repeated creates that this object came from. For a Pod, it may be all the creates of its ReplicaSet's Pods.
	createdBy *series
	// input is whether the scenario itself has written the object, as a starting object or in a step. inKnownLoop is whether the object
	// keeps changing because of a schedule, or of a loop that is already reported or allowed.
	input, inKnownLoop bool
	heartbeats         int

	// The remaining fields are reset when a new step of the scenario begins. updates counts the object's updates by anyone but built-in
	// controllers.
	step    int
	updates int
	fields  fieldHistories
}

// siblingSet is the objects of one kind that one line of code creates for one owner, such as a ReplicaSet's Pods.
type siblingSet struct {
	siblingKey
	namePrefix string // the longest prefix that all the names share
	live       int
	// size holds the highest and lowest number of these objects that have existed at once in this step.
	size extremes
	step int
}

type siblingKey struct {
	kind      schema.GroupKind
	namespace string
	owner     string
	creator   trace.Actor
	site      trace.Site
}

// track records a stored write in the history of its object. It also updates the count of the object's siblings, the objects that the same
// line of code creates for the same owner.
func (j *Judge) track(e *Entry) {
	o := j.objects[e.Key]
	if o == nil {
		o = new(object)
		j.objects[e.Key] = o
	}
	if o.step != j.step.number {
		o.step, o.updates, o.fields = j.step.number, 0, nil
	}
	e.previous, e.object = o.last, o
	o.last, o.current, o.gone = e, e.Object(), e.Removed()
	if !o.input && e.by(trace.Scenario) {
		o.input = true
		j.inputCount++
	}
	size := 0
	if !o.gone {
		size = sizeOf(o.current)
	}
	if !e.by(trace.Scenario) {
		j.step.bytesAdded += size - o.size
	}
	o.size = size

	owner := ownerOf(o.current)
	if owner != nil {
		o.owner = j.byUID[owner.UID]
	}
	j.byUID[o.current.GetUID()] = o
	if e.Created() {
		o.siblings, o.createdAt = j.siblingsOf(e, owner), e.sequence
		// A reconcile request has a name but no kind, so byName guesses which object it means. Keep the first object that was created with
		// the name, since children that share their owner's name are created after the owner.
		if first, ok := j.byName[e.Key.Path()]; !ok || first.Kind.Kind == "Namespace" {
			j.byName[e.Key.Path()] = e.Key
		}
	}
	if e.siblings = o.siblings; e.siblings == nil {
		return
	}
	if siblings := e.siblings; siblings.step != j.step.number {
		siblings.step, siblings.size = j.step.number, extremesAt(float64(siblings.live))
	}
	if e.Created() {
		e.siblings.live++
	} else if e.startsDeletion() {
		e.siblings.live--
	}
}

func ownerOf(object client.Object) *metav1.OwnerReference {
	if controller := metav1.GetControllerOfNoCopy(object); controller != nil {
		return controller
	}
	if owners := object.GetOwnerReferences(); len(owners) > 0 {
		return &owners[0]
	}
	return nil
}

func (j *Judge) siblingsOf(e *Entry, owner *metav1.OwnerReference) *siblingSet {
	key := siblingKey{e.Key.Kind, e.Key.Namespace, e.Subject, e.Actor, e.Site}
	if owner != nil {
		key.owner = owner.Kind + "/" + owner.Name
	}
	siblings := j.siblingSets[key]
	if siblings == nil {
		siblings = &siblingSet{siblingKey: key, namePrefix: e.Key.Name}
		j.siblingSets[key] = siblings
	}
	siblings.addName(e.Key.Name)
	return siblings
}

func (siblings *siblingSet) addName(name string) {
	for !strings.HasPrefix(name, siblings.namePrefix) {
		siblings.namePrefix = siblings.namePrefix[:len(siblings.namePrefix)-1]
	}
}

// pattern returns a key that stands for every object in the set. For the Pods web-x7k2p and web-b4n9q, its name is "web-*".
func (siblings *siblingSet) pattern() trace.Key {
	stem := siblings.namePrefix
	if dash := strings.LastIndex(stem, "-"); dash >= 0 {
		stem = stem[:dash+1]
	}
	return trace.Key{Kind: siblings.kind, Namespace: siblings.namespace, Name: stem + "*"}
}

// selfOrOwner reports whether matches returns true for the object or for any owner above it, such as a Pod's ReplicaSet or Deployment.
func (o *object) selfOrOwner(matches func(*object) bool) bool {
	for depth := 0; o != nil && depth < maxOwnerDepth; o, depth = o.owner, depth+1 {
		if matches(o) {
			return true
		}
	}
	return false
}

// keepsBeingRecreated reports whether the object, or an owner of it, keeps being deleted and created again. Writes to such an object are no
// sign of work that will end, since each new copy gets the same writes.
func (o *object) keepsBeingRecreated() bool {
	return o.selfOrOwner(func(o *object) bool {
		return o.createdBy != nil && o.createdBy.turns >= minTurns && !o.createdBy.trend().isProgress()
	})
}

// isTransient reports whether the object, or an owner of it, is created on a schedule or by a loop that is already reported or allowed.
func (o *object) isTransient() bool {
	return o.selfOrOwner(func(o *object) bool { return o.createdBy != nil && o.createdBy.group != nil })
}

// workloadState says whether an object is a workload, such as a Pod or a Job, and whether it has finished.
type workloadState int

const (
	notWorkload workloadState = iota
	running
	succeeded
	failed
)

// workloadStateOf reads the state of a Pod or a Job from its status. Any other object with a Pod template counts as running.
func workloadStateOf(object client.Object) workloadState {
	fields := fieldpath.Fields(object)
	switch trace.KeyOf(object).Kind {
	case schema.GroupKind{Kind: "Pod"}:
		switch nestedField(fields, "status", "phase") {
		case "Succeeded":
			return succeeded
		case "Failed":
			return failed
		}
		return running
	case schema.GroupKind{Group: "batch", Kind: "Job"}:
		for name, state := range map[string]workloadState{"Complete": succeeded, "Failed": failed} {
			condition := fieldpath.Path{{Field: "status"}, {Field: "conditions"}, {InList: true, Key: "type", Value: name}, {Field: "status"}}
			if fieldpath.Get(fields, condition) == "True" {
				return state
			}
		}
	}
	if nestedField(fields, "spec", "template", "spec", "containers") != nil {
		return running
	}
	return notWorkload
}

// HasFailed reports whether the object is a Pod or a Job that has failed.
func HasFailed(object client.Object) bool { return workloadStateOf(object) == failed }

// HasSucceeded reports whether the object is a Pod or a Job that has run to completion.
func HasSucceeded(object client.Object) bool { return workloadStateOf(object) == succeeded }

func nestedField(value any, fields ...string) any {
	for _, field := range fields {
		parent, _ := value.(map[string]any)
		value = parent[field]
	}
	return value
}
