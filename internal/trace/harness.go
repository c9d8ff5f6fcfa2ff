package trace

import (
	"slices"
	"time"
)

// This file has the trace events that record what the harness itself did, such as starting a new phase of the run. A trace from a real
// cluster has none of them.

// Period is a phase of a run, such as settling or forcing reconciles. Which writes count as a loop depends on the phase.
type Period string

// Disturbed to Settled come in roughly this order: once for the scenario's starting objects, and again for each step. A period that is
// not needed is skipped, such as Disturbed in a scenario without faults. Finished comes once, at the end.
const (
	Disturbed  Period = "faults"   // cache lag and API errors are injected, and nothing is judged
	Settling   Period = "settle"   // the controllers run until none of them changes anything
	Forcing    Period = "forced"   // each round forces a reconcile of every object
	Restarting Period = "restart"  // each round restarts every candidate
	Waiting    Period = "horizon"  // hours pass, to see whether a timer changes anything
	Holding    Period = "hold"     // watch events are withheld, which stops a loop but not a heartbeat
	Settled    Period = "settled"  // the step is over
	Finished   Period = "finished" // every step is over
)

// Mark records the start of a [Period], or of a further round within it.
type Mark struct {
	Time   time.Time
	Period Period
	// Round counts from 0 within the period.
	Round int
	// Step names the step being judged, and is empty for the starting objects.
	Step string
}

// Touch is an update by the harness that raises an object's resourceVersion and changes nothing
// else. Its watch event forces a reconcile in a candidate whose work queue the harness cannot reach.
type Touch struct {
	Key      Key
	Revision uint64
}

// Limit is the name of a field of harness.Limits, such as "Timeout".
type Limit string

// The limits that can run out.
const (
	Iterations       Limit = "Iterations"
	ChangesPerObject Limit = "ChangesPerObject"
	ForcedPasses     Limit = "ForcedPasses"
	Timeout          Limit = "Timeout"
	Horizon          Limit = "Horizon"
)

// Deadline records that a limit, such as the number of forced reconciles, was reached while the cluster was still changing. If Final is
// false, the run may continue past the limit to gather more evidence.
type Deadline struct {
	Time  time.Time
	Limit Limit
	Final bool
}

// Grounds is the reason why a run is inconclusive, such as a limit that ran out or a candidate that did not start.
type Grounds string

// The reasons why a run can be inconclusive.
const (
	LimitReached    Grounds = "limit"
	Stalled         Grounds = "stalled"
	ClockStopped    Grounds = "clock"
	NotStarted      Grounds = "not-started"
	StepFailed      Grounds = "step-failed"
	Stopped         Grounds = "stopped" // the caller wanted only the first finding
	NoWork          Grounds = "no-work"
	Unseen          Grounds = "unseen"        // no binary read the scenario's custom resources; Doubt.Text lists what was requested
	Ignored         Grounds = "ignored"       // the binaries read the scenario's custom resources, but wrote nothing with their names or UIDs
	ErrorsLogged    Grounds = "errors-logged" // a binary keeps logging an error that may be harmless
	MissingFile     Grounds = "missing-file"
	MissingObject   Grounds = "missing-object"
	NothingFound    Grounds = "nothing-found" // a candidate keeps failing with an error such as "no ready Pod was found"
	MissingLabel    Grounds = "missing-label"
	OutsideCall     Grounds = "outside-call"
	WorkloadRefused Grounds = "refused"
)

// IsGap reports whether the run is inconclusive because the scenario lacks something that the candidate needs.
func (g Grounds) IsGap() bool {
	return slices.Contains([]Grounds{NoWork, Unseen, Ignored, ErrorsLogged, MissingFile, MissingObject, NothingFound, MissingLabel, OutsideCall, WorkloadRefused}, g)
}

// Doubt says why a run is inconclusive. The harness records a Doubt when it ends a run without finding out whether the writes stop.
type Doubt struct {
	Grounds Grounds
	Limit   Limit
	Origin  Origin
	Key     Key
	// File is the path of the missing file, if the grounds are MissingFile.
	File string
	// Text gives the details, such as an error message or a description of a stall.
	Text string
	// Output holds the last lines that the binaries printed.
	Output string
}
