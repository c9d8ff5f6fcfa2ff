package envtest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// pendingWrite is one write on its way through kubesettle's recording proxy to the real kube-apiserver.
type pendingWrite struct {
	plane   *ControlPlane
	call    apiserver.Call
	request *http.Request
	body    []byte
	// record is the write's entry in the run's trace. It starts as the simulator's prediction of what the request will do, and is then
	// corrected from the real kube-apiserver's response.
	record       *trace.Write
	admissionLog admissionLog
}

// write sends a write to the real server, and returns the response and the write's entry in the trace. The entry is nil for a dry
// run or a deletecollection. write may change the request.
func (p *ControlPlane) write(request *http.Request, call apiserver.Call, body []byte) (*http.Response, *trace.Write, error) {
	if call.Verb == "create" && call.Subresource == "" {
		call.Key.Name = metadataOf(body).Name
	}
	collection := call.Verb == "deletecollection"
	release, err := p.recorder.lockForWrite(request.Context(), writeLock{call.Key, collection})
	if err != nil {
		return nil, nil, err
	}
	// Detach from the request's context: the write must be recorded even if its client gives up or is killed.
	ctx, cancel := context.WithTimeout(trace.WithOrigin(p.ctx, trace.OriginFrom(request.Context())), serverTimeout)
	defer cancel()
	f := &pendingWrite{plane: p, call: call, request: request.WithContext(ctx), body: body}
	f.admissionLog.sender = p.shadow.SenderOf(request)
	response, err := func() (*http.Response, error) {
		defer release()
		if collection {
			return f.deleteCollection()
		}
		return f.writeOne()
	}()
	if err == nil && f.record != nil {
		err = p.awaitEffect(f.record)
	}
	if err != nil {
		// End the run: with a write missing from the trace, the verdict could be wrong.
		p.cancel(fmt.Errorf("recording a %s of %s: %w", call.Verb, call.Key, err))
		return nil, nil, err
	}
	response.Request = request
	return response, f.record, nil
}

func (f *pendingWrite) writeOne() (*http.Response, error) {
	p, origin := f.plane, trace.OriginFrom(f.request.Context())
	if f.record = p.shadow.PredictWrite(f.request, f.body); f.record != nil {
		f.record.Origin, f.record.Key = origin, f.call.Key
		p.inferStockOrigin(f.record)
	}
	response, err := f.send()
	if err != nil {
		return nil, err
	}
	answer, err := bufferBody(response)
	if err != nil {
		return nil, err
	}
	refusal, refusedBy := refusalOf(response, answer), ""
	if refusal != nil {
		if own, plugin := f.admissionLog.lastRefusal(); own != nil {
			// Return the plugin's own error, without the text that kube-apiserver wraps it in.
			response, refusal, refusedBy = errorResponse(f.request, own), own, plugin
		}
	}
	// The write succeeded but has no record, because the simulator, from which records are built, did not understand the request. Tell the
	// user that the verdict ignores this write. Deletes are exempt, since a harmless dry-run delete has no record either.
	if f.record == nil && refusal == nil && f.call.Verb != "delete" {
		p.reportUnsupported(origin, false, "a %s of %s, which was made but not judged", f.call.Verb, f.call.Key)
	}
	if f.record == nil || f.request.URL.Query().Has("dryRun") {
		f.record = nil
		return response, nil
	}
	if refusal != nil {
		f.recordRefusal(refusal, refusedBy)
		return response, nil
	}
	return response, f.recordSuccess(answer)
}

func (f *pendingWrite) send() (*http.Response, error) {
	p := f.plane
	if refusal := f.prepareConfiguration(); refusal != nil {
		return errorResponse(f.request, refusal), nil
	}
	if hasWebhooks(f.call.Key.Kind) {
		if err := p.webhookServer.register(); err != nil {
			return nil, err
		}
	}
	defer p.webhookServer.track(f.request, &f.admissionLog)()
	// Time the write, to estimate how slow the real server is on this machine. Leave out creates of custom resources, which kube-apiserver
	// deliberately delays when their CRD is new.
	if kind, _ := p.shadow.StoredKind(f.call.Key.Kind); !kind.Custom || f.record != nil && f.record.Before != nil {
		defer p.latency.timeWrite()()
	}
	return p.forwardHidingRedirects(f.request, f.call)
}

