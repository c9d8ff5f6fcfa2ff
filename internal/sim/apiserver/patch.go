package apiserver

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/mergepatch"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kjson "sigs.k8s.io/json"

	"github.com/kubesettle/kubesettle/internal/trace"
)

const maxPatchOperations = 10000

func (r *request) patchVerb() trace.Verb {
	if r.patchType == types.ApplyPatchType {
		return trace.Apply
	}
	return trace.Patch
}

func (r *request) handlePatch() (outcome, error) {
	return r.runWrite(r.patchVerb(), func(w *write) error { return w.runWithNoOpCache("", w.patch, w.runPatch) })
}

func (w *write) runPatch() error {
	if w.old == nil && (w.record.Verb != trace.Apply || w.subresource != "") {
		return w.notFound()
	}
	asked, strictErrors, err := w.patchedObject(w.endpoint, w.old)
	if err != nil {
		return err
	}
	if err := w.startPipeline(asked, strictErrors); err != nil {
		return err
	}
	if w.old != nil {
		return w.update()
	}
	if uid := asked.GetUID(); uid != "" {
		return w.conflict("uid mismatch: the provided object specified uid %s, and no existing object was found", uid)
	}
	return w.create()
}

// patchedObject returns a copy of current with the request's patch applied. strictErrors describe the unknown and duplicate fields.
func (r *request) patchedObject(e *endpoint, current client.Object) (result client.Object, strictErrors []string, err error) {
	if r.patchType == types.ApplyPatchType {
		return r.serverSideApply(e, current)
	}
	if removedVersion := r.removedVersion.For(e.Kind); removedVersion != nil {
		return r.patchInRemovedVersion(removedVersion, e, current)
	}
	return r.mergeOrJSONPatch(e, current)
}

func (r *request) mergeOrJSONPatch(e *endpoint, current client.Object) (result client.Object, strictErrors []string, err error) {
	var merged []byte
	switch r.patchType {
	case types.StrategicMergePatchType:
		merged, strictErrors, err = strategicMerge(current, r.patch)
	case types.MergePatchType:
		merged, strictErrors, err = jsonMerge(current, r.patch)
	default:
		merged, err = jsonPatch(current, r.patch)
	}
	if err != nil {
		return nil, nil, err
	}
	result, unknown, err := decodeJSON(e, merged)
	if apierrors.IsInvalid(err) {
		return nil, nil, err
	}
	if err != nil {
		return nil, nil, invalidPatch(merged, err)
	}
	return result, append(strictErrors, unknown...), nil
}

func (r *request) serverSideApply(e *endpoint, current client.Object) (client.Object, []string, error) {
	document, strictErrors, err := yamlToJSON(r.patch)
	configuration := &unstructured.Unstructured{}
	if err == nil {
		err = kjson.UnmarshalCaseSensitivePreserveInts(document, &configuration.Object)
	}
	if err != nil {
		return nil, nil, apierrors.NewBadRequest(fmt.Sprintf("error decoding YAML: %v", err))
	}
	if len(strictErrors) > 0 && r.fieldValidation == metav1.FieldValidationStrict {
		return nil, nil, apierrors.NewBadRequest("error strict decoding YAML: " + strictErrors[0])
	}
	if configuration, err = convertApplyBodyToCurrent(r.removedVersion.For(e.Kind), configuration); err != nil {
		return nil, nil, err
	}
	// CSINode has a status in the k8s.io/api Go type, but not in Kubernetes 1.34, so applying one must fail. The general check for unknown
	// fields would miss an empty `status: {}`, so check here.
	if _, sent := configuration.Object["status"]; sent && e.crd == nil && e.Kind.Kind == "CSINode" {
		return nil, nil, r.undeclaredFieldError("status")
	}
	live := e.newObject()
	if current != nil {
		live = clone(current)
	}
	manager, err := r.fieldManager(e)
	if err != nil {
		return nil, nil, err
	}
	merged, err := manager.Apply(live, configuration, r.manager, r.force)
	if err != nil {
		return nil, nil, err
	}
	merged.GetObjectKind().SetGroupVersionKind(e.Kind)
	return merged.(client.Object), strictErrors, nil
}

