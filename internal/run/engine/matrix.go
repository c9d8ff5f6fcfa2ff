package engine

import (
	"errors"
	"maps"
	"net/http"
	"strings"
	"sync"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
	"github.com/kubesettle/kubesettle/reports"
)

// Matrix saves time when one scenario is run on several platforms. The first run must end before any other begins. If the candidates in a
// later run see the same cluster after a step as they did in the first run, the platform makes no difference to them. The later run then
// skips that step's restarts, its wait for Limits.Horizon, and most of its forced reconciles.
type Matrix struct {
	baseEnded bool
	// baseViews holds what the candidates saw in each step of the first run. It is nil unless that run converged.
	baseViews []clusterView
}

// clusterView is what the candidates could see of the cluster once a step had settled. It counts each thing that was visible, such as an
// object or a write, so that runs on two platforms can be compared.
type clusterView map[visibleFact]int

// visibleFact is one thing that a candidate could see, such as a write or an object. Only one field is set, except that the shape field
// always comes with the kind field.
type visibleFact struct {
	// requested is a resource that candidates have sent a request for, whether or not the API server serves it.
	requested string
	// write is a write, by anyone, to a resource that candidates have sent a request for.
	write writeSummary
	// kind is set if the fact is that the API server serves this kind, which the candidates have requested or may have discovered. If shape
	// is set too, the fact is one object of the kind: shape is its JSON, without the values that differ from run to run.
	kind  schema.GroupVersionKind
	shape string
	// answeringPlatform names a simulated platform that supplies its own responses to /version, pods/exec or pods/log.
	answeringPlatform string
}

// writeSummary describes a write without what differs from run to run, such as names and values, so that two runs' writes can be compared.
type writeSummary struct {
	actor                 trace.Actor
	site                  trace.Site
	verb                  trace.Verb
	resource, subresource string
	stages                string
	stored                bool
	refusal               metav1.StatusReason
}

// discovery takes the place of a resource's name for requests that have none, such as GET /apis.
const discovery = "/"

var requestInfos = request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}

// viewRecorder records what the candidates see in one run of a platform matrix. If they see the same as in the matrix's first run, this run
// can skip most of the checks that follow a step, such as the restart of the operator.
type viewRecorder struct {
	// base holds what the candidates saw in each step of the matrix's first run. It is nil in the first run itself.
	base []clusterView
	// views holds, for each step of the scenario, what the candidates had seen when the step settled. A step's entry is nil if a new request
	// or write came after the step had settled, for example in a forced reconcile.
	views []clusterView
	// shortenedSteps counts the steps whose checks were skipped, because the candidates saw the same as in the matrix's first run.
	shortenedSteps int

	mu sync.Mutex
	// requested holds the resources that candidates have sent requests for, such as "deployments". The API group is left out. Confusing two
	// groups is safe: at worst, the run repeats checks that it could have skipped.
	requested sets.Set[string]
	// writes holds the distinct writes of the current step.
	writes sets.Set[writeSummary]
}

// newViewRecorder returns nil unless the run is part of a platform matrix and in virtual time. It also returns nil if the
// matrix's first run did not converge, since there is then nothing to compare with.
func (p *Plan) newViewRecorder() *viewRecorder {
	if p.Matrix == nil || !p.Virtual() || p.Matrix.baseEnded && p.Matrix.baseViews == nil {
		return nil
	}
	return &viewRecorder{base: p.Matrix.baseViews, requested: sets.New[string](), writes: sets.New[writeSummary]()}
}

// keepBase keeps what the candidates saw, for later runs to compare with, if this was the matrix's first run and it converged.
func (m *Matrix) keepBase(v *viewRecorder, outcome *Outcome) {
	if m == nil || m.baseEnded {
		return
	}
	if m.baseEnded = true; v != nil && outcome.Verdict() == reports.Converged {
		m.baseViews = v.views
	}
}

