package candidate

import (
	"context"
	"fmt"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

// Func returns the Run of a program that is any function of a client configuration.
func Func(run func(context.Context, *rest.Config) error) func(context.Context, *Instance) error {
	return func(ctx context.Context, i *Instance) error {
		i.SetReady()
		return run(ctx, i.Config())
	}
}

// Manager returns the Run of a program that is a controller-runtime manager.
func Manager(setup func(context.Context, manager.Manager) error, adjust []func(*manager.Options)) func(context.Context, *Instance) error {
	return func(ctx context.Context, i *Instance) error {
		options := i.managerOptions(adjust)
		inner, err := manager.New(i.Config(), options)
		if err != nil {
			return fmt.Errorf("creating its manager: %w", err)
		}
		if err := setup(ctx, &hookedManager{inner, i, options.WebhookServer}); err != nil {
			return fmt.Errorf("setup failed: %w", err)
		}
		i.mu.Lock()
		i.webhooks = options.WebhookServer.WebhookMux
		i.mu.Unlock()
		go func() {
			select {
			case <-inner.Elected():
				i.SetReady()
			case <-ctx.Done():
			}
		}()
		return i.log.explain(inner.Start(stopSignal{context.WithoutCancel(ctx), ctx.Done()}))
	}
}

// stopSignal ends with an error other than context.Canceled. On that one, a
// manager whose caches have not synced spins for as long as they do not.
type stopSignal struct {
	context.Context
	done <-chan struct{}
}

func (s stopSignal) Done() <-chan struct{} { return s.done }

func (s stopSignal) Err() error {
	select {
	case <-s.done:
		return errStopped
	default:
		return nil
	}
}

// managerOptions applies the user's options, then turns off all that is
// process-wide or listens.
func (i *Instance) managerOptions(adjust []func(*manager.Options)) manager.Options {
	options := manager.Options{Scheme: i.host.Scheme}
	for _, f := range adjust {
		f(&options)
	}
	if options.Scheme == nil {
		options.Scheme = i.host.Scheme
	}
	if options.Logger.GetSink() == nil {
		options.Logger = logr.New(i.log)
	}
	if options.BaseContext == nil {
		options.BaseContext = func() context.Context { return context.WithoutCancel(i.ctx) }
	}
	if options.LeaderElectionNamespace == "" {
		options.LeaderElectionNamespace = "default"
	}
	options.LeaderElectionConfig = nil
	options.Metrics = metricsserver.Options{BindAddress: "0"}
	options.HealthProbeBindAddress, options.PprofBindAddress = "0", "0"
	options.WebhookServer = webhook.NewServer(webhook.Options{})
	options.Controller.SkipNameValidation = new(true)
	options.Cache.NewInformer = i.guardInformers(options.Cache.NewInformer)
	return options
}

// hookedManager sees each controller as it is added.
type hookedManager struct {
	manager.Manager
	instance *Instance
	webhooks webhook.Server
}

// GetWebhookServer does not add the server to the manager, so it never listens.
func (m *hookedManager) GetWebhookServer() webhook.Server { return m.webhooks }

func (m *hookedManager) Add(runnable manager.Runnable) error {
	switch runnable.(type) {
	case *manager.Server, webhook.Server:
		return nil // listeners stay off
	case interface{ GetCache() cache.Cache }:
		return m.Manager.Add(runnable)
	}
	if m.instance.hook(runnable) {
		return m.Manager.Add(runnable)
	}
	m.instance.mu.Lock()
	m.instance.opaque = true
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
