package platformfile

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/cel/lazy"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/files/manifest"
	"github.com/kubesettle/kubesettle/internal/sim/dynamicadmission"
	"github.com/kubesettle/kubesettle/internal/sim/platform/writers"
)

var namespaceKind = schema.GroupKind{Kind: "Namespace"}

// ruleSpec holds the keys that a webhook and a controller have in common in the file.
type ruleSpec struct {
	Name              string                    `json:"name"`
	Kinds             []string                  `json:"kinds"`
	NamespaceSelector *metav1.LabelSelector     `json:"namespaceSelector"`
	ObjectSelector    *metav1.LabelSelector     `json:"objectSelector"`
	Variables         []registrationv1.Variable `json:"variables"`
	When              string                    `json:"when"`
	Mutations         []mutationSpec            `json:"mutations"`
}

// rule is what a platform file's webhooks and controllers have in common: which objects to select, and how to change them.
type rule struct {
	node                              *manifest.Node
	name                              string
	kinds                             []schema.GroupKind
	namespaceSelector, objectSelector *metav1.LabelSelector
	variables                         []variable
	when                              *expression
	mutations                         []*mutation
}

type variable struct {
	name string
	*expression
}

var identifier = regexp.MustCompile(`^[A-Za-z_]\w*$`)

func (c *compiler) rule(s ruleSpec, node *manifest.Node) (r rule, err error) {
	r = rule{node: node, name: s.Name, namespaceSelector: s.NamespaceSelector, objectSelector: s.ObjectSelector}
	switch {
	case s.Name == "":
		return r, node.Errorf("it needs a name, by which reports can call it")
	case len(s.Kinds) == 0:
		return r, node.Errorf("%s needs kinds, such as [Pod]", s.Name)
	}
	if r.kinds, err = parseKinds(s.Kinds, node.Field("kinds")); err != nil {
		return r, err
	}
	if _, err := metav1.LabelSelectorAsSelector(r.namespaceSelector); err != nil {
		return r, node.Field("namespaceSelector").Errorf("%w", err)
	}
	if _, err := metav1.LabelSelectorAsSelector(r.objectSelector); err != nil {
		return r, node.Field("objectSelector").Errorf("%w", err)
	}
	c.variables = nil
	for i, item := range node.Field("variables").Items() {
		name := s.Variables[i].Name
		if !identifier.MatchString(name) || slices.Contains(c.variables, name) {
			return r, item.Errorf("a variable needs a name of its own, made of letters, digits and _")
		}
		e, err := c.expression(s.Variables[i].Expression, cmp.Or(item.Field("expression"), item), cel.DynType)
		if err != nil {
			return r, err
		}
		r.variables, c.variables = append(r.variables, variable{name, e}), append(c.variables, name)
	}
	if r.when, err = c.condition(s.When, node.Field("when")); err != nil {
		return r, err
	}
	for i, item := range node.Field("mutations").Items() {
		m, err := c.mutation(s.Mutations[i], item, r.kinds)
		if err != nil {
			return r, err
		}
		r.mutations = append(r.mutations, m)
	}
	return r, nil
}

