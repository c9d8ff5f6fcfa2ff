package clientgo

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	jsonserializer "k8s.io/apimachinery/pkg/runtime/serializer/json"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	clienttesting "k8s.io/client-go/testing"
)

// actionSender turns a fake clientset's actions into the HTTP requests that a real clientset would have made. An action has no context,
// so the requests use context.Background. The harness cancels them when it stops the candidate.
type actionSender struct{ client *rest.RESTClient }

func newActionSender(config *rest.Config, codec runtime.Codec) (actionSender, error) {
	config = rest.CopyConfig(config)
	config.ContentConfig = rest.ContentConfig{
		ContentType: runtime.ContentTypeJSON,
		NegotiatedSerializer: runtime.NewSimpleNegotiatedSerializer(runtime.SerializerInfo{
			MediaType: runtime.ContentTypeJSON, MediaTypeType: "application", MediaTypeSubType: "json", Serializer: codec,
			StreamSerializer: &runtime.StreamSerializerInfo{Serializer: jsonSerializerFor(schemeWithBuiltins{}), Framer: jsonserializer.Framer},
		}),
	}
	client, err := rest.UnversionedRESTClientFor(config)
	return actionSender{client}, err
}

func (s actionSender) send(action clienttesting.Action) (runtime.Object, error) {
	request, err := s.requestFor(action)
	if err != nil {
		return nil, err
	}
	result := request.Do(context.Background())
	if strings.HasPrefix(action.GetVerb(), "delete") {
		return nil, result.Error()
	}
	answer, err := result.Get()
	if runtime.IsNotRegisteredError(err) {
		err = fmt.Errorf("clientgo: give Connect the scheme of this clientset: %w", err)
	}
	return answer, err
}

func (s actionSender) requestFor(action clienttesting.Action) (*rest.Request, error) {
	switch a := action.(type) {
	case clienttesting.GetActionImpl:
		return s.newRequest(http.MethodGet, a, &a.GetOptions).Name(a.Name), nil
	case clienttesting.ListActionImpl:
		return s.newRequest(http.MethodGet, a, &a.ListOptions), nil
	case clienttesting.CreateActionImpl:
		return s.createRequest(a), nil
	case clienttesting.UpdateActionImpl:
		return s.newRequest(http.MethodPut, a, &a.UpdateOptions).Name(nameOf(a.Object)).Body(a.Object), nil
	case clienttesting.PatchActionImpl:
		return s.newRequest(http.MethodPatch, a, &a.PatchOptions).Name(a.Name).SetHeader("Content-Type", string(a.PatchType)).Body(a.Patch), nil
	case clienttesting.DeleteActionImpl:
		return withDeleteOptions(s.newRequest(http.MethodDelete, a, &metav1.GetOptions{}).Name(a.Name), a.DeleteOptions)
	case clienttesting.DeleteCollectionActionImpl:
		return withDeleteOptions(s.newRequest(http.MethodDelete, a, &a.ListOptions), a.DeleteOptions)
	}
	what := strings.TrimSuffix(action.GetResource().Resource+"/"+action.GetSubresource(), "/")
	return nil, fmt.Errorf("clientgo: the fake does not say enough about %q on %s to send it on; prepend a reactor that answers it", action.GetVerb(), what)
}

func (s actionSender) createRequest(a clienttesting.CreateActionImpl) *rest.Request {
	method := http.MethodPost
	if a.Matches("create", "namespaces/finalize") { // The fake clientset records Namespaces().Finalize as a create, but it is a PUT.
		method = http.MethodPut
	}
	request := s.newRequest(method, a, &a.CreateOptions).Body(a.Object)
	if a.Subresource != "" {
		request = request.Name(cmp.Or(a.Name, nameOf(a.Object)))
	}
	return request
}

func (s actionSender) watch(action clienttesting.Action) (watch.Interface, error) {
	a, ok := action.(clienttesting.WatchActionImpl)
	if !ok {
		return nil, fmt.Errorf("clientgo: cannot watch with a %T", action)
	}
	a.ListOptions.Watch = true
	return s.newRequest(http.MethodGet, a, &a.ListOptions).Watch(context.Background())
}

func (s actionSender) discoverResources() ([]*metav1.APIResourceList, error) {
	client := discovery.NewDiscoveryClient(s.client)
	client.UseLegacyDiscovery = true
	_, resources, err := client.ServerGroupsAndResources()
	return resources, err
}

func (s actionSender) newRequest(method string, action clienttesting.Action, options runtime.Object) *rest.Request {
	resource, root := action.GetResource(), "/apis"
	if resource.Group == "" {
		root = "/api"
	}
	request := s.client.Verb(method).AbsPath(root, resource.Group, resource.Version).
		NamespaceIfScoped(action.GetNamespace(), action.GetNamespace() != "").Resource(resource.Resource).
		SpecificallyVersionedParams(options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
	if subresource := action.GetSubresource(); subresource != "" {
		request = request.SubResource(strings.Split(subresource, "/")...)
	}
	return request
}

func withDeleteOptions(request *rest.Request, options metav1.DeleteOptions) (*rest.Request, error) {
	options.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"}
	body, err := json.Marshal(options)
	return request.SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body), err
}

// nameOf returns an object's name, or "" if it has no metadata. Callers need not check for "", since client-go refuses to send a request
// with an empty name.
func nameOf(object runtime.Object) string {
	name, _ := meta.NewAccessor().Name(object)
	return name
}
