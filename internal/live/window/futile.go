package window

import (
	"slices"

	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
	"github.com/kubesettle/kubesettle/reports"
)

const onlyWastesCalls = "it only wastes calls"

func (j *Judge) observeNoOp(o *objectHistory, pw *pastWrite) {
	if pw.by.isStock() {
		return
	}
	// Checking is costly, since it compares the request with the stored object. So check at the 5th no-op write, and then only at the
	// 16th, 32nd, 64th and so on.
	if o.noOps.add(pw); o.noOps.count == fewTurns || o.noOps.count >= someTurns && o.noOps.count&(o.noOps.count-1) == 0 {
		j.applyRules(o, func() *proof { return j.detectFutileWrites(o) })
	}
}

// detectFutileWrites looks for evidence that a writer keeps asking for a change that is never stored.
func (j *Judge) detectFutileWrites(o *objectHistory) *proof {
	if len(o.noOps.writes) < fewTurns {
		return j.detectFutilePatches(o)
	}
	last := slicesx.Last(o.noOps.writes)
	writes := slicesx.Filter(o.noOps.writes, func(pw *pastWrite) bool { return pw.by.Actor == last.by.Actor && pw.verb == last.verb })
	if len(writes) < fewTurns || last.by.isStock() || periodOf(writes) >= maintenancePeriod {
		return nil
	}
	p := &proof{findingType: reports.Futile, turns: writes, writes: writes, cycle: []*pastWrite{last}, storedNothing: true}
	if len(writes) == len(o.noOps.writes) {
		p.count = o.noOps.count
	}
	mutated := nearlyAll(writes, func(pw *pastWrite) bool { return pw.mutated })
	if last.editsKnown && last.bodies != nil && !o.bodyFromRequests && last.verb != trace.Apply {
		p.paths = j.unstoredPaths(o, last, mutated)
	}
	switch {
	case len(p.paths) > 0:
		p.evidence = "each asks for a change, and none is stored"
	case len(writes) < someTurns:
		return nil
	case mutated && last.verb != trace.Apply && (!last.editsKnown || o.bodyFromRequests):
		p.evidence = "a webhook changes each, and then none is stored"
	default:
		p.wasted, p.evidence = true, "each sends what is already stored, and --strict fails such calls"
		p.doubt = doubtIf(!j.config.Strict, onlyWastesCalls)
	}
	return p
}

// unstoredPaths returns the fields that a no-op write tried to change. Omitting a field counts as an attempt to remove it only if a webhook
// put the field back, since clients usually omit a field to get its default.
func (j *Judge) unstoredPaths(o *objectHistory, pw *pastWrite, mutated bool) (paths []string) {
	e := j.toEntry(o.key, pw, true)
	custom := builtInKind(o.resource) == ""
	for _, c := range e.Requested() {
		_, isList := c.New.([]any)
		var intended bool
		switch {
		case !e.MayWrite(c.Path) || c.Path.Under("stringData") || c.Path.Under("status") && !pw.isStatus:
		case mutated && slices.ContainsFunc(pw.bodies.Webhooks, patchesPath(c.Path)):
			intended = true
		case c.Path.Under("metadata"):
		case pw.verb == trace.Patch:
			// A patch that differs from the stored object may still mean the same, because the API server normalises a built-in kind's
			// values and merges its lists. So count a difference as an attempted change only in a custom resource, and not for a list.
			intended = custom && (c.New != nil && !isList || c.New == nil && !slices.ContainsFunc(c.Path, func(s fieldpath.Step) bool { return s.InList }))
		default:
			intended = !isList && !fieldpath.Empty(c.New) && c.New != int64(0) && c.New != false
		}
		if intended && len(paths) < maxEdits {
			paths = append(paths, c.Path.String())
		}
	}
	return paths
}

// detectFutilePatches looks for patches to a workload, such as a Deployment, that a webhook keeps cancelling. It works even if the audit log
// has no request bodies. Kubernetes updates a workload's status after every spec change, so if a webhook changed a patch and no status
// update followed, the patch stored nothing.
func (j *Judge) detectFutilePatches(o *objectHistory) *proof {
	if o.resource.Group != "apps" || !j.resource(o.resource).hasStatus || len(o.updates.writes) < someTurns {
		return nil
	}
	last := slicesx.Last(o.updates.writes)
	writes := slicesx.Filter(o.updates.writes, func(pw *pastWrite) bool { return pw.at.After(o.lastStatusUpdate) })
	futile := func(pw *pastWrite) bool {
		return pw.by.Actor == last.by.Actor && pw.verb == trace.Patch && pw.mutated && !pw.editsKnown
	}
	if len(writes) < someTurns || slicesx.Count(writes, futile) < len(writes) || last.at.Sub(writes[0].at) < maxReactionTime || periodOf(writes) >= maintenancePeriod || o.lastStatusUpdate.IsZero() && o.resource.Resource != "deployments" {
		return nil
	}
	return &proof{findingType: reports.Futile, turns: writes, writes: writes, cycle: []*pastWrite{last}, storedNothing: true, evidence: "a webhook changes each, and Kubernetes never sees a change to answer"}
}
