// Package simenv runs an existing envtest suite on kubesettle's simulated
// cluster, which needs no binaries and starts in milliseconds:
//
//	testEnv = simenv.Use(&envtest.Environment{CRDDirectoryPaths: paths})
//
// The suite keeps its Environment, with the same options for CRDs and webhooks,
// and starts and stops it as before. docs/envtest.md is the manual.
package simenv

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubesettle/kubesettle/harness/platform"
	"github.com/kubesettle/kubesettle/internal/run/engine"
	"github.com/kubesettle/kubesettle/internal/run/gotest"
	"github.com/kubesettle/kubesettle/internal/sim/platform/behavior"
	"github.com/kubesettle/kubesettle/internal/sim/serve"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// Option adds something, such as controllers, to the simulated cluster. By default the cluster is only an API server, as in envtest.
type Option func(*engine.StandaloneOptions)

// Controllers runs what envtest lacks: garbage collection, namespace deletion,
// the workload controllers, ServiceAccounts, and three Nodes on which Pods become ready.
func Controllers() Option { return func(o *engine.StandaloneOptions) { o.Bare = false } }

// Platform makes the cluster behave as these platforms do. It includes [Controllers].
func Platform(behaviors ...platform.Behavior) Option {
	return func(o *engine.StandaloneOptions) {
		o.Bare = false
		for _, given := range behaviors {
			o.Platform = append(o.Platform, behavior.Behavior(given).Parts())
		}
	}
}

// Use changes an Environment so that its Start method starts a simulated cluster, and returns the
// Environment. Its settings for binaries, their flags and existing clusters are ignored.
// Under -kubesettle.backend=envtest, Use leaves the Environment unchanged, unless
// [Controllers] or [Platform] is among the options.
func Use(environment *envtest.Environment, options ...Option) *envtest.Environment {
	c := &cluster{environment: environment, options: engine.StandaloneOptions{Bare: true}}
	for _, option := range options {
		option(&c.options)
	}
	if c.options.Bare && gotest.Backend("") == "envtest" {
		return environment
	}
	c.installHooks()
	return environment
}

// cluster takes the place of an envtest.Environment's control plane.
//
// envtest has no way to plug in another control plane, so cluster uses two indirect hooks:
//   - For Start, it sets UseExistingCluster and a Config with its own auth provider. Start makes
//     a client from that Config, which calls the auth provider, which starts the simulator.
//   - For Stop and AddUser, it then clears UseExistingCluster. That makes them call the API
//     server's Authn field, which cluster also supplies.
type cluster struct {
	environment *envtest.Environment
	options     engine.StandaloneOptions

	simulator *engine.Standalone
	server    *serve.Server
	origins   originTracker
	// detector looks for loops in the writes since the latest Start.
	detector *loopDetector
}

const authProviderName = "kubesettle-starts-the-simulator"

var registerAuthProvider = sync.OnceFunc(func() {
	// The error is ignored: registering fails only if a provider of this name is already registered.
	_ = rest.RegisterAuthProviderPlugin(authProviderName, func(_ string, _ map[string]string, owner rest.AuthProviderConfigPersister) (rest.AuthProvider, error) {
		c := owner.(*cluster)
		if err := c.start(); err != nil {
			return nil, fmt.Errorf("kubesettle: the simulated cluster could not start: %w", err)
		}
		return inProcessAuthProvider{c.simulator.Server}, nil
	})
})

// installHooks arranges for Environment.Start to start the simulator, and for Environment.Stop to stop it. envtest cannot be given another
// control plane, so the hooks are a client-go auth provider, which Start calls, and an envtest.Authn, which Stop calls.
func (c *cluster) installHooks() {
	registerAuthProvider()
	c.environment.UseExistingCluster = new(true)
	c.environment.Config = &rest.Config{Host: "https://127.0.0.1:1", AuthProvider: &clientcmdapi.AuthProviderConfig{Name: authProviderName}, AuthConfigPersister: c}
	c.environment.ControlPlane.GetAPIServer().Authn = authn{c}
}

// Persist does nothing. It only lets a *cluster be stored in rest.Config.AuthConfigPersister. client-go passes that field to the auth
// provider, which is how the provider gets the cluster that it must start.
func (*cluster) Persist(map[string]string) error { return nil }

func (c *cluster) start() (err error) {
	if c.simulator != nil {
		return nil
	}
	options := c.options
	for _, parts := range options.Platform {
		if parts.Err != nil {
			return fmt.Errorf("%s: %w", parts.Name, parts.Err)
		} else if parts.Name == "" {
			return errors.New("a platform is empty; make it with a function of package platform")
		}
	}
	detector := newLoopDetector()
	c.detector, options.Record = detector, func(w *trace.Write) { detector.judge.Observe(w) }
	options.Webhooks = webhookRouter(c.environment)
	options.Note = func(note string) { log.Log.WithName("kubesettle").Info(note) }
	simulator, err := engine.StartStandalone(context.Background(), options)
	if err != nil {
		return err
	}
	if c.server, err = serve.Listen(c.origins.wrapHandler(simulator.Server)); err != nil {
		simulator.Close()
		return err
	}
	c.simulator = simulator
	return c.connect()
}

// connect points the Environment's Config and KubeConfig at the simulator, as Start would
// for a real control plane.
func (c *cluster) connect() error {
	address, err := url.Parse(c.server.URL())
	if err != nil {
		return err
	}
	environment, serving := c.environment, &c.environment.ControlPlane.GetAPIServer().SecureServing
	environment.UseExistingCluster = new(false)
	serving.Address, serving.Port, serving.CA = address.Hostname(), address.Port(), c.server.Config().CAData
	environment.Config = c.server.Config()
	environment.Config.QPS, environment.Config.Burst = 1000, 2000
	environment.Config.Wrap(c.origins.wrapTransport)
	environment.KubeConfig, err = kubeconfigOf(environment.Config)
	return err
}

func (c *cluster) stop() {
	if c.simulator != nil {
		c.server.Close()
		c.simulator.Close()
		c.simulator = nil
	}
	c.installHooks()
}

// inProcessAuthProvider is an auth provider that sends a client's requests straight to the simulator, with no socket.
// Environment.Start makes its first client before the simulator has an address, so that client needs this.
type inProcessAuthProvider struct{ server http.RoundTripper }

func (p inProcessAuthProvider) WrapTransport(http.RoundTripper) http.RoundTripper { return p.server }
func (inProcessAuthProvider) Login() error                                        { return nil }

// authn is an envtest.Authn, through which the Environment's Stop and AddUser reach the simulator.
type authn struct{ *cluster }

func (authn) Configure(string, *envtest.Arguments) error { return nil }
func (authn) Start() error                               { return nil }

func (a authn) Stop() error {
	a.stop()
	return nil
}

func (a authn) AddUser(user envtest.User, base *rest.Config) (*rest.Config, error) {
	if a.simulator == nil {
		return nil, errors.New("kubesettle: start the Environment before adding a user")
	}
	config := rest.CopyConfig(base)
	config.BearerToken = a.server.Config().BearerToken
	config.Impersonate = rest.ImpersonationConfig{UserName: user.Name, Groups: user.Groups}
	return config, nil
}

func kubeconfigOf(config *rest.Config) ([]byte, error) {
	const name = "envtest"
	return clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: config.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
}
