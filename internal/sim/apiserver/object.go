package apiserver

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/crd"
)

// protoMessage has the protobuf methods of every built-in Kubernetes type.
type protoMessage interface {
	Marshal() ([]byte, error)
	Unmarshal([]byte) error
	Size() int
}

// sizedBufferMessage is a protobuf message that can encode itself into the caller's buffer, which saves an allocation.
type sizedBufferMessage interface {
	protoMessage
	MarshalToSizedBuffer(buffer []byte) (int, error)
}

// buffers holds the scratch space into which sameWhenStored encodes the two objects that it compares.
var buffers = sync.Pool{New: func() any { return new([]byte) }}

func clone(object client.Object) client.Object { return object.DeepCopyObject().(client.Object) }

// overwrite sets *object to *with. Both have the same Go type.
func overwrite(object, with client.Object) {
	reflect.ValueOf(object).Elem().Set(reflect.ValueOf(with).Elem())
}

// encodeForStorage returns the bytes that etcd would hold for an object: protobuf, or JSON for a custom resource.
func encodeForStorage(object client.Object) ([]byte, error) {
	if m, ok := object.(protoMessage); ok {
		return m.Marshal()
	}
	return marshalJSON(object)
}

func marshalJSON(object any) ([]byte, error) {
	if content, ok := object.(*unstructured.Unstructured); ok {
		return json.Marshal(content.Object)
	}
	return json.Marshal(object)
}

// reserialize encodes an object as etcd would hold it and decodes it again, which normalises
// times, quantities and empty lists. It also returns the encoded size.
func (e *endpoint) reserialize(object client.Object) (client.Object, int, error) {
	data, err := encodeForStorage(object)
	if err != nil {
		return nil, 0, err
	}
	if e.schema != nil {
		result := &unstructured.Unstructured{}
		return result, len(data), utiljson.Unmarshal(data, &result.Object)
	}
	result := e.newObject()
	err = result.(protoMessage).Unmarshal(data)
	// Calling Size also makes each Quantity cache its string now. Otherwise
	// concurrent readers of the stored object would race to do so.
	return result, result.(protoMessage).Size(), err
}

// sameWhenStored reports whether two objects of the same Go type would be stored as the same bytes.
func sameWhenStored(a, b client.Object) bool {
	if content, ok := a.(*unstructured.Unstructured); ok {
		return crd.Equal(content.Object, asUnstructured(b).Object)
	}
	first, second := a.(sizedBufferMessage), b.(sizedBufferMessage)
	size := first.Size()
	if size != second.Size() {
		return false
	}
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	*buffer = slices.Grow((*buffer)[:0], 2*size)[:2*size]
	left, right := (*buffer)[:size], (*buffer)[size:]
	_, firstErr := first.MarshalToSizedBuffer(left)
	_, secondErr := second.MarshalToSizedBuffer(right)
	return firstErr == nil && secondErr == nil && bytes.Equal(left, right)
}

func formatRevision(revision uint64) string { return strconv.FormatUint(revision, 10) }