func (f *pendingWrite) recordRefusal(refusal *metav1.Status, by string) {
	w := f.record
	// kube-apiserver does not say which admission plugin refused a request, but the simulator does, and w holds the simulator's prediction
	// for this write. If both refused with the same status code, use the plugin name from the simulator.
	if w.Refusal != nil && w.Refusal.Code == refusal.Code {
		by = cmp.Or(by, w.RefusedBy)
	}
	if refusal.Code == http.StatusForbidden && w.Asked != nil {
		// The server may have refused a role or binding that grants more than its sender has. If so, CheckEscalation records the
		// missing permission for the report.
		_ = f.admissionLog.sender.CheckEscalation(w.Verb, w.Asked, w.Before)
	}
	w.Refusal, w.RefusedBy, w.Stages = refusal, by, f.stages(nil)
	f.plane.recorder.recordNoOp(w)
}

func (f *pendingWrite) recordSuccess(answer []byte) error {
	p, w, ctx := f.plane, f.record, f.request.Context()
	w.Refusal, w.RefusedBy = nil, ""
	answered := metadataOf(answer)
	if f.call.Subresource == "" {
		w.Key.Name = cmp.Or(w.Key.Name, answered.Name)
	}
	revision := revisionOf(answered.ResourceVersion)
	// A delete, or an update that drops the last finalizer, may have removed the object. The response does not say, so ask the server whether
	// the object still exists.
	if revision == 0 || w.Verb == trace.Delete || w.Before != nil && w.Before.GetDeletionTimestamp() != nil {
		var err error
		if revision, err = f.storedRevision(); err != nil {
			return err
		}
	}
	made, isNew, err := p.recorder.awaitRevision(ctx, w.Key, revision)
	if err != nil {
		return fmt.Errorf("waiting for its watch event: %w", err)
	}
	if !isNew || w.Verb == trace.Update && w.Asked != nil && revision != 0 && revisionOf(w.Asked.GetResourceVersion()) == revision {
		w.Stages = f.stages(w.Before)
		p.recorder.recordNoOp(w)
		return nil
	}
	w.After = f.inRequestVersion(made.object)
	if w.Verb == trace.Create {
		w.Before = nil
	}
	if w.Subresource == "binding" {
		w.Asked = w.After
	}
	w.Stages = f.stages(w.After)
	p.recorder.recordWrite(w, made)
	return nil
}

// storedRevision returns the object's resourceVersion, or 0 if there is no such object.
func (f *pendingWrite) storedRevision() (uint64, error) {
	kind, _ := f.plane.shadow.StoredKind(f.record.Key.Kind)
	body, err := f.plane.sendUnrecorded(newRequest(f.request.Context(), http.MethodGet, urlOf(cmp.Or(kind.Served, f.call.Resource), f.record.Key, ""), nil))
	if apierrors.IsNotFound(err) {
		return 0, nil
	}
	return revisionOf(metadataOf(body).ResourceVersion), err
}

// inRequestVersion converts an object to the API version that the request used. If conversion fails, as when the conversion webhook has
// stopped, it returns the object unconverted.
func (f *pendingWrite) inRequestVersion(object client.Object) client.Object {
	if object == nil {
		return nil
	}
	if converted, err := f.plane.shadow.InVersion(f.request.Context(), object, f.call.Resource.GroupVersion()); err == nil {
		return converted
	}
	return object
}

// deleteCollection records a deletecollection as one delete for each object that it changed.
func (f *pendingWrite) deleteCollection() (*http.Response, error) {
	p, ctx, scope := f.plane, f.request.Context(), f.call.Key
	before := p.Reader().List(scope.Kind, scope.Namespace)
	response, err := p.forwardHidingRedirects(f.request, f.call)
	if err != nil {
		return nil, err
	}
	if _, err := bufferBody(response); err != nil || len(before) == 0 {
		return response, err
	}
	kind, _ := p.shadow.StoredKind(scope.Kind)
	left, err := f.storedRevisions(kind)
	if err != nil {
		return nil, err
	}
	for _, object := range before {
		made, isNew, err := p.recorder.awaitRevision(ctx, trace.KeyOf(object), left[object.GetName()])
		if err != nil {
			return nil, err
		}
		if isNew {
			w := &trace.Write{
				Origin: trace.OriginFrom(ctx), Verb: trace.Delete, Key: made.key, Resource: kind.Served, HasStatus: kind.HasStatus,
				Before: object, After: made.object,
			}
			p.inferStockOrigin(w)
			p.recorder.recordWrite(w, made)
		}
	}
	return response, nil
}

func (f *pendingWrite) storedRevisions(kind apiserver.StoredKind) (map[string]uint64, error) {
	body, err := f.plane.sendUnrecorded(collectionRequest(f.request.Context(), kind, f.call.Key.Namespace, nil))
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	var list metav1.PartialObjectMetadataList
	if err := json.Unmarshal(body, &list); err != nil {
		return nil, err
	}
	revisions := map[string]uint64{}
	for _, item := range list.Items {
		revisions[item.Name] = revisionOf(item.ResourceVersion)
	}
	return revisions, nil
}
