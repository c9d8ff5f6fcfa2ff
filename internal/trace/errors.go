package trace

import "time"

// Denial is a request, read or write, that RBAC refused.
type Denial struct {
	Origin
	Time time.Time
	// User is who asked, such as "system:serviceaccount:shop:operator".
	User string
	// The remaining fields are the RBAC rule that would allow the request.
	// Resource includes any subresource: "pods/exec".
	Verb, Group, Resource, Namespace, Name string
	// Kind is the resource's kind, if the cluster serves the resource.
	Kind string
}

// LoggedError is an error in a candidate's log, or a connection of the candidate's that was refused. kubesettle cannot see the reconciles
// of a binary, so it treats each such error as a failed reconcile.
type LoggedError struct {
	// Origin names the controller and the object being reconciled, if the log line does.
	Origin
	Time    time.Time
	Failure Failure
}
