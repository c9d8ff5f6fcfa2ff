package envtest

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
)

const protobufPrefix = "k8s\x00"

// unmarshal reads protobuf, JSON or YAML, whichever the data is.
func unmarshal(data []byte, into interface{ Unmarshal([]byte) error }) error {
	if payload, ok := bytes.CutPrefix(data, []byte(protobufPrefix)); ok {
		var envelope runtime.Unknown
		if err := envelope.Unmarshal(payload); err != nil {
			return err
		}
		return into.Unmarshal(envelope.Raw)
	}
	document, err := yaml.ToJSON(data)
	if err != nil {
		return err
	}
	return json.Unmarshal(document, into)
}

// metadataOf decodes just the metadata of an object of any kind. This works for protobuf too, where metadata is always the first field. If
// the data is not an object, the result is empty.
func metadataOf(data []byte) metav1.ObjectMeta {
	var object metav1.PartialObjectMetadata
	if unmarshal(data, &object) != nil {
		return metav1.ObjectMeta{}
	}
	return object.ObjectMeta
}

// revisionOf parses a resourceVersion, which is always a number with etcd. It returns 0 for any other text.
func revisionOf(resourceVersion string) uint64 {
	revision, _ := strconv.ParseUint(resourceVersion, 10, 64)
	return revision
}

// refusalOf returns the Status of an error response, or nil if the request succeeded.
func refusalOf(response *http.Response, body []byte) *metav1.Status {
	if response.StatusCode < http.StatusBadRequest {
		return nil
	}
	status := new(metav1.Status)
	if unmarshal(body, status) != nil || status.Code == 0 {
		return statusOf(apierrors.NewGenericServerResponse(response.StatusCode, "", schema.GroupResource{}, "", strings.TrimSpace(string(body)), 0, true))
	}
	return status
}

// decodeObject reads JSON as a built-in kind's Go type, or else as unstructured.
func decodeObject(kind schema.GroupVersionKind, data []byte) (client.Object, error) {
	blank, _ := apiserver.Scheme().New(kind)
	object, typed := blank.(client.Object)
	var target any = object
	if !typed {
		custom := new(unstructured.Unstructured)
		object, target = custom, &custom.Object
	}
	if err := utiljson.Unmarshal(data, target); err != nil {
		return nil, err
	}
	object.GetObjectKind().SetGroupVersionKind(kind)
	// Calling Size fills each Quantity's cached string. Otherwise concurrent readers would race to fill it.
	if message, ok := object.(interface{ Size() int }); ok {
		message.Size()
	}
	return object, nil
}

// frame is one watch event, decoded, with its original bytes so that they can be passed on to the client.
type frame struct {
	metav1.WatchEvent
	bytes []byte
}

// newFrameReader returns a function that reads the next event of a watch response. It returns nil unless the response is JSON or
// protobuf.
func newFrameReader(response *http.Response) func() (frame, error) {
	body := response.Body
	switch media := response.Header.Get("Content-Type"); {
	case strings.HasPrefix(media, runtime.ContentTypeProtobuf):
		return func() (frame, error) { return readProtobufFrame(body) }
	case strings.HasPrefix(media, runtime.ContentTypeJSON):
		decoder := json.NewDecoder(body)
		return func() (frame, error) { return readJSONFrame(decoder) }
	}
	return nil
}

func readProtobufFrame(stream io.Reader) (frame, error) {
	var length [4]byte
	if _, err := io.ReadFull(stream, length[:]); err != nil {
		return frame{}, err
	}
	f := frame{bytes: append(length[:], make([]byte, binary.BigEndian.Uint32(length[:]))...)}
	if _, err := io.ReadFull(stream, f.bytes[len(length):]); err != nil {
		return frame{}, err
	}
	err := f.Unmarshal(f.bytes[len(length):])
	return f, err
}

func readJSONFrame(decoder *json.Decoder) (frame, error) {
	var text json.RawMessage
	if err := decoder.Decode(&text); err != nil {
		return frame{}, err
	}
	f := frame{bytes: append(text, '\n')}
	err := json.Unmarshal(text, &f.WatchEvent)
	return f, err
}
