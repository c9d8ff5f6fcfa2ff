package envtest

import (
	"crypto/rand"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/dynamicadmission/webhooks"
	"github.com/kubesettle/kubesettle/internal/trace"
)

const (
	// ownWebhookName names the two webhook configurations through which
	// kube-apiserver calls kubesettle. Clients never see them.
	ownWebhookName = "platform.kubesettle.io"
	// writeIDKey is the key in userInfo.extra that tells kubesettle's webhook which write an AdmissionReview is for.
	writeIDKey = "kubesettle-write"
	// maxWebhookTimeoutSeconds is the longest timeout that a webhook may have.
	maxWebhookTimeoutSeconds = 30
)

// webhookServer is kubesettle's webhook server, on loopback. It runs the platform's admission plugins, and
// calls the admission and conversion webhooks of the operators under test.
type webhookServer struct {
	plugins []admission.Plugin
	server  *httptest.Server
	// baseURL ends in a random path, so that no other user of the machine can call the webhooks.
	baseURL  string
	caBundle []byte

	// register creates kubesettle's two webhook configurations. It is not called until they are needed, since they add two webhook
	// calls to every write.
	register   func() error
	registered atomic.Bool
	// mutated and validated are set once kube-apiserver has called the mutating and the validating webhook.
	mutated, validated atomic.Bool

	writes        atomic.Uint64
	admissionLogs sync.Map // maps the ID that track gave a write to the write's *admissionLog
}

func (p *ControlPlane) startWebhookServer() error {
	h := &p.webhookServer
	h.plugins, h.register = nonStockPlugins(p.options.Admission), sync.OnceValue(p.registerWebhooks)
	chain, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		return err
	}
	identity, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return err
	}
	secret, mux := "/"+rand.Text(), http.NewServeMux()
	mux.Handle("POST "+secret+"/mutate", reviewHandler(p.reviewMutation))
	mux.Handle("POST "+secret+"/validate", reviewHandler(p.reviewValidation))
	mux.Handle("POST "+secret+"/"+redirectMarker+"/{crd}/{original}", reviewHandler(p.reviewConversion))
	h.server = httptest.NewUnstartedServer(mux)
	h.server.TLS, h.server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{identity}}, log.New(io.Discard, "", 0)
	h.server.EnableHTTP2 = true
	h.server.StartTLS()
	h.baseURL, h.caBundle = h.server.URL+secret, chain
	// If the platform has admission plugins, register kubesettle's webhooks now, since kube-apiserver runs the plugins through them. One
	// plugin only forwards to the scenario's own webhooks. If that is the only plugin, registering can wait until the scenario creates a
	// webhook configuration.
	if len(h.plugins) > 1 || len(h.plugins) == 1 && h.plugins[0].Name() != webhooks.New(nil, nil).Name() {
		return h.register()
	}
	return nil
}

func (h *webhookServer) close() {
	if h.server != nil {
		h.server.CloseClientConnections()
		h.server.Close()
	}
}

func (p *ControlPlane) registerWebhooks() error {
	h := &p.webhookServer
	rules := []registrationv1.RuleWithOperations{{
		Operations: []registrationv1.OperationType{registrationv1.Create, registrationv1.Update, registrationv1.Delete},
		Rule:       registrationv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: []string{"*/*"}},
	}}
	at := func(path string) registrationv1.WebhookClientConfig {
		return registrationv1.WebhookClientConfig{URL: new(h.baseURL + path), CABundle: h.caBundle}
	}
	named, none, timeout, versions := metav1.ObjectMeta{Name: ownWebhookName}, new(registrationv1.SideEffectClassNone), new(int32(maxWebhookTimeoutSeconds)), []string{"v1"}
	mutating := &registrationv1.MutatingWebhookConfiguration{ObjectMeta: named, Webhooks: []registrationv1.MutatingWebhook{
		{Name: ownWebhookName, ClientConfig: at("/mutate"), Rules: rules, SideEffects: none, TimeoutSeconds: timeout, AdmissionReviewVersions: versions},
	}}
	validating := &registrationv1.ValidatingWebhookConfiguration{ObjectMeta: named, Webhooks: []registrationv1.ValidatingWebhook{
		{Name: ownWebhookName, ClientConfig: at("/validate"), Rules: rules, SideEffects: none, TimeoutSeconds: timeout, AdmissionReviewVersions: versions},
	}}
	mutating.SetGroupVersionKind(mutatingKind.WithVersion("v1"))
	validating.SetGroupVersionKind(validatingKind.WithVersion("v1"))
	if err := errors.Join(p.createUnrecorded(mutating), p.createUnrecorded(validating)); err != nil {
		return err
	}
	// kube-apiserver sees new webhook configurations only after a delay. So send dry runs until it has called both of kubesettle's
	// webhooks, the mutating and the validating one.
	probe := urlOf(schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}, trace.Key{Namespace: metav1.NamespaceSystem}, "")
	probe.RawQuery = "dryRun=All"
	err := p.poll("kube-apiserver to call the platform's webhook", func() (bool, error) {
		_, err := p.sendUnrecorded(newRequest(p.ctx, http.MethodPost, probe, []byte(`{"metadata": {"name": "`+ownWebhookName+`"}}`)))
		return h.mutated.Load() && h.validated.Load(), client.IgnoreNotFound(err)
	})
	h.registered.Store(err == nil)
	return err
}

// track tags a write request with an ID, which kube-apiserver passes on to kubesettle's webhook. The webhook uses the ID to record what
// admission did to this write in admissionLog. Call leave when the request is over.
func (h *webhookServer) track(request *http.Request, admissionLog *admissionLog) (leave func()) {
	if !h.registered.Load() || trace.OriginFrom(request.Context()).Actor == touchActor {
		return func() {}
	}
	number := strconv.FormatUint(h.writes.Add(1), 10)
	request.Header.Set(authenticationv1.ImpersonateUserExtraHeaderPrefix+writeIDKey, number)
	h.admissionLogs.Store(number, admissionLog)
	return func() { h.admissionLogs.Delete(number) }
}
