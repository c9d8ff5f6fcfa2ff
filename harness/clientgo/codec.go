package clientgo

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	jsonserializer "k8s.io/apimachinery/pkg/runtime/serializer/json"
	builtin "k8s.io/client-go/kubernetes/scheme"
)

// schemeWithBuiltins looks a kind up in the user's scheme, which may be nil, and then among Kubernetes' built-in kinds.
type schemeWithBuiltins struct{ userScheme *runtime.Scheme }

func (t schemeWithBuiltins) New(kind schema.GroupVersionKind) (runtime.Object, error) {
	if t.userScheme != nil && t.userScheme.Recognizes(kind) {
		return t.userScheme.New(kind)
	}
	return builtin.Scheme.New(kind)
}

func (t schemeWithBuiltins) ObjectKinds(object runtime.Object) ([]schema.GroupVersionKind, bool, error) {
	if t.userScheme != nil {
		if kinds, unversioned, err := t.userScheme.ObjectKinds(object); err == nil {
			return kinds, unversioned, nil
		}
	}
	return builtin.Scheme.ObjectKinds(object)
}

func (t schemeWithBuiltins) Recognizes(kind schema.GroupVersionKind) bool {
	return t.userScheme != nil && t.userScheme.Recognizes(kind) || builtin.Scheme.Recognizes(kind)
}

func jsonSerializerFor(t schemeWithBuiltins) runtime.Serializer {
	return jsonserializer.NewSerializerWithOptions(jsonserializer.DefaultMetaFactory, t, t, jsonserializer.SerializerOptions{})
}

// typedCodec sets apiVersion and kind when it encodes and clears them when it decodes, as a real clientset does.
func typedCodec(scheme *runtime.Scheme) runtime.Codec {
	json := jsonSerializerFor(schemeWithBuiltins{scheme})
	return runtime.NewCodec(runtime.WithVersionEncoder{Encoder: json, ObjectTyper: schemeWithBuiltins{scheme}}, runtime.WithoutVersionDecoder{Decoder: json})
}

func unstructuredCodec() runtime.Codec {
	return runtime.NewCodec(unstructured.UnstructuredJSONScheme, unstructuredDecoder{})
}

// unstructuredDecoder decodes responses as unstructured objects. A Status is decoded to its Go type, because client-go needs that to
// build its errors.
type unstructuredDecoder struct{}

func (unstructuredDecoder) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	object, kind, err := unstructured.UnstructuredJSONScheme.Decode(data, defaults, into)
	if err == nil && *kind == metav1.Unversioned.WithKind("Status") {
		return jsonSerializerFor(schemeWithBuiltins{}).Decode(data, defaults, into)
	}
	return object, kind, err
}
