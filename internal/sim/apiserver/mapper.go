package apiserver

import (
	"net/http"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// MapperProvider returns a value for controller-runtime's MapperProvider option, for clients that send their requests to plane.
// If plane is a simulated *Server, the RESTMapper answers most look-ups from the server's own tables.
// Discovery requests would take a sixth of a short run's time.
func MapperProvider(plane http.RoundTripper) func(*rest.Config, *http.Client) (meta.RESTMapper, error) {
	return func(config *rest.Config, client *http.Client) (meta.RESTMapper, error) {
		discovering, err := apiutil.NewDynamicRESTMapper(config, client)
		if server, ok := plane.(*Server); ok && err == nil {
			return directMapper{discovering, server}, nil
		}
		return discovering, err
	}
}

type directMapper struct {
	meta.RESTMapper
	server *Server
}

func (m directMapper) RESTMapping(kind schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	if len(versions) == 1 {
		if e := m.server.endpointForKind(kind.WithVersion(versions[0])); e != nil && m.server.endpointForResource(e.resource()) == e {
			mapping := &meta.RESTMapping{GroupVersionKind: e.Kind, Resource: e.resource(), Scope: meta.RESTScopeRoot}
			if e.Namespaced {
				mapping.Scope = meta.RESTScopeNamespace
			}
			return mapping, nil
		}
	}
	return m.RESTMapper.RESTMapping(kind, versions...)
}
