package removed

import (
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var ingresses = differences{
	renames: []renamedField{{"spec.backend", "spec.defaultBackend"}},
	toCurrent: eachBackend(func(backend jsonObject) {
		name, port := takeField(backend, "serviceName"), takeField(backend, "servicePort")
		if name != "" {
			setField(backend, "service.name", name)
		}
		if _, named := port.(string); named {
			setField(backend, "service.port.name", port)
		} else if port != int64(0) {
			setField(backend, "service.port.number", port)
		}
	}),
	fromCurrent: eachBackend(func(backend jsonObject) {
		setField(backend, "serviceName", getField(backend, "service.name"))
		setField(backend, "servicePort", getField(backend, "service.port.number"))
		setField(backend, "servicePort", getField(backend, "service.port.name"))
		delete(backend, "service")
	}),
	defaults: forType(func(ingress *networkingv1.Ingress) {
		for _, rule := range ingress.Spec.Rules {
			for i := 0; rule.HTTP != nil && i < len(rule.HTTP.Paths); i++ {
				setIfNil(&rule.HTTP.Paths[i].PathType, networkingv1.PathTypeImplementationSpecific)
			}
		}
	}),
	filterErrors: ignoringErrors(func(err *field.Error) bool { return strings.HasSuffix(err.Field, "].secretName") }),
}

func eachBackend(visit func(jsonObject)) func(jsonObject) error {
	return func(ingress jsonObject) error {
		visitObjects(ingress, "spec.backend", visit)
		visitObjects(ingress, "spec.rules.http.paths.backend", visit)
		return nil
	}
}

// endpointSlices converts EndpointSlices between v1beta1 and v1. In v1beta1, an endpoint keeps its zone and its Node's name in a topology
// map. In v1 they are the fields zone and nodeName.
var endpointSlices = differences{
	toCurrent: func(slice jsonObject) error {
		visitObjects(slice, "endpoints", func(endpoint jsonObject) {
			topology, _ := takeField(endpoint, "topology").(jsonObject)
			setField(endpoint, "zone", topology[corev1.LabelTopologyZone])
			delete(topology, corev1.LabelTopologyZone)
			if topology[corev1.LabelHostname] == endpoint["nodeName"] {
				delete(topology, corev1.LabelHostname)
			}
			if len(topology) > 0 {
				endpoint["deprecatedTopology"] = topology
			}
		})
		return nil
	},
	fromCurrent: func(slice jsonObject) error {
		visitObjects(slice, "endpoints", func(endpoint jsonObject) {
			setField(endpoint, "topology", takeField(endpoint, "deprecatedTopology"))
			if zone := takeField(endpoint, "zone"); zone != nil {
				ensureMap(endpoint, "topology")[corev1.LabelTopologyZone] = zone
			}
			if node := endpoint["nodeName"]; node != nil && ensureMap(endpoint, "topology")[corev1.LabelHostname] == nil {
				ensureMap(endpoint, "topology")[corev1.LabelHostname] = node
			}
		})
		return nil
	},
	restoreFields: func(prepared, sent client.Object) {
		endpoints := prepared.(*discoveryv1.EndpointSlice).Endpoints
		for i, endpoint := range sent.(*discoveryv1.EndpointSlice).Endpoints {
			endpoints[i].DeprecatedTopology = maps.Clone(endpoint.DeprecatedTopology)
		}
	},
}
