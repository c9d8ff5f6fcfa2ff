// Package reports holds the outcome of a run as plain data, and renders it.
package reports

import "time"

// Verdict answers whether the writes stopped, and stayed stopped.
type Verdict string

// The verdicts. Inconclusive is neither a pass nor a loop.
const (
	Converged    Verdict = "converged"
	Diverged     Verdict = "diverged"
	Inconclusive Verdict = "inconclusive"
)

// Result is the outcome of one run. Secret values are redacted before they get here.
type Result struct {
	// Name is the name of the scenario, or of the test that ran it.
	Name    string  `json:"name,omitempty"`
	Verdict Verdict `json:"verdict"`
	// Reason says why a result is Inconclusive, and what to do about it. It is also set on a Diverged result whose run did not finish.
	// Such a result fails the test even if all its findings are in a baseline.
	Reason string `json:"reason,omitempty"`
	// Refused marks a result that is Inconclusive because the platform's admission rejected the workload.
	Refused bool `json:"refused,omitempty"`
	// Optional marks a run on a platform that the user did not name, but that is in the default matrix of platforms. If such a platform
	// refuses the workload, the test suite still passes.
	Optional bool `json:"optional,omitempty"`
	// Unseen marks a run of a matrix in which the platform changed nothing that the controllers under test read. For example, Istio
	// changes only Pods, and the operator reads only Deployments. Such a run would only repeat the matrix's first run, so it is cut short
	// once the cluster has settled. For its notes and warnings, see the matrix's first run.
	Unseen   bool      `json:"unseen,omitempty"`
	Findings []Finding `json:"findings,omitempty"`
	// Warnings are findings that do not fail the run. Each is a wasted update: the controller leaves out defaulted fields, and the
	// API server puts them back, so nothing changes. With Scenario.Strict, such updates are listed in Findings instead.
	Warnings []Finding `json:"warnings,omitempty"`
	// Notes are things worth knowing that do not fail the run.
	Notes    []string `json:"notes,omitempty"`
	Progress Progress `json:"progress"`

	Seed     uint64   `json:"seed"`
	Backend  string   `json:"backend,omitempty"`
	Platform []string `json:"platform,omitempty"`
	// Start is the cluster's time when the run began.
	Start time.Time `json:"start,omitzero"`
	// RealClock is whether Elapsed was real time and not virtual.
	RealClock bool          `json:"realClock,omitempty"`
	Elapsed   time.Duration `json:"elapsedNanos"`
	// Window marks a result from a real cluster's audit log or watch, which covers only the time from Start to Start+Elapsed.
	// Converged then means only that no loop showed in that time.
	Window bool `json:"window,omitempty"`
	// Rerun is the command that repeats the run.
	Rerun string `json:"rerun,omitempty"`
	// Root is the Go module's folder, relative to the repository's root. The source file paths in this result, such as Finding.Site.File,
	// are relative to Root.
	Root string `json:"root,omitempty"`

	// Timeline holds the run's writes in order. Omitted counts the writes that it leaves out: repeats that stored nothing, Leases,
	// Events, and any beyond its size limit.
	Timeline []Write `json:"timeline,omitempty"`
	Omitted  int     `json:"omitted,omitempty"`

	// Search is set when the result comes from the fuzzer.
	Search *Search `json:"search,omitempty"`
}

// Progress shows how far the controllers under test got, so that a run in which they did nothing is easy to spot.
type Progress struct {
	Passes int `json:"passes"`
	// Wrote counts the candidates' stored writes by kind.
	Wrote     []KindCount `json:"wrote,omitempty"`
	Resources []Resource  `json:"resources,omitempty"`
	// Pods counts the Pods that exist at the end of the run, by phase.
	Pods map[string]int `json:"pods,omitempty"`
	// Requeued lists the pending requeues, as "controller: namespace/name after 30s".
	Requeued []string `json:"requeued,omitempty"`
}

// KindCount is a number of writes to one kind.
type KindCount struct {
	Kind   string `json:"kind"`
	Writes int    `json:"writes"`
}

// Resource is a custom resource as the run left it.
type Resource struct {
	Object     Object      `json:"object"`
	Phase      string      `json:"phase,omitempty"`
	Conditions []Condition `json:"conditions,omitempty"`
}

// Condition is an entry of status.conditions.
type Condition struct {
	Type   string `json:"type"`
	Status string `json:"status"`
	Reason string `json:"reason,omitempty"`
}

// Search sums up a fuzzing run.
type Search struct {
	// Cases counts the generated inputs that were run and judged, and Discarded those that the API server rejected.
	Cases     int `json:"cases"`
	Discarded int `json:"discarded"`
	// Trigger is how the first failing case differs from the user's scenario, as YAML.
	Trigger string `json:"trigger,omitempty"`
	// Saved is the file that holds the failing case.
	Saved string `json:"saved,omitempty"`
	// SetAside describes the fuzzer's inputs that gave no verdict, or on which the operator got stuck, as when a write is always refused.
	// Such inputs do not fail the fuzzing run.
	SetAside []string `json:"setAside,omitempty"`
}
