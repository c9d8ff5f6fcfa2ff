package webhooks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	admissionv1 "k8s.io/api/admission/v1"
	admissionv1beta1 "k8s.io/api/admission/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	webhookerrors "k8s.io/apiserver/pkg/admission/plugin/webhook/errors"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/generic"
	webhookrequest "k8s.io/apiserver/pkg/admission/plugin/webhook/request"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/dynamicadmission"
)

const defaultAdmissionTimeout = 10 * time.Second

// admit calls the webhook, and returns the patched object, if any. A status error is a denial.
// Any other error is a failed call, which the failurePolicy may ignore.
func (h hook) admit(ctx context.Context, target routedHandler, request *admission.Request, view *dynamicadmission.View) (*unstructured.Unstructured, error) {
	response, err := h.review(ctx, target, view)
	if err != nil {
		return nil, err
	}
	dynamicadmission.Warn(request, response.Warnings...)
	if !response.Allowed {
		return nil, webhookerrors.ToStatusErr(h.Name, response.Result)
	}
	if len(response.Patch) == 0 {
		return nil, nil
	}
	patch, err := jsonpatch.DecodePatch(response.Patch)
	switch {
	case err != nil:
		return nil, fmt.Errorf("received undecodable patch in webhook response: %w", err)
	case len(patch) == 0:
		return nil, nil
	case request.Object == nil:
		return nil, apierrors.NewInternalError(fmt.Errorf("admission webhook %q attempted to modify the object, which is not supported for this operation", h.Name))
	case response.PatchType != admissionv1.PatchTypeJSONPatch:
		return nil, fmt.Errorf("unsupported patch type %q", response.PatchType)
	}
	patched, err := applyPatch(patch, view.GetObject())
	if err != nil {
		return nil, apierrors.NewInternalError(err)
	}
	return patched, nil
}

func (h hook) review(ctx context.Context, target routedHandler, view *dynamicadmission.View) (*webhookrequest.AdmissionResponse, error) {
	version, known := reviewVersion(h.AdmissionReviewVersions)
	if !known {
		return nil, errors.New("could not create admission objects: webhook does not accept known AdmissionReview versions (v1, v1beta1)")
	}
	// AdmissionReview v1 and v1beta1 differ only in how strictly the response is checked.
	review := webhookrequest.CreateV1AdmissionReview(reviewUID, view.VersionedAttributes,
		&generic.WebhookInvocation{Resource: view.Resource, Subresource: view.GetSubresource(), Kind: view.VersionedKind})
	review.APIVersion, review.Kind = admissionv1.GroupName+"/"+version, "AdmissionReview"
	var answer runtime.Object = &admissionv1.AdmissionReview{}
	if version == "v1beta1" {
		answer = &admissionv1beta1.AdmissionReview{}
	}
	timeout := defaultAdmissionTimeout
	if h.TimeoutSeconds != nil {
		timeout = time.Duration(*h.TimeoutSeconds) * time.Second
	}
	if err := target.post(ctx, timeout, review, answer); err != nil {
		return nil, fmt.Errorf("failed to call webhook: %w", err)
	}
	response, err := webhookrequest.VerifyAdmissionResponse(reviewUID, h.mutating, answer)
	if err != nil {
		return nil, fmt.Errorf("received invalid webhook response: %w", err)
	}
	return response, nil
}

// reviewVersion returns the first of a webhook's accepted review versions that is v1 or v1beta1. It reports false if there is none.
func reviewVersion(accepted []string) (string, bool) {
	i := slices.IndexFunc(accepted, func(version string) bool { return version == "v1" || version == "v1beta1" })
	if i < 0 {
		return "", false
	}
	return accepted[i], true
}

func applyPatch(patch jsonpatch.Patch, object runtime.Object) (*unstructured.Unstructured, error) {
	content, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	if content, err = patch.Apply(content); err != nil {
		return nil, err
	}
	patched := &unstructured.Unstructured{}
	return patched, patched.UnmarshalJSON(content)
}
