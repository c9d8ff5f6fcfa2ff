package learn

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/live/auditlog"
	"github.com/kubesettle/kubesettle/internal/sim/platform/writers"
	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace/redact"
)

// These limit how many of an audit log's records are kept in memory. A log may be far larger than memory, and is mostly repetition.
const (
	writesPerGroup  = 4
	groupsPerBucket = 50
	maxKeptBytes    = 128 << 20
	// These limit how many of the kept records are parsed and examined. They are much lower, because a parsed object takes many times the
	// memory of its JSON.
	maxComparedWrites = 1000
	maxComparedBytes  = 10 << 20
)

// LogOptions narrow what is learned from audit logs.
type LogOptions struct {
	// Namespace, if set, leaves out the objects in other namespaces.
	Namespace string
	// Operator, if set, identifies an operator by its user, ServiceAccount, program or field manager. The Log then also learns
	// how other controllers change that operator's objects.
	Operator string
}

// Log learns a platform from the records of audit logs. The records may be added in any order.
type Log struct {
	*learner
	options  LogOptions
	clusters sets.Set[string]
	writes   map[writeBucket]map[string][]*auditlog.Record
	// calledOnUpdate records which webhooks the audit log shows being called for updates of which resources.
	calledOnUpdate sets.Set[webhookCall]
	histories      recordsByObject
	keptBytes      int
}

// writeBucket is the key by which similar writes are grouped. Each bucket keeps the writes of at most groupsPerBucket objects. Writes
// that a webhook mutated have their own bucket, so that the many unmutated writes cannot crowd them out.
type writeBucket struct {
	resource        schema.GroupVersionResource
	namespace, verb string
	mutated         bool
}

type webhookCall struct {
	webhook  string
	resource schema.GroupResource
}

// NewLog returns a Log that has seen nothing.
func NewLog(options LogOptions) *Log {
	return &Log{
		learner: newLearner(new(redact.Secrets)), options: options, clusters: sets.New[string](),
		writes: map[writeBucket]map[string][]*auditlog.Record{}, calledOnUpdate: sets.New[webhookCall](), histories: recordsByObject{},
	}
}

func parse(body []byte) (content map[string]any) {
	_ = json.Unmarshal(body, &content) // content stays nil unless the body is a JSON object
	return content
}

// Add takes in one audit record. It returns an error if the record is from a different cluster than earlier records.
func (l *Log) Add(r *auditlog.Record) error {
	if r.Cluster != "" {
		if l.clusters.Insert(r.Cluster).Len() > 1 {
			return fmt.Errorf("the logs are of several clusters, %s; give those of one", oneLine(strings.Join(sets.List(l.clusters), " and ")))
		}
	}
	if r.Resource.GroupResource() == (schema.GroupResource{Resource: "secrets"}) {
		for _, secret := range auditlog.Secrets(r.Request, r.Response, r.Webhooks) {
			l.secrets.Learn(secret)
		}
	}
	isWanted := writers.IsUserNamespace(r.Namespace) && (l.options.Namespace == "" || r.Namespace == "" || r.Namespace == l.options.Namespace)
	if !isWanted || strings.HasPrefix(r.Verb, "delete") || isIgnoredResource(r.Resource.GroupResource()) {
		return nil
	}
	if l.options.Operator != "" {
		l.addVersion(r)
	}
	if r.Subresource != "" {
		if names := mutators(r); len(names) > 0 {
			l.noteGap(r.Resource.Resource+"/"+r.Subresource, "%s changes it, and platform files have no webhooks for subresources", strings.Join(names, " and "))
		}
		return nil
	}
	for _, webhook := range r.Webhooks {
		if r.Verb != "create" && r.Code != statusCreated {
			l.calledOnUpdate.Insert(webhookCall{webhook.Name, r.Resource.GroupResource()})
		}
	}
	switch names := mutators(r); {
	case r.Refusal != nil:
		if by := refusedBy(r.Refusal.Message); by != "" {
			l.noteGap(r.Resource.Resource, "%s refuses some, by a rule that its answer does not give", by)
		}
	case r.Request != nil && (r.Verb != "patch" || len(names) > 0 || r.Code == statusCreated):
		l.keep(r)
	case len(names) > 0:
		l.noteUnknownOutcome(r.Resource.GroupResource().String(), "%s changes them, but the log has no bodies; log them at level RequestResponse, or learn by dry runs", strings.Join(names, " and "))
	}
	return nil
}

