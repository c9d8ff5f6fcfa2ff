package apiserver

import (
	"fmt"
	"net/http"

	authenticationv1 "k8s.io/api/authentication/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/trace"
)

type subresource struct {
	verbs []string
	// kind is empty if the subresource has the same kind as its parent resource.
	kind schema.GroupVersionKind
	// streams is whether the subresource answers with a stream, as pods/log does, and not with an API object.
	streams bool
}

var (
	readWriteVerbs = []string{"get", "patch", "update"}
	actionVerbs    = []string{"create"}
	connectVerbs   = []string{"create", "get"}

	subresources = map[string]subresource{
		"status":              {verbs: readWriteVerbs},
		"approval":            {verbs: readWriteVerbs},
		"ephemeralcontainers": {verbs: readWriteVerbs},
		"resize":              {verbs: readWriteVerbs},
		"finalize":            {verbs: []string{"update"}},
		"scale":               {verbs: readWriteVerbs, kind: autoscalingv1.SchemeGroupVersion.WithKind("Scale")},
		"binding":             {verbs: actionVerbs, kind: corev1.SchemeGroupVersion.WithKind("Binding")},
		"eviction":            {verbs: actionVerbs, kind: policyv1.SchemeGroupVersion.WithKind("Eviction")},
		"token":               {verbs: actionVerbs, kind: authenticationv1.SchemeGroupVersion.WithKind("TokenRequest")},
		"log":                 {verbs: []string{"get"}, streams: true},
		"exec":                {verbs: connectVerbs, kind: corev1.SchemeGroupVersion.WithKind("PodExecOptions"), streams: true},
		"attach":              {verbs: connectVerbs, kind: corev1.SchemeGroupVersion.WithKind("PodAttachOptions"), streams: true},
		"portforward":         {verbs: connectVerbs, kind: corev1.SchemeGroupVersion.WithKind("PodPortForwardOptions"), streams: true},
		"proxy":               {verbs: []string{"create", "delete", "get", "patch", "update"}, kind: corev1.SchemeGroupVersion.WithKind("ProxyOptions"), streams: true},
	}
)

// subresourceKind returns the kind that a subresource sends and receives, such as Scale for "scale". If name is empty, it returns the kind
// of the main resource.
func subresourceKind(e *endpoint, name string) schema.GroupVersionKind {
	kind := subresources[name].kind
	switch {
	case kind.Empty():
		return e.Kind
	case name == "proxy":
		kind.Kind = e.Kind.Kind + kind.Kind
	}
	return kind
}

// serveSubresource serves subresources such as scale and log. Unlike status, they do not take or return the whole parent object.
func (c *httpCall) serveSubresource(verb string) (response, error) {
	switch c.subresource {
	case "scale":
		scale, err := c.serveScale(verb)
		return c.sendOutcome(outcome{result: scale}, err)
	case "binding":
		return serveAction(c, c.bind)
	case "eviction":
		return serveAction(c, c.evict)
	case "token":
		return c.serveToken()
	case "log":
		return c.serveLog()
	case "exec":
		return c.serveExec()
	}
	return response{}, c.notSimulated(c.endpoint.Plural + "/" + c.subresource)
}

func (r *request) notSimulated(what string) error {
	r.server.reportUnsupported(r.ctx, true, "%s", what)
	return statusError(http.StatusNotImplemented, "NotImplemented", fmt.Sprintf("kubesettle does not simulate %s", what))
}

func (c *httpCall) serveScale(verb string) (*autoscalingv1.Scale, error) {
	switch verb {
	case "patch":
		return c.writeScale(c.patchVerb(), nil, nil)
	case "update":
		sent := scaleEndpoint().newObject()
		strictErrors, err := c.decodeBody(c.http, sent)
		if err != nil {
			return nil, c.recordRefusal(trace.Update, err)
		}
		return c.writeScale(trace.Update, sent, strictErrors)
	}
	entry, err := c.storedEntry()
	if err != nil {
		return nil, err
	}
	object, err := c.server.objectInVersion(c.ctx, c.endpoint, entry)
	if err != nil {
		return nil, err
	}
	return c.endpoint.readScale(object)
}

// decodeUnstored decodes the body of a request whose object is never stored itself, such as a Scale or an Eviction.
func (c *httpCall) decodeUnstored() (client.Object, error) {
	object := newTyped(subresourceKind(c.endpoint, c.subresource))
	strictErrors, err := c.decodeBody(c.http, object)
	if err != nil {
		return nil, err
	}
	return object, c.applyFieldValidation(strictErrors)
}

func serveAction[T client.Object](c *httpCall, act func(T) error) (response, error) {
	object, err := c.decodeUnstored()
	if err == nil {
		err = act(object.(T))
	}
	if err != nil {
		return response{}, err
	}
	return c.format.send(http.StatusCreated, &metav1.Status{TypeMeta: statusTypeMeta(), Status: metav1.StatusSuccess, Code: http.StatusCreated})
}
