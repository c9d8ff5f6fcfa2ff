package apiserver

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	kuberequest "k8s.io/apiserver/pkg/endpoints/request"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/rbac"
	"github.com/kubesettle/kubesettle/internal/trace"
)

var requestInfoFactory = kuberequest.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}

// Sender is the user who made a request. Admission plugins get it as their Authorizer, to check permissions.
type Sender struct {
	rbac.Caller
	server *Server
	origin trace.Origin
}

func (s *Server) authorizer() rbac.Authorizer {
	return rbac.Authorizer{Reader: s.store, Accounts: s.options.Accounts}
}

func (s *Server) senderOf(ctx context.Context) Sender {
	origin := trace.OriginFrom(ctx)
	return Sender{s.authorizer().Identify(origin), s, origin}
}

// Allows reports whether RBAC allows what a SubjectAccessReview asks. The review names its own user, who need not be the sender.
func (s Sender) Allows(review authorizationv1.SubjectAccessReviewSpec) bool {
	return s.server.authorizer().Review(review).Allowed
}

// Require reports whether the sender has a permission. If not, it also reports the denial to the Options.Denied callback.
func (s Sender) Require(access authorizationv1.ResourceAttributes) bool {
	return s.requirePermission(access) == nil
}

func (s Sender) requirePermission(access authorizationv1.ResourceAttributes) error {
	if !s.Enforced {
		return nil
	}
	decision := s.server.authorizer().Review(rbac.Access(s.User, access))
	if decision.Allowed {
		return nil
	}
	s.recordDenial(access)
	scope := "at the cluster scope"
	if access.Namespace != "" {
		scope = fmt.Sprintf("in the namespace %q", access.Namespace)
	}
	return s.forbidden(schema.GroupResource{Group: access.Group, Resource: access.Resource}, access.Name, decision,
		fmt.Sprintf("%s resource %q in API group %q %s", access.Verb, path.Join(access.Resource, access.Subresource), access.Group, scope))
}

func (s Sender) requireNonResourceURL(access authorizationv1.NonResourceAttributes) error {
	decision := s.server.authorizer().Review(authorizationv1.SubjectAccessReviewSpec{User: s.User.Username, Groups: s.User.Groups, NonResourceAttributes: &access})
	if decision.Allowed {
		return nil
	}
	s.recordDenial(authorizationv1.ResourceAttributes{Verb: access.Verb, Resource: access.Path})
	return s.forbidden(schema.GroupResource{}, "", decision, fmt.Sprintf("%s path %q", access.Verb, access.Path))
}

func (s Sender) forbidden(resource schema.GroupResource, name string, decision authorizationv1.SubjectAccessReviewStatus, what string) error {
	message := fmt.Sprintf("User %q cannot %s", s.User.Username, what)
	if decision.Reason != "" {
		message += ": " + decision.Reason
	}
	return apierrors.NewForbidden(resource, name, errors.New(message))
}

func (s Sender) recordDenial(access authorizationv1.ResourceAttributes) {
	if denied := s.server.options.Denied; denied != nil {
		var kind string
		for _, e := range s.server.endpoints() {
			if e.Kind.Group == access.Group && e.Plural == access.Resource {
				kind = e.Kind.Kind
			}
		}
		denied(trace.Denial{
			Origin: s.origin, Time: time.Now(), User: s.User.Username, Kind: kind,
			Verb: access.Verb, Group: access.Group, Resource: path.Join(access.Resource, access.Subresource), Namespace: access.Namespace, Name: access.Name,
		})
	}
}

