package engine

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/apiserver"
	"github.com/kubesettle/kubesettle/internal/candidate"
	"github.com/kubesettle/kubesettle/internal/cluster"
	"github.com/kubesettle/kubesettle/internal/policies"
	"github.com/kubesettle/kubesettle/internal/profile"
	"github.com/kubesettle/kubesettle/internal/rival"
	"github.com/kubesettle/kubesettle/internal/sched"
	"github.com/kubesettle/kubesettle/internal/stock"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/webhooks"
)

var scenarioOrigin = trace.Origin{Actor: trace.Actor{Role: trace.Scenario, Name: "scenario"}}

// build starts the control plane and all that runs beside it but the candidates.
func (r *run) build() error {
	options := ServerOptions(r.plan.Platform, r.route, func(webhook, why string) {
		r.judge.Unsupported(trace.Origin{}, fmt.Sprintf("webhook %s was skipped: %s", webhook, why), false)
	})
	options.Seed, options.Record = r.plan.Seed, r.record
	options.Missed, options.Unsupported = r.judge.Missed, r.judge.Unsupported
	options.Withhold, options.Lenient = r.plan.Withhold, r.plan.Withhold != nil
	plane, err := r.plan.Backend.Start(options)
	if err != nil {
		return fmt.Errorf("starting the control plane: %w", err)
	}
	r.plane = plane
	r.stock = NewRunner(plane, r.plan.Platform, r.timing.backdate)
	r.stock.Latency = map[string]time.Duration{"garbage-collector": r.timing.collection}
	r.stock.Failed = func(err error) {
		if errors.Is(err, rival.ErrUserFunction) {
			r.failure = err
		}
	}
	for r.stock.Step() {
	}
	r.recording.Store(true)

	r.scheduler = sched.New(r.plan.Virtual(), r.plan.Seed, r.stock)
	r.host = &candidate.Host{Server: plane, Scheduler: r.scheduler, Trace: r.judge, Scheme: r.scheme.scheme, Reader: plane.Reader(), Remark: r.judge.Remark}
	r.instances.Store(new([]*candidate.Instance))
	if r.client, err = NewClient(plane, client.Options{Scheme: r.host.Scheme}); err != nil {
		plane.Close()
	}
	return err
}

func (r *run) record(w *trace.Write) {
	if r.recording.Load() {
		r.judge.Write(w)
		r.tap.Write(w)
	}
	if p := r.provocation.Load(); p != nil {
		p.observe(w)
	}
	if w.Stored() {
		r.stock.Observe(cluster.Event{Old: w.Before, New: w.After, Revision: w.Revision})
	}
}

// route finds the candidate that serves a webhook's path.
func (r *run) route(_ admissionregistrationv1.WebhookClientConfig, path string) (http.Handler, bool) {
	if instances := r.instances.Load(); instances != nil {
		for _, instance := range *instances {
			if handler, ok := instance.Webhook(path); ok {
				return handler, true
			}
		}
		if path == conversionPath {
			return schemeConverter(r.host.Scheme)
		}
	}
	return nil, false
}

// ServerOptions configures a server for a platform, with the whole admission chain.
func ServerOptions(platform []profile.Parts, route webhooks.Router, skipped func(webhook, why string)) apiserver.Options {
	options := apiserver.Options{Convert: webhooks.Converter(route)}
	var early, late []admission.Plugin
	for _, parts := range platform {
		early, late = append(early, parts.Early...), append(late, parts.Plugins...)
		options.APIGroups = append(options.APIGroups, parts.APIGroups...)
		options.Version = cmp.Or(parts.Version, options.Version)
		if parts.Exec != nil {
			options.Exec = parts.Exec
		}
		if parts.Log != nil {
			options.Log = parts.Log
		}
	}
	options.Admission = slices.Concat(early, admission.Stock(), late, []admission.Plugin{policies.New(), webhooks.New(route, skipped)})
	return options
}

// NewRunner returns the stock and platform controllers, told of all that is stored.
func NewRunner(plane ControlPlane, platform []profile.Parts, backdate time.Duration) *cluster.Runner {
	kubelet := stock.Kubelet(func(*corev1.Pod) stock.PodScript { return stock.PodScript{Backdate: backdate} })
	builtIn := slices.Concat(missingFrom(plane, stock.Controllers()), stock.Infrastructure(), []cluster.Controller{kubelet})
	var added []cluster.Controller
	for _, parts := range platform {
		for _, controller := range parts.Controllers {
			if i := slices.IndexFunc(builtIn, func(c cluster.Controller) bool { return c.Name() == controller.Name() }); i >= 0 {
				builtIn[i] = controller
			} else {
				added = append(added, controller)
			}
		}
	}
	reader := plane.Reader()
	runner := cluster.NewRunner(reader, plane.Client)
	runner.Add(trace.Stock, builtIn...)
	runner.Add(trace.Platform, added...)
	for _, kind := range reader.Kinds() {
		for _, object := range reader.List(kind.Kind.GroupKind(), "") {
			runner.Observe(cluster.Event{New: object})
		}
	}
	return runner
}

// NewClient returns an uncached client whose writes are the scenario's.
func NewClient(server http.RoundTripper, options client.Options) (client.Client, error) {
	config := &rest.Config{
		Host: "https://127.0.0.1:1", Transport: scenarioTransport{server},
		UserAgent: scenarioOrigin.Actor.Name, QPS: -1, WarningHandlerWithContext: unknownFields{},
	}
	var err error
	if options.HTTPClient, err = rest.HTTPClientFor(config); err != nil {
		return nil, err
	}
	if options.Mapper, err = apiserver.MapperProvider(server)(config, options.HTTPClient); err != nil {
		return nil, err
	}
	return client.New(config, options)
}

type scenarioTransport struct{ server http.RoundTripper }

func (t scenarioTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	return t.server.RoundTrip(request.WithContext(trace.WithOrigin(request.Context(), scenarioOrigin)))
}