const statusCreated = 201

// isIgnoredResource reports whether writes to a resource are useless for learning. Either the resource is never stored, as with
// TokenReviews, or no operator compares it with what it sent, as with Events.
func isIgnoredResource(resource schema.GroupResource) bool {
	return resource.Group == "authentication.k8s.io" || resource.Group == "authorization.k8s.io" ||
		resource.Resource == "events" || resource.Group == "" && slices.Contains([]string{"bindings", "nodes"}, resource.Resource)
}

func mutators(r *auditlog.Record) []string {
	return distinct(slicesx.Filter(r.Webhooks, func(w auditlog.Webhook) bool { return w.Mutated }), func(w auditlog.Webhook) string { return w.Name })
}

func groupNameOf(r *auditlog.Record) string {
	if r.Name != "" {
		return r.Name
	}
	return (&unstructured.Unstructured{Object: parse(r.Request)}).GetGenerateName() + "*"
}

func sizeOf(r *auditlog.Record) int {
	size := 512 + len(r.Request) + len(r.Response)
	for _, webhook := range r.Webhooks {
		size += len(webhook.Patch)
	}
	return size
}

// keep stores a record for later examination. Only the latest few records of each object are stored.
func (l *Log) keep(r *auditlog.Record) {
	place, groupName := writeBucket{r.Resource, r.Namespace, r.Verb, len(mutators(r)) > 0}, groupNameOf(r)
	if l.writes[place] == nil {
		l.writes[place] = map[string][]*auditlog.Record{}
	}
	groups := l.writes[place]
	if groups[groupName] == nil && len(groups) == groupsPerBucket {
		if place.mutated {
			l.noteGap(r.Resource.Resource, "only %d of them in a namespace were looked at", groupsPerBucket)
		}
	} else if l.hasRoom(r) {
		groups[groupName] = l.insertBounded(groups[groupName], r, writesPerGroup)
	}
}

func (l *Log) hasRoom(r *auditlog.Record) bool {
	if l.keptBytes+sizeOf(r) > maxKeptBytes {
		l.noteUnknownOutcome("", "the log has more than %d MiB of different writes, and the rest were left out; choose a namespace with -n", maxKeptBytes>>20)
		return false
	}
	return true
}

// insertBounded inserts a record into a list that is sorted by time. If the list is then longer than limit, it drops the oldest record.
func (l *Log) insertBounded(kept []*auditlog.Record, r *auditlog.Record, limit int) []*auditlog.Record {
	at, isRepeat := slices.BinarySearchFunc(kept, r, byTime)
	if isRepeat {
		return kept
	}
	kept, l.keptBytes = slices.Insert(kept, at, r), l.keptBytes+sizeOf(r)
	if len(kept) > limit {
		l.keptBytes -= sizeOf(kept[0])
		kept = slices.Delete(kept, 0, 1)
	}
	return kept
}

// Platform returns what has been learned from the records so far. source names the logs.
func (l *Log) Platform(source string) (*Platform, error) {
	for _, r := range l.selectWrites() {
		l.addSample(r)
	}
	if l.options.Operator == "" {
		l.noteGap("", "what controllers write after an object is stored was not looked for; --operator does that")
	} else if err := l.addControllers(); err != nil {
		return nil, err
	}
	if len(l.samples) == 0 {
		l.noteUnknownOutcome("", "no create or update outside Kubernetes' own namespaces%s has its body in the log; that takes level Request or RequestResponse", l.scope())
	}
	return l.buildPlatform(source)
}