func strategicMerge(current client.Object, patch []byte) ([]byte, []string, error) {
	var changes map[string]any
	duplicates, err := kjson.UnmarshalStrict(patch, &changes)
	if err != nil {
		return nil, nil, apierrors.NewBadRequest(err.Error())
	}
	original, err := runtime.DefaultUnstructuredConverter.ToUnstructured(current)
	if err != nil {
		return nil, nil, err
	}
	result, err := strategicpatch.StrategicMergeMapPatch(original, changes, current)
	switch {
	case isAny(err, mergepatch.ErrBadJSONDoc, mergepatch.ErrBadPatchFormatForPrimitiveList, mergepatch.ErrBadPatchFormatForRetainKeys,
		mergepatch.ErrBadPatchFormatForSetElementOrderList, mergepatch.ErrUnsupportedStrategicMergePatchFormat):
		return nil, nil, apierrors.NewBadRequest(err.Error())
	case isAny(err, mergepatch.ErrNoListOfLists, mergepatch.ErrPatchContentNotMatchRetainKeys):
		return nil, nil, unprocessable(err)
	case err != nil:
		return nil, nil, err
	}
	merged, err := marshalJSON(result)
	return merged, errorMessages(duplicates), err
}

func jsonMerge(current client.Object, patch []byte) ([]byte, []string, error) {
	duplicates, err := kjson.UnmarshalStrict(patch, &map[string]any{})
	if err != nil {
		return nil, nil, apierrors.NewBadRequest(fmt.Sprintf("error decoding patch: %v", err))
	}
	original, err := marshalJSON(current)
	if err != nil {
		return nil, nil, err
	}
	merged, err := jsonpatch.MergePatch(original, patch)
	if err != nil {
		return nil, nil, apierrors.NewBadRequest(err.Error())
	}
	return merged, errorMessages(duplicates), nil
}

func jsonPatch(current client.Object, patch []byte) ([]byte, error) {
	operations, err := jsonpatch.DecodePatch(patch)
	if err != nil {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("error decoding patch: %v", err))
	}
	if len(operations) > maxPatchOperations {
		return nil, apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("The allowed maximum operations in a JSON patch is %d, got %d", maxPatchOperations, len(operations)))
	}
	document, err := marshalJSON(current)
	// Each copy operation can double the document's size, so check the size after every one.
	for len(operations) > 0 && err == nil {
		batch := 1
		for batch < len(operations) && operations[batch-1].Kind() != "copy" {
			batch++
		}
		if document, err = applyOperations(operations[:batch], document); len(document) > 2*maxBodyBytes {
			err = errors.New("the copies make the object too large")
		}
		operations = operations[batch:]
	}
	if err != nil {
		return nil, unprocessable(err)
	}
	return document, nil
}

// applyOperations applies a JSON patch, and turns a panic of the patch library into an error.
// The library panics, for example, on an operation that lacks a value.
func applyOperations(operations jsonpatch.Patch, document []byte) (patched []byte, err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("an operation is malformed")
		}
	}()
	return operations.Apply(document)
}

func unprocessable(err error) error {
	return apierrors.NewGenericServerResponse(http.StatusUnprocessableEntity, "", schema.GroupResource{}, "", err.Error(), 0, false)
}

func invalidPatch(document []byte, err error) error {
	return apierrors.NewInvalid(schema.GroupKind{}, "", field.ErrorList{field.Invalid(field.NewPath("patch"), string(document), err.Error())})
}

// checkPatchType rejects a patch type that the kind does not accept, such as a strategic
// merge patch of a custom resource.
func (e *endpoint) checkPatchType(patchType types.PatchType) error {
	if accepted := e.patchTypes(); !slices.Contains(accepted, string(patchType)) {
		if e.crd == nil {
			return withEmptyDetails(unsupportedMedia(accepted))
		}
		return unsupportedMedia(accepted)
	}
	return nil
}

func (e *endpoint) patchTypes() []string {
	if e.schema != nil {
		return []string{string(types.JSONPatchType), string(types.MergePatchType), string(types.ApplyPatchType)}
	}
	return []string{string(types.JSONPatchType), string(types.MergePatchType), string(types.StrategicMergePatchType), string(types.ApplyPatchType)}
}

func unsupportedMedia(accepted []string) error {
	return statusError(http.StatusUnsupportedMediaType, "UnsupportedMediaType",
		"the body of the request was in an unknown format - accepted media types include: "+strings.Join(accepted, ", "))
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}
