// Package trace is the record of a run: every write, who made it and why, and every reconcile. The simulated or real API server
// produces it, and package judge reads it to reach the verdict.
package trace

import (
	"context"
	"time"
)

// Role is the part that an actor plays in a run.
type Role string

// The roles.
const (
	Candidate Role = "candidate" // the code under test
	Stock     Role = "stock"     // a controller that ships with Kubernetes
	Platform  Role = "platform"  // a controller that a platform adds
	Scenario  Role = "scenario"  // the starting objects and the steps
)

// Actor is someone who writes to the cluster.
type Actor struct {
	Role Role
	Name string
	// Controller names one controller within a candidate, where that is known.
	Controller string
}

// Site is a line in the source of a controller under test.
type Site struct {
	File     string
	Line     int
	Function string
	// Caller is the line in the candidate's code that called Function, or nil. Sites with the same calling line share one Caller pointer,
	// so that Sites can be compared with ==.
	Caller *Site
}

// Trigger is the sort of thing that made a controller run, such as a watch event or a timer.
type Trigger string

// The triggers. The zero value means unknown.
const (
	ByEvent   Trigger = "event"
	ByTimer   Trigger = "timer"
	ByForce   Trigger = "forced"
	ByStartup Trigger = "start"
)

// Wake says what made a controller run, such as a particular watch event or a timer.
type Wake struct {
	Trigger Trigger
	// Revision is the resourceVersion in the watch event, if the Trigger is ByEvent.
	Revision uint64
	// Requeued is true if the controller was woken by a timer that it is known to have set itself, as with RequeueAfter.
	Requeued bool
	// Held is how long the harness delayed this reconcile after it became due. The harness spaces out frequent reconciles, so that
	// hours of virtual time take less real time.
	Held time.Duration
}

// Origin is everything that is known about where a request came from.
type Origin struct {
	Actor Actor
	Site  Site
	// Pass numbers the reconcile, from 1. It is 0 if reconciles cannot be seen, as in a binary.
	Pass int
	// Subject is the object being reconciled, as "namespace/name".
	Subject string
	Wake    Wake
	// Reason is a built-in or platform controller's explanation of its write.
	Reason string
}

type originKey struct{}

// WithOrigin returns a context that carries origin. Requests made with that context are recorded as coming from origin.
func WithOrigin(ctx context.Context, origin Origin) context.Context {
	return context.WithValue(ctx, originKey{}, origin)
}

// OriginFrom returns what WithOrigin stored, or the zero Origin.
func OriginFrom(ctx context.Context) Origin {
	origin, _ := ctx.Value(originKey{}).(Origin)
	return origin
}
