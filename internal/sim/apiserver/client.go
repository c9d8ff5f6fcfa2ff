package apiserver

import (
	"context"
	"fmt"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// Client returns a client that calls the server without HTTP. Its writes still go through
// defaulting, admission and validation, with the name of origin.Actor as their field manager.
func (s *Server) Client(origin trace.Origin) controller.Client {
	return &inProcessClient{Reader: s.store, server: s, origin: origin}
}

type inProcessClient struct {
	controller.Reader
	server *Server
	origin trace.Origin
}

func (c *inProcessClient) Create(object client.Object, reason string) (client.Object, error) {
	r, asked, strictErrors, err := c.requestFor(object, reason)
	if err != nil {
		return nil, err
	}
	done, err := r.create(asked, strictErrors)
	return resultOf(done, err)
}

func (c *inProcessClient) Update(object client.Object, reason string) (client.Object, error) {
	return c.UpdateSubresource(object, "", reason)
}

func (c *inProcessClient) UpdateSubresource(object client.Object, subresource, reason string) (client.Object, error) {
	r, asked, strictErrors, err := c.requestFor(object, reason)
	if err != nil {
		return nil, err
	}
	if subresource != "" && (!r.endpoint.hasSubresource(subresource) || !subresources[subresource].kind.Empty()) {
		return nil, noSuchPath()
	}
	r.subresource = subresource
	return resultOf(r.update(asked, strictErrors))
}

func (c *inProcessClient) Bind(pod controller.Key, node, reason string) error {
	r := c.newRequest(c.server.storageEndpoint(podKind), pod.Namespace, pod.Name, reason)
	return r.bind(&corev1.Binding{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Binding"},
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		Target:     corev1.ObjectReference{Kind: "Node", Name: node},
	})
}

func (c *inProcessClient) Delete(key controller.Key, options metav1.DeleteOptions, reason string) error {
	e := c.server.storageEndpoint(key.Kind)
	if e == nil {
		return noSuchPath()
	}
	_, err := c.newRequest(e, key.Namespace, key.Name, reason).delete(&options)
	return err
}

func resultOf(done outcome, err error) (client.Object, error) {
	if err != nil {
		return nil, err
	}
	return done.result, nil
}

func (c *inProcessClient) newRequest(e *endpoint, namespace, name, reason string) *request {
	origin := c.origin
	origin.Reason = reason
	if !e.Namespaced {
		namespace = ""
	}
	ctx := trace.WithOrigin(context.Background(), origin)
	r := &request{
		server: c.server, ctx: ctx, sender: c.server.senderOf(ctx),
		namespace: namespace, name: name, manager: managerName(origin.Actor.Name), inProcess: true,
	}
	r.setEndpoint(e)
	return r
}

// requestFor builds the request that writes an object. asked is a copy of the object, encoded and
// decoded as if it had been sent over HTTP. strictErrors describe its unknown fields.
func (c *inProcessClient) requestFor(object client.Object, reason string) (r *request, asked client.Object, strictErrors []string, err error) {
	kind := object.GetObjectKind().GroupVersionKind()
	_, typed := object.(protoMessage)
	if kinds, _, err := Scheme().ObjectKinds(object); err == nil {
		kind = kinds[0]
	} else {
		typed = false
	}
	e := c.server.endpointForKind(kind)
	switch {
	case kind.Empty():
		return nil, nil, nil, apierrors.NewBadRequest(fmt.Sprintf("a %T needs its apiVersion and kind set", object))
	case e == nil || e.hasTrait(createOnly|readOnly):
		missing := &meta.NoKindMatchError{GroupKind: kind.GroupKind(), SearchedVersions: []string{kind.Version}}
		return nil, nil, nil, fmt.Errorf("%w: %w", missing, noSuchPath())
	case e.Namespaced && object.GetNamespace() == "":
		return nil, nil, nil, apierrors.NewBadRequest(fmt.Sprintf("%s %q needs a namespace", kind.Kind, object.GetName()))
	}
	r = c.newRequest(e, object.GetNamespace(), object.GetName(), reason)
	if typed {
		asked, _, err = e.reserialize(object)
	} else {
		var data []byte
		if data, err = marshalJSON(object); err == nil {
			asked, strictErrors, err = decodeJSON(e, data)
		}
	}
	if sent := asked; err == nil && r.removedVersion != nil {
		asked = r.endpoint.newObject()
		err = convertToCurrent(r.removedVersion, sent, asked)
	}
	if err != nil {
		return nil, nil, nil, r.decodeError(err)
	}
	return r, asked, strictErrors, nil
}

func (c *inProcessClient) scaleRequest(key controller.Key, reason string) (*request, error) {
	e := c.server.storageEndpoint(key.Kind)
	if e == nil || !e.hasSubresource("scale") {
		return nil, noSuchPath()
	}
	r := c.newRequest(e, key.Namespace, key.Name, reason)
	r.subresource = "scale"
	return r, nil
}

func (c *inProcessClient) GetScale(key controller.Key) (*autoscalingv1.Scale, error) {
	r, err := c.scaleRequest(key, "")
	if err != nil {
		return nil, err
	}
	entry := c.server.store.Entry(r.key())
	if entry == nil {
		return nil, r.notFound()
	}
	return r.endpoint.readScale(entry.Object)
}

func (c *inProcessClient) SetScale(key controller.Key, replicas int32, reason string) error {
	scale, err := c.GetScale(key)
	if err != nil {
		return err
	}
	scale.Spec.Replicas = replicas
	r, err := c.scaleRequest(key, reason)
	if err == nil {
		_, err = r.writeScale(trace.Update, scale, nil)
	}
	return err
}

func (c *inProcessClient) NotSimulated(what string) {
	c.server.reportUnsupported(trace.WithOrigin(context.Background(), c.origin), false, "%s", what)
}
