package apiserver

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesettle/kubesettle/internal/sim/removed"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// request is one call on a resource, made over HTTP or through an in-process Client.
type request struct {
	server *Server
	// ctx carries the trace.Origin, which says which controller sent the request and why.
	ctx                          context.Context
	sender                       Sender
	endpoint                     *endpoint
	namespace, name, subresource string

	// removedVersion is set if the client used an API version that Kubernetes has since removed, such as policy/v1beta1. Even then,
	// r.endpoint describes the current version of the resource.
	removedVersion *removed.Version

	dryRun          bool
	manager         string
	force           bool
	fieldValidation string
	patchType       types.PatchType
	patch           []byte
	// inProcess is whether the request came from an in-process Client, and not over HTTP.
	inProcess bool
	// hasTextBody is whether the body was JSON or YAML, and not protobuf. Only a text body can be checked for unknown fields.
	hasTextBody bool

	warnings []string
}

func (r *request) key() trace.Key {
	return trace.Key{Kind: r.endpoint.storedKind(), Namespace: r.namespace, Name: r.name}
}

func (r *request) warn(warnings ...string) {
	for _, warning := range warnings {
		if !slices.Contains(r.warnings, warning) {
			r.warnings = append(r.warnings, warning)
		}
	}
}

func (r *request) notFound() error {
	return apierrors.NewNotFound(r.endpointInURL().groupResource(), r.name)
}

func (r *request) conflict(format string, args ...any) error {
	return apierrors.NewConflict(r.endpoint.groupResource(), r.name, fmt.Errorf(format, args...))
}

func (r *request) modifiedConflict() error {
	return r.conflict("the object has been modified; please apply your changes to the latest version and try again")
}

// applyFieldValidation handles a body's unknown and duplicate fields as the
// fieldValidation option says: it ignores them, warns, or returns an error.
func (r *request) applyFieldValidation(strictErrors []string) error {
	switch {
	case len(strictErrors) == 0 || !r.hasTextBody || r.fieldValidation == metav1.FieldValidationIgnore:
		return nil
	case r.fieldValidation == metav1.FieldValidationStrict:
		return r.decodeError(errors.New("strict decoding error: " + strings.Join(strictErrors, ", ")))
	}
	r.warn(strictErrors...)
	return nil
}

// decodeError returns the API error for a body, or a patched object, that cannot be decoded as the request's kind.
func (r *request) decodeError(err error) error {
	if r.patchType != "" {
		return invalidPatch(r.patch, err)
	}
	kind := subresourceKind(r.endpoint, r.subresource)
	return apierrors.NewBadRequest(fmt.Sprintf("%s in version %q cannot be handled as a %s: %v", kind.Kind, kind.Version, kind.Kind, err))
}

// undeclaredFieldError returns kube-apiserver's error for a server-side apply with an unknown field. The simulator must raise
// this error itself for a field that is newer than Kubernetes 1.34, because the Go types of k8s.io/api accept that field.
func (r *request) undeclaredFieldError(path string) error {
	return fmt.Errorf("failed to create typed patch object (%s/%s; %s): .%s: field not declared in schema", r.namespace, r.name, r.endpoint.Kind, path)
}

// statusOf returns the Status that kube-apiserver would send for an error. An error without an API status gets code 500.
func statusOf(err error) *metav1.Status {
	status := metav1.Status{Code: http.StatusInternalServerError, Message: err.Error()}
	var known apierrors.APIStatus
	if errors.As(err, &known) {
		status = known.Status()
	}
	if status.Code == 0 {
		status.Code = http.StatusInternalServerError
	}
	status.TypeMeta, status.Status = statusTypeMeta(), metav1.StatusFailure
	return &status
}

func statusTypeMeta() metav1.TypeMeta { return metav1.TypeMeta{APIVersion: "v1", Kind: "Status"} }

func statusError(code int32, reason metav1.StatusReason, message string) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{Status: metav1.StatusFailure, Code: code, Reason: reason, Message: message}}
}

// statusErrorWithEmptyDetails returns an API error that has "details": {}, as
// the routing errors of kube-apiserver's built-in groups do.
func statusErrorWithEmptyDetails(code int32, reason metav1.StatusReason, message string) error {
	return withEmptyDetails(statusError(code, reason, message))
}

func withEmptyDetails(err error) error {
	status := statusOf(err)
	status.Details = &metav1.StatusDetails{}
	return &apierrors.StatusError{ErrStatus: *status}
}

func noSuchPath() error {
	return statusErrorWithEmptyDetails(http.StatusNotFound, metav1.StatusReasonNotFound, "the server could not find the requested resource")
}

func noSuchMethod() error {
	return statusErrorWithEmptyDetails(http.StatusMethodNotAllowed, metav1.StatusReasonMethodNotAllowed, "the server does not allow this method on the requested resource")
}
