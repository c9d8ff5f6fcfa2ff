package engine

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/run/candidate"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// callStepCode calls a step's function, such as one passed to harness.Do. The cluster keeps running meanwhile, because the function may
// trigger a webhook that waits for a cache to sync. The first result is the function's own error, and the second is one that ends the run.
func (r *run) callStepCode(f func(context.Context, client.Client) error) (failure, err error) {
	var result atomic.Pointer[error]
	go candidate.Protect(func() error { return f(r.ctx, r.client) }, func(err error) {
		result.Store(&err)
		r.scheduler.Wake()
	})
	finished, err := r.awaitStepCode(func() bool { return result.Load() != nil })
	switch {
	case err != nil:
		return nil, err
	case !finished:
		return nil, fmt.Errorf("%s has not returned after %s", r.step, r.stepTimeout())
	}
	return *result.Load(), nil
}

func (r *run) takeStep(step Step) error {
	if step.Act != nil {
		failure, err := r.callStepCode(step.Act)
		if err != nil {
			return err
		}
		if failure != nil {
			return fmt.Errorf("%s: %w", r.step, withRemedy(failure))
		}
		r.findInputs()
	}
	if step.Restart != nil {
		return r.restart(step.Restart)
	}
	return nil
}

func (r *run) checkStep(step Step) error {
	if step.Check == nil {
		return nil
	}
	failure, err := r.callStepCode(step.Check)
	if failure != nil && r.hasRealClockBinary() {
		failure, err = r.recheck(step.Check, failure)
	}
	// While a counter in a status is still rising, the assertion may yet come true, so let time pass and try it again.
	for start := time.Now(); failure != nil && err == nil && r.counterIsRising() && time.Since(start) < r.limits.Timeout; {
		if err = r.runFor(r.limits.Horizon / 3); err == nil {
			failure, err = r.callStepCode(step.Check)
		}
	}
	if failure != nil && err == nil {
		var key trace.Key
		if step.Subject != nil {
			kind, _ := r.client.GroupVersionKindFor(step.Subject) // Act would already have failed on an unknown type
			key = trace.Key{Kind: kind.GroupKind(), Namespace: step.Subject.GetNamespace(), Name: step.Subject.GetName()}
		}
		return r.tellJudge(trace.Unmet{Step: r.step, Key: key, Message: failure.Error()})
	}
	return err
}

func (r *run) counterIsRising() bool {
	return r.scheduler.Virtual() && !r.plan.DelayTimersEarly && time.Since(r.status.LastCounterHeartbeat) < r.limits.Horizon/2
}

// findInputs sets run.inputs to the objects that the scenario has written, other than CRDs. The candidates probably watch those.
func (r *run) findInputs() {
	r.inputs = slices.DeleteFunc(r.judge.Inputs(), func(key trace.Key) bool { return key.Kind == crdKind })
}
