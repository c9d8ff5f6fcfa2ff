package apiserver

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"runtime"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/version"
)

// defaultVersion is the Kubernetes release that this server simulates. The
// conformance tests compare it with a real server of that release.
const (
	defaultVersion = "v1.34.3"
	defaultMinor   = 34
)

func versionInfo(text string) (version.Info, error) {
	text = cmp.Or(text, defaultVersion)
	parsed, err := utilversion.ParseGeneric(text)
	if err != nil {
		return version.Info{}, fmt.Errorf("the server version must look like %s: %w", defaultVersion, err)
	}
	return version.Info{
		Major: strconv.Itoa(int(parsed.Major())), Minor: strconv.Itoa(int(parsed.Minor())), GitVersion: text, GitTreeState: "clean",
		GoVersion: runtime.Version(), Compiler: runtime.Compiler, Platform: runtime.GOOS + "/" + runtime.GOARCH,
	}, nil
}

// discover serves the discovery documents under /api and /apis. Aggregated
// discovery is not served, since every client falls back to these.
func (s *Server) discover(parts []string) (response, error) {
	switch core := parts[0] == "api"; {
	case core && len(parts) == 1:
		return sendJSON(metav1.APIVersions{TypeMeta: metav1.TypeMeta{Kind: "APIVersions"}, Versions: []string{"v1"}, ServerAddressByClientCIDRs: []metav1.ServerAddressByClientCIDR{}})
	case core:
		return s.discoverResources(schema.GroupVersion{Version: parts[1]})
	case len(parts) == 1:
		return sendJSON(metav1.APIGroupList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIGroupList"}, Groups: s.groups()})
	case len(parts) == 3 && parts[1] != "":
		return s.discoverResources(schema.GroupVersion{Group: parts[1], Version: parts[2]})
	}
	for _, group := range s.groups() {
		if group.Name == parts[1] {
			group.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "APIGroup"}
			return sendJSON(group)
		}
	}
	return response{}, noSuchPath()
}

// groupVersions lists the served API versions. Within each group, the preferred version comes first.
func (s *Server) groupVersions() []schema.GroupVersion {
	var served []schema.GroupVersion
	for _, e := range s.endpoints() {
		if groupVersion := e.Kind.GroupVersion(); !slices.Contains(served, groupVersion) {
			served = append(served, groupVersion)
		}
	}
	return served
}

func (s *Server) groups() []metav1.APIGroup {
	var groups []metav1.APIGroup
	for _, served := range s.groupVersions() {
		entry := metav1.GroupVersionForDiscovery{GroupVersion: served.String(), Version: served.Version}
		if i := slices.IndexFunc(groups, func(group metav1.APIGroup) bool { return group.Name == served.Group }); i >= 0 {
			groups[i].Versions = append(groups[i].Versions, entry)
		} else if served.Group != "" {
			groups = append(groups, metav1.APIGroup{Name: served.Group, Versions: []metav1.GroupVersionForDiscovery{entry}, PreferredVersion: entry})
		}
	}
	return groups
}

func (s *Server) discoverResources(groupVersion schema.GroupVersion) (response, error) {
	list := metav1.APIResourceList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"}, GroupVersion: groupVersion.String(), APIResources: []metav1.APIResource{}}
	for _, e := range s.endpoints() {
		if e.Kind.GroupVersion() == groupVersion {
			list.APIResources = append(list.APIResources, e.apiResources(s.release.minor)...)
		}
	}
	if groupVersion.Group == "" {
		list.APIVersion = ""
	}
	if len(list.APIResources) == 0 {
		return response{}, noSuchPath()
	}
	return sendJSON(list)
}

func (e *endpoint) apiResources(minor int) []metav1.APIResource {
	resources := []metav1.APIResource{{
		Name: e.Plural, SingularName: e.singular, Namespaced: e.Namespaced, Kind: e.Kind.Kind,
		Verbs: e.Verbs, ShortNames: e.ShortNames, Categories: e.Categories, StorageVersionHash: e.storageVersionHash(),
	}}
	for _, name := range e.Subresources {
		kind := subresourceKind(e, name)
		if removedVersion := e.removedVersion.For(kind); removedVersion != nil {
			kind = removedVersion.Kind
		} else if name == "eviction" && minor < 22 {
			kind.Version = "v1beta1"
		}
		resource := metav1.APIResource{Name: e.Plural + "/" + name, Namespaced: e.Namespaced, Kind: kind.Kind, Verbs: subresources[name].verbs}
		if kind.GroupVersion() != e.Kind.GroupVersion() {
			resource.Group, resource.Version = kind.Group, kind.Version
		}
		resources = append(resources, resource)
	}
	return resources
}

func (e *endpoint) storageVersionHash() string {
	if e.hasTrait(createOnly | readOnly) {
		return ""
	}
	stored := e.storage.Kind
	sum := sha256.Sum256([]byte(stored.Group + "/" + stored.Version + "/" + stored.Kind))
	return base64.StdEncoding.EncodeToString(sum[:8])
}
