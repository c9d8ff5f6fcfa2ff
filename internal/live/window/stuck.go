package window

import (
	"net/http"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/reports"
)

const (
	// stuckAfter is how long a write must keep being rejected before it is reported. Rejections during an installation or an upgrade
	// usually end sooner.
	stuckAfter = 5 * time.Minute
	// maxRefusals limits how many series of rejected writes are tracked for one object. Each client, verb and subresource has its own
	// series.
	maxRefusals = 4
)

// refusedWrites is one client's writes that have been refused since it last succeeded.
type refusedWrites struct {
	writeLog
	client, subresource string
	verb                trace.Verb
	since               time.Time
}

func (r *refusedWrites) matches(pw *pastWrite) bool {
	return r.client == pw.by.Client && r.subresource == pw.bodies.Subresource && r.verb == pw.verb
}

func (j *Judge) observeRefusal(o *objectHistory, pw *pastWrite) {
	status := pw.bodies.Refusal
	if status.Reason == metav1.StatusReasonAlreadyExists && isRevision(o.resource) && pw.by.isStock() {
		group, r := j.revisionsFor(o)
		r.collision = pw
		j.updateMemoryUsage(group)
	}
	if !isPermanentError(status) || pw.by.Client == "" || pw.by.Name == "system:anonymous" {
		return
	}
	at := slices.IndexFunc(o.refusals, func(r *refusedWrites) bool { return r.matches(pw) })
	if at < 0 {
		o.refusals = slicesx.AppendBounded(o.refusals, &refusedWrites{client: pw.by.Client, subresource: pw.bodies.Subresource, verb: pw.verb, since: pw.at}, maxRefusals)
		at = len(o.refusals) - 1
	}
	o.refusals[at].add(pw)
}

// isPermanentError reports whether the same request will be refused again, however long the client waits.
func isPermanentError(status *metav1.Status) bool {
	waits := strings.Contains(status.Message, "exceeded quota") || strings.Contains(status.Message, "because it is being terminated")
	return !waits && slices.Contains([]int32{http.StatusBadRequest, http.StatusForbidden, http.StatusUnprocessableEntity}, status.Code)
}

func (o *objectHistory) clearRefusals(pw *pastWrite) {
	o.refusals = slices.DeleteFunc(o.refusals, func(r *refusedWrites) bool { return r.matches(pw) || pw.verb == trace.Delete })
}

// detectStuck looks for evidence that a client is still retrying a refused write at the end of the audit log or of `kubesettle watch`.
func (j *Judge) detectStuck(r *refusedWrites) *proof {
	// Report nothing if the client seems to have given up. With exponential backoff, its next retry would have come within twice the
	// longest pause so far.
	if r.count < someTurns || slicesx.Last(r.writes).bodies == nil || j.now.Sub(r.lastTime()) > 2*slices.Max(gapsOf(r.writes))+burstIdleTimeout || periodOf(r.writes) >= maintenancePeriod {
		return nil
	}
	return &proof{
		findingType: reports.Stuck, turns: r.writes, writes: r.writes, cycle: slicesx.Tail(r.writes, 1), count: r.count, since: r.since, storedNothing: true,
		evidence: "it is still refused at the end of the window", doubt: doubtIf(r.lastTime().Sub(r.since) < stuckAfter, "it may yet succeed"),
	}
}
