package process

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/kubesettle/kubesettle/internal/run/candidate"
	"github.com/kubesettle/kubesettle/internal/run/sandbox"
	"github.com/kubesettle/kubesettle/internal/sim/serve"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// These are the times between SIGTERM and SIGKILL. In virtual time a binary gets a Pod's default grace period. On the real clock it gets
// less, since the user has to wait that long.
const virtualGracePeriod, realGracePeriod = 30 * time.Second, 5 * time.Second

// staleCacheError matches the errors that a controller gets when it acts on a stale cache.
var staleCacheError = regexp.MustCompile(`" (not found|already exists)`)

// binaryProcess is one process of the operator's binary, from its start to its exit. A restart makes a new binaryProcess.
type binaryProcess struct {
	*binarySpec
	instance   *candidate.Instance
	host       *candidate.Host
	group      *binaryGroup
	sandbox    *sandbox.Sandbox
	pod        *pod
	transport  *apiTransport
	output     *output
	webhooks   *webhooks
	nameServer *nameServer

	exitedCleanly, terminating atomic.Bool
}

// run starts the binary in a sandbox, and stops it when ctx ends. run returns earlier only if the binary fails.
func (s *binarySpec) run(ctx context.Context, instance *candidate.Instance) (err error) {
	c := &binaryProcess{binarySpec: s, instance: instance, host: instance.Host(), nameServer: new(nameServer)}
	if c.group, err = binaryGroupOf(c.host, s.features); err != nil {
		return err
	}
	if c.pod, err = s.findPod(ctx, c.host.Reader); err != nil {
		return err
	}
	if c.sandbox, err = c.group.sandboxes.Create(); err != nil {
		return fmt.Errorf("preparing its sandbox: %w", err)
	}
	c.transport, c.output = newAPITransport(c), newOutput(s.Log, c.host.Secrets, c.recordLoggedError)
	c.host.Secrets.LearnEnv(s.Env...)
	c.host.Secrets.LearnArgs(s.argv[1:]...)
	defer c.transport.releaseLocks()
	defer func() { err = errors.Join(err, c.sandbox.Close()) }()

	listener, err := c.sandbox.Listen()
	if err != nil {
		return fmt.Errorf("listening on loopback: %w", err)
	}
	server, err := serve.HTTP1(listener, c.apiHandler())
	if err != nil {
		return err
	}
	defer server.Close()
	network, err := newNetwork(c, portOf(listener.Addr()))
	if err != nil {
		return err
	}
	defer network.close()
	program, volumes, err := c.prepareContainer(server)
	if err != nil {
		return err
	}
	defer c.webhooks.close()
	program.Route = network.route
	if err := c.sandbox.Start(program, c.output.copyFrom); err != nil {
		return fmt.Errorf("cannot run %s: %s", s.argv[0], whyNotRunnable(s.path, err))
	}
	defer c.group.keepRefreshed(volumes)()
	for _, note := range []string{s.limitations(), c.clockNote()} {
		if note != "" {
			c.host.Remark(note)
		}
	}
	instance.Attach(c)
	return c.supervise(ctx)
}

func (c *binaryProcess) inVirtualTime() bool { return c.host.Scheduler.Virtual() }

func (c *binaryProcess) clockNote() string {
	if why := c.whyRealClock(); why != "" {
		return c.name + " ran on the real clock: " + why
	}
	return ""
}

func (c *binaryProcess) supervise(ctx context.Context) error {
	select {
	case <-ctx.Done():
		c.terminate()
		return nil
	case <-c.sandbox.Exited():
	}
	if failure := c.sandbox.Err(); failure != nil {
		_ = c.sandbox.Close() // waits for the last output; run closes the sandbox again, and reports any error
		if errors.Is(failure, sandbox.ErrNeedsRealClock) {
			return fmt.Errorf("%w\nto fix it, set Scenario.RealClock", failure)
		}
		c.group.noteFailedExit()
		return fmt.Errorf("it ended early, with %w%s", failure, c.LastOutput())
	}
	// Exit status 0 is no failure. The binary may be a script that has done its work, or has started a process in the background.
	select {
	case <-ctx.Done():
	case <-c.sandbox.AllExited():
		c.exitedCleanly.Store(true)
		if !c.Activity().Exited {
			c.host.Remark(c.name + " exits by itself, with status 0: only what it does at each start was judged")
		}
		<-ctx.Done()
	}
	return nil
}

// terminate sends SIGTERM and waits, as a kubelet does. The binary can use the API server until it exits.
func (c *binaryProcess) terminate() {
	c.terminating.Store(true)
	if c.instance.Stopped() {
		return
	}
	grace := realGracePeriod
	if c.inVirtualTime() {
		grace = virtualGracePeriod
	}
	c.sandbox.Terminate()
	select {
	case <-c.sandbox.Exited():
	case <-time.After(grace):
	}
}

// recordLoggedError records an error from the binary's log in the trace, unless the binary is being shut down.
func (c *binaryProcess) recordLoggedError(failure trace.LoggedError) {
	// Ignore NotFound and AlreadyExists errors while the binary has yet to receive some watch events. kubesettle delivers events one at a
	// time, so the binary's cache is stale far more often than in a real cluster. An error that matters will be logged again.
	if c.host.Scheduler.PeerCacheStale() && staleCacheError.MatchString(failure.Failure.Message) {
		return
	}
	if !c.terminating.Load() && !c.instance.Stopped() {
		failure.Actor.Role, failure.Actor.Name, failure.Time = trace.Candidate, c.name, time.Now()
		failure.Failure.Message = c.nameServer.restoreHostNames(failure.Failure.Message)
		failure.Wake = c.host.Scheduler.Cause(true)
		c.host.Trace.Logged(failure)
	}
}

// apiHandler serves the binary's API requests. A request that upgrades its connection, such as pods/exec, goes straight to the API
// server, since an http.RoundTripper cannot carry it.
func (c *binaryProcess) apiHandler() http.Handler {
	plain, direct := serve.Handler(c.transport), serve.Handler(c.host.Server)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") == "" {
			plain.ServeHTTP(w, r)
			return
		}
		c.transport.beginRequest(requestInfoOf(r))
		c.transport.finishRequest()
		upgraded := &upgradeRecorder{ResponseWriter: w}
		direct.ServeHTTP(upgraded, r.WithContext(c.instance.Attribute(r.Context())))
		c.reportUnansweredExec(r, upgraded.status)
	})
}

// Activity implements candidate.Binary.
func (c *binaryProcess) Activity() candidate.Activity {
	activity := c.transport.activity()
	switch finished := c.exitedCleanly.Load(); {
	case finished && activity.LastRequest.IsZero():
		activity.NotReadyReason, activity.Exited = "exited with status 0 and never called the API server", true
	case finished:
		activity.NotReadyReason = ""
	case activity.NotReadyReason == "":
		activity.NotReadyReason = c.webhooks.awaitedPort()
	}
	return activity
}

// Webhook implements candidate.Binary.
func (c *binaryProcess) Webhook(path string) (http.Handler, bool) { return c.webhooks.route(path) }

// LastOutput implements candidate.Binary.
func (c *binaryProcess) LastOutput() string {
	lines := c.output.lastLines()
	if len(lines) == 0 {
		return "\nit printed nothing"
	}
	words := "\nits last lines:\n  " + strings.Join(lines, "\n  ")
	if remedy := c.output.remedy(); remedy != "" {
		words += "\nto fix it, " + remedy
	}
	return words + c.group.formatUnanswered(c.name)
}
