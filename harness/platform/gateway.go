package platform

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/sim/platform/behavior"
	"github.com/kubesettle/kubesettle/internal/sim/platform/writers"
	"github.com/kubesettle/kubesettle/internal/trace"
)

const (
	gatewayGroup = "gateway.networking.k8s.io"
	// otherGateway is the name of the GatewayClass, Gateway and routes that SecondGateway creates.
	otherGateway           = "other-gateway"
	otherGatewayController = "gateway.example.org/controller"
)

// SecondGateway simulates a second implementation of the Gateway API, with its own Gateway, running beside the operator.
//
// When a namespace gets its first route of a kind, such as HTTPRoute, SecondGateway adds two routes of that kind. Both attach to its own
// Gateway, and one also attaches to the Gateways of the namespace's first route. In each route's status.parents it writes only its own
// entry, as the API requires.
func SecondGateway() Behavior {
	return newBehavior(behavior.Parts{Name: "second-gateway", Controllers: []controller.Controller{
		writers.New("second gateway's user", writers.Existing(addOtherRoutes), createdRouteKeys),
		writers.New("second gateway controller", writers.Existing(acceptRoute), routeKeys),
	}})
}

func routeKeys(_ controller.Reader, event controller.Event) []controller.Key {
	if key := trace.KeyOf(event.Object()); key.Kind.Group == gatewayGroup && strings.HasSuffix(key.Kind.Kind, "Route") {
		return []controller.Key{key}
	}
	return nil
}

func createdRouteKeys(reader controller.Reader, event controller.Event) []controller.Key {
	if event.Old != nil || strings.HasPrefix(event.New.GetName(), otherGateway) {
		return nil
	}
	return routeKeys(reader, event)
}

func addOtherRoutes(writer controller.Client, route *unstructured.Unstructured) error {
	kind, namespace := route.GroupVersionKind(), route.GetNamespace()
	if writer.Get(kind.GroupKind(), namespace, otherGateway) != nil || !writers.AcceptsObjects(writer, namespace) {
		return nil
	}
	create := func(kind schema.GroupVersionKind, name string, spec map[string]any) error {
		object := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
		object.SetGroupVersionKind(kind)
		object.SetNamespace(namespace)
		object.SetName(name)
		// If the cluster refuses the object, go on without it. That is not the operator's fault.
		if err := writers.Create(writer, object, "another team uses another gateway"); !apierrors.IsInvalid(err) && !apierrors.IsForbidden(err) {
			return err
		}
		return nil
	}
	specs := map[string]map[string]any{
		"GatewayClass": {"controllerName": otherGatewayController},
		"Gateway":      {"gatewayClassName": otherGateway, "listeners": []any{map[string]any{"name": "http", "port": int64(80), "protocol": "HTTP"}}},
	}
	for _, served := range writer.Kinds() {
		if spec := specs[served.Kind.Kind]; spec != nil && served.Kind.Group == gatewayGroup && len(writer.List(served.Kind.GroupKind(), "")) > 0 {
			if err := create(served.Kind, otherGateway, spec); err != nil {
				return err
			}
		}
	}
	own := []any{map[string]any{"name": otherGateway}}
	parents, _, _ := unstructured.NestedSlice(route.Object, "spec", "parentRefs")
	rules, _, _ := unstructured.NestedFieldCopy(route.Object, "spec", "rules")
	spec := func(parents []any) map[string]any {
		spec := map[string]any{"parentRefs": parents, "rules": rules, "hostnames": []any{"other.example.org"}}
		if rules == nil {
			delete(spec, "rules")
		}
		return spec
	}
	if err := create(kind, otherGateway, spec(own)); err != nil || len(parents) == 0 {
		return err
	}
	return create(kind, otherGateway+"-shared", spec(append(own, parents...)))
}

func acceptRoute(writer controller.Client, route *unstructured.Unstructured) error {
	has := func(field, value string) func(any) bool {
		return func(item any) bool {
			fields, _ := item.(map[string]any)
			return fields[field] == value
		}
	}
	references, _, _ := unstructured.NestedSlice(route.Object, "spec", "parentRefs")
	parents, _, _ := unstructured.NestedSlice(route.Object, "status", "parents")
	attached := slices.IndexFunc(references, has("name", otherGateway))
	if attached < 0 {
		return nil
	}
	entry := map[string]any{"parentRef": references[attached], "controllerName": otherGatewayController, "conditions": []any{map[string]any{
		"type": "Accepted", "status": "True", "reason": "Accepted", "message": "The route is accepted",
		"observedGeneration": route.GetGeneration(), "lastTransitionTime": route.GetCreationTimestamp().UTC().Format(time.RFC3339),
	}}}
	switch own := slices.IndexFunc(parents, has("controllerName", otherGatewayController)); {
	case own < 0:
		parents = append(parents, entry)
	case equality.Semantic.DeepEqual(parents[own], any(entry)):
		return nil
	default:
		parents[own] = entry
	}
	return writers.UpdateStatus(writer, route, "status.parents lacks the entry for its own Gateway", func(route *unstructured.Unstructured) {
		route.Object["status"] = map[string]any{"parents": parents}
	})
}
