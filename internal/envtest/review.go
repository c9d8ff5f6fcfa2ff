package envtest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
	admissionv1 "k8s.io/api/admission/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// reviewHandler returns a webhook handler. It decodes an AdmissionReview or a ConversionReview, lets answer fill in the response,
// and sends the review back.
func reviewHandler[Review any](answer func(*http.Request, *Review) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		review := new(Review)
		err := json.NewDecoder(request.Body).Decode(review)
		if err == nil {
			err = answer(request, review)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", runtime.ContentTypeJSON)
		_ = json.NewEncoder(w).Encode(review) // A failure only means that kube-apiserver has disconnected.
	})
}

func (p *ControlPlane) reviewMutation(call *http.Request, review *admissionv1.AdmissionReview) error {
	p.webhookServer.mutated.Store(true)
	received := review.Request
	log, err := p.review(call.Context(), review, p.mutate)
	if log == nil || !review.Response.Allowed {
		return err
	}
	_, stages := log.changes()
	if len(stages) == 0 {
		return nil
	}
	// Build the patch by diffing the object before and after the plugins ran. Both come from kubesettle's Go types, so a field that
	// only the real server knows is in neither, and the patch leaves it alone.
	before, errBefore := json.Marshal(stages[0].Before)
	after, errAfter := json.Marshal(stages[len(stages)-1].After)
	patch, errPatch := jsonpatch.CreatePatch(before, after)
	if err := errors.Join(errBefore, errAfter, errPatch); err != nil {
		return fmt.Errorf("patching %s: %w", received.Kind.Kind, err)
	}
	review.Response.PatchType = new(admissionv1.PatchTypeJSONPatch)
	review.Response.Patch, err = json.Marshal(patch)
	return err
}

func (p *ControlPlane) reviewValidation(call *http.Request, review *admissionv1.AdmissionReview) error {
	p.webhookServer.validated.Store(true)
	_, err := p.review(call.Context(), review, p.validate)
	return err
}

// review answers an AdmissionReview from the real kube-apiserver by running kubesettle's admission plugins. It returns the record of what
// they did, or nil if it skipped them.
func (p *ControlPlane) review(ctx context.Context, review *admissionv1.AdmissionReview, run func(context.Context, *admission.Request, *admissionLog) *metav1.Status) (*admissionLog, error) {
	received := review.Request
	if received == nil {
		return nil, errors.New("the review has no request")
	}
	review.Request, review.Response = nil, &admissionv1.AdmissionResponse{UID: received.UID, Allowed: true}
	found, _ := p.webhookServer.admissionLogs.Load(strings.Join(received.UserInfo.Extra[writeIDKey], ""))
	log, ok := found.(*admissionLog)
	// Skip the plugins for kube-apiserver's own writes, which have no log. Also skip them for CRDs and admissionregistration objects:
	// kubesettle ran the plugins on those before it forwarded the request to kube-apiserver.
	if !ok || admittedByProxy(received.Resource.Group) {
		return nil, nil
	}
	request, err := requestOf(received)
	if err != nil {
		return nil, err
	}
	refusal := run(ctx, p.completeRequest(request, log.sender), log)
	review.Response.Allowed, review.Response.Result, review.Response.Warnings = refusal == nil, refusal, request.Warnings
	return log, nil
}

func requestOf(received *admissionv1.AdmissionRequest) (request *admission.Request, err error) {
	request = &admission.Request{
		Operation: admission.Operation(received.Operation), Kind: schema.GroupVersionKind(received.Kind),
		Resource: schema.GroupVersionResource(received.Resource), Subresource: received.SubResource,
		Namespace: received.Namespace, Name: received.Name, DryRun: received.DryRun != nil && *received.DryRun,
	}
	if request.Kind.GroupKind() == namespaceKind {
		request.Namespace = ""
	}
	if data := received.Object.Raw; len(data) > 0 {
		if request.Object, err = decodeObject(request.Kind, data); err != nil {
			return nil, err
		}
	}
	if data := received.OldObject.Raw; len(data) > 0 {
		if request.Old, err = decodeObject(request.Kind, data); err != nil {
			return nil, err
		}
		request.Name = request.Old.GetName() // the review of a deletecollection has no name
	}
	return request, nil
}

func (p *ControlPlane) reviewConversion(call *http.Request, review *apiextensionsv1.ConversionReview) error {
	received := review.Request
	definition, ok := controller.Get[*apiextensionsv1.CustomResourceDefinition](p.Reader(), trace.Key{Kind: crdKind, Name: call.PathValue("crd")})
	if received == nil || !ok || p.options.Convert == nil {
		return errors.New("no conversion webhook is registered")
	}
	version, err := schema.ParseGroupVersion(received.DesiredAPIVersion)
	if err != nil {
		return err
	}
	answer := &apiextensionsv1.ConversionResponse{UID: received.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
	review.Request, review.Response = nil, answer
	for _, item := range received.Objects {
		object := new(unstructured.Unstructured)
		if err := object.UnmarshalJSON(item.Raw); err != nil {
			return err
		}
		converted, err := p.options.Convert(call.Context(), definition, object, version)
		if err != nil {
			answer.Result = metav1.Status{Status: metav1.StatusFailure, Message: err.Error()}
			break
		}
		answer.ConvertedObjects = append(answer.ConvertedObjects, runtime.RawExtension{Object: converted})
	}
	return nil
}
