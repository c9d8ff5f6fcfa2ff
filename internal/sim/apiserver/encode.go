package apiserver

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kubesettle/kubesettle/internal/sim/removed"
	"github.com/kubesettle/kubesettle/internal/sim/store"
)

// responseFormat is the response encoding that a client asked for.
type responseFormat struct {
	media string
	shape responseShape
	// wantsMetadataList is whether the client asked for a PartialObjectMetadataList.
	wantsMetadataList bool
	// includeObject says how much of the object each row of a Table holds: none of it, its metadata, or all.
	includeObject metav1.IncludeObjectPolicy
	// removedVersion is the API version to answer in, if the client used one that Kubernetes has removed. Otherwise it is nil.
	removedVersion *removed.Version
}

// responseShape is what the Accept header asks for: whole objects, only their metadata, or a Table.
type responseShape int

const (
	wholeObject responseShape = iota
	metadataOnly
	asTable
)

var (
	plainJSON    = responseFormat{media: runtime.ContentTypeJSON}
	metadataKind = metav1.SchemeGroupVersion.WithKind("PartialObjectMetadata")
)

// negotiate returns the first format in an Accept header that the server can produce. hasProtobuf is whether whole objects of
// the kind can be sent as protobuf. It is false for custom resources, which use protobuf only for PartialObjectMetadata.
func negotiate(accept string, hasProtobuf bool) (responseFormat, error) {
	if accept == "" {
		return plainJSON, nil
	}
	for clause := range strings.SplitSeq(accept, ",") {
		media, parameters, _ := strings.Cut(strings.TrimSpace(clause), ";")
		wanted, ok := shapeOf(parameters)
		wantsMetadataList := strings.Contains(parameters, "PartialObjectMetadataList")
		switch {
		case !ok:
		case media == runtime.ContentTypeJSON, media == "*/*", media == "application/*":
			return responseFormat{media: runtime.ContentTypeJSON, shape: wanted, wantsMetadataList: wantsMetadataList}, nil
		case media == runtime.ContentTypeYAML,
			media == runtime.ContentTypeProtobuf && (wanted == metadataOnly || wanted == wholeObject && hasProtobuf):
			return responseFormat{media: media, shape: wanted, wantsMetadataList: wantsMetadataList}, nil
		}
	}
	refuse := statusError
	if hasProtobuf && !strings.Contains(accept, "application/") {
		refuse = statusErrorWithEmptyDetails
	}
	return plainJSON, refuse(http.StatusNotAcceptable, metav1.StatusReasonNotAcceptable,
		"only the following media types are accepted: application/json, application/yaml, application/vnd.kubernetes.protobuf")
}

func shapeOf(parameters string) (responseShape, bool) {
	var kind, version string
	for parameter := range strings.SplitSeq(parameters, ";") {
		switch name, value, _ := strings.Cut(strings.TrimSpace(parameter), "="); name {
		case "as":
			kind = value
		case "v":
			version = value
		}
	}
	switch kind {
	case "PartialObjectMetadata", "PartialObjectMetadataList":
		return metadataOnly, version == "v1"
	case "Table":
		return asTable, version == "v1"
	}
	return wholeObject, kind == ""
}

// checkShape rejects an invalid request for a Table or for metadata, such as a get that asks for a PartialObjectMetadataList.
func (f responseFormat) checkShape(verb string) error {
	switch policies := []metav1.IncludeObjectPolicy{"", metav1.IncludeMetadata, metav1.IncludeObject, metav1.IncludeNone}; {
	case f.shape == asTable && !slices.Contains(policies, f.includeObject):
		return apierrors.NewBadRequest("Unable to convert to Table as requested: includeObject must be 'Metadata', 'Object', 'None', or empty")
	case f.shape == metadataOnly && verb == "get" && f.wantsMetadataList:
		return statusError(http.StatusNotAcceptable, metav1.StatusReasonNotAcceptable, "you requested PartialObjectMetadataList, but the requested object is not a list")
	case f.shape == metadataOnly && verb == "list" && !f.wantsMetadataList:
		return statusError(http.StatusNotAcceptable, metav1.StatusReasonNotAcceptable, "you requested PartialObjectMetadata, but the requested object is a list")
	}
	return nil
}

func (f responseFormat) isProtobuf() bool { return f.media == runtime.ContentTypeProtobuf }

// encodedObject is an object as JSON, or as protobuf without the runtime.Unknown envelope that a response body needs.
type encodedObject struct {
	kind schema.GroupVersionKind
	data []byte
}

func (f responseFormat) marshal(object runtime.Object) (encodedObject, error) {
	var err error
	if removedVersion := f.removedVersion.For(object.GetObjectKind().GroupVersionKind()); removedVersion != nil {
		if object, err = removedVersion.FromCurrent(object); err != nil {
			return encodedObject{}, err
		}
	}
	encoded := encodedObject{kind: object.GetObjectKind().GroupVersionKind()}
	if m, ok := object.(protoMessage); ok && f.isProtobuf() {
		encoded.data, err = m.Marshal()
	} else {
		encoded.data, err = marshalJSON(object)
	}
	return encoded, err
}