func parseKinds(texts []string, list *manifest.Node) (kinds []schema.GroupKind, err error) {
	for i, item := range list.Items() {
		kind, err := parseKind(texts[i])
		if err != nil {
			return nil, item.Errorf("%w", err)
		}
		if !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	return kinds, nil
}

// appliesTo reports whether the rule applies to an object. Rules skip system namespaces and the kube-root-ca.crt
// ConfigMap, where a change would only start a fight with Kubernetes' own controllers.
func (r *rule) appliesTo(kind schema.GroupKind, object client.Object) bool {
	return slices.Contains(r.kinds, kind) && writers.IsUserNamespace(namespaceOf(kind, object)) && !writers.IsRootCA(object)
}

func namespaceOf(kind schema.GroupKind, object client.Object) string {
	if kind == namespaceKind {
		return object.GetName()
	}
	return object.GetNamespace()
}

// ruleInput is the object that a rule is evaluated for, with all else that its expressions can read.
type ruleInput struct {
	kind        schema.GroupKind
	object, old client.Object
	reader      admission.Reader
	settings    []string
	// request is the CEL variable "request", which describes the admission request. It is nil if the rule is a controller.
	request map[string]any
	// randomSuffix returns random text from the run's seeded source. It is nil if the rule is a controller, or if no run is in progress.
	randomSuffix func() string
}

// random returns the value of the CEL variable "random". A webhook gets a new value for each request. A controller
// always gets the same value for the same object, since otherwise it would never stop writing.
func (s ruleInput) random() ref.Val {
	if s.randomSuffix == nil {
		return sha256Hex(types.String(s.object.GetUID()))
	}
	return sha256Hex(types.String(s.randomSuffix() + s.randomSuffix()))
}

func (s ruleInput) namespace() client.Object {
	switch name := s.object.GetNamespace(); {
	case s.kind == namespaceKind:
		return s.object
	case name == "":
		return nil
	case s.reader == nil:
		return &corev1.Namespace{}
	default:
		return s.reader.Get(namespaceKind, "", name)
	}
}

// match returns the CEL variables for the rule's expressions. It returns nil if the object does not match the rule's
// selectors, or if the condition is false.
func (r *rule) match(s ruleInput, condition *expression) (activation, error) {
	namespace := s.namespace()
	if !dynamicadmission.Selects(r.objectSelector, s.object) || namespace != nil && !dynamicadmission.Selects(r.namespaceSelector, namespace) {
		return nil, nil
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(s.object)
	if err != nil {
		return nil, err
	}
	vars := activation{
		"object": content, "request": s.request, "settings": s.settings, "cluster": cluster{s.reader}, "pod": nil, "item": nil,
		"now": time.Now().UTC().Truncate(time.Second), "random": sync.OnceValue(s.random),
		"oldObject":       func() ref.Val { return celValueOf(s.old) },
		"namespaceObject": func() ref.Val { return celValueOf(namespace) },
	}
	if fields, ok := podPath(s.kind); ok {
		vars["pod"], _, _ = unstructured.NestedFieldNoCopy(content, fields...)
	}
	variables := lazy.NewMapValue(types.MapType)
	vars["variables"] = variables
	forVariables := maps.Clone(vars) // A copy, so that the rule's variables cannot see "item", which mutations add to vars later.
	for _, v := range r.variables {
		variables.Append(v.name, func(*lazy.MapValue) ref.Val {
			value, err := v.evaluate(forVariables)
			if err != nil {
				return types.WrapErr(err)
			}
			return value
		})
	}
	if holds, err := condition.evaluateBool(vars); !holds || err != nil {
		return nil, err
	}
	return vars, nil
}

// mutatedCopy applies the rule's mutations to a copy of an object that matched. It returns nil if nothing changes.
func (r *rule) mutatedCopy(s ruleInput, vars activation) (client.Object, error) {
	before := vars["object"].(map[string]any)
	content := runtime.DeepCopyJSON(before)
	for _, m := range r.mutations {
		if err := m.apply(s.kind, content, vars); err != nil {
			return nil, err
		}
	}
	if reflect.DeepEqual(before, content) {
		return nil, nil
	}
	if _, custom := s.object.(*unstructured.Unstructured); custom {
		return &unstructured.Unstructured{Object: content}, nil
	}
	changed := reflect.New(reflect.TypeOf(s.object).Elem()).Interface().(client.Object)
	if err := decodeStrictly(content, changed); err != nil {
		return nil, r.node.Errorf("its mutations leave no valid %s: %w", s.kind.Kind, err)
	}
	return changed, nil
}

// fileError marks an error as a mistake in the platform file, so that it is not retried.
func (r *rule) fileError(err error) error {
	return fmt.Errorf("%w: %s: %w", writers.ErrUserFunction, r.name, err)
}