// selectWrites picks the stored records to examine, up to maxComparedWrites and maxComparedBytes. It goes round the resources and
// namespaces, taking one object's records from each, so that all are covered. In each round, writes that a webhook mutated come first.
func (l *Log) selectWrites() (records []*auditlog.Record) {
	type candidate struct {
		turn   int
		writes []*auditlog.Record
	}
	var candidates []candidate
	for place, groups := range l.writes {
		for n, groupName := range slices.Sorted(maps.Keys(groups)) {
			turn := 2*n + 1
			if place.mutated {
				turn--
			}
			candidates = append(candidates, candidate{turn, groups[groupName]})
		}
	}
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Or(a.turn-b.turn, byTime(a.writes[0], b.writes[0])) })
	size := 0
	for _, c := range candidates {
		if len(records) >= maxComparedWrites || size >= maxComparedBytes {
			l.noteUnknownOutcome("", "only %d of the log's writes were compared; choose a namespace with -n", len(records))
			break
		}
		for _, r := range c.writes {
			records, size = append(records, r), size+sizeOf(r)
		}
	}
	slices.SortFunc(records, byTime)
	return records
}

func byTime(a, b *auditlog.Record) int {
	return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.ID, b.ID))
}

func (l *Log) scope() string {
	if l.options.Namespace == "" {
		return ""
	}
	return " and in " + l.options.Namespace
}

func (l *Log) addSample(r *auditlog.Record) {
	s := &sample{operation: admission.Update, at: r.Time, namespace: r.Namespace, name: r.Name, groupName: groupNameOf(r)}
	if r.Verb == "create" || r.Code == statusCreated {
		s.operation = admission.Create
	}
	sent, stored, err := objectsOf(r, s.operation)
	if err != nil {
		if names := mutators(r); len(names) > 0 {
			l.noteUnknownOutcome(r.Resource.GroupResource().String(), "what %s did to some is unknown: %v", strings.Join(names, " and "), err)
		}
		return
	}
	object := &unstructured.Unstructured{Object: sent}
	object.SetNamespace(r.Namespace)
	s.kind, s.name = object.GroupVersionKind(), object.GetName()
	if s.kind.Kind == "Namespace" && !writers.IsUserNamespace(s.name) || s.kind.Kind == "ConfigMap" && s.name == "kube-root-ca.crt" {
		return
	}
	l.secrets.Learn(object)
	s.authorOf = func(c change) author {
		name := cmp.Or(webhookThatChanged(c, r), stockAuthor(s, c), unknownAuthor)
		return author{name, l.calledOnUpdate.Has(webhookCall{strings.TrimPrefix(name, webhookPrefix), r.Resource.GroupResource()})}
	}
	if l.setSampleObjects(s, sent, stored) {
		l.samples = append(l.samples, s)
	}
}

// objectsOf returns the object of a logged write as the client sent it, and as the cluster stored it.
func objectsOf(r *auditlog.Record, operation admission.Operation) (sent, stored map[string]any, err error) {
	sent, stored = parse(r.Request), parse(r.Response)
	switch {
	case r.Verb == "patch" && operation == admission.Update && stored["kind"] == nil:
		return nil, nil, errors.New("a patch needs its response, at level RequestResponse")
	case r.Verb == "patch" && operation == admission.Update:
		sent, err = beforeWebhooks(r, stored)
	case sent["kind"] == nil:
		err = errors.New("the request's body is no object")
	case stored["kind"] == nil:
		stored, err = afterWebhooks(r, sent, operation)
	case r.Verb == "patch" && isCustom((&unstructured.Unstructured{Object: sent}).GroupVersionKind()):
		// The aim is to see what webhooks changed. The body of a server-side apply lacks the CRD's defaults, which would be mistaken for
		// such changes. So rebuild the sent object from the response, by undoing the webhooks' patches.
		sent, err = beforeWebhooks(r, stored)
	}
	return sent, stored, err
}

// refusedBy returns the webhook or ValidatingAdmissionPolicy that an error message names as refusing a request, or "" if it names none.
func refusedBy(message string) string {
	for _, marker := range []string{`admission webhook "`, "ValidatingAdmissionPolicy '"} {
		if _, rest, found := strings.Cut(message, marker); found {
			name, _, _ := strings.Cut(rest, marker[len(marker)-1:])
			return strings.TrimPrefix(marker[:len(marker)-1], "admission ") + name
		}
	}
	return ""
}
