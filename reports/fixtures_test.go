package reports

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func golden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	if *update {
		must(t, os.WriteFile(path, []byte(got), 0o644))
	}
	want, err := os.ReadFile(path)
	must(t, err)
	if diff := cmp.Diff(string(want), got); diff != "" {
		t.Errorf("%s differs (-want +got); if that is intended, run with -update:\n%s", path, diff)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var (
	tablets = Writer{Role: Candidate, Name: "tablets", Controller: "tablets"}
	kubelet = Writer{Role: Stock, Name: "kubelet"}
	tablet  = Object{Kind: "Pod", Namespace: "shop", Name: "tablet-0"}
	web     = Object{Group: "apps", Kind: "Deployment", Namespace: "shop", Name: "web"}
)

func siteAt(line int) Site { return Site{File: "controllers/tablet_controller.go", Line: line} }

// repeat builds a timeline by repeating a cycle of writes. It returns the whole timeline, and also just the last repetition.
func repeat(cycle []Write, turns int, period time.Duration) (timeline, last []Write) {
	for turn := range turns {
		for i, w := range cycle {
			w.ID = len(timeline) + 1
			w.At = time.Duration(turn)*period + time.Duration(i)*time.Second
			if w.Trigger == "event" {
				w.WokenBy = w.ID - 1
			}
			timeline = append(timeline, w)
		}
	}
	return timeline, timeline[len(timeline)-len(cycle):]
}

func recreateResult(turns int) *Result {
	timeline, cycle := repeat([]Write{
		{Writer: tablets, Verb: "create", Object: tablet, Site: siteAt(71), Trigger: "event", Stored: true, Server: []ServerChange{
			{By: "ServiceAccount admission", Change: Change{Path: "spec.imagePullSecrets", New: "[{name: regcred}]"}}}},
		{Writer: kubelet, Verb: "update", Subresource: "status", Object: tablet, Reason: "Ready", Stored: true},
		{Writer: tablets, Verb: "delete", Object: tablet, Site: siteAt(94), Trigger: "event", Stored: true},
	}, turns, 30*time.Second)
	return &Result{
		Name: "TestTablets", Verdict: Diverged, Seed: 7, Backend: "sim", Platform: []string{"pull-secrets=regcred"},
		Elapsed: time.Duration(turns) * 30 * time.Second, Timeline: timeline,
		Rerun: "go test ./controllers -run 'TestTablets$' -kubesettle.seed=7",
		Findings: []Finding{{
			Type: Recreate, Object: tablet, Fields: []string{"spec.imagePullSecrets"}, Writers: []Writer{tablets, kubelet},
			Site: siteAt(94), Turns: turns, Duration: time.Duration(turns) * 30 * time.Second, Cycle: cycle, Fingerprint: "5d1c0a7e",
			Cause:  Cause{Proven: []string{"converges without pull-secrets=regcred on ServiceAccount shop/default"}},
			Remedy: "leave spec.imagePullSecrets alone when you set none, or compare a hash of what you sent",
		}},
	}
}

// fightResult returns a sample result from the fuzzer with two findings. In the first, an operator and an autoscaler fight over a
// Deployment's replicas.
func fightResult() *Result {
	scaler := Writer{Role: Platform, Name: "autoscaler"}
	operator := Writer{Role: Candidate, Name: "shop", Controller: "web"}
	timeline, cycle := repeat([]Write{
		{Writer: operator, Verb: "update", Object: web, Site: siteAt(120), Trigger: "event", Stored: true,
			Changes: []Change{{Path: "spec.replicas", Old: "5", New: "2"}}},
		{Writer: scaler, Verb: "update", Subresource: "scale", Object: web, Trigger: "timer", Stored: true,
			Changes: []Change{{Path: "spec.replicas", Old: "2", New: "5"}}},
	}, 3, 15*time.Second)
	service := Object{Kind: "Service", Namespace: "shop", Name: "web"}
	return &Result{
		Name: "TestWeb", Verdict: Diverged, Seed: 1<<64 - 1, Platform: []string{"autoscaler"}, RealClock: true,
		Elapsed: 45 * time.Second, Timeline: timeline, Omitted: 128, Rerun: "kubesettle run -f web.yaml -- ./shop",
		Notes:  []string{"the allowance for ConfigMap matched nothing"},
		Search: &Search{Cases: 41, Discarded: 3, Trigger: "spec:\n  replicas: 2\n", Saved: "testdata/kubesettle/web.yaml", SetAside: []string{"2 cases stuck"}},
		Findings: []Finding{{
			Type: Fight, Object: web, Others: 2, Fields: []string{"spec.replicas"}, Writers: []Writer{operator, scaler}, Step: "scale up",
			Site: siteAt(120), Turns: 3, Duration: 45 * time.Second, Cycle: cycle, Fingerprint: "90be44f1",
			Cause: Cause{Suspects: []string{"autoscaler"}}, Remedy: "leave spec.replicas unset",
		}, {
			Type: Futile, Object: service, Fields: []string{"spec.sessionAffinity", "spec.type"}, Site: siteAt(140), Turns: 128, Fingerprint: "77aa0c32",
			Cycle: []Write{{ID: 9, Writer: operator, Verb: "update", Object: service, Site: siteAt(140), Trigger: "forced",
				Changes: []Change{{Path: "spec.sessionAffinity", Old: "None"}, {Path: "spec.type", Old: "ClusterIP"}}}},
			Allowance: `harness.Allowance{Type: reports.Futile, Kind: "Service", Reason: "..."}`,
		}},
	}
}

// growthResult is a loop that one write began and a built-in controller keeps going.
func growthResult() *Result {
	deployments := Writer{Role: Stock, Name: "deployment-controller"}
	start := Write{ID: 1, Writer: tablets, Verb: "update", Object: web, Site: siteAt(33), Stored: true,
		Changes: []Change{{Path: "spec.template.spec.securityContext", Old: "{seccompProfile: {type: RuntimeDefault}}"}}}
	cycle := []Write{
		{ID: 2, Writer: deployments, Verb: "create", Object: Object{Group: "apps", Kind: "ReplicaSet", Namespace: "shop", Name: "web-5f6d"}, Reason: "no ReplicaSet matches the template", Stored: true},
		{ID: 3, Writer: deployments, Verb: "update", Subresource: "status", Object: web, WokenBy: 2, Stored: true, Changes: []Change{{Path: "status.collisionCount", Old: "3", New: "4"}}},
	}
	return &Result{Name: "TestWeb", Verdict: Diverged, Platform: []string{"autopilot"}, Timeline: append([]Write{start}, cycle...), Findings: []Finding{{
		Type: Growth, Object: Object{Group: "apps", Kind: "ReplicaSet", Namespace: "shop", Name: "web-*"}, Turns: 200, Duration: time.Hour,
		Site: siteAt(33), Start: &start, Cycle: cycle, Detail: "one more every 18s", Also: []string{"200 Pods are left behind"}, Fingerprint: "c3f09b18",
	}}}
}

func unmetResult() *Result {
	return &Result{Name: "TestReady", Verdict: Diverged, Findings: []Finding{{Type: Unmet, Detail: "want 3 replicas\n\tgot 2", Fingerprint: "0e0e51d2"}}}
}

func convergedResult() *Result {
	return &Result{Name: "TestTablets", Verdict: Converged, Elapsed: 3 * time.Hour, Rerun: "go test", Progress: Progress{
		Passes: 412, Wrote: []KindCount{{"Pod", 1}, {"Tablet", 2}}, Requeued: []string{"tablets: shop/a after 30s"},
		Resources: []Resource{
			{Object: Object{Kind: "Tablet", Namespace: "shop", Name: "a"}, Conditions: []Condition{{"Ready", "True", "Serving"}, {"Degraded", "False", ""}}},
			{Object: Object{Kind: "Cell", Name: "east"}},
		}}}
}

func refusedResult() *Result {
	return &Result{Name: "TestTablets", Verdict: Inconclusive, Refused: true, Platform: []string{"autopilot"},
		Reason: "autopilot refuses Pod shop/tablet-0: hostNetwork is not allowed", Progress: Progress{Passes: 9}}
}

func stalledResult() *Result {
	return &Result{Name: "TestReady", Verdict: Inconclusive, Platform: []string{"autoscaler"},
		Reason: "the run stalled\nblocked in dial.go:12", Rerun: "go test -run TestReady"}
}

// oversizedResult has too many fields, changes and writes to fit on a screen, to test how reports shorten them.
func oversizedResult() *Result {
	r := recreateResult(1)
	f := &r.Findings[0]
	var noise []Change
	for i := range 30 {
		noise = append(noise, Change{Path: fmt.Sprintf("status.field%d", i), New: "x"})
		f.Fields = append(f.Fields, fmt.Sprintf("spec.field%d", i))
		f.Also = append(f.Also, fmt.Sprintf("consequence %d", i))
	}
	create, follower, remove := f.Cycle[0], f.Cycle[1], f.Cycle[2]
	create.Changes, follower.Changes = noise, noise
	f.Cycle = []Write{create}
	for range 30 {
		f.Cycle = append(f.Cycle, follower)
	}
	f.Cycle = append(f.Cycle, remove)
	return r
}
