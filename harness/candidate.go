package harness

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubesettle/kubesettle/internal/run/candidate"
	"github.com/kubesettle/kubesettle/internal/run/network"
)

// Candidate is a controller or operator under test, made by [Manager], [Reconciler], [Func] or [Process].
type Candidate struct {
	program candidate.Program
	stubs   []Stub
	err     error
}

// CandidateOption adjusts a Candidate.
type CandidateOption func(*candidateOptions)

type candidateOptions struct {
	manager []func(*manager.Options)
	watches []func(*builder.Builder)
	process *ProcessOptions
	account types.NamespacedName
	answers []*network.Answer
	err     error
}

func applyOptions(options []CandidateOption) (o candidateOptions) {
	for _, option := range options {
		if option != nil {
			option(&o)
		}
	}
	return o
}

// inProcess makes a candidate that runs in this process. Its [Answer] handlers are served while it runs.
func (o candidateOptions) inProcess(name string, run func(context.Context, *candidate.Instance) error) Candidate {
	return Candidate{err: o.err, program: candidate.Program{Name: name, Account: o.account, Run: func(ctx context.Context, instance *candidate.Instance) error {
		for _, answer := range o.answers {
			answer.Serve(ctx)
		}
		return run(ctx, instance)
	}}}
}

var (
	errNoFunction  = errors.New("its function is nil")
	errOnlyWatches = errors.New("For, Owns and Watches are options of Reconciler; other candidates set up their own watches")
	errNoManager   = errors.New("WithManagerOptions is an option of Manager and Reconciler")
)

// Manager returns a candidate that runs a controller-runtime manager. In setup, build your reconcilers and call their
// SetupWithManager unchanged: their real watches, predicates, caches, queues and rate limiters run. setup is called again
// at every restart, with a context that ends when that manager is stopped.
func Manager(name string, setup func(context.Context, manager.Manager) error, options ...CandidateOption) Candidate {
	o := applyOptions(options)
	c := o.inProcess(name, candidate.Manager(setup, o.manager))
	switch {
	case setup == nil:
		c.err = errNoFunction
	case len(o.watches) > 0:
		c.err = errOnlyWatches
	case o.process != nil:
		c.err = errOnlyProcess
	}
	return c
}

// Reconciler returns a candidate that runs one reconciler, with no SetupWithManager. build is called at every start, with
// a cached client. The options [For], [Owns] and [Watches] say which objects wake the reconciler.
func Reconciler(name string, build func(client.Client) reconcile.Reconciler, options ...CandidateOption) Candidate {
	o := applyOptions(options)
	setup := func(_ context.Context, mgr manager.Manager) error {
		b := builder.ControllerManagedBy(mgr).Named(name)
		for _, watch := range o.watches {
			watch(b)
		}
		return b.Complete(build(mgr.GetClient()))
	}
	c := o.inProcess(name, candidate.Manager(setup, o.manager))
	switch {
	case build == nil:
		c.err = errNoFunction
	case o.process != nil:
		c.err = errOnlyProcess
	case len(o.watches) == 0:
		c.err = errors.New("it watches nothing; add the option harness.For(&YourKind{})")
	}
	return c
}

// Func returns a candidate that runs any client-go program. run is called at every start, and should work until its context ends.
// kubesettle cannot see such a program's reconciles, so it forces them by sending watch events for unchanged objects.
func Func(name string, run func(context.Context, *rest.Config) error, options ...CandidateOption) Candidate {
	o := applyOptions(options)
	c := o.inProcess(name, candidate.Func(run))
	switch {
	case run == nil:
		c.err = errNoFunction
	case len(o.watches) > 0:
		c.err = errOnlyWatches
	case len(o.manager) > 0:
		c.err = errNoManager
	case o.process != nil:
		c.err = errOnlyProcess
	}
	return c
}

// WithManagerOptions edits the manager's options at every start, to set cache selectors, leader election or a logger.
// Whatever edit sets, the manager opens no ports, not even for metrics or health probes.
func WithManagerOptions(edit func(*manager.Options)) CandidateOption {
	return func(o *candidateOptions) { o.manager = append(o.manager, edit) }
}

// Answer makes handler serve the calls that a candidate makes to an address, such as an operator's calls to the database
// that it manages. The host may hold the wildcards of path.Match, as in "*.shop.svc:8008". The handler speaks HTTP or
// gRPC without TLS, in real time.
//
// Any Go client that resolves the host name reaches the handler. If the address is an IP address, or has a port that this
// process may not listen on, only http.DefaultTransport and its clones reach it.
func Answer(address string, handler http.Handler) CandidateOption {
	answer, err := network.NewAnswer(address, handler)
	return func(o *candidateOptions) { o.answers, o.err = append(o.answers, answer), cmp.Or(o.err, err) }
}

// For names the kind that a [Reconciler] reconciles, as the builder's For does in controller-runtime.
func For(object client.Object, options ...builder.ForOption) CandidateOption {
	return watching(func(b *builder.Builder) { b.For(emptyCopy(object), options...) })
}

// Owns makes a [Reconciler] reconcile an object's owner whenever an object of one of these kinds changes.
func Owns(objects ...client.Object) CandidateOption {
	return watching(func(b *builder.Builder) {
		for _, object := range objects {
			b.Owns(emptyCopy(object))
		}
	})
}

// Watches makes a [Reconciler] watch a kind. The handler maps each event to the objects to reconcile.
func Watches(object client.Object, events handler.EventHandler, options ...builder.WatchesOption) CandidateOption {
	return watching(func(b *builder.Builder) { b.Watches(emptyCopy(object), events, options...) })
}

func watching(watch func(*builder.Builder)) CandidateOption {
	return func(o *candidateOptions) { o.watches = append(o.watches, watch) }
}
