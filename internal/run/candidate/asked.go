package candidate

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Scope says which objects of a kind a request is for: its namespace, name, label selector and field selector. An empty
// field matches every object.
type Scope struct{ Namespace, Name, Labels, Fields string }

// Covers reports whether the object is in the scope. In the field selector, it checks only metadata.name and metadata.namespace.
func (s Scope) Covers(object client.Object) bool {
	byLabel, labelErr := labels.Parse(s.Labels)
	byField, fieldErr := fields.ParseAndTransformSelector(s.Fields, func(field, value string) (string, string, error) {
		if !strings.HasPrefix(field, "metadata.") {
			return "", "", nil
		}
		return field, value, nil
	})
	name, namespace := object.GetName(), object.GetNamespace()
	return labelErr == nil && fieldErr == nil && cmp.Or(s.Namespace, namespace) == namespace && cmp.Or(s.Name, name) == name &&
		byLabel.Matches(labels.Set(object.GetLabels())) && byField.Matches(fields.Set{"metadata.name": name, "metadata.namespace": namespace})
}

// String describes the scope, as in "in namespace shop with the labels shard=a".
func (s Scope) String() string {
	var parts []string
	for _, part := range [][2]string{{"in namespace ", s.Namespace}, {"by the name ", s.Name}, {"with the labels ", s.Labels}, {"with the fields ", s.Fields}} {
		if part[1] != "" {
			parts = append(parts, part[0]+part[1])
		}
	}
	return strings.Join(parts, " ")
}

// RequestedScopes records the namespaces, names and selectors in the requests of a run's binaries. They show whether a binary never saw the
// scenario's custom resources, as when it watches the wrong namespace. The zero value is ready to use.
type RequestedScopes struct {
	mu     sync.Mutex
	scopes map[schema.GroupResource]map[Scope]bool
}

// Note records a request for the resource's objects in the given scope.
func (a *RequestedScopes) Note(resource schema.GroupResource, scope Scope) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.scopes == nil {
		a.scopes = map[schema.GroupResource]map[Scope]bool{}
	}
	if a.scopes[resource] == nil {
		a.scopes[resource] = map[Scope]bool{}
	}
	a.scopes[resource][scope] = true
}

// Scopes returns the distinct scopes of the requests for a resource, sorted.
func (a *RequestedScopes) Scopes(resource schema.GroupResource) []Scope {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.SortedFunc(maps.Keys(a.scopes[resource]), func(x, y Scope) int { return cmp.Compare(x.String(), y.String()) })
}
