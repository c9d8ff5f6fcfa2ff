package process

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
)

const (
	// defaultWebhookPort is the port on which controller-runtime serves webhooks by default.
	defaultWebhookPort = 9443
	probeTimeout       = 5 * time.Second
	// logDelay is how long after a webhook's answer the binary's log line about it may still arrive.
	logDelay = 10 * time.Millisecond
	// These limit how long to wait, in virtual and in real time, for the binary to open the webhook port that its manifests declare. The
	// port may never open, since the binary's webhooks may be switched off. They do not apply to a port that the user gave.
	virtualPortTimeout, realPortTimeout = 3 * time.Minute, 15 * time.Second
)

// webhooks passes admission and conversion calls to a binary's own port. The
// address in a webhook's configuration is never dialled.
type webhooks struct {
	process *binaryProcess
	// configuredPort is the webhook port that the user gave, or 0.
	configuredPort uint16
	started        time.Time
	transport      *http.Transport
	openPorts      sync.Map // the ports that the binary has been seen to listen on
	anyPortOpen    atomic.Bool
	servedURLs     sync.Map // for each URL that was probed, whether the binary serves it
}

func newWebhooks(c *binaryProcess, configuredPort uint16) *webhooks {
	return &webhooks{process: c, configuredPort: configuredPort, started: time.Now(), transport: &http.Transport{
		// Skip verification: the binary may serve a certificate of its own, issued for its Service's name and not for loopback.
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			return c.sandbox.Dial(ctx, portIn(address))
		},
	}}
}

// portsByPath maps each configured webhook path, such as /mutate-v1-pod, to the port on which the binary should serve it. That port is the
// targetPort of the webhook's Service.
func (w *webhooks) portsByPath() map[string]uint16 {
	reader, ports := w.process.host.Reader, map[string]uint16{}
	add := func(to *registrationv1.ServiceReference) {
		if to == nil {
			return
		}
		if service, ok := reader.Get(serviceKind, to.Namespace, to.Name).(*corev1.Service); ok {
			if port := w.process.pod.targetPort(service, ptr.Deref(to.Port, 443)); port != 0 {
				ports["/"+strings.TrimPrefix(ptr.Deref(to.Path, ""), "/")] = port
			}
		}
	}
	kind := func(name string) schema.GroupKind {
		return schema.GroupKind{Group: registrationv1.GroupName, Kind: name}
	}
	for _, configuration := range controller.List[*registrationv1.MutatingWebhookConfiguration](reader, kind("MutatingWebhookConfiguration"), "") {
		for _, hook := range configuration.Webhooks {
			add(hook.ClientConfig.Service)
		}
	}
	for _, configuration := range controller.List[*registrationv1.ValidatingWebhookConfiguration](reader, kind("ValidatingWebhookConfiguration"), "") {
		for _, hook := range configuration.Webhooks {
			add(hook.ClientConfig.Service)
		}
	}
	for _, crd := range controller.List[*apiextensionsv1.CustomResourceDefinition](reader, apiextensionsv1.Kind("CustomResourceDefinition"), "") {
		if conversion := crd.Spec.Conversion; conversion != nil && conversion.Webhook != nil && conversion.Webhook.ClientConfig != nil {
			add((*registrationv1.ServiceReference)(conversion.Webhook.ClientConfig.Service))
		}
	}
	return ports
}

func (w *webhooks) listens(port uint16) bool {
	if _, known := w.openPorts.Load(port); known {
		return true
	}
	if !w.process.sandbox.Listens(port) {
		return false
	}
	w.openPorts.Store(port, true)
	w.anyPortOpen.Store(true)
	return true
}

// awaitedPort returns a message if the binary has yet to open its webhook port, and "" if there is nothing to wait for.
func (w *webhooks) awaitedPort() string {
	timeout := realPortTimeout
	if w.process.inVirtualTime() {
		timeout = virtualPortTimeout
	}
	ports := []uint16{w.configuredPort}
	if w.configuredPort == 0 {
		if w.anyPortOpen.Load() || time.Since(w.started) > timeout {
			return ""
		}
		ports = slices.Compact(slices.Sorted(maps.Values(w.portsByPath())))
	}
	if len(ports) > 0 && !slices.ContainsFunc(ports, w.listens) {
		return fmt.Sprintf("has not opened its webhook port, %d,", ports[0])
	}
	return ""
}

// route returns a proxy to the binary's webhook at a path, or false if the binary does not serve the path. The manifests may also
// configure the webhooks of other programs. So unless the webhook's Service selects the binary's Pod, route first sends a test request to
// see whether the binary serves the path.
func (w *webhooks) route(path string) (http.Handler, bool) {
	declared := w.portsByPath()[path]
	port := cmp.Or(w.configuredPort, declared)
	// Fall back to the default port only if the sandbox intercepts the binary's connections. Otherwise that port might belong to any other
	// program on the machine.
	if port == 0 && w.process.features.InterceptsConnects {
		port = defaultWebhookPort
	}
	address := &url.URL{Scheme: "https", Host: fmt.Sprint("127.0.0.1:", port)}
	if port == 0 || w.process.terminating.Load() || !w.listens(port) || declared == 0 && !w.serves(address.JoinPath(path).String()) {
		return nil, false
	}
	return &httputil.ReverseProxy{
		Transport: w.transport,
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(address) },
		ErrorLog:  slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
		ErrorHandler: func(response http.ResponseWriter, _ *http.Request, err error) {
			http.Error(response, err.Error(), http.StatusBadGateway)
		},
	}, true
}

func (w *webhooks) serves(address string) bool {
	if served, known := w.servedURLs.Load(address); known {
		return served.(bool)
	}
	// The request below only tests whether the path is served. It is not an AdmissionReview, so the binary will log an error. Keep that
	// error out of the trace.
	resume := w.process.output.ignoreErrors()
	defer func() { time.AfterFunc(logDelay, resume) }()
	client := http.Client{Transport: w.transport, Timeout: probeTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Post(address, "text/plain", strings.NewReader("kubesettle asks whether this path is served"))
	if err != nil {
		return true // assume that the path is served: the real webhook call will then report the error
	}
	response.Body.Close()
	w.servedURLs.Store(address, response.StatusCode != http.StatusNotFound)
	return response.StatusCode != http.StatusNotFound
}

func (w *webhooks) close() { w.transport.CloseIdleConnections() }
