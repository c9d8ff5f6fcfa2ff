// Package admission holds what happens to an object while it is written:
// defaulting, validation, and the plugins that change or refuse it.
package admission

import (
	"context"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Plugin takes part in writes, as a [Mutator], a [Validator] or both. Runs
// share a plugin and may call it concurrently, so it should keep no state.
type Plugin interface {
	// Name is the plugin's name in reports, such as "ServiceAccount admission".
	Name() string
}

// Mutator changes Request.Object in place, or refuses the write with an error.
type Mutator interface {
	Plugin
	Mutate(ctx context.Context, request *Request) error
}

// Validator sees the final object and may refuse the write with an error.
type Validator interface {
	Plugin
	Validate(ctx context.Context, request *Request) error
}

// Scoped is a plugin that is called only for the requests that it handles.
type Scoped interface {
	Plugin
	Handles(request *Request) bool
}

// Operation is the kind of write. A patch is an Update, or a Create if it is a
// server-side apply of a new object.
type Operation string

// The operations.
const (
	Create Operation = "CREATE"
	Update Operation = "UPDATE"
	Delete Operation = "DELETE"
)

// Request is one write that is being admitted. If a plugin returns an API status error, the
// client gets it unchanged. Any other error becomes Forbidden.
type Request struct {
	Operation   Operation
	Kind        schema.GroupVersionKind
	Resource    schema.GroupVersionResource
	Subresource string
	Namespace   string
	Name        string
	DryRun      bool
	// User is who sent the request. It is empty if no scenario is running, as with [Chain].
	User authenticationv1.UserInfo

	// Object is a built-in kind's Go type, or *unstructured.Unstructured for a
	// custom resource. It is nil for a Delete.
	Object client.Object
	// Old is the stored object, which must not be changed. It is nil for a Create.
	Old client.Object

	// Cluster reads the cluster's other objects. It may be nil in a Request that a test builds itself.
	Cluster Reader
	// Authorizer answers permission checks from the cluster's RBAC roles. It may be nil if no scenario is running, as with [Chain].
	Authorizer Authorizer
	// RandomSuffix returns five random characters for a generated name, which are the same whenever the scenario's seed is. It may be
	// nil if no scenario is running, as with [Chain].
	RandomSuffix func() string
	// Credit makes reports show name as the author of the changes made to Object so far. It is for a plugin that acts for several
	// writers, such as one that calls webhooks. It may be nil if no scenario is running, as with [Chain].
	Credit func(name string)
	// APIVersions lists the versions in which this built-in resource is served, starting with the one that the client used. It is set
	// only when simulating an old release that still serves a since-removed version, such as batch/v1beta1. Kind and Object are in the
	// current version even then.
	APIVersions []string
	// Convert converts a custom resource to another of its versions, or a built-in object to one of APIVersions. It may be nil if no
	// scenario is running, as with [Chain].
	Convert func(ctx context.Context, object *unstructured.Unstructured, version string) (*unstructured.Unstructured, error)
	// Warnings that a plugin appends are sent to the client.
	Warnings []string

	// invokedPlugins are the default plugins that have already mutated this request.
	invokedPlugins []Mutator
}

// Reinvoke runs kube-apiserver's built-in mutating plugins again. kube-apiserver does so once a
// webhook has changed the object, which is how an injected container gets its token mount and
// default resources. A plugin that simulates a webhook may call Reinvoke after its own change.
func (r *Request) Reinvoke(ctx context.Context) error {
	plugins := r.invokedPlugins
	r.invokedPlugins = nil
	for _, plugin := range plugins {
		if err := plugin.Mutate(ctx, r); err != nil {
			return err
		}
		if r.Credit != nil {
			r.Credit(plugin.Name())
		}
	}
	return nil
}

// Allows reports whether RBAC gives a user the access. It returns false if the request has no Authorizer, as with [Chain].
func (r *Request) Allows(user authenticationv1.UserInfo, access authorizationv1.ResourceAttributes) bool {
	return r.Authorizer != nil && r.Authorizer.Allows(authorizationv1.SubjectAccessReviewSpec{User: user.Username, Groups: user.Groups, ResourceAttributes: &access})
}

// Authorizer answers RBAC questions. A controller under test with no roles bound to it is
// allowed every verb except "use", which grants a policy such as a SecurityContextConstraints.
type Authorizer interface {
	// Allows answers as a SubjectAccessReview does, about any user.
	Allows(review authorizationv1.SubjectAccessReviewSpec) bool
	// Require reports whether the request's user has a permission. If not, it also records the missing RBAC rule for the report. Use it
	// when the plugin refuses requests that lack the permission.
	Require(access authorizationv1.ResourceAttributes) bool
}

// Reader reads stored objects, which must not be changed.
type Reader interface {
	// Get returns nil if there is no such object.
	Get(kind schema.GroupKind, namespace, name string) client.Object
	// List covers all namespaces if namespace is empty.
	List(kind schema.GroupKind, namespace string) []client.Object
}
