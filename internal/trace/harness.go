package trace

import (
	"slices"
	"time"
)

// The events of this file say what the harness did. A trace from a real cluster has none.

// Period is a phase of a run, such as settling or forcing reconciles. Which writes count as a loop depends on the phase.
type Period string

// After the starting objects and after each step, the periods come in this order.
const (
	Disturbed  Period = "faults"   // cache lag and API errors are injected, and nothing is judged
	Settling   Period = "settle"   // the controllers run until none of them changes anything
	Forcing    Period = "forced"   // each round forces a reconcile of every object
	Restarting Period = "restart"  // each round restarts every candidate
	Waiting    Period = "horizon"  // hours pass, to see whether a timer changes anything
	Holding    Period = "hold"     // watch events are held back, to see which writes stop without them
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

// Limit names a bound by its field in harness.Limits.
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

// Grounds are what makes a run inconclusive.
type Grounds string

// The grounds for doubt.
const (
	LimitReached    Grounds = "limit"
	Stalled         Grounds = "stalled"
	ClockStopped    Grounds = "clock"
	NotStarted      Grounds = "not-started"
	StepFailed      Grounds = "step-failed"
	Stopped         Grounds = "stopped" // the caller wanted only the first finding
	NoWork          Grounds = "no-work"
	Unseen          Grounds = "unseen"        // no binary read the scenario's custom resources; Doubt.Text says where one looked
	Ignored         Grounds = "ignored"       // the binaries read the scenario's custom resources, but no write mentions one
	ErrorsLogged    Grounds = "errors-logged" // a binary keeps logging an error that may be harmless
	MissingFile     Grounds = "missing-file"
	MissingObject   Grounds = "missing-object"
	NothingFound    Grounds = "nothing-found" // an error such as "no ready Pod was found", which may or may not be about an object
	MissingLabel    Grounds = "missing-label"
	OutsideCall     Grounds = "outside-call"
	WorkloadRefused Grounds = "refused"
)

// IsGap reports whether the run is inconclusive because the scenario lacks something that the candidate needs.
func (g Grounds) IsGap() bool {
	return slices.Contains([]Grounds{NoWork, Unseen, Ignored, ErrorsLogged, MissingFile, MissingObject, NothingFound, MissingLabel, OutsideCall, WorkloadRefused}, g)
}

// Doubt is why a run is inconclusive. The harness records one when it has to give a run up.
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
