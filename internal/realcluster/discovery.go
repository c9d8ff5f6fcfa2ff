package realcluster

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesettle/kubesettle/internal/cluster"
	"github.com/kubesettle/kubesettle/internal/crd"
	"github.com/kubesettle/kubesettle/internal/trace"
)

var definitionKind = schema.GroupKind{Group: apiextensionsv1.GroupName, Kind: "CustomResourceDefinition"}

// discover answers the reads that are for no known resource, and adds what a
// platform says of itself. Real controllers are told the plain truth.
func (p *Plane) discover(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	setRequestBody(request, nil)
	parts := strings.Split(strings.Trim(request.URL.Path, "/"), "/")
	switch {
	case trace.OriginFrom(request.Context()).Actor.Role == trace.Stock:
	case parts[0] == "version" && p.options.Version != "":
		return p.shadow.RoundTrip(request)
	case parts[0] == "api" && len(parts) == 1 && len(p.options.APIGroups) > 0:
		// Clients want both roots in the same format.
		request.Header.Set("Accept", runtime.ContentTypeJSON)
	case parts[0] == "apis" && len(parts) <= 3 && len(p.options.APIGroups) > 0:
		return p.discoverPlatform(request, parts)
	}
	return p.forward(request)
}

func (p *Plane) discoverPlatform(request *http.Request, parts []string) (*http.Response, error) {
	request.Header.Set("Accept", runtime.ContentTypeJSON) // legacy discovery, which every client falls back to
	response, err := p.forward(request)
	if err != nil {
		return nil, err
	}
	body, err := takeBody(response)
	var list metav1.APIGroupList
	switch {
	case err != nil:
		return nil, err
	case len(parts) > 1 && response.StatusCode == http.StatusNotFound &&
		slices.ContainsFunc(p.options.APIGroups, func(v schema.GroupVersion) bool { return v.Group == parts[1] }):
		return p.shadow.RoundTrip(request)
	case len(parts) == 1 && response.StatusCode == http.StatusOK && json.Unmarshal(body, &list) == nil:
		list.Groups = withGroups(list.Groups, p.options.APIGroups)
		body, _ = json.Marshal(list) // It came from JSON.
		setResponseBody(response, body)
	}
	return response, nil
}

func withGroups(groups []metav1.APIGroup, added []schema.GroupVersion) []metav1.APIGroup {
	for _, version := range added {
		entry := metav1.GroupVersionForDiscovery{GroupVersion: version.String(), Version: version.Version}
		if i := slices.IndexFunc(groups, func(g metav1.APIGroup) bool { return g.Name == version.Group }); i < 0 {
			groups = append(groups, metav1.APIGroup{Name: version.Group, Versions: []metav1.GroupVersionForDiscovery{entry}, PreferredVersion: entry})
		} else if !slices.Contains(groups[i].Versions, entry) {
			groups[i].Versions = append(groups[i].Versions, entry)
		}
	}
	return groups
}

// awaitServed holds the writer of a CRD until its kind can be used, as it can at
// once in the simulator.
func (p *Plane) awaitServed(key trace.Key) error {
	return p.poll("kube-apiserver to serve "+key.Name, func() (bool, error) {
		definition, exists := cluster.Get[*apiextensionsv1.CustomResourceDefinition](p.Reader(), key)
		if !exists || definition.DeletionTimestamp != nil || slices.ContainsFunc(definition.Status.Conditions, refusesNames) {
			return true, nil
		}
		return crd.IsEstablished(definition) && p.isDiscovered(definition), nil
	})
}

func refusesNames(condition apiextensionsv1.CustomResourceDefinitionCondition) bool {
	return condition.Type == apiextensionsv1.NamesAccepted && condition.Status == apiextensionsv1.ConditionFalse
}

// isDiscovered asks in both ways that clients do, since each catches up in its own time.
func (p *Plane) isDiscovered(definition *apiextensionsv1.CustomResourceDefinition) bool {
	lists := func(resources *metav1.APIResourceList) bool {
		return resources != nil && slices.ContainsFunc(resources.APIResources, func(r metav1.APIResource) bool { return r.Name == definition.Spec.Names.Plural })
	}
	_, aggregated, _, err := p.discovery.GroupsAndMaybeResources()
	return err == nil && !slices.ContainsFunc(definition.Spec.Versions, func(version apiextensionsv1.CustomResourceDefinitionVersion) bool {
		name := schema.GroupVersion{Group: definition.Spec.Group, Version: version.Name}
		if !version.Served {
			return false
		}
		legacy, _ := p.discovery.ServerResourcesForGroupVersion(name.String())
		return !lists(legacy) || aggregated != nil && !lists(aggregated[name])
	})
}
