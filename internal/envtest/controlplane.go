// Package envtest runs scenarios on a real kube-apiserver and etcd. Every client, even kube-controller-manager, goes through a proxy that
// records the same trace of writes as the simulator does.
//
// To learn what a write asks for, the proxy first dry-runs it on a simulated copy of the cluster (apiserver.Shadow). To learn what was
// really stored, the proxy reads the real server's response and watch events.
package envtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/kubesettle/kubesettle/internal/envtest/binaries"
	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
	"github.com/kubesettle/kubesettle/internal/sim/builtin"
	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// oldestRelease is the first Kubernetes release with webhook matchConditions. kubesettle adds an always-false condition to each of a
// scenario's webhooks, so that kube-apiserver never calls the webhook's configured address.
const oldestRelease = "1.28"

// seededKinds are the kinds whose objects are copied to the real server at start, since a simulated cluster has them and a bare
// kube-apiserver does not.
var seededKinds = []schema.GroupKind{{Kind: "Node"}, {Group: "storage.k8s.io", Kind: "StorageClass"}}

// ControlPlane is a running control plane whose writes are recorded.
type ControlPlane struct {
	options apiserver.Options
	// ctx is cancelled when the ControlPlane ends. Its cause is errClosed after Close, or else the error that broke the control
	// plane.
	ctx        context.Context
	cancel     context.CancelCauseFunc
	background sync.WaitGroup

	server    *binaries.ControlPlane
	address   *url.URL
	transport *http.Transport
	discovery *discovery.DiscoveryClient

	shadow            *apiserver.Shadow
	recorder          *recorder
	mirror            mirror
	webhookServer     webhookServer
	controllerManager controllerManager
	latency           latencyMeter
}

var errClosed = errors.New("the control plane has been stopped")

// Start starts a new, empty control plane, which the caller must Close. It ignores the options Seed, Lenient and Withhold, which only
// the simulator supports.
func Start(options apiserver.Options) (*ControlPlane, error) {
	shadow, fresh, err := apiserver.NewShadow(options)
	if err != nil {
		return nil, err
	}
	server, err := binaries.Start(binaries.Options{Flags: map[string]string{
		"service-cluster-ip-range": builtin.ServiceCIDR,
		// Priority and fairness would only queue requests, which would distort their timing.
		"enable-priority-and-fairness": "false",
	}})
	if err != nil {
		return nil, err
	}
	p := &ControlPlane{options: options, server: server, shadow: shadow}
	p.ctx, p.cancel = context.WithCancelCause(context.Background())
	p.recorder = newRecorder(shadow, p.record)
	if err := p.prepare(fresh); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (p *ControlPlane) prepare(fresh controller.Reader) error {
	if err := p.connect(); err != nil {
		return err
	}
	if err := p.checkRelease(); err != nil {
		return err
	}
	if err := p.bindUnrestricted(); err != nil {
		return err
	}
	for _, kind := range seededKinds {
		for _, object := range fresh.List(kind, "") {
			if err := p.createUnrecorded(object); err != nil {
				return err
			}
		}
	}
	if err := p.startMirror(); err != nil {
		return err
	}
	if err := p.startWebhookServer(); err != nil {
		return err
	}
	return p.prepareControllerManager()
}

func (p *ControlPlane) connect() error {
	tls, err := rest.TLSConfigFor(p.server.Config)
	if err != nil {
		return err
	}
	if p.address, err = url.Parse(p.server.Config.Host); err != nil {
		return err
	}
	p.transport = &http.Transport{TLSClientConfig: tls, ForceAttemptHTTP2: true, DisableCompression: true}
	p.discovery, err = discovery.NewDiscoveryClientForConfigAndClient(&rest.Config{Host: p.server.Config.Host, QPS: -1}, &http.Client{Transport: p.transport})
	return err
}

func (p *ControlPlane) checkRelease() error {
	info, err := p.discovery.ServerVersion()
	if err != nil {
		return fmt.Errorf("asking kube-apiserver for its version: %w", err)
	}
	if release, err := version.ParseGeneric(info.GitVersion); err == nil && release.LessThan(version.MustParse(oldestRelease)) {
		return fmt.Errorf("kube-apiserver is %s, and the envtest backend needs %s or later; point KUBEBUILDER_ASSETS at a newer one", info.GitVersion, oldestRelease)
	}
	return nil
}

// Close stops the control plane's processes, and removes its files.
func (p *ControlPlane) Close() {
	p.cancel(errClosed)
	p.controllerManager.close()
	// The error is ignored: the run has its verdict by now, and Err has reported any process that ended early.
	_ = p.server.Stop()
	p.webhookServer.close()
	p.background.Wait()
	if p.transport != nil {
		p.transport.CloseIdleConnections()
	}
}

// Err returns nil while the control plane works, and otherwise why it has stopped.
func (p *ControlPlane) Err() error { return cmp.Or(context.Cause(p.ctx), p.controllerManager.err()) }

// Reader returns direct read access to kubesettle's in-memory copy of the real server's objects. The copy is updated before the client that
// made a write gets its response.
func (p *ControlPlane) Reader() controller.Reader { return p.shadow.Reader() }

// record passes a write on to the trace. If a CRD has changed, it signals that the set of watched
// kinds needs updating. The caller holds the recorder's lock.
func (p *ControlPlane) record(w *trace.Write) {
	if w.Stored() && w.Key.Kind == crdKind {
		p.mirror.kindsChanged()
	}
	if p.options.Record != nil && p.recorder.recording.Load() && !isInternalWrite(w) {
		p.options.Record(w)
	}
}

// serverInternalKinds are the kinds that kube-apiserver writes for its own use. The trace omits those writes.
var serverInternalKinds = []string{"APIService", "IPAddress", "ServiceCIDR", "FlowSchema", "PriorityLevelConfiguration", "Lease"}

func isInternalWrite(w *trace.Write) bool {
	return w.Actor == touchActor || w.Actor == apiServerActor && slices.Contains(serverInternalKinds, w.Key.Kind.Kind)
}

func (p *ControlPlane) reportUnsupported(origin trace.Origin, refused bool, format string, args ...any) {
	if p.options.Unsupported != nil {
		p.options.Unsupported(origin, fmt.Sprintf(format, args...), refused)
	}
}
