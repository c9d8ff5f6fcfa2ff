package platformfile

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/files/manifest"
	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/sim/platform/writers"
	"github.com/kubesettle/kubesettle/internal/trace"
)

type controllerSpec struct {
	ruleSpec
	Reason      string           `json:"reason"`
	Subresource string           `json:"subresource"`
	Trigger     string           `json:"trigger"`
	Watches     []string         `json:"watches"`
	After       metav1.Duration  `json:"after"`
	Creates     []map[string]any `json:"creates"`
}

type controllerRule struct {
	rule
	reason, subresource string
	trigger             *expression
	watches             []schema.GroupKind
	delay               time.Duration
	creates             []template
}

func (c *compiler) controller(s controllerSpec, node *manifest.Node) (*controllerRule, error) {
	common, err := c.rule(s.ruleSpec, node)
	if err != nil {
		return nil, err
	}
	r := &controllerRule{
		rule: common, subresource: s.Subresource, delay: s.After.Duration,
		reason: cmp.Or(s.Reason, "the stored object is not as "+s.Name+" wants it"),
	}
	switch {
	case len(s.Mutations)+len(s.Creates) == 0:
		return nil, node.Errorf("%s does nothing; give it mutations, or objects that it creates", s.Name)
	case slices.Contains(stockControllers(), s.Name):
		return nil, node.Field("name").Errorf("%q is a stock controller; choose another name, and list that one under \"disables\" to take its place", s.Name)
	case s.Subresource != "" && s.Subresource != "status":
		return nil, node.Field("subresource").Errorf("the only subresource is status, not %.80q", s.Subresource)
	case r.delay < 0:
		return nil, node.Field("after").Errorf("the delay cannot be negative")
	}
	for _, m := range r.mutations {
		for _, kind := range r.kinds {
			if first := m.paths[kind][0].fields[0]; first == "spec" && s.Subresource != "" {
				return nil, m.node.Errorf("a write to the status subresource leaves spec as it is; use a second controller")
			} else if first == "status" && s.Subresource == "" && builtinTypes()[kind] != nil {
				return nil, m.node.Errorf("a controller needs \"subresource: status\" to write the status of a %s", kind.Kind)
			}
		}
	}
	if r.trigger, err = c.condition(s.Trigger, node.Field("trigger")); err != nil {
		return nil, err
	}
	if r.watches, err = parseKinds(s.Watches, node.Field("watches")); err != nil {
		return nil, err
	}
	for _, item := range node.Field("creates").Items() {
		if documents, err := item.Objects(); err != nil {
			return nil, err
		} else if len(documents) != 1 || documents[0].Object.GetName() == "" || item.Field("metadata") == nil {
			return nil, item.Errorf("each item of creates is one object, with a name")
		}
		object, _, err := c.template(item)
		if err != nil {
			return nil, err
		}
		r.creates = append(r.creates, object)
	}
	return r, nil
}

// ruleController runs a controllerRule as a controller.
type ruleController struct {
	*controllerRule
	settings []string
	// triggerErr is the first error from evaluating the rule's "trigger" CEL expression on a watch event. The event handler, Wake, cannot
	// return an error, so the next Sync returns it.
	triggerErr error
}

// newController returns a controller for one run.
func (r *controllerRule) newController(settings []string) controller.Controller {
	c := &ruleController{controllerRule: r, settings: settings}
	if r.delay > 0 {
		return writers.Delayed(c, r.delay)
	}
	return c
}

func (r *controllerRule) keepsState() bool { return r.trigger != nil || r.delay > 0 }

func (c *ruleController) Name() string { return c.name }

func (c *ruleController) Wake(reader controller.Reader, event controller.Event) (keys []controller.Key) {
	key := trace.KeyOf(event.Object())
	if event.New != nil && c.appliesTo(key.Kind, event.New) && c.triggered(reader, key, event) {
		keys = append(keys, key)
	}
	if !slices.Contains(c.watches, key.Kind) {
		return keys
	}
	for _, kind := range c.kinds {
		for _, object := range reader.List(kind, "") {
			if namespace := namespaceOf(kind, object); c.appliesTo(kind, object) && (key.Namespace == "" || namespace == "" || namespace == key.Namespace) {
				keys = append(keys, trace.KeyOf(object))
			}
		}
	}
	return keys
}

func (c *ruleController) triggered(reader controller.Reader, key controller.Key, event controller.Event) bool {
	if c.trigger == nil {
		return true
	}
	vars, err := c.match(ruleInput{kind: key.Kind, object: event.New, old: event.Old, reader: reader, settings: c.settings}, c.trigger)
	c.triggerErr = cmp.Or(c.triggerErr, err)
	return vars != nil || err != nil
}

func (c *ruleController) Sync(writer controller.Client, key controller.Key) (time.Duration, error) {
	if c.triggerErr != nil {
		return 0, c.fileError(c.triggerErr)
	}
	stored := writer.Get(key.Kind, key.Namespace, key.Name)
	if stored == nil {
		return 0, nil
	}
	s := ruleInput{kind: key.Kind, object: stored, reader: writer, settings: c.settings}
	vars, err := c.match(s, c.when)
	if err != nil {
		return 0, c.fileError(err)
	} else if vars == nil {
		return 0, nil
	}
	if err := c.create(writer, s, vars); err != nil {
		return 0, err
	}
	changed, err := c.mutatedCopy(s, vars)
	switch {
	case err != nil:
		return 0, c.fileError(err)
	case changed == nil || equality.Semantic.DeepEqual(stored, changed):
		return 0, nil
	}
	_, err = writer.UpdateSubresource(changed, c.subresource, c.reason)
	return 0, c.asFileErrorIfPermanent(client.IgnoreNotFound(err))
}

// asFileErrorIfPermanent reports a write that can never succeed as a mistake in the platform file, which ends the
// run. Other errors are retried.
func (c *ruleController) asFileErrorIfPermanent(err error) error {
	if apierrors.IsBadRequest(err) || meta.IsNoMatchError(err) {
		return c.fileError(c.node.Errorf("%w", err))
	}
	return err
}

// create creates each object that the rule lists for creation, unless it already exists. An object with
// no namespace goes into the namespace of the object that the rule matched.
func (c *ruleController) create(writer controller.Client, s ruleInput, vars activation) error {
	namespace := namespaceOf(s.kind, s.object)
	if s.object.GetDeletionTimestamp() != nil || namespace != "" && !writers.AcceptsObjects(writer, namespace) {
		return nil
	}
	for _, render := range c.creates {
		content, err := render(vars)
		if err != nil {
			return c.fileError(err)
		}
		object := &unstructured.Unstructured{Object: content.(map[string]any)}
		kind := object.GroupVersionKind().GroupKind()
		if writer.Get(kind, "", object.GetName()) != nil {
			continue // The object already exists, and is cluster-scoped.
		}
		object.SetNamespace(cmp.Or(object.GetNamespace(), namespace))
		if writer.Get(kind, object.GetNamespace(), object.GetName()) != nil {
			continue
		}
		if err := writers.Create(writer, object, c.reason); err != nil {
			return c.asFileErrorIfPermanent(err)
		}
	}
	return nil
}
