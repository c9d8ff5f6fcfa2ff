package reports

import "time"

// FindingType is the way in which writes fail to stop.
type FindingType string

// The types of finding. A finding that fits several types gets the one that is listed first.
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
	// Object is the first object that the finding affects, and Others is how many more it affects. Object is empty in a finding of type
	// Unmet.
	Object Object `json:"object"`
	Others int    `json:"others,omitempty"`
	// Fields are the paths of the fields that the loop is about, such as "spec.containers[name=app].resources".
	Fields []string `json:"fields,omitempty"`
	// Writers are the controllers and plugins that take part in the loop, with the controller under test first.
	Writers []Writer `json:"writers,omitempty"`
	// Site is the source line at which the controller under test makes the loop's write, if that is known.
	Site Site `json:"site,omitzero"`
	// Source is the manifest, scenario file or test that leads to the finding. It gives the user a place to look when the write's source line
	// (Site) is outside the project, as with a third party's operator.
	Source Site `json:"source,omitzero"`
	// Step names the scenario's step after which the finding appeared. It is empty if no step had run yet.
	Step string `json:"step,omitempty"`
	// Turns is how many times the loop repeated, and Duration is how long those repeats took.
	Turns    int           `json:"turns,omitempty"`
	Duration time.Duration `json:"durationNanos,omitempty"`
	// Detail is a sentence that adds what else the run showed, such as the error or how often the loop repeats.
	Detail string `json:"detail,omitempty"`

	// Start is the write by the controller under test that set the loop off. It is set only if that controller wrote once, and other
	// controllers have kept the loop going since.
	Start *Write `json:"start,omitempty"`
	// Cycle holds the writes of one repeat of the loop. To keep it short, a write that changes any of the paths in Fields lists only those
	// changes.
	Cycle []Write `json:"cycle,omitempty"`
	// Also lists the loop's consequences, such as leaked objects.
	Also []string `json:"also,omitempty"`

	Cause  Cause  `json:"cause,omitzero"`
	Remedy string `json:"remedy,omitempty"`
	// Allowance is Go source for the narrowest harness.Allowance that accepts this finding.
	Allowance string `json:"allowance,omitempty"`
	// Trigger is the fuzzer's input that led to this finding, shown as YAML changes to the user's scenario. Saved is the file that holds the
	// input. They are set on a warning, or if several inputs failed. If only one input failed, see [Result.Search].
	Trigger string `json:"trigger,omitempty"`
	Saved   string `json:"saved,omitempty"`
	// Error is the error behind a Stuck or Unmet finding, without the parts that differ between
	// two attempts, such as UIDs and numbers.
	Error string `json:"error,omitempty"`
	// Fingerprint is a hash by which a baseline recognises the finding in a later run. It does not depend on the seed or on line
	// numbers.
	Fingerprint string `json:"fingerprint"`
}

// Cause is what a loop depends on, such as a platform's admission plugin or a default that the API server sets.
type Cause struct {
	// Proven holds what reruns of the scenario have shown, such as "converges without pull-secrets=regcred".
	Proven []string `json:"proven,omitempty"`
	// Suspects holds likely causes, as judged from the run's writes alone. They are given if no rerun proved a cause.
	Suspects []string `json:"suspects,omitempty"`
}

// Object names a Kubernetes object. In a generated name, the random suffix may be replaced by "*", as in "web-*".
type Object struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
}

// Role says what sort of writer made a write, such as the controller under test or one of Kubernetes' own.
type Role string

// The roles that a Writer can have.
const (
	Candidate Role = "candidate"
	Stock     Role = "stock"     // a controller that ships with Kubernetes
	Platform  Role = "platform"  // a controller that a platform adds
	Admission Role = "admission" // the API server's defaulting, pruning or admission, which changes another writer's request
	Scenario  Role = "scenario"  // the starting objects and the steps
)

// Writer is a controller, admission plugin or scenario that changes objects.
type Writer struct {
	Role       Role   `json:"role"`
	Name       string `json:"name"`
	Controller string `json:"controller,omitempty"`
}

// Site is a line of source code. File is relative to the Go module's root, unless the file lies outside the module.
type Site struct {
	File     string `json:"file"`
	Line     int    `json:"line"`
	Function string `json:"function,omitempty"`
	// Caller is where the controller under test called Function, as "file:line". It may be empty.
	Caller string `json:"caller,omitempty"`
}

// Write is one request to change an object.
type Write struct {
	// ID numbers the run's writes from 1. A write in Finding.Cycle has the same ID as in Result.Timeline, or 0 if the timeline
	// omits it.
	ID int `json:"id"`
	// At is the time since the run began.
	At     time.Duration `json:"atNanos"`
	Writer Writer        `json:"writer"`
	// Verb is create, update, patch, apply or delete.
	Verb        string `json:"verb"`
	Subresource string `json:"subresource,omitempty"`
	Object      Object `json:"object"`
	Site        Site   `json:"site,omitzero"`
	// Trigger is what woke the writer: "event" (a watch event), "timer", "forced" (a forced reconcile) or "start" (its own start). For
	// a watch event, WokenBy is the ID of the write that caused the event.
	Trigger string `json:"trigger,omitempty"`
	WokenBy int    `json:"wokenBy,omitempty"`
	// Reason is the explanation that a stock or platform controller gave for making the write.
	Reason string `json:"reason,omitempty"`
	// Stored is whether the write changed the stored object. Error is the API server's message if it refused the write.
	Stored bool   `json:"stored"`
	Error  string `json:"error,omitempty"`
	// Changes are the fields that the writer changed, or asked to change. A create lists none.
	Changes []Change `json:"changes,omitempty"`
	// Server lists the API server's own changes, such as defaults: the differences between the object sent and the object stored.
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
