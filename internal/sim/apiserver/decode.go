package apiserver

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

const (
	maxBodyBytes   = 3 << 20
	protobufPrefix = "k8s\x00"
)

func readBody(r *http.Request) ([]byte, error) {
	if r.Body == nil {
		return nil, nil
	}
	body := bytes.NewBuffer(make([]byte, 0, min(max(r.ContentLength, 0), maxBodyBytes)+bytes.MinRead))
	if _, err := body.ReadFrom(io.LimitReader(r.Body, maxBodyBytes+1)); err != nil {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("reading the body: %v", err))
	}
	if body.Len() > maxBodyBytes {
		return nil, apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("limit is %d", maxBodyBytes))
	}
	return body.Bytes(), nil
}

func mediaTypeOf(r *http.Request) string {
	media, _, _ := strings.Cut(r.Header.Get("Content-Type"), ";")
	if media = strings.TrimSpace(media); media != "" {
		return media
	}
	return runtime.ContentTypeJSON
}

// decodeBody decodes a request's body into an empty object whose apiVersion and kind
// are set. strictErrors describe the body's unknown and duplicate fields.
func (r *request) decodeBody(from *http.Request, into client.Object) (strictErrors []string, err error) {
	body, err := readBody(from)
	if err != nil {
		return nil, err
	}
	return r.decode(mediaTypeOf(from), body, into)
}

func (r *request) decode(media string, body []byte, into client.Object) (strictErrors []string, err error) {
	removedVersion := r.removedVersion.For(into.GetObjectKind().GroupVersionKind())
	if removedVersion == nil {
		return r.decodeWithoutConversion(media, body, into)
	}
	sent := removedVersion.New()
	if strictErrors, err = r.decodeWithoutConversion(media, body, sent); err != nil {
		return nil, err
	}
	if err := convertToCurrent(removedVersion, sent, into); err != nil {
		return nil, r.decodeError(err)
	}
	return strictErrors, nil
}

func (r *request) decodeWithoutConversion(media string, body []byte, into client.Object) (strictErrors []string, err error) {
	r.hasTextBody = media != runtime.ContentTypeProtobuf
	accepted := []string{runtime.ContentTypeJSON, runtime.ContentTypeYAML}
	if _, ok := into.(protoMessage); ok {
		accepted = append(accepted, runtime.ContentTypeProtobuf)
	}
	if !slices.Contains(accepted, media) {
		return nil, unsupportedMedia(accepted)
	}
	want := into.GetObjectKind().GroupVersionKind()
	if strictErrors, err = unmarshal(media, body, into); err != nil {
		return nil, r.decodeError(err)
	}
	return strictErrors, checkAndSetKind(into, want)
}

// unmarshal decodes data into an object, and overwrites the object's apiVersion and kind with
// those in the data. strictErrors describe the unknown and duplicate fields.
func unmarshal(media string, data []byte, into runtime.Object) (strictErrors []string, err error) {
	switch media {
	case runtime.ContentTypeProtobuf:
		return nil, unmarshalProtobuf(data, into)
	case runtime.ContentTypeYAML:
		if data, strictErrors, err = yamlToJSON(data); err != nil {
			return nil, err
		}
	}
	var target any = into
	if content, ok := into.(*unstructured.Unstructured); ok {
		content.Object = nil
		target = &content.Object
	}
	strict, err := kjson.UnmarshalStrict(data, target)
	return append(strictErrors, errorMessages(strict)...), err
}

func unmarshalProtobuf(data []byte, into runtime.Object) error {
	payload, ok := bytes.CutPrefix(data, []byte(protobufPrefix))
	if !ok {
		return errors.New("provided data does not appear to be a protobuf message")
	}
	var envelope runtime.Unknown
	if err := envelope.Unmarshal(payload); err != nil {
		return err
	}
	into.GetObjectKind().SetGroupVersionKind(envelope.GroupVersionKind())
	return into.(protoMessage).Unmarshal(envelope.Raw)
}

func decodeJSON(e *endpoint, data []byte) (client.Object, []string, error) {
	object := e.newObject()
	strictErrors, err := unmarshal(runtime.ContentTypeJSON, data, object)
	if err != nil {
		return nil, nil, err
	}
	return object, strictErrors, checkAndSetKind(object, e.Kind)
}

// checkAndSetKind rejects an object that is not of the wanted kind. If a
// built-in object has no apiVersion or kind, they are filled in.
func checkAndSetKind(object client.Object, want schema.GroupVersionKind) error {
	got := object.GetObjectKind().GroupVersionKind()
	_, custom := object.(*unstructured.Unstructured)
	// kube-apiserver accepts an Eviction in any API version, since clients send both policy/v1 and policy/v1beta1.
	anyVersion := want.Kind == "Eviction" || got.Version == "" && !custom
	switch {
	case custom && got.Kind == "":
		return apierrors.NewBadRequest(fmt.Sprintf("%s in version %q cannot be handled as a %s: Object 'Kind' is missing", want.Kind, want.Version, want.Kind))
	case got.GroupVersion() != want.GroupVersion() && !anyVersion:
		return apierrors.NewBadRequest(fmt.Sprintf("the API version in the data (%s) does not match the expected API version (%s)", got.GroupVersion(), want.GroupVersion()))
	case got.Kind != want.Kind && custom:
		return apierrors.NewInvalid(got.GroupKind(), object.GetName(), field.ErrorList{field.Invalid(field.NewPath("kind"), got.Kind, "must be "+want.Kind)})
	case got.Kind != want.Kind && got.Kind != "":
		return apierrors.NewBadRequest(fmt.Sprintf("%s in version %q cannot be handled as a %s", got.Kind, got.Version, want.Kind))
	}
	object.GetObjectKind().SetGroupVersionKind(want)
	return nil
}

// yamlToJSON converts a YAML body to JSON. strictErrors describe its duplicate keys. Most bodies
// that are declared as YAML are really JSON, and those skip the much slower YAML parser.
func yamlToJSON(data []byte) (document []byte, strictErrors []string, err error) {
	if json.Valid(data) {
		return data, nil, nil
	}
	if document, err = yaml.YAMLToJSONStrict(data); err == nil {
		return document, nil, nil
	}
	strictErrors = []string{strings.Join(strings.Fields(err.Error()), " ")}
	document, err = yaml.YAMLToJSON(data)
	return document, strictErrors, err
}

func errorMessages(errs []error) []string {
	var texts []string
	for _, err := range errs {
		texts = append(texts, err.Error())
	}
	return texts
}