func (v *viewRecorder) observeRequest(r *http.Request) {
	resource := discovery
	if info, err := requestInfos.NewRequestInfo(r); err == nil && info.IsResourceRequest {
		resource = info.Resource
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	// Do not count Events among the resources that a candidate sees, unless it reads them. Events differ from run to run, so comparing them
	// would make every platform look different to the candidate.
	if resource != "events" || r.Method == http.MethodGet {
		v.requested.Insert(resource)
	}
}

func (v *viewRecorder) observeWrite(w *trace.Write) {
	summary := writeSummary{actor: w.Actor, site: w.Site, verb: w.Verb, resource: w.Resource.Resource, subresource: w.Subresource, stored: w.Stored()}
	for _, stage := range w.Stages {
		summary.stages += stage.Name + "\n"
	}
	if w.Refusal != nil {
		summary.refusal = w.Refusal.Reason
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	// Ignore conflicts, which depend on who happened to write first, and Events unless a candidate reads them.
	if summary.refusal != metav1.StatusReasonConflict && (summary.resource != "events" || v.requested.Has("events")) {
		v.writes.Insert(summary)
	}
}

// size counts the distinct requests and writes seen so far, so it rises whenever the run does something new.
func (v *viewRecorder) size() int {
	v.mu.Lock()
	defer v.mu.Unlock()
	return len(v.requested) + len(v.writes)
}

// errSameAsBase is not a failure. It ends the checks that follow a step (forced reconciles, a restart, the horizon) early, because the
// candidates see the same cluster on this platform as in the matrix's first run, which passed those checks.
var errSameAsBase = errors.New("the candidates see nothing of this platform")

// checkSettledStep checks that a settled cluster stays settled. In a platform matrix, it skips most of the checks if the
// candidates have seen just what they saw in the matrix's first run. One round of forced reconciles always runs, since a
// controller whose predicates filter out events may not yet have reconciled the settled cluster.
func (r *run) checkSettledStep() error {
	v := r.viewRecorder
	if v == nil {
		return r.tryToUnsettle(func() bool { return false })
	}
	step, seen, size, settled := len(v.views), r.currentView(), v.size(), r.status.LastChange
	nothingNew := func() bool { return v.size() == size && r.status.LastChange.Equal(settled) }
	// A run may skip this step's checks if its candidates see the same as in the matrix's first run. It must not while a built-in or
	// platform controller waits on a timer, since that controller may yet change what they see.
	_, waits := r.clusterControllers.Due()
	asInBase := step < len(v.base) && v.base[step] != nil && maps.Equal(seen, v.base[step]) && !waits && !r.status.LoopReported
	err := r.tryToUnsettle(func() bool { return asInBase && nothingNew() })
	if errors.Is(err, errSameAsBase) {
		v.shortenedSteps, err = v.shortenedSteps+1, nil
		r.trace.Remark(strings.TrimPrefix(r.step+": ", ": ") + errSameAsBase.Error() + ", so the further forced reconciles, the restart and the horizon were not repeated")
	} else if !nothingNew() {
		seen = nil
	}
	v.views = append(v.views, seen)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.writes.Clear()
	return err
}

func (r *run) currentView() clusterView {
	v, seen, reader := r.viewRecorder, clusterView{}, r.plane.Reader()
	v.mu.Lock()
	defer v.mu.Unlock()
	resources := v.requested.Union(sentToWebhooks(reader))
	sees := func(resource string) bool { return resources.HasAny(resource, "*") }
	for resource := range v.requested {
		seen[visibleFact{requested: resource}]++
	}
	for write := range v.writes {
		if sees(write.resource) {
			seen[visibleFact{write: write}]++
		}
	}
	for _, kind := range reader.Kinds() {
		if sees(kind.Resource) || sees(discovery) {
			seen[visibleFact{kind: kind.Kind}]++
		}
		if sees(kind.Resource) {
			for _, object := range reader.List(kind.Kind.GroupKind(), "") {
				shape, _ := json.Marshal(shapeOf("", fieldpath.Fields(object))) // it was decoded from JSON, so it encodes
				seen[visibleFact{kind: kind.Kind, shape: string(shape)}]++
			}
		}
	}
	for _, parts := range r.plan.Platform {
		if parts.Version != "" || parts.Exec != nil || parts.Log != nil {
			seen[visibleFact{answeringPlatform: parts.Name}]++
		}
	}
	return seen
}

// sentToWebhooks returns the resources that the rules of the cluster's webhook configurations name. The candidates serve
// those webhooks, so they see such objects without requesting them.
func sentToWebhooks(reader controller.Reader) sets.Set[string] {
	kind := func(name string) schema.GroupKind {
		return schema.GroupKind{Group: admissionregistrationv1.GroupName, Kind: name + "WebhookConfiguration"}
	}
	resources := sets.New[string]()
	add := func(rules []admissionregistrationv1.RuleWithOperations) {
		for _, rule := range rules {
			for _, path := range rule.Resources {
				resource, _, _ := strings.Cut(path, "/")
				resources.Insert(resource)
			}
		}
	}
	for _, configuration := range controller.List[*admissionregistrationv1.MutatingWebhookConfiguration](reader, kind("Mutating"), "") {
		for _, webhook := range configuration.Webhooks {
			add(webhook.Rules)
		}
	}
	for _, configuration := range controller.List[*admissionregistrationv1.ValidatingWebhookConfiguration](reader, kind("Validating"), "") {
		for _, webhook := range configuration.Webhooks {
			add(webhook.Rules)
		}
	}
	return resources
}

// shapeOf reduces a JSON value to what two runs can be expected to share: its field names, numbers and booleans, and the
// strings of type, status, reason and phase. It blanks other strings, which hold times, UIDs and generated values. A
// write that changes only such strings is still noticed, because writes are compared too.
func shapeOf(field string, value any) any {
	switch value := value.(type) {
	case map[string]any:
		shape := make(map[string]any, len(value))
		for name, member := range value {
			if name != "managedFields" {
				shape[name] = shapeOf(name, member)
			}
		}
		return shape
	case []any:
		shape := make([]any, len(value))
		for i, item := range value {
			shape[i] = shapeOf(field, item)
		}
		return shape
	case string:
		if field != "type" && field != "status" && field != "reason" && field != "phase" {
			return ""
		}
	}
	return value
}
