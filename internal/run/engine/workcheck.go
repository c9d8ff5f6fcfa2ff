package engine

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/run/candidate"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// If a binary never requests the scenario's custom resources, the report lists the namespaces and selectors that it did request.
// maxScopes limits the length of that list.
const maxScopes = 4

// workCheck looks for a sign that binaries worked on the scenario's custom resources. A binary's reconciles cannot be
// seen, so without this check, a binary that wrote only a Lease or a certificate would be reported as converged.
type workCheck struct {
	resources map[schema.GroupKind]schema.GroupResource

	mu sync.Mutex
	// customResources holds the custom resources that the scenario wrote, with one entry for each write.
	customResources []client.Object
	// mentions holds patterns that match the names and UIDs of the custom resources.
	mentions []*regexp.Regexp
	// worked becomes true once a candidate writes an object that contains a custom resource's name or UID.
	worked bool
}

// newWorkCheck prepares a check that the operator binaries did some work on the scenario's custom resources. If any candidate runs
// in this process and not as a binary, the check always passes.
func (p *Plan) newWorkCheck() *workCheck {
	if slices.ContainsFunc(p.Candidates, func(c candidate.Program) bool { return !c.External }) {
		return new(workCheck)
	}
	// Normally a binary must write something that mentions a custom resource, to show that it did any work. That is not required if the
	// scenario has an assertion, which checks the work itself.
	return &workCheck{resources: p.ownResources(), worked: slices.ContainsFunc(p.Steps, func(s Step) bool { return s.Check != nil })}
}

func (c *workCheck) observe(w *trace.Write) {
	if len(c.resources) == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch _, custom := c.resources[w.Key.Kind]; {
	case w.Actor.Role == trace.Scenario && custom && w.After != nil:
		c.customResources = append(c.customResources, w.After)
		if !c.worked {
			c.mentions = append(c.mentions, regexp.MustCompile(`[^a-z0-9](`+regexp.QuoteMeta(w.Key.Name)+"|"+string(w.After.GetUID())+`)[^a-z0-9]`))
		}
	case w.Actor.Role == trace.Candidate && !c.worked && w.Key.Kind.Kind != "Lease":
		// A write counts as work on a custom resource if its JSON mentions the resource's name or UID, as a status
		// update, an Event or a child's ownerReference does.
		text, _ := json.Marshal(w.Object()) // cannot fail: the object is unstructured, or of an API type
		c.worked = slices.ContainsFunc(c.mentions, func(mention *regexp.Regexp) bool { return mention.Match(text) })
	}
}

// inconclusiveReason returns nil if the binaries did some work on the scenario's custom resources. Otherwise it says what was missing:
// the binaries never asked the API server for those resources, or they wrote no object that mentions one.
func (c *workCheck) inconclusiveReason(asked *candidate.RequestedScopes) (doubt *trace.Doubt) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, object := range c.customResources {
		key := trace.KeyOf(object)
		scopes := asked.Scopes(c.resources[key.Kind])
		switch seen := slices.ContainsFunc(scopes, func(s candidate.Scope) bool { return s.Covers(object) }); {
		case seen && c.worked:
			return nil
		case seen:
			return &trace.Doubt{Grounds: trace.Ignored, Key: key}
		case doubt == nil || doubt.Text == "" && len(scopes) > 0:
			var ways []string
			for _, scope := range scopes[:min(len(scopes), maxScopes)] {
				ways = append(ways, scope.String())
			}
			doubt = &trace.Doubt{Grounds: trace.Unseen, Key: key, Text: strings.Join(ways, ", or ")}
		}
	}
	return doubt
}

// ownResources maps the kind of each of the scenario's CRDs to its resource. It leaves out the CRDs that a platform brings.
func (p *Plan) ownResources() map[schema.GroupKind]schema.GroupResource {
	resources := map[schema.GroupKind]schema.GroupResource{}
	for _, o := range p.Objects {
		if o.IsCRD() && !o.ofPlatform {
			group, _, _ := unstructured.NestedString(o.Object, "spec", "group")
			kind, _, _ := unstructured.NestedString(o.Object, "spec", "names", "kind")
			resources[schema.GroupKind{Group: group, Kind: kind}] = schema.ParseGroupResource(o.GetName())
		}
	}
	return resources
}
