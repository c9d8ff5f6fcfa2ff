package apiserver

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/utils/ptr"

	"github.com/kubesettle/kubesettle/internal/trace"
)

func (s *Server) route(r *http.Request, holder Holder) (response, error) {
	sender, err := s.authorize(r)
	if err != nil {
		return response{}, err
	}
	parts := strings.Split(strings.Trim(r.URL.Path, "/"), "/")
	switch root := parts[0]; {
	case root == "api" && len(parts) > 2:
		return s.serveResource(r, holder, sender, schema.GroupVersion{Version: parts[1]}, parts[2:])
	case root == "apis" && len(parts) > 3 && parts[1] != "":
		return s.serveResource(r, holder, sender, schema.GroupVersion{Group: parts[1], Version: parts[2]}, parts[3:])
	case r.Method != "" && r.Method != http.MethodGet && r.Method != http.MethodHead:
		return response{}, noSuchMethod()
	case root == "api", root == "apis":
		return s.discover(parts)
	case root == "openapi" && len(parts) > 1:
		return s.serveOpenAPI(r, parts[1], parts[2:])
	case root == "version":
		return sendJSON(s.version)
	case root == "healthz", root == "readyz", root == "livez":
		return sendText("ok")
	}
	return response{}, noSuchPath()
}

// httpCall is a request on a resource that came over HTTP, with its query parameters and the response format that it asked for.
type httpCall struct {
	*request
	http   *http.Request
	params url.Values
	format responseFormat
	// holder, if set, is a callback that receives the watch which this request opens. kubesettle uses it to choose when the client sees
	// each watch event.
	holder Holder
}

// serveResource serves a request for a resource. parts is the URL path after the group
// and version: [watch/][namespaces/NAMESPACE/]RESOURCE[/NAME[/SUBRESOURCE]].
func (s *Server) serveResource(r *http.Request, holder Holder, sender Sender, groupVersion schema.GroupVersion, parts []string) (response, error) {
	c := &httpCall{request: &request{server: s, ctx: r.Context(), sender: sender}, http: r, params: r.URL.Query(), holder: holder}
	if parts = c.parseNamespaceAndResource(groupVersion, parts); c.endpoint == nil {
		s.noteUnserved(r.Context(), groupVersion.WithResource(parts[0]))
		return response{}, noSuchPath()
	}
	if err := c.parseNameAndSubresource(parts[1:]); err != nil {
		return response{}, err
	}
	var err error
	hasProtobuf := c.endpointInURL().schema == nil || c.subresource == "scale"
	if c.format, err = negotiate(r.Header.Get("Accept"), hasProtobuf); err != nil && !subresources[c.subresource].streams {
		return response{}, err
	}
	c.format.includeObject = metav1.IncludeObjectPolicy(c.params.Get("includeObject"))
	c.format.removedVersion = c.removedVersion
	c.warnIfDeprecated()
	answer, err := c.serve()
	if err != nil {
		answer = c.format.errorResponse(err)
	}
	answer.warnings = c.warnings
	return answer, nil
}

// parseNamespaceAndResource sets c.namespace and c.endpoint from a URL path. It returns
// the rest of the path, which starts with the resource, such as "pods".
func (c *httpCall) parseNamespaceAndResource(groupVersion schema.GroupVersion, parts []string) []string {
	if parts[0] == "watch" && len(parts) > 1 {
		parts = parts[1:]
		c.params.Set("watch", "true")
	}
	ofNamespace := groupVersion.Group == "" && len(parts) == 3 && (parts[2] == "status" || parts[2] == "finalize")
	if len(parts) > 2 && parts[0] == "namespaces" && !ofNamespace {
		c.namespace, parts = parts[1], parts[2:]
	}
	c.setEndpoint(c.server.endpointForResource(groupVersion.WithResource(parts[0])))
	return parts
}

