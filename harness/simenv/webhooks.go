package simenv

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/kubesettle/kubesettle/internal/sim/dynamicadmission/webhooks"
)

// webhookRouter returns a router that calls the webhooks which a suite serves on this machine. A call to any other
// webhook fails, and its failurePolicy applies, as with a webhook behind a Service in envtest.
func webhookRouter(environment *envtest.Environment) webhooks.Router {
	options := environment.WebhookInstallOptions
	return func(config registrationv1.WebhookClientConfig, _ string) (http.Handler, bool) {
		proxy, err := proxyTo(config, options.LocalServingHost, options.LocalServingHostExternalName)
		if err != nil {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { failCall(w, r, err) }), true
		}
		return proxy, true
	}
}

func proxyTo(config registrationv1.WebhookClientConfig, suiteHosts ...string) (http.Handler, error) {
	if config.URL == nil {
		return nil, errors.New("it is behind a Service, where nothing runs; list it in WebhookInstallOptions")
	}
	address, err := url.Parse(*config.URL)
	if err != nil {
		return nil, err
	}
	if host := address.Hostname(); host != "localhost" && !net.ParseIP(host).IsLoopback() && !slices.Contains(suiteHosts, host) {
		return nil, fmt.Errorf("%s is not on this machine, so it is not called", host)
	}
	// Building a transport for each call is cheap, since client-go caches one for each CA bundle.
	transport, err := rest.TransportFor(&rest.Config{TLSClientConfig: rest.TLSClientConfig{CAData: config.CABundle}})
	return &httputil.ReverseProxy{
		Transport:    transport,
		Rewrite:      func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = address.Scheme, address.Host },
		ErrorHandler: failCall,
	}, err
}

func failCall(w http.ResponseWriter, _ *http.Request, err error) {
	http.Error(w, err.Error(), http.StatusBadGateway)
}
