package engine

import (
	"encoding/json"
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
	"github.com/kubesettle/kubesettle/internal/trace"
)

var scenarioOrigin = trace.Origin{Actor: trace.Actor{Role: trace.Scenario, Name: "scenario"}}

// scenarioClient is the client that creates a scenario's objects and carries out its steps. Its note function tells the user, in the
// report, about a field or an object that the cluster did not store.
type scenarioClient struct {
	client.Client
	note func(string)
}

// NewClient returns an uncached client whose writes are attributed to the scenario. The note function receives a message for the user when
// the server drops an unknown field, or when [Object.Install] skips an optional object whose kind the cluster lacks.
func NewClient(server http.RoundTripper, scheme *runtime.Scheme, note func(string)) (client.Client, error) {
	config := &rest.Config{
		Host: "https://127.0.0.1:1", Transport: scenarioTransport{server, note},
		UserAgent: scenarioOrigin.Actor.Name, QPS: -1, WarningHandlerWithContext: rest.NoWarnings{},
	}
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	mapper, err := apiserver.MapperProvider(server)(config, httpClient)
	if err != nil {
		return nil, err
	}
	c, err := client.New(config, client.Options{Scheme: scheme, HTTPClient: httpClient, Mapper: mapper})
	if err != nil {
		return nil, err
	}
	return scenarioClient{c, note}, nil
}

type scenarioTransport struct {
	server http.RoundTripper
	note   func(string)
}

func (t scenarioTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.server.RoundTrip(request.WithContext(trace.WithOrigin(request.Context(), scenarioOrigin)))
	if err != nil {
		return nil, err
	}
	warnings, _ := utilnet.ParseWarningHeaders(response.Header["Warning"]) // client-go ignores malformed ones too
	for _, warning := range warnings {
		// Older Kubernetes Go types serialise creationTimestamp as null in every template, which is harmless.
		if strings.HasPrefix(warning.Text, "unknown field") && !strings.HasSuffix(warning.Text, `.creationTimestamp"`) {
			t.note(objectPrefix(request) + "the server dropped the " + warning.Text)
		}
	}
	return response, nil
}

// objectPrefix returns "KIND NAME: " for the object in the request's body, to start a note with. It returns "" if the
// body is not a whole object, as with a patch.
func objectPrefix(request *http.Request) string {
	if request.GetBody == nil {
		return ""
	}
	var object metav1.PartialObjectMetadata
	if body, err := request.GetBody(); err != nil || json.NewDecoder(body).Decode(&object) != nil || object.Kind == "" {
		return ""
	}
	return object.Kind + " " + object.Name + ": "
}