func (c *httpCall) parseNameAndSubresource(parts []string) error {
	if len(parts) > 0 {
		c.name = parts[0]
	}
	if len(parts) > 1 {
		c.subresource = parts[1]
	}
	switch e := c.endpoint; {
	case e.crd != nil && e.Namespaced == (c.namespace != "") && c.subresource != "" && !e.hasSubresource(c.subresource):
		c.recordMissingSubresource()
		return c.notFound()
	case slices.Contains(parts, "") && c.subresource != "proxy",
		len(parts) > 2 && c.subresource != "proxy",
		c.subresource != "" && !e.hasSubresource(c.subresource),
		c.namespace != "" && !e.Namespaced,
		c.namespace == "" && e.Namespaced && c.name != "":
		return noSuchPath()
	}
	return nil
}

// recordMissingSubresource adds to the trace a write to a subresource that the CRD does not
// enable, such as status. The client gets NotFound, although the object may well exist.
func (c *httpCall) recordMissingSubresource() {
	if verb := c.verb(); c.server.options.Record != nil && (verb == "update" || verb == "patch") {
		c.server.options.Record(&trace.Write{
			Origin: trace.OriginFrom(c.ctx), Time: time.Now(), Verb: trace.Verb(verb), Key: c.key(),
			Resource: c.endpoint.resource(), Subresource: c.subresource, Refusal: statusOf(c.notFound()),
		})
	}
}

func (c *httpCall) warnIfDeprecated() {
	switch e := c.endpoint; {
	case e.crd != nil && e.schema.Version.Deprecated:
		c.warn(ptr.Deref(e.schema.Version.DeprecationWarning, e.deprecationWarning()))
	case c.removedVersion != nil:
		c.warnOfRemovedVersion()
	case e.Kind.Group == "" && e.Kind.Kind == "Endpoints" && c.server.release.minor >= 33:
		c.warn("v1 Endpoints is deprecated in v1.33+; use discovery.k8s.io/v1 EndpointSlice")
	}
}

// deprecationWarning returns the default warning for a deprecated CRD version. It recommends
// the newest later version that is served and not deprecated, if there is one.
func (e *endpoint) deprecationWarning() string {
	best := e
	for _, other := range e.versions {
		if v := other.schema.Version; v.Served && !v.Deprecated && version.CompareKubeAwareVersionStrings(v.Name, best.Kind.Version) > 0 {
			best = other
		}
	}
	warning := fmt.Sprintf("%s %s is deprecated", e.Kind.GroupVersion(), e.Kind.Kind)
	if best != e {
		warning += fmt.Sprintf("; use %s %s", best.Kind.GroupVersion(), e.Kind.Kind)
	}
	return warning
}

// verb returns the request's Kubernetes verb, such as "list" or "deletecollection". It returns "" if the method does not fit the URL.
func (c *httpCall) verb() string {
	named := c.name != ""
	switch method := cmp.Or(c.http.Method, http.MethodGet); {
	case method == http.MethodGet && c.subresource == "" && isTrue(c.params, "watch"):
		return "watch"
	case method == http.MethodGet && named:
		return "get"
	case method == http.MethodGet:
		return "list"
	case c.endpoint.Namespaced && c.namespace == "":
		return ""
	case method == http.MethodPost && named == (c.subresource != ""):
		return "create"
	case method == http.MethodPut && named:
		return "update"
	case method == http.MethodPatch && named:
		return "patch"
	case method == http.MethodDelete && named:
		return "delete"
	case method == http.MethodDelete:
		return "deletecollection"
	}
	return ""
}

func isTrue(params url.Values, name string) bool {
	value := params.Get(name)
	return params.Has(name) && value != "0" && !strings.EqualFold(value, "false")
}

func (c *httpCall) serve() (response, error) {
	verb, allowed := c.verb(), c.endpoint.Verbs
	if c.subresource != "" {
		allowed = subresources[c.subresource].verbs
	}
	if !slices.Contains(allowed, verb) {
		return response{}, noSuchMethod()
	}
	if err := c.format.checkShape(verb); err != nil {
		return response{}, err
	}
	if err := c.parseWriteOptions(verb); err != nil {
		return response{}, err
	}
	switch {
	case !subresources[c.subresource].kind.Empty() || c.subresource == "log":
		return c.serveSubresource(verb)
	case c.endpoint.hasTrait(createOnly):
		return c.serveUnstored()
	}
	return c.serveVerb(verb)
}
