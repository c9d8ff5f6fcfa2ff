package envtest

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
)

// redirectMarker tags a webhook that kubesettle has altered so that the real kube-apiserver never dials it: the webhook's Service does not
// exist, and its URL may name a real host. kube-apiserver calls kubesettle instead, and kubesettle calls the operator's handler.
//
// An admission webhook gets a match condition that is never true. A conversion webhook gets kubesettle's URL, with the original address
// encoded in it. Clients never see either change.
const redirectMarker = "kubesettle.io/in-process"

// defaultServicePort is the default port of a webhook's Service. kube-apiserver never dials a scenario's webhooks, so kubesettle has to
// apply this default itself.
const defaultServicePort = 443

var (
	mutatingKind   = schema.GroupKind{Group: registrationv1.GroupName, Kind: "MutatingWebhookConfiguration"}
	validatingKind = schema.GroupKind{Group: registrationv1.GroupName, Kind: "ValidatingWebhookConfiguration"}

	conversionConfigPath = []string{"spec", "conversion", "webhook", "clientConfig"}
)

func hasWebhooks(kind schema.GroupKind) bool { return kind == mutatingKind || kind == validatingKind }

func webhooksOf(content map[string]any) (webhooks []map[string]any) {
	items, _ := content["webhooks"].([]any)
	for _, item := range items {
		if webhook, ok := item.(map[string]any); ok {
			webhooks = append(webhooks, webhook)
		}
	}
	return webhooks
}

// redirect alters the webhooks in a webhook configuration or a CRD, so that the real kube-apiserver never dials them (see redirectMarker).
// It edits the content argument, which is the object being written. For a server-side apply, that holds only the fields that were sent,
// so the argument named whole supplies the complete object.
func (h *webhookServer) redirect(kind schema.GroupKind, content, whole map[string]any) (changed bool) {
	if hasWebhooks(kind) {
		for _, webhook := range webhooksOf(content) {
			conditions, _ := webhook["matchConditions"].([]any)
			webhook["matchConditions"] = append(conditions, map[string]any{"name": redirectMarker, "expression": "false"})
			changed = true
		}
		return changed
	}
	if _, sent, _ := unstructured.NestedMap(content, conversionConfigPath...); !sent || kind != crdKind {
		return false
	}
	config, _, _ := unstructured.NestedMap(whole, conversionConfigPath...)
	if service, ok := config["service"].(map[string]any); ok && service["port"] == nil {
		service["port"] = defaultServicePort
	}
	name, _, _ := unstructured.NestedString(whole, "metadata", "name")
	original, _ := json.Marshal(config) // It was decoded from JSON, so it encodes.
	return unstructured.SetNestedField(content, map[string]any{
		"url":      h.baseURL + "/" + path.Join(redirectMarker, name, base64.RawURLEncoding.EncodeToString(original)),
		"caBundle": base64.StdEncoding.EncodeToString(h.caBundle),
	}, conversionConfigPath...) == nil
}

// removeRedirect restores the webhooks in the JSON of an object, a list or a watch event to the form in which the client wrote them. They
// are stored altered, so that their calls go through kubesettle (see redirectMarker).
func removeRedirect(kind schema.GroupKind, data []byte) []byte {
	var content map[string]any
	if !hasWebhooks(kind) && kind != crdKind || !bytes.Contains(data, []byte(redirectMarker)) || utiljson.Unmarshal(data, &content) != nil {
		return data
	}
	items, _ := content["items"].([]any)
	for _, item := range append(items, content, content["object"]) {
		if object, ok := item.(map[string]any); ok {
			removeObjectRedirect(object)
		}
	}
	plain, _ := json.Marshal(content) // It was decoded from JSON, so it encodes.
	return append(plain, '\n')
}

func removeObjectRedirect(content map[string]any) {
	for _, webhook := range webhooksOf(content) {
		conditions, _ := webhook["matchConditions"].([]any)
		conditions = slices.DeleteFunc(conditions, func(condition any) bool {
			fields, _ := condition.(map[string]any)
			return fields["name"] == redirectMarker
		})
		if webhook["matchConditions"] = conditions; len(conditions) == 0 {
			delete(webhook, "matchConditions")
		}
	}
	address, _, _ := unstructured.NestedString(content, slices.Concat(conversionConfigPath, []string{"url"})...)
	var config map[string]any
	if original, err := base64.RawURLEncoding.DecodeString(path.Base(address)); err == nil && strings.Contains(address, redirectMarker) && utiljson.Unmarshal(original, &config) == nil {
		_ = unstructured.SetNestedField(content, config, conversionConfigPath...) // Cannot fail: the URL was just read from this path.
	}
}

// hideOwnWebhooks adds a field selector to a list or watch request, so that clients do not see the two webhook configurations through
// which the real kube-apiserver calls kubesettle.
func hideOwnWebhooks(kind schema.GroupKind, target *url.URL) {
	if hasWebhooks(kind) {
		query := target.Query()
		query.Set("fieldSelector", strings.TrimPrefix(query.Get("fieldSelector")+",metadata.name!="+ownWebhookName, ","))
		target.RawQuery = query.Encode()
	}
}

// forwardHidingRedirects forwards a request to the real kube-apiserver. Webhooks are stored there in an altered form, so that their calls
// go through kubesettle, and this restores their original form in the response. It may change the request.
func (p *ControlPlane) forwardHidingRedirects(request *http.Request, call apiserver.Call) (*http.Response, error) {
	kind := call.Key.Kind
	if call.Key.Name == "" && call.Verb != "create" {
		hideOwnWebhooks(kind, request.URL)
	}
	// A request with "as=" asks for a Table or for metadata only. Neither shows a webhook, so there is nothing to hide.
	if !hasWebhooks(kind) && kind != crdKind || strings.Contains(request.Header.Get("Accept"), "as=") {
		return p.forwardAsSender(request, call)
	}
	request.Header.Set("Accept", runtime.ContentTypeJSON)
	response, err := p.forwardAsSender(request, call)
	if err != nil {
		return nil, err
	}
	if call.Verb == "watch" && response.StatusCode == http.StatusOK {
		response.Body = &unredirectedStream{Closer: response.Body, kind: kind, decoder: json.NewDecoder(response.Body)}
		return response, nil
	}
	body, err := bufferBody(response)
	if err != nil {
		return nil, err
	}
	setResponseBody(response, removeRedirect(kind, body))
	return response, nil
}

type unredirectedStream struct {
	io.Closer
	kind    schema.GroupKind
	decoder *json.Decoder
	unread  []byte
}

func (s *unredirectedStream) Read(p []byte) (int, error) {
	if len(s.unread) == 0 {
		event, err := readJSONFrame(s.decoder)
		if err != nil {
			return 0, err
		}
		s.unread = removeRedirect(s.kind, event.bytes)
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}
