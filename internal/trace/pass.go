package trace

import "time"

// Pass is one reconcile: a finished call of Reconcile in a controller under test.
type Pass struct {
	Origin
	End time.Time
	// Failure is nil if Reconcile returned no error.
	Failure *Failure
	// Requeue is the RequeueAfter that Reconcile returned.
	Requeue time.Duration
}

// Failure is an error or a panic in a candidate.
type Failure struct {
	Message string
	// Site is the line that panicked. It is zero for an error.
	Site     Site
	Panicked bool
	Terminal bool
	// Outside marks a failure to reach something that is not simulated, such as a network address.
	Outside bool
	// File names the missing file or program, if that is why an operator's binary failed. The binary runs outside its container image,
	// which may well have the file.
	File string
	// Handled marks an error that a binary logged during a reconcile, but did not return from Reconcile. Advisory is also set if the
	// log line has only a message and no error value, as from log.Error(nil, "...").
	Handled, Advisory bool
}
