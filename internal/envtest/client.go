package envtest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// touchActor is the writer of the empty updates that kubesettle sends to wake an operator. The trace omits them.
var touchActor = trace.Actor{Role: trace.Scenario, Name: "kubesettle-touch"}

// Client returns a client for a controller that kubesettle simulates, whether it is one of Kubernetes' own or a platform's. The
// client's field manager is the name of origin's actor.
func (p *ControlPlane) Client(origin trace.Origin) controller.Client {
	p.recorder.recording.Store(true)
	return &controllerClient{p.Reader(), p, origin}
}

type controllerClient struct {
	controller.Reader
	plane  *ControlPlane
	origin trace.Origin
}

func (c *controllerClient) Create(object client.Object, reason string) (client.Object, error) {
	return c.sendObject(http.MethodPost, object, "", reason)
}

func (c *controllerClient) Update(object client.Object, reason string) (client.Object, error) {
	return c.sendObject(http.MethodPut, object, "", reason)
}

func (c *controllerClient) UpdateSubresource(object client.Object, subresource, reason string) (client.Object, error) {
	return c.sendObject(http.MethodPut, object, subresource, reason)
}

func (c *controllerClient) Bind(pod controller.Key, node, reason string) error {
	binding := corev1.Binding{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Binding"},
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		Target:     corev1.ObjectReference{Kind: "Node", Name: node},
	}
	_, err := c.send(http.MethodPost, pod, "", "binding", binding, reason)
	return err
}

func (c *controllerClient) Delete(key controller.Key, options metav1.DeleteOptions, reason string) error {
	_, err := c.send(http.MethodDelete, key, "", "", options, reason)
	return err
}

func (c *controllerClient) GetScale(key controller.Key) (*autoscalingv1.Scale, error) {
	return c.plane.shadow.Scale(key)
}

func (c *controllerClient) SetScale(key controller.Key, replicas int32, reason string) error {
	scale, err := c.GetScale(key)
	if err == nil {
		scale.Spec.Replicas = replicas
		_, err = c.send(http.MethodPut, key, "", "scale", scale, reason)
	}
	return err
}

func (c *controllerClient) NotSimulated(what string) {
	c.plane.reportUnsupported(c.origin, false, "%s", what)
}

func (c *controllerClient) sendObject(method string, object client.Object, subresource, reason string) (client.Object, error) {
	if kinds, _, err := apiserver.Scheme().ObjectKinds(object); err == nil {
		object = object.DeepCopyObject().(client.Object)
		object.GetObjectKind().SetGroupVersionKind(kinds[0])
	}
	key := trace.KeyOf(object)
	if method == http.MethodPost {
		key.Name = ""
	}
	return c.send(method, key, object.GetObjectKind().GroupVersionKind().Version, subresource, object, reason)
}

// send makes a write. If no API version is given, it uses the one in which kubesettle watches the kind.
func (c *controllerClient) send(method string, key trace.Key, version, subresource string, content any, reason string) (client.Object, error) {
	body, err := json.Marshal(content)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	kind, _ := c.plane.shadow.StoredKind(key.Kind)
	if !kind.Namespaced {
		key.Namespace = ""
	}
	if version != "" {
		kind.Served.Version = version
	}
	origin := c.origin
	origin.Reason = reason
	request := newRequest(trace.WithOrigin(c.plane.ctx, origin), method, urlOf(kind.Served, key, subresource), body)
	request.Header.Set("User-Agent", origin.Actor.Name)
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", string(types.MergePatchType))
	}
	call, _ := c.plane.shadow.ParseRequest(request)
	if !call.IsStored {
		missing := &meta.NoKindMatchError{GroupKind: key.Kind, SearchedVersions: []string{version}}
		return nil, fmt.Errorf("%w: %w", missing, apierrors.NewNotFound(schema.GroupResource{Group: key.Kind.Group, Resource: key.Kind.Kind}, key.Name))
	}
	response, record, err := c.plane.write(request, call, body)
	if err != nil {
		return nil, err
	}
	answer, err := bufferBody(response)
	if refusal := refusalOf(response, answer); refusal != nil {
		return nil, &apierrors.StatusError{ErrStatus: *refusal}
	}
	if err != nil || record == nil {
		return nil, err
	}
	return record.Object(), nil
}

// Touch forces a reconcile by making the server send a watch event for an object. A real server does that only for a change, so Touch makes
// a harmless one. It writes a managedFields entry in kubesettle's name, which claims an annotation that does not exist.
func (p *ControlPlane) Touch(key trace.Key) {
	object := p.recorder.stored(key)
	if object == nil {
		return
	}
	own := metav1.ManagedFieldsEntry{
		Manager: touchActor.Name, Operation: metav1.ManagedFieldsOperationUpdate, FieldsType: "FieldsV1",
		APIVersion: object.GetObjectKind().GroupVersionKind().GroupVersion().String(),
		FieldsV1:   metav1.NewFieldsV1(fmt.Sprintf(`{"f:metadata":{"f:annotations":{"f:kubesettle.io/touched-%s":{}}}}`, object.GetResourceVersion())),
	}
	others := slices.DeleteFunc(slices.Clone(object.GetManagedFields()), func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == own.Manager })
	patch := map[string]any{"metadata": map[string]any{"resourceVersion": object.GetResourceVersion(), "managedFields": append(others, own)}}
	writer := controllerClient{plane: p, origin: trace.Origin{Actor: touchActor}}
	// Ignore the error. A conflict means that someone else has just changed the object, so its watchers get an event anyway.
	_, _ = writer.send(http.MethodPatch, key, "", "", patch, "")
}
