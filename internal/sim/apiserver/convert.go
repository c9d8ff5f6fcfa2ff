package apiserver

import (
	"context"
	"errors"
	"fmt"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/store"
)

// objectInVersion returns a stored object in the API version of e. The result is shared, and must not be changed.
func (s *Server) objectInVersion(ctx context.Context, e *endpoint, entry *store.Entry) (client.Object, error) {
	if e == e.storage && entry.Revision > e.crdSpecRevision {
		return entry.Object, nil
	}
	return store.Cached(entry, e, func() (client.Object, error) {
		object := entry.Object
		from := e.forVersion(object.GetObjectKind().GroupVersionKind().GroupVersion())
		if from == nil {
			return nil, fmt.Errorf("request to convert CR from an invalid group/version: %s", object.GetObjectKind().GroupVersionKind().GroupVersion())
		}
		// If the CRD has changed since the object was stored, prune and default the object by the new schema.
		if entry.Revision <= e.crdSpecRevision {
			object = clone(object)
			if _, err := from.rules.prune(object); err != nil {
				return nil, err
			}
			from.rules.setDefaults(object)
		}
		return s.convert(ctx, object, from, e)
	})
}

// convert returns a copy of the object in another API version. If from and to are the same, it returns the object itself.
func (s *Server) convert(ctx context.Context, object client.Object, from, to *endpoint) (client.Object, error) {
	converted, err := s.convertUnpruned(ctx, object, from, to)
	if err == nil && from != to && to.crd != nil {
		_, err = to.schema.Prune(asUnstructured(converted))
	}
	return converted, err
}

// convertUnpruned is like convert, but does not prune the fields that the target version's schema lacks. Server-side apply needs this to
// match kube-apiserver, where an apply fails if it sets a field that another field manager's API version lacks.
func (s *Server) convertUnpruned(ctx context.Context, object client.Object, from, to *endpoint) (client.Object, error) {
	switch {
	case from == to:
		return object, nil
	case to.crd == nil:
		return toOtherVersion(object), nil
	}
	converted := asUnstructured(object).DeepCopy()
	if to.convertsByWebhook() {
		var err error
		if converted, err = s.callConversionWebhook(ctx, converted, to); err != nil {
			return nil, fmt.Errorf("conversion webhook for %s failed: %w", from.Kind, err)
		}
	}
	converted.SetGroupVersionKind(to.Kind)
	return converted, nil
}

func (r *request) convertForPlugin(ctx context.Context, object *unstructured.Unstructured, version string) (*unstructured.Unstructured, error) {
	if r.endpoint.crd == nil {
		return convertRemovedVersion(object, schema.FromAPIVersionAndKind(version, "").GroupVersion())
	}
	kind := object.GroupVersionKind()
	from, to := r.endpoint.forVersion(kind.GroupVersion()), r.endpoint.forVersion(schema.GroupVersion{Group: kind.Group, Version: version})
	if from == nil || to == nil {
		return nil, fmt.Errorf("cannot convert %s to version %s", kind, version)
	}
	converted, err := r.server.convert(ctx, object.DeepCopy(), from, to)
	return asUnstructured(converted), err
}

func (e *endpoint) convertsByWebhook() bool {
	return e.crd != nil && e.crd.Spec.Conversion != nil && e.crd.Spec.Conversion.Strategy == apiextensionsv1.WebhookConverter
}

// callConversionWebhook converts an object with its CRD's conversion webhook. It undoes
// the webhook's changes to metadata, except those to labels and annotations.
func (s *Server) callConversionWebhook(ctx context.Context, object *unstructured.Unstructured, to *endpoint) (*unstructured.Unstructured, error) {
	if s.options.Convert == nil {
		s.reportUnsupported(ctx, true, "the conversion webhook of CRD %s", to.crd.Name)
		return nil, errors.New("no conversion webhook is registered")
	}
	metadata := runtime.DeepCopyJSONValue(object.Object["metadata"])
	answer, err := s.options.Convert(ctx, to.crd, object, to.Kind.GroupVersion())
	if err != nil {
		return nil, err
	}
	if answer == nil {
		return nil, errors.New("it returned no object")
	}
	decoded, _, err := to.reserialize(answer)
	if err != nil {
		return nil, err
	}
	converted, labels, annotations := asUnstructured(decoded), decoded.GetLabels(), decoded.GetAnnotations()
	if metadata != nil {
		converted.Object["metadata"] = metadata
		converted.SetLabels(labels)
		converted.SetAnnotations(annotations)
	}
	return converted, nil
}

// toOtherVersion converts a copy of an Event or a HorizontalPodAutoscaler to the
// other of its two API versions. It returns nil for any other object.
func toOtherVersion(object client.Object) client.Object {
	switch object := object.(type) {
	case *corev1.Event:
		return toEventsV1(object.DeepCopy())
	case *eventsv1.Event:
		return toCoreEvent(object.DeepCopy())
	case *autoscalingv1.HorizontalPodAutoscaler:
		return toAutoscalerV2(object.DeepCopy())
	case *autoscalingv2.HorizontalPodAutoscaler:
		return toAutoscalerV1(object.DeepCopy())
	}
	return nil
}
