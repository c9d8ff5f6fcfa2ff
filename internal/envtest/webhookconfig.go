package envtest

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
)

var apiServiceKind = schema.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}

// admittedByProxy reports whether admission plugins for an API group run in kubesettle's proxy, before a write reaches the real
// kube-apiserver. For other groups, kube-apiserver runs the plugins by calling a webhook that kubesettle serves.
func admittedByProxy(group string) bool {
	// kube-apiserver calls no webhook for admissionregistration objects. For a CRD, the proxy replaces the conversion webhook's URL, so the
	// plugins must run first to see the original.
	return group == registrationv1.GroupName || group == crdKind.Group
}

// prepareConfiguration stops the real kube-apiserver from dialling addresses that appear in a scenario's objects. It replaces the addresses
// in a webhook configuration or a CRD, and refuses an APIService that points to a Service. It returns the refusal, or nil.
func (f *pendingWrite) prepareConfiguration() *metav1.Status {
	w, kind := f.record, f.call.Key.Kind
	switch {
	case w == nil || w.Actor == touchActor || w.Subresource != "":
		return nil
	case kind == apiServiceKind && fieldpath.Get(fieldpath.Fields(w.Asked), fieldpath.Path{{Field: "spec"}, {Field: "service"}}) != nil:
		f.plane.reportUnsupported(w.Origin, true, "APIService %s, whose Service the real kube-apiserver would dial", w.Key.Name)
		return statusOf(apierrors.NewForbidden(f.call.Resource.GroupResource(), w.Key.Name, errors.New("the envtest backend does not run aggregated API servers")))
	case !admittedByProxy(kind.Group):
		return nil
	case w.Verb == trace.Delete:
		_, refusal := f.admitInProxy()
		return refusal
	case w.Asked == nil:
		return w.Refusal // The body cannot be decoded, so its webhook addresses cannot be replaced. Do not forward it.
	}
	changes, refusal := f.admitInProxy()
	if refusal != nil {
		return refusal
	}
	if err := f.rewrite(changes); err != nil {
		return statusOf(apierrors.NewBadRequest(err.Error()))
	}
	return nil
}

// admitInProxy runs the admission plugins on the defaulted object, and returns their changes or their refusal.
func (f *pendingWrite) admitInProxy() ([]fieldpath.Change, *metav1.Status) {
	p, w, ctx := f.plane, f.record, f.request.Context()
	request := p.completeRequest(&admission.Request{
		Operation: admission.Update, Kind: f.call.Resource.GroupVersion().WithKind(w.Key.Kind.Kind), Resource: f.call.Resource,
		Name: w.Key.Name, DryRun: f.request.URL.Query().Has("dryRun"), Old: w.Before,
	}, f.admissionLog.sender)
	defaulted := w.Asked
	for _, stage := range w.Stages {
		if stage.Name == trace.StageDefaulting {
			defaulted = stage.After
		}
	}
	switch {
	case w.Verb == trace.Delete && w.Before == nil:
		return nil, nil
	case w.Verb == trace.Delete:
		request.Operation = admission.Delete
	case w.Verb == trace.Create || w.Before == nil:
		request.Operation, request.Old = admission.Create, nil
	}
	if defaulted != nil {
		request.Object = defaulted.DeepCopyObject().(client.Object)
	}
	refusal := p.mutate(ctx, request, &f.admissionLog)
	if refusal == nil {
		refusal = p.validate(ctx, request, &f.admissionLog)
	}
	return fieldpath.Diff(fieldpath.Fields(defaulted), fieldpath.Fields(request.Object)), refusal
}

// rewrite edits the request before it goes to the real kube-apiserver. It applies the admission plugins' changes, and replaces the object's
// webhook addresses so that the server does not dial them (see redirectMarker). An edited patch is sent as an update of the whole object.
func (f *pendingWrite) rewrite(changes []fieldpath.Change) error {
	w := f.record
	whole := withChanges(fieldpath.Fields(w.Asked), changes)
	content := whole
	if w.Verb == trace.Apply {
		document, err := yaml.ToJSON(f.body)
		var sent map[string]any
		if err := cmp.Or(err, utiljson.Unmarshal(document, &sent)); err != nil {
			return err
		}
		content = withChanges(sent, changes)
	}
	content = runtime.DeepCopyJSON(content)
	wasRedirected := f.plane.webhookServer.redirect(w.Key.Kind, runtime.DeepCopyJSON(fieldpath.Fields(w.Before)), nil)
	if redirected := f.plane.webhookServer.redirect(w.Key.Kind, content, whole); !redirected && !wasRedirected && len(changes) == 0 {
		return nil
	}
	body, err := json.Marshal(content)
	if err != nil {
		return err
	}
	setRequestBody(f.request, body)
	if w.Verb != trace.Apply {
		f.request.Header.Set("Content-Type", runtime.ContentTypeJSON)
	}
	if w.Verb == trace.Patch {
		f.request.Method = http.MethodPut
	}
	return nil
}
