package apiserver

import (
	"errors"
	"fmt"
	"github.com/kubesettle/kubesettle/internal/sim/crd"
	"github.com/kubesettle/kubesettle/internal/sim/validation"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// runStage runs one stage of the write pipeline. If the stage changes the object, the trace records the change under the given name.
func (w *write) runStage(name string, step func() error) error {
	w.takeSnapshot()
	if err := step(); err != nil {
		return err
	}
	w.recordStage(name)
	return nil
}

// takeSnapshot saves a copy of the object before a stage of the write, such as defaulting, so that recordStage can tell what the stage
// changed. It does nothing if w.snapshot already holds a copy.
func (w *write) takeSnapshot() {
	if w.snapshot == nil {
		w.snapshot = clone(w.object)
	}
}

// snapshotMetadata updates w.snapshot, the copy of the object that recordStage compares against, when only the metadata has changed. This
// is cheaper than copying the whole object again.
func (w *write) snapshotMetadata() {
	typed, ok := w.object.(metav1.ObjectMetaAccessor)
	if !ok || w.snapshot == nil {
		w.snapshot = nil
		return
	}
	next := reflect.New(reflect.TypeOf(w.object).Elem()).Interface().(client.Object)
	overwrite(next, w.snapshot)
	*next.(metav1.ObjectMetaAccessor).GetObjectMeta().(*metav1.ObjectMeta) = *typed.GetObjectMeta().(*metav1.ObjectMeta).DeepCopy()
	w.snapshot = next
}

// recordStage adds to the trace what one stage of the write, such as defaulting, did to the object. It compares w.object with
// w.snapshot, and reports whether they differ. A change to metadata.generation alone does not count.
func (w *write) recordStage(name string) bool {
	before, generation := w.snapshot, w.object.GetGeneration()
	if generation != before.GetGeneration() {
		w.object.SetGeneration(before.GetGeneration())
		defer func() {
			w.object.SetGeneration(generation)
			w.snapshot = nil
		}()
	}
	if sameWhenStored(before, w.object) {
		return false
	}
	stage := trace.Stage{Name: name, Before: before, After: clone(w.object)}
	if withhold := w.server.options.Withhold; withhold != nil {
		stage.After = withhold(stage)
		overwrite(w.object, clone(stage.After))
		if sameWhenStored(before, stage.After) {
			return false
		}
	}
	w.snapshot = stage.After
	w.record.Stages = append(w.record.Stages, stage)
	return true
}

// startPipeline prunes and defaults a copy of the object that the client sent, and checks its namespace
// and name. strictErrors describe the unknown and duplicate fields that decoding found.
func (w *write) startPipeline(asked client.Object, strictErrors []string) error {
	w.record.Asked, w.snapshot, w.object = asked, asked, clone(asked)
	unknown, err := w.prune()
	if err != nil {
		return w.decodeError(err)
	}
	if w.endpoint.schema == nil && len(unknown) > 0 {
		refused := w.patchType == types.ApplyPatchType || w.hasTextBody && w.fieldValidation == metav1.FieldValidationStrict
		w.server.reportUnsupported(w.ctx, refused, "%s has no field %s in Kubernetes 1.34", w.endpoint.Kind.Kind, strings.Join(unknown, ", "))
		if w.patchType == types.ApplyPatchType {
			return w.undeclaredFieldError(unknown[0])
		}
	}
	for _, path := range unknown {
		strictErrors = append(slices.Clip(strictErrors), fmt.Sprintf("unknown field %q", path))
	}
	if err := w.applyFieldValidation(strictErrors); err != nil {
		return err
	}
	w.takeSnapshot()
	w.removedVersion.Default(w.object)
	w.setDefaults()
	return w.checkNamespaceAndName()
}

func (w *write) prune() (unknown []string, err error) {
	w.takeSnapshot()
	restore := w.detachManagedFields()
	if w.prunesAfterValidation() {
		_, err = crd.PruneMetadata(asUnstructured(w.object))
	} else {
		unknown, err = w.endpoint.rules.prune(w.object)
	}
	restore()
	if err == nil && (w.endpoint.schema != nil || len(unknown) > 0) {
		w.recordStage(trace.StagePruning)
	}
	return unknown, err
}

// prunesAfterValidation reports whether the write is a server-side apply to a custom resource. kube-apiserver prunes such an object
// only after validating it, just before storage. So a null that pruning would drop fails validation, and an unknown
// field raises metadata.generation each time that it is sent.
func (w *write) prunesAfterValidation() bool {
	return w.record.Verb == trace.Apply && w.endpoint.crd != nil
}

func (w *write) setDefaults() {
	w.takeSnapshot()
	w.endpoint.rules.setDefaults(w.object)
	if w.endpoint.schema != nil {
		w.recordStage(trace.StageSchema)
	} else {
		w.recordStage(trace.StageDefaulting)
	}
}

// checkNamespaceAndName rejects an object whose namespace or name differs from the request's.
func (w *write) checkNamespaceAndName() error {
	if namespace := w.object.GetNamespace(); namespace != w.namespace {
		if namespace != "" && w.endpoint.Namespaced {
			return apierrors.NewBadRequest("the namespace of the provided object does not match the namespace sent on the request")
		}
		w.object.SetNamespace(w.namespace)
		w.snapshot = nil
	}
	return w.checkName(w.object.GetName())
}

func (r *request) checkName(name string) error {
	switch name {
	case r.name:
		return nil
	case "":
		return apierrors.NewBadRequest(fmt.Sprintf("the name of the object (%s based on URL) was undeterminable: name must be provided", r.name))
	}
	return apierrors.NewBadRequest(fmt.Sprintf("the name of the object (%s) does not match the name on the URL (%s)", name, r.name))
}

// prepareAndValidate applies the kind's create or update rules, such as raising the generation, and then validates the object.
func (w *write) prepareAndValidate() error {
	subresource := w.subresource
	if subresource == "scale" {
		subresource = ""
	}
	rules := w.endpoint.rules
	err := w.runStage(trace.StageRules, func() error {
		w.dropDuplicateOwners()
		err := rules.prepare(w.object, w.old, subresource, w.server.store)
		w.setCSRRequester()
		w.removedVersion.RestoreFields(w.object, w.snapshot)
		return err
	})
	if err != nil {
		return err
	}
	if !w.server.options.Lenient || w.name == "" {
		errs := w.filterErrorsForRemovedVersion(rules.validate(w.ctx, w.object, w.old, subresource))
		if errs = append(errs, validation.AdminAccess(w.object, w.old, w.server.store)...); len(errs) > 0 {
			return apierrors.NewInvalid(w.endpoint.storedKind(), w.object.GetName(), validation.MatchKubeAPIServerErrors(errs))
		}
	}
	w.noteUnsimulatedAPIService()
	w.establishInProcessCRD()
	return nil
}

// noteUnsimulatedAPIService tells the user that a written APIService has no effect: the object is stored, but its API is not served.
func (w *write) noteUnsimulatedAPIService() {
	if w.endpoint.storedKind() == apiServiceKind {
		w.server.reportUnsupported(w.ctx, false, "the API behind APIService %s", w.name)
	}
}

func (w *write) dropDuplicateOwners() {
	owners := w.object.GetOwnerReferences()
	if len(owners) < 2 {
		return
	}
	var unique []metav1.OwnerReference
	var dropped []string
	for _, owner := range owners {
		if slices.ContainsFunc(unique, func(kept metav1.OwnerReference) bool { return kept.UID == owner.UID && kept.String() == owner.String() }) {
			dropped = append(dropped, string(owner.UID))
		} else {
			unique = append(unique, owner)
		}
	}
	if len(dropped) > 0 {
		w.object.SetOwnerReferences(unique)
		w.warn(".metadata.ownerReferences contains duplicate entries; API server dedups owner references in 1.20+, and may reject such requests as early as 1.24; please fix your requests; duplicate UID(s) observed: " + strings.Join(dropped, ", "))
	}
}

// buildAdmissionRequest sets w.admission, the request that every admission plugin gets.
func (w *write) buildAdmissionRequest(operation admission.Operation) {
	w.admission = &admission.Request{
		Operation: operation, Kind: subresourceKind(w.endpoint, w.subresource), Resource: w.endpoint.resource(), Subresource: w.subresource,
		Namespace: w.namespace, Name: w.name, DryRun: w.dryRun, User: w.sender.User, Old: w.old,
		Cluster: w.server.store, Authorizer: w.sender, RandomSuffix: w.server.random.suffix,
	}
	if w.admission.APIVersions = w.apiVersions(); w.endpoint.crd != nil || w.admission.APIVersions != nil {
		w.admission.Convert = w.convertForPlugin
	}
}

// runMutatingAdmission runs the mutating admission plugins on w.object.
func (w *write) runMutatingAdmission(operation admission.Operation) error {
	w.buildAdmissionRequest(operation)
	w.admission.Object = w.object
	var failed error
	w.admission.Credit = func(name string) { failed = errors.Join(failed, w.recordPluginChange(name)) }
	err := w.runMutators(w.takeSnapshot, w.admission.Credit)
	w.admission.Credit = nil
	if err != nil {
		return err
	}
	return failed
}

// recordPluginChange adds an admission plugin's change to the trace. It then prunes and
// defaults the object again, as kube-apiserver does after a mutating webhook.
func (w *write) recordPluginChange(name string) error {
	if changed := w.admission.Object; changed != w.object {
		if fmt.Sprintf("%T", changed) != fmt.Sprintf("%T", w.object) {
			return fmt.Errorf("%s replaced a %T with a %T", name, w.object, changed)
		}
		overwrite(w.object, changed)
		w.admission.Object = w.object
	}
	if w.endpoint.schema != nil && !sameWhenStored(w.snapshot, w.object) {
		// Encode and decode the unstructured object. A plugin may have put in
		// non-JSON Go values, such as an int, on which DeepCopy panics.
		decoded, _, err := w.endpoint.reserialize(w.object)
		if err != nil {
			return fmt.Errorf("%s left an object that cannot be encoded: %w", name, err)
		}
		overwrite(w.object, decoded)
	}
	defer w.takeSnapshot()
	if !w.recordStage(name) {
		return nil
	}
	if _, err := w.prune(); err != nil {
		return fmt.Errorf("%s left an object that cannot be decoded: %w", name, err)
	}
	w.setDefaults()
	return nil
}

func (w *write) runMutators(before func(), after func(name string)) error {
	for _, plugin := range w.server.options.Admission {
		if mutator, ok := plugin.(admission.Mutator); ok && w.handledBy(plugin) {
			before()
			if err := w.handlePluginResult(plugin, mutator.Mutate(w.ctx, w.admission)); err != nil {
				return err
			}
			after(plugin.Name())
		}
	}
	return nil
}

func (w *write) runValidators() error {
	w.admission.Name = w.name
	for _, plugin := range w.server.options.Admission {
		if validator, ok := plugin.(admission.Validator); ok && w.handledBy(plugin) {
			if err := w.handlePluginResult(plugin, validator.Validate(w.ctx, w.admission)); err != nil {
				return err
			}
		}
	}
	return nil
}

// admitUnstored runs mutating and validating admission for a request whose own object is
// never stored, such as a Scale or an Eviction. For a delete, object is nil.
func (w *write) admitUnstored(operation admission.Operation, object, old client.Object) error {
	w.buildAdmissionRequest(operation)
	w.admission.Object, w.admission.Old = object, old
	if operation == admission.Delete {
		w.admission.Kind, w.admission.Subresource = w.endpoint.Kind, ""
	}
	if err := w.runMutators(func() {}, func(string) {}); err != nil {
		return err
	}
	return w.runValidators()
}

func (w *write) handledBy(plugin admission.Plugin) bool {
	scoped, ok := plugin.(admission.Scoped)
	return !ok || scoped.Handles(w.admission)
}

// handlePluginResult adds an admission plugin's warnings to the response. If the
// plugin returned an error without an API status, the result is Forbidden.
func (w *write) handlePluginResult(plugin admission.Plugin, err error) error {
	w.warn(w.admission.Warnings...)
	if err == nil {
		return nil
	}
	w.record.RefusedBy = plugin.Name()
	var status apierrors.APIStatus
	if errors.As(err, &status) {
		return err
	}
	name := w.name
	if name == "" && w.object != nil {
		name = w.object.GetGenerateName()
	}
	return apierrors.NewForbidden(w.endpoint.groupResource(), name, err)
}
