// Package candidate runs the controllers under test. It starts and stops them, passes their requests to the API server,
// and records, delays and forces their reconciles.
package candidate

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesettle/kubesettle/internal/run/scheduler"
	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/sim/rbac"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/redact"
)

// Program is a candidate: a controller under test that can be started any number of times.
type Program struct {
	Name string
	// Run runs the controller until ctx ends. It calls Instance.SetReady once the controller has started.
	Run func(ctx context.Context, instance *Instance) error
	// RealClock is set by a program that cannot run in virtual time.
	RealClock bool
	// External is whether the program runs as a separate process, in which case its Run must call Instance.Attach. Deployment, if set,
	// names the Deployment that supplies the process's arguments and environment. That Deployment must exist before the process
	// starts.
	External   bool
	Deployment types.NamespacedName
	// Account, if set, is the ServiceAccount that the user chose for the program to run as.
	Account types.NamespacedName
}

// Host holds what all candidates of one run share, such as the API server, the scheduler and the trace.
type Host struct {
	// Accounts holds the ServiceAccount of each operator under test, by the operator's name.
	Accounts map[string]rbac.Account

	Server          apiserver.Transport
	Scheduler       *scheduler.Scheduler
	Trace           trace.Sink
	Scheme          *runtime.Scheme
	Pace            Pace
	TimerSkipper    TimerSkipper
	Faults          Faults
	RequestedScopes RequestedScopes
	Reader          controller.Reader
	// Secrets holds the credentials that the run has seen, so that they can be redacted from logs and reports.
	Secrets *redact.Secrets
	// Log, if set, keeps what the candidates in this process log.
	Log *Log
	// Remark adds a note to the result.
	Remark func(string)
	// Requested is an optional callback, called with every API request that a candidate makes.
	Requested func(*http.Request)

	// Stored is the number of the candidates' writes that have changed an object in the cluster.
	Stored atomic.Int64

	reconciles    atomic.Int64
	lastReconcile atomic.Pointer[runningReconcile]
	shared        sharedResources
}

// Instance is a running Program, from one start until it stops. A restart makes a new Instance.
type Instance struct {
	Program Program

	host   *Host
	ctx    context.Context
	cancel context.CancelFunc
	// terminate asks the program to stop, by cancelling the context of Program.Run. For a binary it leaves API requests working, so
	// that the process can shut down cleanly. For any other program it is the same as cancel, which also makes requests fail.
	terminate   context.CancelFunc
	terminating atomic.Bool
	log         *lastError
	binary      atomic.Pointer[Binary]

	mu                sync.Mutex
	ready, done       bool
	crashed           bool
	election          string
	err               error
	controllers       []*controllerHook
	hasOtherRunnables bool // its manager has a Runnable that is not a controller, whose work cannot be seen
	running           []*runningReconcile
	webhooks          func() *http.ServeMux
	burst             burst
	// recentWrites counts the writes in a row to one object by code whose reconciles cannot be seen, such as a binary. If the writes look
	// like a hot loop, the harness slows the loop by delaying the candidate's watch events, which saves real time.
	recentWrites recentReconciles
	lastWritten  string
}

// Start runs the program on a goroutine of its own.
func Start(ctx context.Context, host *Host, program Program) *Instance {
	i := &Instance{Program: program, host: host, log: new(lastError)}
	i.ctx, i.cancel = context.WithCancel(logr.NewContext(ctx, i.logger()))
	running := i.ctx
	i.terminate = i.cancel
	if program.External { // like a terminating Pod, a binary can still call the API server while it stops
		running, i.terminate = context.WithCancel(i.ctx)
	}
	go func() {
		err := errGoexit
		defer func() { i.finish(err) }()
		err = protect(func() error { return program.Run(running, i) })
	}()
	return i
}

func (i *Instance) finish(err error) {
	i.fail(err)
	if i.Program.External {
		i.cancel()
	}
	i.mu.Lock()
	i.done = true
	i.mu.Unlock()
	i.host.Scheduler.Wake()
}

// fail records err as the instance's failure, unless it has already failed or is being stopped.
func (i *Instance) fail(err error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.err == nil && i.ctx.Err() == nil && !i.terminating.Load() {
		i.err = err
	}
	i.host.Scheduler.Wake()
}

// Stop cancels the program's context and rejects its further requests. A binary, though, can use the API server until it has exited.
func (i *Instance) Stop() {
	i.terminating.Store(true)
	i.terminate()
}

// SetReady says that the program has started, and has won its leader election if it has one. The run waits for that
// before it judges whether the cluster has settled.
func (i *Instance) SetReady() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.ready = true
	i.host.Scheduler.Wake()
}

// State is a snapshot of an Instance.
type State struct {
	Ready, Done bool
	// Election is the "namespace/name" of the instance's leader election Lease, or "" if it is not known to have one.
	Election string
	// Crashed is whether an injected fault has killed the instance.
	Crashed bool
	// Err is the error with which the instance has failed, or nil.
	Err error
	// HiddenReconciles is whether the instance does work outside controller-runtime controllers, as a binary or a plain client-go
	// program does. kubesettle cannot reach the work queue of such code, so it forces a reconcile by touching the object.
	HiddenReconciles bool
	// Forcing is true while a forced reconcile has yet to finish.
	Forcing bool
	// OldestReconcile is the reconcile that has been running longest, and ReconcilingSince is when it began.
	// ReconcilingSince is zero if none is running.
	OldestReconcile  trace.Origin
	ReconcilingSince time.Time
}

// State reports how the instance is doing.
func (i *Instance) State() State {
	i.mu.Lock()
	defer i.mu.Unlock()
	state := State{Ready: i.ready || i.Program.External, Done: i.done, Election: i.election, Crashed: i.crashed, Err: i.err, HiddenReconciles: i.hasOtherRunnables || len(i.controllers) == 0}
	for _, c := range i.controllers {
		state.Forcing = state.Forcing || c.pendingForced > 0
	}
	if len(i.running) > 0 {
		state.OldestReconcile, state.ReconcilingSince = i.running[0].origin, i.running[0].start
	}
	return state
}

// Force makes each of the instance's controllers reconcile the objects that it has reconciled before. If a controller has very many
// objects, each call takes the next batch.
func (i *Instance) Force() {
	i.mu.Lock()
	controllers := i.controllers
	i.mu.Unlock()
	for _, c := range controllers {
		c.force()
	}
}

// Webhook returns the handler that the instance has registered at a path, and whether there is one.
func (i *Instance) Webhook(path string) (http.Handler, bool) {
	if binary := i.Binary(); binary != nil {
		return binary.Webhook(path)
	}
	i.mu.Lock()
	webhooks := i.webhooks
	i.mu.Unlock()
	if webhooks == nil || webhooks() == nil {
		return nil, false
	}
	request, err := http.NewRequest(http.MethodPost, path, nil)
	if err != nil {
		return nil, false
	}
	handler, pattern := webhooks().Handler(request)
	return handler, pattern != ""
}

func (i *Instance) actor() trace.Actor {
	return trace.Actor{Role: trace.Candidate, Name: i.Program.Name}
}
