package reports

import "time"

// FindingType is the way in which writes fail to stop.
type FindingType string

// The types of finding. Where several fit, the first wins.
const (
	Recreate FindingType = "recreate" // an object is deleted and created again and again
	Fight    FindingType = "fight"    // two writers keep undoing each other
	Growth   FindingType = "growth"   // a list, or a number of similar objects, grows without end
	Churn    FindingType = "churn"    // one writer keeps changing a field
	Futile   FindingType = "futile"   // in every reconcile, a write asks for a change and stores nothing
	Stuck    FindingType = "stuck"    // a write is still refused, or Reconcile still fails
	Unmet    FindingType = "unmet"    // writes stopped, but an assertion fails
)

// Finding is one loop or failure, reported once for all the objects that it affects.
type Finding struct {
	Type FindingType `json:"type"`
	// Object is the first one affected, and Others counts the rest. It is zero
	// for an Unmet finding.
	Object Object `json:"object"`
	Others int    `json:"others,omitempty"`
	// Fields are the paths of the fields that the loop is about, such as "spec.containers[name=app].resources".
	Fields []string `json:"fields,omitempty"`
	// Writers are all who take part in the loop, with the controller under test first.
	Writers []Writer `json:"writers,omitempty"`
	// Site is the line of the candidate's write, where that is known.
	Site Site `json:"site,omitzero"`
	// Source is the manifest, scenario file or test that leads to the finding.
	// It is set if Site is not a file of the project.
	Source Site `json:"source,omitzero"`
	// Step names the step after which it happened, or is empty for the start.
	Step string `json:"step,omitempty"`
	// Turns is how often it repeated, over Duration.
	Turns    int           `json:"turns,omitempty"`
	Duration time.Duration `json:"durationNanos,omitempty"`
	// Detail is a sentence on what the trace shows, such as the error or how often the loop repeats.
	Detail string `json:"detail,omitempty"`

	// Start is the write by the controller under test that began a loop which other controllers keep going.
	Start *Write `json:"start,omitempty"`
	// Cycle is one repetition of the loop, with only the changes that matter.
	Cycle []Write `json:"cycle,omitempty"`
	// Also lists the consequences, such as leaked objects.
	Also []string `json:"also,omitempty"`

	Cause  Cause  `json:"cause,omitzero"`
	Remedy string `json:"remedy,omitempty"`
	// Allowance is the narrowest harness.Allowance that accepts it, as Go source.
	Allowance string `json:"allowance,omitempty"`
	// Trigger and Saved are as in [Search], but for this finding alone. They are set if the
	// fuzzer found several failing cases, or if this is a warning that it found.
	Trigger string `json:"trigger,omitempty"`
	Saved   string `json:"saved,omitempty"`
	// Error is the error behind a Stuck or Unmet finding, without the parts that differ between
	// two attempts, such as UIDs and numbers.
	Error string `json:"error,omitempty"`
	// Fingerprint identifies the finding across seeds and line numbers.
	Fingerprint string `json:"fingerprint"`
}

// Cause is what a loop needs in order to go on.
type Cause struct {
	// Proven holds what reruns of the scenario have shown, such as "converges without pull-secrets=regcred".
	Proven []string `json:"proven,omitempty"`
	// Suspects is what the trace suggests where no rerun proved anything.
	Suspects []string `json:"suspects,omitempty"`
}

// Object names a Kubernetes object. A generated name may end in "*".
type Object struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
}

// Role is the part that a writer plays.
type Role string

// The roles.
const (
	Candidate Role = "candidate"
	Stock     Role = "stock"     // a controller that ships with Kubernetes
	Platform  Role = "platform"  // a controller that a platform adds
	Admission Role = "admission" // defaulting, pruning or a plugin, within someone's write
	Scenario  Role = "scenario"  // the starting objects and the steps
)

// Writer is a controller, admission plugin or scenario that changes objects.
type Writer struct {
	Role       Role   `json:"role"`
	Name       string `json:"name"`
	Controller string `json:"controller,omitempty"`
}

// Site is a line of source. File is relative to the module's root if it is inside it.
type Site struct {
	File     string `json:"file"`
	Line     int    `json:"line"`
	Function string `json:"function,omitempty"`
	// Caller is the candidate's line that called Function, as "file:line", if there is one.
	Caller string `json:"caller,omitempty"`
}

// Write is one request to change an object.
type Write struct {
	// ID numbers the run's writes from 1. A write in a cycle has the same ID in
	// the timeline, or 0 if it is left out of it.
	ID int `json:"id"`
	// At is the time since the run began.
	At     time.Duration `json:"atNanos"`
	Writer Writer        `json:"writer"`
	// Verb is create, update, patch, apply or delete.
	Verb        string `json:"verb"`
	Subresource string `json:"subresource,omitempty"`
	Object      Object `json:"object"`
	Site        Site   `json:"site,omitzero"`
	// Trigger is what woke the writer: event, timer, forced or start. WokenBy is
	// the ID of the write behind an event.
	Trigger string `json:"trigger,omitempty"`
	WokenBy int    `json:"wokenBy,omitempty"`
	// Reason is why a Kubernetes or platform controller made the write, in its own words.
	Reason string `json:"reason,omitempty"`
	// Stored is whether the cluster changed. Error is the server's refusal.
	Stored bool   `json:"stored"`
	Error  string `json:"error,omitempty"`
	// Changes are what the writer changed, or asked to. A create lists none.
	Changes []Change `json:"changes,omitempty"`
	// Server is what the server changed between the object sent and the one stored.
	Server []ServerChange `json:"server,omitempty"`
}

// Change is one field's change. Values are compact one-line YAML, cut if long,
// and empty for an absent field.
type Change struct {
	Path string `json:"path"`
	Old  string `json:"old,omitempty"`
	New  string `json:"new,omitempty"`
}

// ServerChange is a change that the API server made to a write, by defaulting, pruning or admission, for example.
type ServerChange struct {
	By string `json:"by"`
	Change
}
