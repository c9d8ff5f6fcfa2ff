// Package engine runs a scenario: it builds the cluster, starts the candidates, and after each
// step lets the cluster settle, forces reconciles, restarts the candidates and lets time pass.
package engine

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/judge"
	"github.com/kubesettle/kubesettle/internal/run/candidate"
	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/sim/platform/behavior"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// Plan is a harness.Scenario that has been validated, with its files loaded. Running a Plan does not modify it.
type Plan struct {
	// Scheme holds the user's own types, and may be nil.
	Scheme     *runtime.Scheme
	Objects    []Object
	Platform   []behavior.Parts
	Candidates []candidate.Program
	Steps      []Step
	Allow      []judge.Allowance
	Limits     Limits
	Faults     candidate.FaultBudget
	Seed       uint64
	Strict     bool
	RealClock  bool
	Backend    Backend
	// The fuzzer's short runs set these two, which make a run faster and its verdict less certain. With DelayTimersEarly, the candidates'
	// frequent timers are delayed almost from the start, and the run does not wait beyond Limits.Horizon. With NoRestart, the run skips the
	// check that restarting the candidates changes nothing.
	DelayTimersEarly, NoRestart bool
	// Refusers names the platforms' admission plugins whose rejections are not the candidate's fault, such as Autopilot's. If such
	// a plugin keeps rejecting a write, the run is inconclusive and the candidate is not reported as stuck.
	Refusers []string
	// Withhold, if set, is called for each change that the API server makes to a written object, such as setting a default. It returns the
	// object to continue with, and so can undo the change. Experiments use it to test whether that change causes a loop.
	Withhold func(trace.Stage) client.Object
	// Sought, if set, reports whether a finding is a loop that an earlier run has already proven. Such a loop is reported after only a few
	// turns.
	Sought func(*judge.Finding) bool
	// StopAt ends the run at the first finding for which it returns true. If it is nil, every step is run.
	StopAt func(*judge.Finding) bool
	// Start is the time at which the virtual clock begins.
	Start time.Time
	// Progress, if set, is told what the run is doing, whenever that changes.
	Progress func(doing string)
	// KeepWrites makes the run return its writes, in Outcome.Writes.
	KeepWrites bool
	// Matrix, if set, is shared by the runs of one scenario on several platforms. If the candidates see the same cluster as in the first run,
	// a later run skips the slow checks, such as restarts.
	Matrix *Matrix
	// Log, if set, keeps what the candidates log.
	Log *candidate.Log
	// OwnClock gives the run a virtual clock of its own, so that it can run in parallel with others. Set it only if the candidates keep no
	// channels or timers in package variables: Go crashes if one is used in two synctest bubbles.
	OwnClock bool
	// clockContinued starts the virtual clock at the latest time that any earlier run reached. It is set to retry a run that hung. The hang
	// may come from a ticker that an earlier run left in a package variable, which may never fire once the clock is set back.
	clockContinued bool
	// noDelays makes the candidates' timers, such as RequeueAfter, fire on time. Normally a run fires frequent timers late, so that hours
	// of virtual time cost fewer reconciles. If that may have changed the verdict, the run is repeated with noDelays.
	noDelays bool
	// noSkippedTimers turns off [candidate.TimerSkipper], which saves real time by firing a candidate's short periodic timers only every 15
	// minutes. It is set for a rerun, when the skipped firings may have caused a failure.
	noSkippedTimers bool
}

// Step is one step of a scenario: a change to the cluster, an assertion, or both.
type Step struct {
	Name string
	// Act, if set, makes the step's change to the cluster.
	Act func(context.Context, client.Client) error
	// Restart, if set, is called with each candidate's program. To restart that candidate, it returns the program to run and true.
	Restart func(candidate.Program) (candidate.Program, bool)
	// RealClock is set if the program that Restart returns cannot run in virtual time.
	RealClock bool
	// Wait is how long the cluster runs after the step's change, before kubesettle starts to check whether the writes have stopped.
	Wait time.Duration
	// Check is called once the cluster has settled. Subject is the object that it checks, or nil.
	Check   func(context.Context, client.Client) error
	Subject client.Object
}

func (s Step) changesInputs() bool { return s.Act != nil || s.Restart != nil || s.Wait > 0 }

// Backend starts a control plane: the simulator, or a real kube-apiserver.
type Backend struct {
	Name string
	// RealClock is set if the backend cannot run in virtual time.
	RealClock bool
	Start     func(apiserver.Options) (ControlPlane, error)
}

// ControlPlane is an API server whose writes are recorded.
type ControlPlane interface {
	apiserver.Transport
	Reader() controller.Reader
	Client(trace.Origin) controller.Client
	// Touch raises an object's resourceVersion and changes nothing else, so that the object's watchers reconcile it.
	Touch(trace.Key)
	Close()
}

// Simulator is the in-process control plane.
func Simulator() Backend {
	return Backend{Name: "sim", Start: func(options apiserver.Options) (ControlPlane, error) { return apiserver.New(options) }}
}

// Virtual reports whether the plan runs in virtual time.
func (p *Plan) Virtual() bool {
	return !p.RealClock && !p.Backend.RealClock &&
		!slices.ContainsFunc(p.Candidates, func(c candidate.Program) bool { return c.RealClock }) &&
		!slices.ContainsFunc(p.Steps, func(s Step) bool { return s.RealClock })
}
