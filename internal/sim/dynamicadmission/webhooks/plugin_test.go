package webhooks_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/dynamicadmission/webhooks"
)

// createConfigMap runs the plugins on a new ConfigMap. For each of the names,
// the cluster has a mutating webhook at the URL path /stamp/NAME.
func createConfigMap(t *testing.T, plugins []admission.Plugin, names ...string) error {
	configuration := &registrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "m"}}
	for _, name := range names {
		configuration.Webhooks = append(configuration.Webhooks, registrationv1.MutatingWebhook{
			Name:                    name,
			ClientConfig:            registrationv1.WebhookClientConfig{URL: new("https://webhooks.invalid/stamp/" + name)},
			AdmissionReviewVersions: []string{"v1"},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create},
				Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"configmaps"}},
			}},
		})
	}
	chain := admission.Chain{Plugins: plugins, Objects: []client.Object{configuration}}
	_, err := chain.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "c"}})
	return err
}

func TestEachChangeIsCreditedAndEachSkipReported(t *testing.T) {
	var log []string
	watch := admission.Mutate("watch", func(request *admission.Request, configMap *corev1.ConfigMap) error {
		request.Credit = func(name string) { log = append(log, name+" made "+configMap.Data["stamps"]) }
		return nil
	})
	mux := operatorMux(t)
	route := func(_ registrationv1.WebhookClientConfig, path string) (http.Handler, bool) {
		return mux, path != "/stamp/absent"
	}
	plugin := webhooks.New(route, func(webhook, why string) { log = append(log, webhook+": "+why) })
	if err := createConfigMap(t, []admission.Plugin{watch, plugin}, "a", "absent", "b"); err != nil {
		t.Fatal(err)
	}
	if want := []string{"webhook a made a", "absent: no running candidate serves /stamp/absent", "webhook b made ab"}; !slices.Equal(log, want) {
		t.Errorf("got %q, want %q", log, want)
	}
}

func TestFaultyHandlerIsAFailedCall(t *testing.T) {
	for want, handler := range map[string]http.HandlerFunc{
		"the handler for /stamp/a panicked: oops": func(http.ResponseWriter, *http.Request) { panic("oops") },
		"context deadline exceeded":               func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		"could not find the requested resource":   http.NotFound,
		"invalid character":                       func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("ok")) },
		"webhook response was absent":             func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("{}")) },
	} {
		t.Run(want, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				err := createConfigMap(t, []admission.Plugin{webhooks.New(routeTo(handler), nil)}, "a")
				if err == nil || !strings.Contains(err.Error(), `failed calling webhook "a"`) || !strings.Contains(err.Error(), want) {
					t.Errorf("got %v", err)
				}
			})
		})
	}
}
