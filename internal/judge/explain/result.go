// Package explain turns the loops that package judge has detected into a reports.Result. It writes the text of the findings and notes,
// picks the advice, and hides credentials.
package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesettle/kubesettle/internal/judge"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
	"github.com/kubesettle/kubesettle/internal/trace/redact"
	"github.com/kubesettle/kubesettle/reports"
)

// maxTimeline limits how many writes a result lists. A longer run loses the writes in its middle.
const maxTimeline = 10_000

// Run holds what package judge concluded about a run, and the other facts that a report shows. Every field but Outcome is optional.
type Run struct {
	*judge.Outcome
	// Secrets are the credentials to hide. If it is nil, they are learnt from the writes in the log.
	Secrets              *redact.Secrets
	Candidates, Platform []string
	Seed                 uint64
	Backend              string
	RealClock            bool
	Start                time.Time
	Elapsed              time.Duration
	// Limits holds the value of each of the run's limits as text, for messages such as "Limits.Timeout (24h) ran out".
	Limits map[trace.Limit]string
	// LeakedGoroutines is whether a candidate left goroutines running after its context ended.
	LeakedGoroutines bool
	// RealCluster is set if the writes come from a real cluster, through `kubesettle audit` or `kubesettle watch`, and not from a scenario.
	RealCluster bool
}

type explainer struct {
	run     Run
	secrets *redact.Secrets
	// blamed holds, for each write in a finding, the API server's changes that are blamed for the loop, such as a default that it set. The
	// report's timeline shows these changes beside the write.
	blamed map[*judge.Entry][]reports.ServerChange
}

// Result turns a run into a report. causes holds what reruns showed about each of run.Findings, in the same order. It is nil if there
// were no reruns.
func Result(run Run, causes []judge.Cause) *reports.Result {
	x := &explainer{run, run.Secrets, map[*judge.Entry][]reports.ServerChange{}}
	if x.secrets == nil {
		x.secrets = new(redact.Secrets)
		for _, e := range run.Log {
			x.secrets.Learn(e.Asked, e.After)
		}
	}
	result := &reports.Result{
		Verdict: run.Verdict(), Progress: x.progress(), Notes: x.notes(), Platform: run.Platform,
		Seed: run.Seed, Backend: run.Backend, RealClock: run.RealClock, Start: run.Start.UTC(), Elapsed: run.Elapsed, Window: run.RealCluster,
	}
	for i, f := range run.Findings {
		cause := judge.Cause{Suspects: judge.Suspects(f)}
		if causes != nil {
			cause = causes[i]
		}
		result.Findings = append(result.Findings, x.finding(f, cause))
	}
	for _, f := range run.Warnings {
		result.Warnings = append(result.Warnings, x.finding(f, judge.Cause{Suspects: judge.Suspects(f)}))
	}
	if doubt := run.Doubt; doubt != nil {
		result.Reason = x.inconclusiveReason(doubt)
		result.Refused = result.Verdict == reports.Inconclusive && doubt.Grounds == trace.WorkloadRefused
	}

	log := run.Log
	if len(log) > maxTimeline {
		log = slices.Concat(log[:maxTimeline/2], log[len(log)-maxTimeline/2:])
	}
	result.Omitted = run.Omitted + len(run.Log) - len(log)
	for _, e := range log {
		w := x.write(e)
		w.Server = x.blamed[e]
		result.Timeline = append(result.Timeline, w)
	}
	x.secrets.ScrubResult(result)
	return result
}

var podKind = schema.GroupKind{Kind: "Pod"}

func (x *explainer) progress() reports.Progress {
	progress := reports.Progress{Passes: x.run.Passes}
	for _, kind := range slices.Sorted(maps.Keys(x.run.Wrote)) {
		progress.Wrote = append(progress.Wrote, reports.KindCount{Kind: kind, Writes: x.run.Wrote[kind]})
	}
	for _, object := range x.run.Objects {
		key := trace.KeyOf(object)
		custom, isCustom := object.(*unstructured.Unstructured)
		if !isCustom && key.Kind != podKind {
			continue
		}
		phase, _, _ := unstructured.NestedString(fieldpath.Fields(object), "status", "phase")
		if key.Kind != podKind {
			progress.Resources = append(progress.Resources, reports.Resource{Object: objectOf(key), Phase: phase, Conditions: x.conditions(custom)})
			continue
		}
		if progress.Pods == nil {
			progress.Pods = map[string]int{}
		}
		progress.Pods[cmp.Or(phase, "Pending")]++
	}
	for _, pass := range x.run.Requeued {
		progress.Requeued = append(progress.Requeued, fmt.Sprintf("%s: %s after %s", writerOf(pass.Actor), pass.Subject, pass.Requeue))
	}
	return progress
}

func (x *explainer) conditions(custom *unstructured.Unstructured) []reports.Condition {
	value, _, _ := unstructured.NestedFieldNoCopy(custom.Object, "status", "conditions")
	list, _ := value.([]any)
	var conditions []reports.Condition
	for _, item := range list {
		fields, _ := item.(map[string]any)
		text := func(name string) string { s, _ := fields[name].(string); return x.secrets.Scrub(s) }
		conditions = append(conditions, reports.Condition{Type: text("type"), Status: text("status"), Reason: text("reason")})
	}
	return conditions
}
