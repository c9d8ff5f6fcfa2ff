package apiserver

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kubesettle/kubesettle/internal/trace"
)

const (
	configMaps  = "/api/v1/namespaces/default/configmaps"
	pods        = "/api/v1/namespaces/default/pods"
	deployments = "/apis/apps/v1/namespaces/default/deployments"
	definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	widgets     = "/apis/example.com/v1/namespaces/default/widgets"

	mergePatchType     = "application/merge-patch+json"
	strategicPatchType = "application/strategic-merge-patch+json"
	jsonPatchType      = "application/json-patch+json"
	applyPatchType     = "application/apply-patch+yaml"
)

const widgetDefinition = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
      scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size}
    selectableFields: [{jsonPath: .spec.color}]
    additionalPrinterColumns: [{name: Color, type: string, jsonPath: .spec.color}]
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            x-kubernetes-validations: [{rule: self.size <= 10, message: too big}]
            properties:
              size: {type: integer, default: 1}
              color: {type: string}
              tags: {type: array, items: {type: string}, x-kubernetes-list-type: set}
          status:
            type: object
            properties:
              size: {type: integer}
  - name: v2
    served: true
    storage: false
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              size: {type: integer}
              shade: {type: string}
`

// fixture is a Server under test, with client-go clients for it and the writes that it has recorded.
type fixture struct {
	*Server
	t       testing.TB
	config  *rest.Config
	typed   *kubernetes.Clientset
	writes  []*trace.Write
	context context.Context
}

func newFixture(t testing.TB, options Options) *fixture {
	t.Helper()
	f := &fixture{t: t, context: t.Context()}
	if options.Record == nil {
		options.Record = func(w *trace.Write) { f.writes = append(f.writes, w) }
	}
	f.Server = must(New(options))
	t.Cleanup(f.Close)
	f.config = &rest.Config{Host: "http://kubesettle.invalid", Transport: f.Server, QPS: -1, UserAgent: "tester/v1", WarningHandler: rest.NoWarnings{}}
	f.typed = kubernetes.NewForConfigOrDie(f.config)
	return f
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (f *fixture) lastWrite() *trace.Write { return f.writes[len(f.writes)-1] }

func (f *fixture) controllerClient() client.Client {
	return must(client.New(f.config, client.Options{Scheme: Scheme()}))
}

// reply is an HTTP response of the server under test, with its body as text and decoded.
type reply struct {
	unstructured.Unstructured
	code   int
	header http.Header
	text   string
}

// at returns the response's value at a dotted path such as "spec.size", as
// JSON without outer quotes. It returns "" for a missing field.
func (r reply) at(path string) string {
	value, found, _ := unstructured.NestedFieldNoCopy(r.Object, strings.Split(path, ".")...)
	if !found {
		return ""
	}
	return strings.Trim(string(must(json.Marshal(value))), `"`)
}

// do converts a YAML body to JSON and sends it. headers are the optional values of Content-Type and Accept, in that order.
func (f *fixture) do(method, path, body string, headers ...string) reply {
	f.t.Helper()
	data, err := yaml.YAMLToJSON([]byte(body))
	if err != nil || body == "" {
		data = []byte(body)
	}
	r := must(http.NewRequestWithContext(f.context, method, path, bytes.NewReader(data)))
	r.Header.Set("User-Agent", "tester/v1")
	for i, value := range headers {
		r.Header.Set([]string{"Content-Type", "Accept"}[i], value)
	}
	answer := must(f.RoundTrip(r))
	defer answer.Body.Close()
	result := reply{code: answer.StatusCode, header: answer.Header, text: string(must(io.ReadAll(answer.Body)))}
	_ = json.Unmarshal([]byte(result.text), &result.Object) // The error is ignored, since some responses are plain text.
	return result
}

func (f *fixture) expect(code int, method, path, body string, headers ...string) reply {
	f.t.Helper()
	result := f.do(method, path, body, headers...)
	if result.code != code {
		f.t.Fatalf("%s %s: status %d, want %d: %.600s", method, path, result.code, code, result.text)
	}
	return result
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func contains(t testing.TB, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("%q is missing from %.900s", part, text)
	}
}

func parseDefinition(text string) *apiextensionsv1.CustomResourceDefinition {
	definition := &apiextensionsv1.CustomResourceDefinition{}
	if err := yaml.UnmarshalStrict([]byte(text), definition); err != nil {
		panic(err)
	}
	return definition
}

func widget(name, spec string) string {
	return "{apiVersion: example.com/v1, kind: Widget, metadata: {name: " + name + "}, spec: " + spec + "}"
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "default", Name: name} }

func podSpec() corev1.PodSpec {
	return corev1.PodSpec{Containers: []corev1.Container{{
		Name: "app", Image: "app:1", Ports: []corev1.ContainerPort{{ContainerPort: 80}}, Env: []corev1.EnvVar{{Name: "MODE", Value: "test"}},
	}}}
}

func deployment(name string) *appsv1.Deployment {
	labels := map[string]string{"app": name}
	return &appsv1.Deployment{ObjectMeta: named(name), Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: podSpec()},
	}}
}

func (f *fixture) create(object client.Object) client.Object {
	f.t.Helper()
	created, err := f.Client(trace.Origin{Actor: trace.Actor{Name: "setup"}}).Create(object, "")
	if err != nil {
		f.t.Fatal(err)
	}
	return created
}
