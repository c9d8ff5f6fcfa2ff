package conformance_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"
)

var wireScheme = sync.OnceValue(func() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(clientgoscheme.AddToScheme(scheme))
	utilruntime.Must(metav1.AddMetaToScheme(scheme))
	return scheme
})

func toProtobuf(document []byte) ([]byte, error) {
	object, err := runtime.Decode(serializer.NewCodecFactory(wireScheme()).UniversalDeserializer(), document)
	if err != nil {
		return nil, err
	}
	return runtime.Encode(protobuf.NewSerializer(wireScheme(), wireScheme()), object)
}

func toJSON(contentType string, body []byte) ([]byte, error) {
	switch media, _, _ := strings.Cut(contentType, ";"); media {
	case runtime.ContentTypeYAML:
		return yaml.YAMLToJSON(body)
	case runtime.ContentTypeProtobuf:
		object, kind, err := protobuf.NewSerializer(wireScheme(), wireScheme()).Decode(body, nil, nil)
		if err != nil {
			return nil, err
		}
		object.GetObjectKind().SetGroupVersionKind(*kind)
		return json.Marshal(object)
	}
	return body, nil
}

// eventReader returns a function that reads the next event of a JSON or protobuf watch, as JSON.
func eventReader(response *http.Response) func() (json.RawMessage, error) {
	contentType := response.Header.Get("Content-Type")
	if !strings.HasPrefix(contentType, runtime.ContentTypeProtobuf) {
		decoder := json.NewDecoder(response.Body)
		return func() (event json.RawMessage, err error) {
			err = decoder.Decode(&event)
			return event, err
		}
	}
	decoder := streaming.NewDecoder(protobuf.LengthDelimitedFramer.NewFrameReader(response.Body), protobuf.NewRawSerializer(wireScheme(), wireScheme()))
	return func() (json.RawMessage, error) {
		var event metav1.WatchEvent
		_, _, err := decoder.Decode(nil, &event)
		if err == nil {
			event.Object.Raw, err = toJSON(contentType, event.Object.Raw)
		}
		if err != nil {
			return nil, err
		}
		return json.Marshal(event)
	}
}
