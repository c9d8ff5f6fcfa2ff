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

// Write is as much of a request to change an object as an audit log or a watch shows.
type Write struct {
	Time    time.Time
	Cluster string
	Writer  Writer
	// Verb is Create for an apply that creates, and Delete for an eviction.
	Verb     trace.Verb
	Resource schema.GroupVersionResource
	// Name is empty for a deletecollection, and for a create with generateName and no Object.
	Subresource, Namespace, Name string
	// Kind is empty unless the source says it.
	Kind string

	// Request is the body that was sent, and Object the object as stored. Either may be nil.
	Request, Object []byte
	// Partial marks an Object that has only its metadata.
	Partial bool
	// Watched marks a watch event, which proves that something was stored.
	Watched bool
	// SentVersion is the resourceVersion that an update was based on.
	SentVersion string
	Refusal     *metav1.Status
	Webhooks    []auditlog.Webhook
}

// Writer is who made a write. It is zero if that is unknown.
type Writer struct {
	// Actor has the role Stock for Kubernetes' own controllers, and else Candidate.
	trace.Actor
	// Client is the same for all requests of one program, whichever field manager they name.
	Client string
	// Source tells the replicas of a program apart.
	Source string
	// Presumed marks a writer that is inferred, and not recorded.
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

// key names an object. A name that ends in "*" stands for a group: the objects with generated names that one owner
// has. The empty name stands for the collection.
type key struct {
	collection
	name string
}

func (w *Write) key() key {
	return key{collection{w.Cluster, w.Resource.GroupResource(), w.Namespace}, w.Name}
}

func (k key) isGroup() bool { return strings.HasSuffix(k.name, "*") }

// namePrefixOf returns a name up to its last dash, which is what the generated names of one group share.
func namePrefixOf(name string) string { return name[:strings.LastIndex(name, "-")+1] }

// isNamedAfter reports whether a name is the parent's, or the parent's with a suffix.
func isNamedAfter(name, parent string) bool {
	rest, ok := strings.CutPrefix(name, parent)
	return ok && parent != "" && (rest == "" || rest[0] == '-')
}

// These resources get special treatment in the rules.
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
