package webhooks_test

import (
	"encoding/base64"
	"encoding/pem"
	"net/http/httptest"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/envtest/admissiontest"
	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
	"github.com/kubesettle/kubesettle/internal/sim/dynamicadmission/webhooks"
)

func TestCases(t *testing.T) {
	route := routeTo(operatorMux(t))
	admissiontest.Simulate(t, "testdata/webhooks.yaml", func(*testing.T, []client.Object) apiserver.Options {
		return apiserver.Options{Admission: append(admission.Stock(), webhooks.New(route, nil)), Convert: webhooks.Converter(route)}
	})
}

func TestLiveCases(t *testing.T) {
	server := httptest.NewTLSServer(operatorMux(t))
	t.Cleanup(server.Close)
	admissiontest.Real{
		Lag:   time.Second,
		Adapt: func(object *unstructured.Unstructured) { pointAt(server, object.Object) },
	}.Run(t, "testdata/webhooks.yaml")
}

// pointAt rewrites every webhook clientConfig in a decoded object, so that the real kube-apiserver calls the test's own server.
func pointAt(server *httptest.Server, value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			pointAt(server, item)
		}
	case map[string]any:
		if path, ok, _ := unstructured.NestedString(value, "clientConfig", "service", "path"); ok {
			certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
			value["clientConfig"] = map[string]any{"url": server.URL + path, "caBundle": base64.StdEncoding.EncodeToString(certificate)}
		}
		for _, field := range value {
			pointAt(server, field)
		}
	}
}
