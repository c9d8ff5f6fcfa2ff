package webhooks_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/go-logr/logr"
	"gomodules.xyz/jsonpatch/v2"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	runtimeconversion "sigs.k8s.io/controller-runtime/pkg/conversion"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	"sigs.k8s.io/controller-runtime/pkg/webhook/conversion"

	"github.com/kubesettle/kubesettle/internal/sim/dynamicadmission/webhooks"
)

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	m.Run()
}

// operatorMux serves webhooks built with controller-runtime, as a manager would.
func operatorMux(t *testing.T) *http.ServeMux {
	scheme := runtime.NewScheme()
	if err := corev1.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	scheme.AddKnownTypeWithName(schema.FromAPIVersionAndKind("example.com/v1", "Widget"), &widgetV1{})
	scheme.AddKnownTypeWithName(schema.FromAPIVersionAndKind("example.com/v2", "Widget"), &widgetV2{})

	mux := http.NewServeMux()
	mux.Handle("/stamp/a", admission.WithDefaulter(scheme, appendingWebhook("a")))
	mux.Handle("/stamp/b", admission.WithDefaulter(scheme, appendingWebhook("b")))
	mux.Handle("/mutate-pod", admission.WithDefaulter(scheme, sidecar{}))
	mux.Handle("/mutate-widget", admission.WithDefaulter(scheme, defaultSize{}))
	mux.Handle("/validate-configmap", admission.WithValidator(scheme, configMapValidator{}))
	mux.Handle("/convert", conversion.NewWebhookHandler(scheme, conversion.NewRegistry()))
	mux.Handle("/echo", &admission.Webhook{Handler: admission.HandlerFunc(echo)})
	mux.Handle("/deny", respondingWith(admission.Denied("not today")))
	mux.Handle("/bad-patch", respondingWith(admission.Patched("", jsonpatch.NewOperation("add", "/nowhere/deep", 1))))
	mux.HandleFunc("/broken", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "out of order", http.StatusInternalServerError)
	})
	return mux
}

func routeTo(handler http.Handler) webhooks.Router {
	return func(registrationv1.WebhookClientConfig, string) (http.Handler, bool) { return handler, true }
}

func respondingWith(response admission.Response) http.Handler {
	return &admission.Webhook{Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response { return response })}
}

// echo is a webhook that allows every request, and describes it in a warning so that a test can check what the webhook was sent.
func echo(_ context.Context, r admission.Request) admission.Response {
	var options metav1.TypeMeta
	if err := json.Unmarshal(r.Options.Raw, &options); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	return admission.Allowed("").WithWarnings(fmt.Sprintf("%s %s/%s as %s %s, asked as %s, subresource '%s', dry run %t, %s",
		r.Operation, r.Namespace, r.Name, r.Kind.Version, r.Kind.Kind, r.RequestKind.Version, r.SubResource, *r.DryRun, options.Kind))
}

// appendingWebhook is a mutating webhook that appends its own text to the object on every call, which shows the order of calls.
type appendingWebhook string

func (s appendingWebhook) Default(_ context.Context, configMap *corev1.ConfigMap) error {
	configMap.Data = map[string]string{"stamps": configMap.Data["stamps"] + string(s)}
	return nil
}

type sidecar struct{}

func (sidecar) Default(_ context.Context, pod *corev1.Pod) error {
	pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: "sidecar", Image: "sidecar:1"})
	return nil
}

type defaultSize struct{}

func (defaultSize) Default(_ context.Context, widget *widgetV1) error {
	if widget.Size == 0 {
		widget.Size = 3
	}
	return nil
}

type configMapValidator struct{}

func (configMapValidator) ValidateCreate(_ context.Context, configMap *corev1.ConfigMap) (admission.Warnings, error) {
	return admission.Warnings{configMap.Name + " is empty"}, nil
}

func (configMapValidator) ValidateUpdate(_ context.Context, old, configMap *corev1.ConfigMap) (admission.Warnings, error) {
	fault := field.Forbidden(field.NewPath("data", "id"), "was "+old.Data["id"])
	return nil, apierrors.NewInvalid(schema.GroupKind{Kind: "ConfigMap"}, configMap.Name, field.ErrorList{fault})
}

func (configMapValidator) ValidateDelete(_ context.Context, configMap *corev1.ConfigMap) (admission.Warnings, error) {
	return nil, errors.New(configMap.Name + " is in use")
}

type widgetV1 struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Size              int `json:"size,omitempty"`
}

func (*widgetV1) Hub() {}

func (w *widgetV1) DeepCopyObject() runtime.Object {
	return &widgetV1{w.TypeMeta, *w.DeepCopy(), w.Size}
}

type widgetV2 struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Replicas          int `json:"replicas,omitempty"`
}

func (w *widgetV2) DeepCopyObject() runtime.Object {
	return &widgetV2{w.TypeMeta, *w.DeepCopy(), w.Replicas}
}

func (w *widgetV2) ConvertTo(hub runtimeconversion.Hub) error {
	if w.Replicas < 0 {
		return errors.New("replicas is negative")
	}
	to := hub.(*widgetV1)
	to.ObjectMeta, to.Size = w.ObjectMeta, w.Replicas
	return nil
}

func (w *widgetV2) ConvertFrom(hub runtimeconversion.Hub) error {
	from := hub.(*widgetV1)
	w.ObjectMeta, w.Replicas = from.ObjectMeta, from.Size
	return nil
}
