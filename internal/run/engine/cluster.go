package engine

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/run/candidate"
	"github.com/kubesettle/kubesettle/internal/run/scheduler"
	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/sim/dynamicadmission/policies"
	"github.com/kubesettle/kubesettle/internal/sim/dynamicadmission/webhooks"
	"github.com/kubesettle/kubesettle/internal/sim/kubecontrollers"
	"github.com/kubesettle/kubesettle/internal/sim/platform/behavior"
	"github.com/kubesettle/kubesettle/internal/sim/platform/writers"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// buildCluster starts the API server, the built-in and platform controllers, and the scheduler. It does not start the candidates.
func (r *run) buildCluster() error {
	platform := behavior.ForRun(r.plan.Platform)
	options := ServerOptions(platform, r.findWebhook, func(webhook, why string) {
		r.trace.Unsupported(trace.Origin{}, fmt.Sprintf("webhook %s was skipped: %s", webhook, why), false)
	})
	options.Seed, options.Record = r.plan.Seed, r.record
	options.Missed, options.Denied, options.Unsupported = r.trace.Missed, r.trace.Denied, r.trace.Unsupported
	options.Withhold, options.Lenient = r.plan.Withhold, r.plan.Withhold != nil
	r.plan.assignAccounts(&options, r.trace.Remark)
	plane, err := r.plan.Backend.Start(options)
	if err != nil {
		return fmt.Errorf("starting the control plane: %w", err)
	}
	r.plane = plane
	r.clusterControllers = NewRunner(plane, platform, r.timing.backdate)
	r.clusterControllers.Latency = map[string]time.Duration{"garbage-collector": r.timing.garbageCollection}
	r.clusterControllers.Failed = func(err error) {
		if errors.Is(err, writers.ErrUserFunction) {
			r.platformFailure.Store(&err)
		}
	}
	for r.clusterControllers.Step() {
	}
	r.recording.Store(true)

	r.scheduler = scheduler.New(r.plan.Virtual(), r.plan.Seed, r.clusterControllers)
	r.scheduler.OnProgress = r.control.Beat
	r.host = &candidate.Host{Server: plane, Scheduler: r.scheduler, Trace: r.trace, Secrets: r.secrets, Scheme: r.scheme.scheme, Reader: plane.Reader(), Remark: r.trace.Remark, Log: r.plan.Log}
	if r.viewRecorder != nil {
		r.host.Requested = r.viewRecorder.observeRequest
	}
	r.instances.Store(new([]*candidate.Instance))
	r.host.Accounts, r.clusterControllers.Postponed = options.Accounts, r.host.TimerSkipper.Postponed
	if r.client, err = NewClient(plane, r.host.Scheme, r.trace.Remark); err != nil {
		plane.Close()
	}
	return err
}

// record is called by the API server for every write. It hands the write to the loop detector, and wakes the built-in controllers.
func (r *run) record(w *trace.Write) {
	// Check whether the write was refused because a user's own admission function, such as one passed to platform.Mutator, failed or
	// panicked. The error has by now become a metav1.Status, so it can be recognised only by its message.
	if w.Refusal != nil && w.RefusedBy != "" && strings.Contains(w.Refusal.Message, writers.ErrUserFunction.Error()) {
		r.platformFailure.Store(new(errors.New(w.Refusal.Message)))
	}
	r.notePlatformFiles(w)
	if r.recording.Load() {
		r.secrets.Learn(w.Asked, w.After)
		r.trace(w)
		r.workCheck.observe(w)
		if r.viewRecorder != nil {
			r.viewRecorder.observeWrite(w)
		}
		if r.plan.KeepWrites {
			r.keptMu.Lock()
			r.keptWrites = append(r.keptWrites, w)
			r.keptMu.Unlock()
		}
	}
	if p := r.touchForcing.Load(); p != nil {
		p.observe(w)
	}
	if w.Stored() && w.Actor.Role == trace.Candidate {
		r.host.Stored.Add(1)
	}
	if w.Stored() {
		r.clusterControllers.Observe(controller.Event{Old: w.Before, New: w.After, Revision: w.Revision})
	}
}

// findWebhook returns the handler that a candidate has registered at a webhook's path, and whether there is one. If no candidate has a
// conversion webhook, it returns a handler for that path that uses the scheme's conversion functions.
func (r *run) findWebhook(_ admissionregistrationv1.WebhookClientConfig, path string) (http.Handler, bool) {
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

// ServerOptions returns the API server's options for a platform, including the whole admission chain. The server calls route to find a
// webhook's handler, and calls skipped for each webhook that it cannot reach.
func ServerOptions(platform []behavior.Parts, route webhooks.Router, skipped func(webhook, why string)) apiserver.Options {
	options := apiserver.Options{Convert: webhooks.Converter(route)}
	var early []admission.Plugin
	for _, parts := range platform {
		early = append(early, parts.Early...)
		options.Version = cmp.Or(parts.Version, options.Version)
		if parts.Exec != nil {
			options.Exec = parts.Exec
		}
		if parts.Log != nil {
			options.Log = parts.Log
		}
	}
	options.Admission = slices.Concat(early, admission.Stock(), []admission.Plugin{policies.New()}, behavior.Webhooks(platform, route, skipped))
	return options
}

// NewRunner returns a runner for the built-in and platform controllers, with every stored object already queued. The simulated kubelet
// subtracts the duration backdate from the times in a Pod's status, so that a run in real time need not wait for minReadySeconds.
func NewRunner(plane ControlPlane, platform []behavior.Parts, backdate time.Duration) *controller.Runner {
	kubelet := kubecontrollers.Kubelet(func(*corev1.Pod) kubecontrollers.PodScript { return kubecontrollers.PodScript{Backdate: backdate} })
	builtIn := slices.Concat(missingFrom(plane, kubecontrollers.Controllers()), kubecontrollers.Infrastructure(), []controller.Controller{kubelet})
	var added []controller.Controller
	for _, parts := range platform {
		for _, own := range parts.Controllers {
			if i := slices.IndexFunc(builtIn, func(c controller.Controller) bool { return c.Name() == own.Name() }); i >= 0 {
				builtIn[i] = own
			} else {
				added = append(added, own)
			}
		}
	}
	reader := plane.Reader()
	runner := controller.NewRunner(reader, plane.Client)
	runner.Add(trace.Stock, builtIn...)
	runner.Add(trace.Platform, added...)
	for _, kind := range reader.Kinds() {
		for _, object := range reader.List(kind.Kind.GroupKind(), "") {
			runner.Observe(controller.Event{New: object})
		}
	}
	return runner
}
