package window

import (
	"hash/maphash"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesettle/kubesettle/internal/live/auditlog"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// Write is one create, update, patch or delete in a real cluster, as seen in an audit log or a watch. Fields that the log or the watch
// does not give are left empty.
type Write struct {
	Time    time.Time
	Cluster string
	Writer  Writer
	// Verb is Create for an apply that creates, and Delete for an eviction.
	Verb     trace.Verb
	Resource schema.GroupVersionResource
	// Name is empty for a deletecollection. It is also empty for a create with generateName, if the response was not logged.
	Subresource, Namespace, Name string
	// Kind is empty if the audit log or the watch does not give the object's kind.
	Kind string

	// Request is the body that was sent, and Object the object as stored. Either may be nil.
	Request, Object []byte
	// Partial marks an Object that has only its metadata.
	Partial bool
	// Watched is whether the write was seen as a watch event, and not in an audit log. Such a write is never a no-op, since the API
	// server sends events only for stored changes.
	Watched bool
	// SentVersion is the resourceVersion that an update was based on.
	SentVersion string
	Refusal     *metav1.Status
	Webhooks    []auditlog.Webhook
}

// Writer is who made a write. It is zero if that is unknown.
type Writer struct {
	// Actor has the role Stock for Kubernetes' own controllers, and the role Candidate for any other client.
	trace.Actor
	// Client identifies the program that sent the request. Unlike Actor, it stays the same when one program uses several field
	// managers.
	Client string
	// Source is the client's IP address, which tells the replicas of one program apart.
	Source string
	// Presumed is whether the writer is only a guess. That happens when a watch shows a field being removed, since managedFields do
	// not record who removes a field.
	Presumed bool
	// Tool marks a command-line tool, such as kubectl.
	Tool bool
}

func (w Writer) isStock() bool { return w.Role == trace.Stock }

// mutated reports whether a webhook changed the object.
func (w *Write) mutated() bool {
	for _, webhook := range w.Webhooks {
		if webhook.Mutated {
			return true
		}
	}
	return false
}

// collection is the objects of one resource in one namespace.
type collection struct {
	cluster   string
	resource  schema.GroupResource
	namespace string
}

// key identifies an object, or a set of objects. A name such as "web-*" stands for one owner's objects with generated names. An empty
// name stands for all objects of the resource in the namespace.
type key struct {
	collection
	name string
}

func (w *Write) key() key {
	return key{collection{w.Cluster, w.Resource.GroupResource(), w.Namespace}, w.Name}
}

func (k key) isGroup() bool { return strings.HasSuffix(k.name, "*") }

// namePrefixOf returns a name up to and including its last dash, such as "web-" for "web-x7k2p".
func namePrefixOf(name string) string { return name[:strings.LastIndex(name, "-")+1] }

// isNamedAfter reports whether name equals parent, or is parent followed by a dash and more, as "web-0" is for "web".
func isNamedAfter(name, parent string) bool {
	rest, ok := strings.CutPrefix(name, parent)
	return ok && parent != "" && (rest == "" || rest[0] == '-')
}

// The loop detectors have special cases for these resources.
var (
	pods       = schema.GroupResource{Resource: "pods"}
	configMaps = schema.GroupResource{Resource: "configmaps"}
	namespaces = schema.GroupResource{Resource: "namespaces"}
	secrets    = schema.GroupResource{Resource: "secrets"}
	endpoints  = schema.GroupResource{Resource: "endpoints"}
	jobs       = schema.GroupResource{Group: "batch", Resource: "jobs"}
	leases     = schema.GroupResource{Group: "coordination.k8s.io", Resource: "leases"}
)

var digestSeed = maphash.MakeSeed()
