package engine

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/kubesettle/kubesettle/internal/run/candidate"
	"github.com/kubesettle/kubesettle/internal/trace"
)

func (r *run) running() []*candidate.Instance { return *r.instances.Load() }

func (r *run) anyInstance(holds func(candidate.State) bool) bool {
	return slices.ContainsFunc(r.running(), func(i *candidate.Instance) bool { return holds(i.State()) })
}

// startInstance starts a program, and puts it at the given index of run.instances. An index just past the end appends it.
func (r *run) startInstance(index int, program candidate.Program) {
	instances := slices.Clone(r.running())
	if index == len(instances) {
		instances = append(instances, nil)
	}
	// Do not let the run's context cancel the instance: an instance that returned on cancellation would look as if it had failed.
	instances[index] = candidate.Start(context.WithoutCancel(r.ctx), r.host, program)
	r.instances.Store(&instances)
	r.scheduler.WaitUntilIdle()
}

func (r *run) startAll() error {
	for index, program := range r.plan.Candidates {
		r.startInstance(index, program)
	}
	return r.awaitReady()
}

func (r *run) awaitReady() error {
	if _, err := r.awaitBinaries(); err != nil {
		return err
	}
	starting := func(s candidate.State) bool {
		leads := func(other candidate.State) bool { return other.Ready && !other.Done && other.Election == s.Election }
		return !s.Ready && !s.Done && (s.Election == "" || !r.anyInstance(leads)) // a replica that waits for the leader's Lease counts as ready
	}
	ready, err := r.await(r.timing.startup, func() bool { return !r.anyInstance(starting) })
	if ready || err != nil {
		return err
	}
	late := r.running()[slices.IndexFunc(r.running(), func(i *candidate.Instance) bool { return starting(i.State()) })]
	return r.endAsStalled(trace.Origin{Actor: trace.Actor{Role: trace.Candidate, Name: late.Program.Name}}, "/internal/run/candidate.Start",
		fmt.Sprintf("has not started, or not won its leader election, after %s", r.timing.startup))
}

// restart calls the choose function with each running candidate's program. If it returns true, restart stops that candidate and starts the
// returned program in its place.
func (r *run) restart(choose func(candidate.Program) (candidate.Program, bool)) error {
	for index, instance := range r.running() {
		if program, ok := choose(instance.Program); ok {
			r.stopInstance(instance)
			r.startInstance(index, program)
		}
	}
	return r.awaitReady()
}

// stopInstance stops an instance, and waits a limited time for it to return. An instance that keeps running is harmless,
// since its requests are now rejected.
func (r *run) stopInstance(instance *candidate.Instance) {
	instance.Stop()
	r.scheduler.WaitUntilIdle()
	deadline := time.Now().Add(r.timing.shutdown)
	for pause := time.Millisecond; !instance.State().Done && time.Now().Before(deadline); pause = min(2*pause, r.timing.shutdown/100) {
		time.Sleep(pause)
		r.scheduler.WaitUntilIdle()
		r.control.Beat()
	}
}

func (r *run) stopAll() {
	r.recording.Store(false)
	for _, instance := range r.running() {
		instance.Stop()
	}
	for _, instance := range r.running() {
		r.stopInstance(instance)
	}
	if r.plan.Virtual() {
		time.Sleep(r.timing.shutdown) // lets goroutines that sleep in a back-off wake up and exit
	}
}

// superviseInstances restarts the candidates that an injected fault has killed. It returns an error, which ends the run,
// if a candidate has failed or a reconcile hangs.
func (r *run) superviseInstances() error {
	for index, instance := range r.running() {
		switch state := instance.State(); {
		case state.Err != nil && instance.Program.External:
			return fmt.Errorf("%w %q: %w", errCandidate, instance.Program.Name, state.Err)
		case state.Err != nil:
			return fmt.Errorf("%w %q: %w", errCandidate, instance.Program.Name, withRemedy(state.Err))
		case state.Crashed:
			r.stopInstance(instance)
			r.startInstance(index, instance.Program)
		case !state.ReconcilingSince.IsZero() && time.Since(state.ReconcilingSince) > max(r.limits.Horizon, r.timing.startup):
			return r.endAsStalled(state.OldestReconcile, "/internal/run/candidate.(*controllerHook).Reconcile",
				fmt.Sprintf("has not returned from reconciling %s after %s", state.OldestReconcile.Subject, time.Since(state.ReconcilingSince).Round(time.Second)))
		}
	}
	return nil
}

// endAsStalled ends the run as inconclusive because a candidate's code is blocked, and reports the given reason. To say which line is
// blocked, it looks for a goroutine that has the named function on its stack.
func (r *run) endAsStalled(origin trace.Origin, function, what string) error {
	for _, g := range r.control.Goroutines() {
		site := candidate.SiteOf(g.Frames)
		for _, frame := range g.Frames {
			if site.File != "" && origin.Site.File == "" && strings.Contains(frame.Function, function) {
				origin.Site = site
				what += fmt.Sprintf("; it waits at %s:%d", filepath.Base(site.File), site.Line)
			}
		}
	}
	r.trace(trace.Doubt{Grounds: trace.Stalled, Origin: origin, Text: what})
	return errRunOver
}
