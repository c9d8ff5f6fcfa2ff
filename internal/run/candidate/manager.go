package candidate

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
)

// Func adapts a controller that is a plain function of a *rest.Config, so that it can be the Run field of a [Program].
func Func(run func(context.Context, *rest.Config) error) func(context.Context, *Instance) error {
	return func(ctx context.Context, i *Instance) error {
		i.SetReady()
		return run(ctx, i.Config())
	}
}

// Manager returns a function, for the Run field of a [Program], that creates a controller-runtime manager, calls setup on it and starts it.
func Manager(setup func(context.Context, manager.Manager) error, adjust []func(*manager.Options)) func(context.Context, *Instance) error {
	return func(ctx context.Context, i *Instance) error {
		var options manager.Options
		var inner manager.Manager
		err := withFreshMetrics(func() (err error) {
			i.mu.Lock()
			i.controllers = nil
			i.mu.Unlock()
			options = i.managerOptions(adjust)
			if inner, err = manager.New(i.Config(), options); err != nil {
				return fmt.Errorf("creating its manager: %w", err)
			}
			if err := setup(ctx, &hookedManager{inner, i, options.WebhookServer}); err != nil {
				return fmt.Errorf("setup failed: %w", err)
			}
			return nil
		})
		if err != nil {
			return err
		}
		i.mu.Lock()
		i.webhooks = options.WebhookServer.WebhookMux
		if options.LeaderElection {
			i.election = options.LeaderElectionNamespace + "/" + options.LeaderElectionID
		}
		i.mu.Unlock()
		go func() {
			select {
			case <-inner.Elected():
				i.SetReady()
			case <-ctx.Done():
			}
		}()
		return i.log.appendTo(inner.Start(ctx))
	}
}

// stoppableCache is a cache whose WaitForCacheSync returns true once the candidate has been stopped. Otherwise a manager that is
// stopped before its caches have synced would spin for ever.
type stoppableCache struct {
	cache.Cache
	instance context.Context
}

func (c stoppableCache) WaitForCacheSync(ctx context.Context) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.instance, cancel)()
	return c.Cache.WaitForCacheSync(ctx) || c.instance.Err() != nil
}

func (i *Instance) stoppable(build cache.NewCacheFunc) cache.NewCacheFunc {
	if build == nil {
		build = cache.New
	}
	return func(config *rest.Config, options cache.Options) (cache.Cache, error) {
		built, err := build(config, options)
		return stoppableCache{built, i.ctx}, err
	}
}

// stoppableCluster wraps a cluster.Cluster that the user's setup function adds to the manager. Its cache gives up waiting for a sync when
// the candidate is stopped. Otherwise the manager would never shut down.
type stoppableCluster struct {
	manager.Runnable
	cache cache.Cache
}

func (c stoppableCluster) GetCache() cache.Cache { return c.cache }

// managerOptions applies the user's options, then turns off everything that listens on a port or is process-wide.
func (i *Instance) managerOptions(adjust []func(*manager.Options)) manager.Options {
	options := manager.Options{Scheme: i.host.Scheme}
	for _, f := range adjust {
		f(&options)
	}
	if options.Scheme == nil {
		options.Scheme = i.host.Scheme
	}
	if options.Logger.GetSink() == nil {
		options.Logger = i.logger()
	}
	if options.MapperProvider == nil {
		options.MapperProvider = apiserver.MapperProvider(i.host.Server)
	}
	if options.BaseContext == nil {
		options.BaseContext = func() context.Context { return context.WithoutCancel(i.ctx) }
	}
	if options.LeaderElectionNamespace == "" {
		options.LeaderElectionNamespace = i.namespace()
	}
	if options.LeaseDuration == nil && options.RenewDeadline == nil && options.RetryPeriod == nil && i.host.Scheduler.Virtual() {
		// Lengthen the Lease: renewing it every two seconds for virtual hours would be most of a run's cost.
		options.LeaseDuration, options.RenewDeadline, options.RetryPeriod = new(3*time.Minute), new(2*time.Minute), new(40*time.Second)
	}
	options.LeaderElectionConfig = nil
	options.Metrics = metricsserver.Options{BindAddress: "0"}
	options.HealthProbeBindAddress, options.PprofBindAddress = "0", "0"
	options.WebhookServer = webhook.NewServer(webhook.Options{})
	options.Controller.SkipNameValidation = new(true)
	options.Cache.NewInformer = i.guardInformers(options.Cache.NewInformer)
	options.Cache.DefaultWatchErrorHandler = ignoringStop(options.Cache.DefaultWatchErrorHandler)
	options.NewCache = i.stoppable(options.NewCache)
	return options
}

// ignoringStop wraps an informer's watch error handler, to drop the errors that come from kubesettle stopping the candidate. In the log,
// those errors would look like the cause of a test's failure.
func ignoringStop(handle toolscache.WatchErrorHandlerWithContext) toolscache.WatchErrorHandlerWithContext {
	if handle == nil {
		handle = toolscache.DefaultWatchErrorHandler
	}
	return func(ctx context.Context, reflector *toolscache.Reflector, err error) {
		if !errors.Is(err, errStopped) {
			handle(ctx, reflector, err)
		}
	}
}

// hookedManager is the manager that is passed to the user's setup function. It wraps each controller that is added, so that kubesettle can
// record and force its reconciles. It drops servers that would listen on a port.
type hookedManager struct {
	manager.Manager
	instance *Instance
	webhooks webhook.Server
}

// GetWebhookServer returns a server that collects the webhook handlers. It is not added to
// the manager, so it never listens.
func (m *hookedManager) GetWebhookServer() webhook.Server { return m.webhooks }

func (m *hookedManager) Add(runnable manager.Runnable) error {
	switch r := runnable.(type) {
	case *manager.Server, webhook.Server:
		return nil // do not add this server to the manager, since a candidate must not listen on a port
	case interface{ GetCache() cache.Cache }:
		return m.Manager.Add(stoppableCluster{runnable, stoppableCache{r.GetCache(), m.instance.ctx}})
	}
	if m.instance.hookController(runnable) {
		return m.Manager.Add(runnable)
	}
	m.instance.mu.Lock()
	m.instance.hasOtherRunnables = true
	m.instance.mu.Unlock()
	return m.Manager.Add(guardedRunnable{runnable})
}

// guardedRunnable turns a runnable's panic into the manager's error.
type guardedRunnable struct{ manager.Runnable }

func (g guardedRunnable) Start(ctx context.Context) error {
	return protect(func() error { return g.Runnable.Start(ctx) })
}

func (g guardedRunnable) NeedLeaderElection() bool {
	elected, ok := g.Runnable.(manager.LeaderElectionRunnable)
	return !ok || elected.NeedLeaderElection()
}
