package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/judge"
	"github.com/kubesettle/kubesettle/internal/run/candidate"
	"github.com/kubesettle/kubesettle/internal/trace"
)

const (
	// binaryStartup is how long a binary may take to start, which is
	// enough for a JVM. Limits.Timeout overrides it.
	binaryStartup = 30 * time.Second
	recheckGap    = 250 * time.Millisecond
)

// hasRealClockBinary reports whether the run uses the real clock and any of its running candidates is a separate process.
func (r *run) hasRealClockBinary() bool {
	return !r.plan.Virtual() && slices.ContainsFunc(r.running(), func(i *candidate.Instance) bool { return i.Program.External })
}

// precedesCandidates reports whether candidates may need the object in order to start.
func (r *run) precedesCandidates(o Object) bool { return o.isPrerequisite() || r.plan.StandsInFor(o) }

// StandsInFor reports whether the object is the Deployment that would run one of the candidates on a real cluster.
func (p *Plan) StandsInFor(o Object) bool {
	key := trace.KeyOf(o.Unstructured)
	key.Namespace = cmp.Or(key.Namespace, metav1.NamespaceDefault)
	return p.runsCandidate(key)
}

func (p *Plan) runsCandidate(key trace.Key) bool {
	return key.Kind.Kind == "Deployment" && slices.ContainsFunc(p.Candidates, func(c candidate.Program) bool {
		return c.Deployment == client.ObjectKey{Namespace: key.Namespace, Name: key.Name}
	})
}

// binaryActivity returns the combined activity of the candidates that are binaries, such as when any of them last sent a request. It also
// returns the first binary that is not ready yet, or nil if all are ready.
func (r *run) binaryActivity() (sum candidate.Activity, late *candidate.Instance) {
	for _, instance := range r.running() {
		if !instance.Program.External {
			continue
		}
		own := candidate.Activity{NotReadyReason: "has not started"}
		if binary := instance.Binary(); binary != nil {
			own = binary.Activity()
		}
		if own.NotReadyReason != "" && late == nil {
			sum.NotReadyReason, sum.Exited, late = own.NotReadyReason, own.Exited, instance
		}
		sum.LastStartupRequest, sum.LastRequest = later(sum.LastStartupRequest, own.LastStartupRequest), later(sum.LastRequest, own.LastRequest)
		sum.Watching = sum.Watching || own.Watching
	}
	return sum, late
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// awaitBinaries waits until every binary is ready, and returns the last time at which a binary was still starting up. It
// is called repeatedly, because a binary that seemed ready may begin leader election at any time.
func (r *run) awaitBinaries() (time.Time, error) {
	activity, late := r.binaryActivity()
	if late == nil {
		return activity.LastStartupRequest, nil
	}
	timeout := cmp.Or(r.plan.Limits.Timeout, binaryStartup)
	if r.scheduler.Virtual() {
		timeout = r.timing.startup
	}
	_, err := r.await(timeout, func() bool {
		activity, late = r.binaryActivity()
		return late == nil || activity.Exited
	})
	if late == nil || err != nil {
		return activity.LastStartupRequest, err
	}
	doubt := trace.Doubt{Grounds: trace.NotStarted, Text: late.Program.Name + " " + activity.NotReadyReason}
	if !activity.Exited {
		doubt.Limit, doubt.Text = trace.Timeout, fmt.Sprintf("%s after %s", doubt.Text, timeout)
	}
	r.trace(doubt)
	return time.Time{}, errRunOver
}

// lastOutput returns the last lines printed by each binary that did no work or is not ready, since they may say why.
func (r *run) lastOutput(outcome *judge.Outcome) (output string) {
	for _, instance := range r.running() {
		if binary := instance.Binary(); binary != nil && (!outcome.Active[instance.Program.Name] || binary.Activity().NotReadyReason != "") {
			if len(r.running()) > 1 {
				output += "\n" + instance.Program.Name + ":"
			}
			output += binary.LastOutput()
		}
	}
	return output
}

// recheck retries a failed assertion for up to Limits.Timeout, because on the real clock a candidate's longer timers may not have fired
// yet. The first result is the assertion's latest failure, or nil if it passed. The second is an error that ends the run.
func (r *run) recheck(check func(context.Context, client.Client) error, failure error) (_, err error) {
	changed := r.judge.Status().LastChange
	for start := time.Now(); failure != nil && !r.assertionTimedOut && r.judge.Status().CandidateActive; {
		r.assertionTimedOut = time.Since(start) > r.limits.Timeout
		r.reportProgress("waiting for " + r.step)
		if err := r.runFor(recheckGap); err != nil {
			return nil, err
		}
		if failure, err = r.callStepCode(check); err != nil {
			return nil, err
		}
	}
	if r.judge.Status().LastChange.Equal(changed) {
		return failure, nil
	}
	// The cluster changed during the retries, so let it settle and then check the assertion once more.
	if err := r.settle(func() error { return nil }, 0); err != nil {
		return nil, err
	}
	return r.callStepCode(check)
}
