package apiserver

import (
	"net/http"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/kube-openapi/pkg/handler3"
	"k8s.io/kube-openapi/pkg/spec3"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

const kindExtension = "x-kubernetes-group-version-kind"

// serveOpenAPI serves the parts of OpenAPI v3 that kubectl reads: each kind's schema and its PATCH operation. That operation lists the
// fieldValidation parameter, so kubectl leaves validation to the server. The OpenAPI v2 document is served empty.
func (s *Server) serveOpenAPI(r *http.Request, version string, rest []string) (response, error) {
	switch {
	case version == "v2" && strings.Contains(r.Header.Get("Accept"), "protobuf"):
		return response{code: http.StatusOK, contentType: "application/com.github.proto-openapi.spec.v2.v1.0+protobuf"}, nil
	case version == "v2":
		return sendJSON(&spec.Swagger{SwaggerProps: spec.SwaggerProps{Swagger: "2.0", Info: s.openAPIInfo(), Paths: &spec.Paths{}}})
	case version != "v3":
		return response{}, noSuchPath()
	}
	index := handler3.OpenAPIV3Discovery{Paths: map[string]handler3.OpenAPIV3DiscoveryGroupVersion{}}
	for _, groupVersion := range s.groupVersions() {
		root := apiPathOf(groupVersion)
		if root == path.Join(rest...) {
			return sendJSON(s.openAPIDocument(groupVersion))
		}
		index.Paths[root] = handler3.OpenAPIV3DiscoveryGroupVersion{ServerRelativeURL: "/openapi/v3/" + root}
	}
	if len(rest) > 0 {
		return response{}, noSuchPath()
	}
	return sendJSON(index)
}

func apiPathOf(groupVersion schema.GroupVersion) string {
	if groupVersion.Group == "" {
		return "api/" + groupVersion.Version
	}
	return "apis/" + groupVersion.String()
}

func (s *Server) openAPIInfo() *spec.Info {
	return &spec.Info{InfoProps: spec.InfoProps{Title: "Kubernetes", Version: s.version.GitVersion}}
}

func (s *Server) openAPIDocument(groupVersion schema.GroupVersion) *spec3.OpenAPI {
	paths, known := map[string]*spec3.Path{}, openAPIModels{}
	for _, e := range s.endpoints() {
		if e.Kind.GroupVersion() != groupVersion || !slices.Contains(e.Verbs, "patch") {
			continue
		}
		known.addKind(e)
		scope := ""
		if e.Namespaced {
			scope = "namespaces/{namespace}"
		}
		paths["/"+path.Join(apiPathOf(groupVersion), scope, e.Plural, "{name}")] = &spec3.Path{PathProps: spec3.PathProps{Patch: patchOperation(e)}}
	}
	return &spec3.OpenAPI{Version: "3.0.0", Info: s.openAPIInfo(), Paths: &spec3.Paths{Paths: paths}, Components: &spec3.Components{Schemas: known}}
}

func patchOperation(e *endpoint) *spec3.Operation {
	operation, bodies := &spec3.Operation{}, map[string]*spec3.MediaType{}
	for _, patchType := range e.patchTypes() {
		bodies[patchType] = &spec3.MediaType{}
	}
	operation.RequestBody = &spec3.RequestBody{RequestBodyProps: spec3.RequestBodyProps{Content: bodies}}
	for _, name := range []string{"dryRun", "fieldManager", "fieldValidation"} {
		operation.Parameters = append(operation.Parameters, &spec3.Parameter{ParameterProps: spec3.ParameterProps{Name: name, In: "query", Schema: spec.StringProperty()}})
	}
	operation.AddExtension(kindExtension, kindExtensionValue(e.Kind))
	return operation
}

func kindExtensionValue(kind schema.GroupVersionKind) map[string]any {
	return map[string]any{"group": kind.Group, "version": kind.Version, "kind": kind.Kind}
}
