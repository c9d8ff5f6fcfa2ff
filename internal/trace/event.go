package trace

import "time"

// Event is one entry of a trace.
type Event interface{ isEvent() }

func (*Write) isEvent()      {}
func (Pass) isEvent()        {}
func (Mark) isEvent()        {}
func (Touch) isEvent()       {}
func (Deadline) isEvent()    {}
func (Miss) isEvent()        {}
func (Denial) isEvent()      {}
func (LoggedError) isEvent() {}
func (Unsupported) isEvent() {}
func (Unmet) isEvent()       {}
func (Remark) isEvent()      {}
func (Doubt) isEvent()       {}

// Sink receives what happens in a run, such as writes and reconciles, as it happens, and is called concurrently. Each method records one
// type of event, and can be given to the simulated or real API server as a callback.
type Sink func(Event)

// Write records a write.
func (s Sink) Write(w *Write) { s(w) }

// Pass records a finished reconcile.
func (s Sink) Pass(pass Pass) { s(pass) }

// Denied records a request that RBAC refused.
func (s Sink) Denied(denial Denial) { s(denial) }

// Logged records an error that a candidate logged.
func (s Sink) Logged(failure LoggedError) { s(failure) }

// Missed records a get request that was answered NotFound.
func (s Sink) Missed(origin Origin, key Key) { s(Miss{origin, key}) }

// Unsupported records something that a request needed and that is not simulated.
func (s Sink) Unsupported(origin Origin, what string, refused bool) {
	s(Unsupported{origin, time.Now(), what, refused})
}

// Remark records a note for the report, such as that the operator mounts a ConfigMap that the cluster lacks.
func (s Sink) Remark(text string) { s(Remark{text}) }

// Miss is a get request that was answered NotFound.
type Miss struct {
	Origin
	Key Key
}

// Unsupported is something that a request needed and that is not simulated.
type Unsupported struct {
	Origin
	Time    time.Time
	What    string
	Refused bool
}

// Remark is a note for the report, such as that the operator mounts a ConfigMap that the cluster lacks. It fails nothing.
type Remark struct{ Text string }

// Unmet is an assertion that failed once the cluster had settled. Key is the object that it checks, if any.
type Unmet struct {
	Step    string
	Key     Key
	Message string
}