// authorize checks a request against RBAC. It runs before routing, so that a
// forbidden request does not learn whether its resource exists.
func (s *Server) authorize(r *http.Request) (Sender, error) {
	sender, err := s.senderOf(r.Context()).withImpersonation(r.Header)
	if err != nil || !sender.Enforced {
		return sender, err
	}
	if r.Method == "" {
		r = r.Clone(r.Context())
		r.Method = http.MethodGet
	}
	info, err := requestInfoFactory.NewRequestInfo(r)
	switch {
	case err != nil:
		return sender, apierrors.NewInternalError(err)
	case !info.IsResourceRequest:
		return sender, sender.requireNonResourceURL(authorizationv1.NonResourceAttributes{Verb: info.Verb, Path: info.Path})
	}
	return sender, sender.requirePermission(authorizationv1.ResourceAttributes{
		Verb: info.Verb, Group: info.APIGroup, Resource: info.Resource, Subresource: info.Subresource, Namespace: info.Namespace, Name: info.Name,
	})
}

// withImpersonation returns the sender as changed by a request's Impersonate-* headers. If RBAC is not enforced for
// a controller under test, it is not enforced for the users that the controller impersonates either.
func (s Sender) withImpersonation(header http.Header) (Sender, error) {
	impersonated := authenticationv1.UserInfo{
		Username: header.Get(authenticationv1.ImpersonateUserHeader), UID: header.Get(authenticationv1.ImpersonateUIDHeader),
		Groups: slices.Clone(header.Values(authenticationv1.ImpersonateGroupHeader)),
	}
	if impersonated.Username == "" {
		return s, nil
	}
	needed := []authorizationv1.ResourceAttributes{{Resource: "users", Name: impersonated.Username}}
	for _, group := range impersonated.Groups {
		needed = append(needed, authorizationv1.ResourceAttributes{Resource: "groups", Name: group})
	}
	if impersonated.UID != "" {
		needed = append(needed, authorizationv1.ResourceAttributes{Group: authenticationv1.GroupName, Resource: "uids", Name: impersonated.UID})
	}
	if namespace, name, err := serviceaccount.SplitUsername(impersonated.Username); err == nil {
		needed[0] = authorizationv1.ResourceAttributes{Resource: "serviceaccounts", Namespace: namespace, Name: name}
		if len(impersonated.Groups) == 0 {
			impersonated.Groups = serviceaccount.MakeGroupNames(namespace)
		}
	}
	for _, access := range needed {
		access.Verb = "impersonate"
		if err := s.requirePermission(access); err != nil {
			return s, err
		}
	}
	if !slices.Contains(impersonated.Groups, user.AllAuthenticated) && !slices.Contains(impersonated.Groups, user.AllUnauthenticated) {
		impersonated.Groups = append(impersonated.Groups, user.AllAuthenticated)
	}
	s.User, s.Enforced = impersonated, s.Enforced || s.origin.Actor.Role != trace.Candidate
	return s, nil
}

// authorizeCreate requires the create permission for an update or apply whose object does not exist yet.
func (w *write) authorizeCreate() error {
	if w.record.Verb == trace.Create {
		return nil
	}
	resource := w.endpointInURL().groupResource()
	return w.sender.requirePermission(authorizationv1.ResourceAttributes{Verb: "create", Group: resource.Group, Resource: resource.Resource, Namespace: w.namespace, Name: w.name})
}

// CheckEscalation refuses a role or a binding that grants permissions which the sender lacks. old is nil for a create.
func (s Sender) CheckEscalation(verb trace.Verb, object, old client.Object) error {
	if !s.Enforced {
		return nil
	}
	urlName := object.GetName()
	if verb == trace.Create {
		urlName = ""
	}
	escalation := s.server.authorizer().CheckEscalation(s.User, object, old, urlName)
	if escalation == nil {
		return nil
	}
	s.recordDenial(escalation.MissingPermission)
	return escalation.Refusal
}

// setCSRRequester writes the sender's user name, UID and groups into the spec of a new CertificateSigningRequest.
func (w *write) setCSRRequester() {
	if request, ok := w.object.(*certificatesv1.CertificateSigningRequest); ok && w.old == nil {
		request.Spec.Username, request.Spec.UID, request.Spec.Groups = w.sender.User.Username, w.sender.User.UID, slices.Clone(w.sender.User.Groups)
		request.Spec.Extra = nil
	}
}
