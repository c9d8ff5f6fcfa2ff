package envtest

import (
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/kubesettle/kubesettle/internal/envtest/binaries"
	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
	"github.com/kubesettle/kubesettle/internal/sim/serve"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// realControllers maps the name of each simulated controller to the kube-controller-manager controller that replaces it on a real API
// server. The endpoint controllers stay simulated, because the server would reject the simulated Pods' loopback addresses. The Node
// lifecycle controller stays simulated too, because the real one would mark the Nodes, which have no kubelet, as not ready.
var realControllers = map[string]string{
	"clusterrole-aggregation-controller": "clusterrole-aggregation-controller",
	"cronjob-controller":                 "cronjob-controller",
	"daemonset-controller":               "daemonset-controller",
	"deployment-controller":              "deployment-controller",
	"disruption-controller":              "disruption-controller",
	"ephemeral-volume-controller":        "ephemeral-volume-controller",
	garbageCollector:                     "garbage-collector-controller",
	"job-controller":                     "job-controller",
	"namespace-controller":               "namespace-controller",
	"persistentvolume-binder":            "persistentvolume-binder-controller",
	"pv-protection-controller":           "persistentvolume-protection-controller",
	"pvc-protection-controller":          "persistentvolumeclaim-protection-controller",
	"replicaset-controller":              "replicaset-controller",
	"replication-controller":             "replicationcontroller-controller",
	"resourcequota-controller":           "resourcequota-controller",
	"root-ca-publisher":                  "root-ca-certificate-publisher-controller",
	"serviceaccount-controller":          "serviceaccount-controller",
	"serviceaccount-token-controller":    "serviceaccount-token-controller",
	"statefulset-controller":             "statefulset-controller",
	"ttl-after-finished-controller":      "ttl-after-finished-controller",
}

// controllerManager runs kube-controller-manager. The process connects through a proxy, which works out from each request's user agent
// which controller sent it.
type controllerManager struct {
	// proxy is nil if kube-controller-manager is not installed.
	proxy      *serve.Server
	kubeconfig string
	process    atomic.Pointer[binaries.ControllerManager]
	// watchedKinds holds the kinds that the running process has opened a watch on.
	watchedKinds   sync.Map
	collectorLimit flowcontrol.RateLimiter

	// mu is held while kube-controller-manager starts or restarts.
	mu sync.Mutex
	// customKinds are the kinds that had a CRD when the process started.
	customKinds []schema.GroupKind
}

// Runs reports whether kube-controller-manager replaces the named simulated controller.
func (p *ControlPlane) Runs(name string) bool {
	return p.controllerManager.proxy != nil && realControllers[name] != ""
}

// prepareControllerManager gets ready to run kube-controller-manager, if it is installed.
func (p *ControlPlane) prepareControllerManager() error {
	if _, err := binaries.Find(binaries.ControllerManagerProgram); err != nil {
		p.reportUnsupported(trace.Origin{}, false, "kube-controller-manager is not installed, so stand-ins did its work")
		return nil //nolint:nilerr // It is optional.
	}
	c := &p.controllerManager
	c.collectorLimit = flowcontrol.NewTokenBucketRateLimiter(collectorQPS, collectorBurst)
	var err error
	if c.proxy, err = serve.Listen(http.HandlerFunc(p.serveController)); err != nil {
		return err
	}
	c.kubeconfig = filepath.Join(filepath.Dir(p.server.Kubeconfig), "proxy.kubeconfig")
	return c.proxy.WriteKubeconfig(c.kubeconfig, "")
}

// ensureControllerManager starts kube-controller-manager when it is first needed. If a CRD is installed later, it restarts the process at
// the first write of that kind. Without a restart, the garbage collector would take up to 30 seconds to notice the new kind.
func (p *ControlPlane) ensureControllerManager(origin trace.Origin, call apiserver.Call) error {
	c, role := &p.controllerManager, origin.Actor.Role
	writes := call.IsStored && !slices.Contains([]string{"get", "list", "watch"}, call.Verb) && call.Key.Kind != crdKind
	if c.proxy == nil || role == trace.Stock || !writes && (role != trace.Candidate || c.process.Load() != nil) {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if kind, _ := p.shadow.StoredKind(call.Key.Kind); c.process.Load() != nil && (!kind.Custom || slices.Contains(c.customKinds, call.Key.Kind)) {
		return nil
	}
	defer p.latency.beginWarmUp()()
	if err := p.restartControllerManager(); err != nil {
		p.cancel(err)
		return err
	}
	return nil
}

func (p *ControlPlane) restartControllerManager() error {
	c := &p.controllerManager
	if old := c.process.Swap(nil); old != nil {
		if err := old.Stop(); err != nil {
			return err
		}
	}
	if err := p.ctx.Err(); err != nil {
		return err
	}
	c.watchedKinds.Clear()
	c.customKinds = nil
	var awaited []schema.GroupKind
	for _, info := range p.Reader().Kinds() {
		name := info.Kind.GroupKind()
		kind, served := p.shadow.StoredKind(name)
		if kind.Custom {
			c.customKinds = append(c.customKinds, name)
		}
		// Wait until the garbage collector watches each kind. Leave out Events, which it ignores, and
		// kinds with a conversion webhook, which cannot be listed until the operator under test runs.
		if _, lacking := p.mirror.unserved.Load(name); served && !lacking && !kind.HasConversionWebhook && name.Kind != "Event" {
			awaited = append(awaited, name)
		}
	}
	process, err := p.server.StartControllerManagerAt(c.kubeconfig, binaries.ControllerManagerOptions{
		Controllers: slices.Sorted(maps.Values(realControllers)),
		Flags:       map[string]string{"pvclaimbinder-sync-period": time.Second.String()},
	})
	if err != nil {
		return err
	}
	c.process.Store(process)
	err = p.poll("kube-controller-manager to start", func() (bool, error) {
		awaited = slices.DeleteFunc(awaited, func(kind schema.GroupKind) bool {
			_, watched := c.watchedKinds.Load(kind)
			return watched
		})
		return len(awaited) == 0 && p.recorder.stored(kubeSystemServiceAccount) != nil, process.Err()
	})
	if err != nil && process.Err() == nil {
		return fmt.Errorf("%w; it has yet to watch %v. Its last output:\n%s", err, awaited, process.Output())
	}
	return err
}

// kubeSystemServiceAccount is among the first objects that kube-controller-manager creates. Once it exists, the controllers have
// started.
var kubeSystemServiceAccount = trace.Key{Kind: schema.GroupKind{Kind: "ServiceAccount"}, Namespace: "kube-system", Name: "default"}

func (c *controllerManager) err() error {
	if process := c.process.Load(); process != nil {
		return process.Err()
	}
	return nil
}

// close stops the process. The ControlPlane's context has ended by then, so nothing restarts it.
func (c *controllerManager) close() {
	c.mu.Lock()
	process := c.process.Swap(nil)
	c.mu.Unlock()
	if process != nil {
		_ = process.Stop() // Stop fails if the process had already exited, which ControlPlane.Err has reported.
	}
	if c.proxy != nil {
		c.proxy.Close()
	}
}