// render encodes an object as the client asked for it: whole, as metadata only, or as a Table.
func (f responseFormat) render(e *endpoint, object client.Object) (encodedObject, error) {
	switch f.shape {
	case metadataOnly:
		return f.marshal(metadataOf(object))
	case asTable:
		return f.marshal(f.table(e, []client.Object{object}, metav1.ListMeta{ResourceVersion: object.GetResourceVersion()}))
	}
	return f.marshal(object)
}

// renderEntry encodes a stored object for a client. The result is cached on
// the entry, so that all readers and watchers share one encoding.
func (s *Server) renderEntry(ctx context.Context, f responseFormat, e *endpoint, entry *store.Entry) (encodedObject, error) {
	type encoding struct {
		endpoint       *endpoint
		binary         bool
		shape          responseShape
		removedVersion *removed.Version
	}
	render := func() (encodedObject, error) {
		object, err := s.objectInVersion(ctx, e, entry)
		if err != nil {
			return encodedObject{}, err
		}
		return f.render(e, object)
	}
	if f.shape == asTable { // A Table shows the object's age, which changes, so it cannot be cached.
		return render()
	}
	return store.Cached(entry, encoding{e, f.isProtobuf(), f.shape, f.removedVersion}, render)
}

func metadataOf(object client.Object) *metav1.PartialObjectMetadata {
	partial := meta.AsPartialObjectMetadata(object)
	partial.SetGroupVersionKind(metadataKind)
	return partial
}

// toBody turns an encoded object into a response body. It converts JSON to YAML, or adds the protobuf envelope, as the format needs.
func (f responseFormat) toBody(p encodedObject) ([]byte, error) {
	switch f.media {
	case runtime.ContentTypeYAML:
		return yaml.JSONToYAML(p.data)
	case runtime.ContentTypeJSON:
		return p.data, nil
	}
	apiVersion, kind := p.kind.ToAPIVersionAndKind()
	envelope := runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: apiVersion, Kind: kind}, Raw: p.data}
	body := make([]byte, len(protobufPrefix)+envelope.Size())
	_, err := envelope.MarshalToSizedBuffer(body[copy(body, protobufPrefix):])
	return body, err
}

// encodeList builds the encoding of a list, such as a PodList, from items that are already encoded.
func (f responseFormat) encodeList(e *endpoint, listMeta metav1.ListMeta, items []encodedObject) (encodedObject, error) {
	kind := e.Kind.GroupVersion().WithKind(e.listKind)
	if f.shape == metadataOnly {
		kind = metadataKind.GroupVersion().WithKind("PartialObjectMetadataList")
	}
	if f.isProtobuf() {
		// In protobuf, every Kubernetes list type has its metadata as field 1 and its items as field 2.
		head, err := listMeta.Marshal()
		data := appendProtobufField(nil, 1, head)
		for _, item := range items {
			data = appendProtobufField(data, 2, item.data)
		}
		return encodedObject{kind, data}, err
	}
	head, err := marshalJSON(listMeta)
	if e.crd != nil && f.shape == wholeObject && listMeta.Continue == "" {
		head = append([]byte(`{"continue":"",`), head[1:]...)
	}
	data := fmt.Appendf(nil, `{"kind":%q,"apiVersion":%q,"metadata":%s,"items":`, kind.Kind, kind.GroupVersion(), head)
	if f.shape == metadataOnly && len(items) == 0 {
		return encodedObject{kind, append(data, "null}"...)}, err
	}
	data = append(data, '[')
	// kube-apiserver leaves apiVersion and kind out of the items in a list of a built-in kind, so cut this prefix from each item.
	typeMeta := fmt.Appendf(nil, `{"kind":%q,"apiVersion":%q,`, e.Kind.Kind, e.Kind.GroupVersion())
	for i, item := range items {
		if i > 0 {
			data = append(data, ',')
		}
		rest, cut := bytes.CutPrefix(item.data, typeMeta)
		if cut {
			data = append(data, '{')
		}
		data = append(data, rest...)
	}
	return encodedObject{kind, append(data, "]}"...)}, err
}

func appendProtobufField(data []byte, number byte, value []byte) []byte {
	const lengthDelimited = 2
	return append(binary.AppendUvarint(append(data, number<<3|lengthDelimited), uint64(len(value))), value...)
}

// appendWatchEvent appends one event to a watch's response: a line of JSON, or a length-prefixed protobuf frame.
func (f responseFormat) appendWatchEvent(stream []byte, kind watch.EventType, object encodedObject) ([]byte, error) {
	if !f.isProtobuf() {
		return fmt.Appendf(stream, "{\"type\":%q,\"object\":%s}\n", kind, object.data), nil
	}
	document, err := f.toBody(object)
	if err != nil {
		return stream, err
	}
	frame, err := (&metav1.WatchEvent{Type: string(kind), Object: runtime.RawExtension{Raw: document}}).Marshal()
	return append(binary.BigEndian.AppendUint32(stream, uint32(len(frame))), frame...), err
}
