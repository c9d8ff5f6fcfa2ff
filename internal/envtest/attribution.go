package envtest

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesettle/kubesettle/internal/sim/rbac"
	"github.com/kubesettle/kubesettle/internal/trace"
)

const (
	garbageCollector = "garbage-collector"
	// The garbage collector gets the client rate limit that it has on a real cluster. That limit decides
	// whether a foreground deletion can finish while an operator recreates children.
	collectorQPS, collectorBurst = 40, 30
	// When the garbage collector deletes an object, kubesettle waits for any unfinished write to the owner, so that the trace can say
	// why. ownerWriteTimeout limits that wait. Otherwise the deletes of two objects that own each other would wait for ever.
	ownerWriteTimeout = 5 * time.Second
)

// serveController proxies a request of kube-controller-manager. The controller
// that sent it is named at the end of the user agent.
func (p *ControlPlane) serveController(w http.ResponseWriter, request *http.Request) {
	actor := trace.Actor{Role: trace.Stock, Name: rbac.ControllerOf(path.Base(request.UserAgent()))}
	switch call, _ := p.shadow.ParseRequest(request); {
	case call.Verb == "watch":
		p.controllerManager.watchedKinds.Store(call.Key.Kind, true)
	case actor.Name == garbageCollector && call.Key.Name != "":
		if p.controllerManager.collectorLimit.Wait(request.Context()) != nil {
			return
		}
	}
	p.ServeHTTP(w, request.WithContext(trace.WithOrigin(request.Context(), trace.Origin{Actor: actor})))
}

// inferStockOrigin fills in the trace for a write by kube-controller-manager: which object the controller was syncing, what woke
// it, and why it deletes an object. Simulated controllers report all that, but for real ones it must be inferred.
func (p *ControlPlane) inferStockOrigin(w *trace.Write) {
	object := w.Object()
	if w.Actor.Role != trace.Stock || !p.Runs(w.Actor.Name) || object == nil {
		return
	}
	if w.Actor.Name == garbageCollector {
		w.Reason = p.describeDeletedOwners(object.GetOwnerReferences())
	}
	w.Subject = w.Key.Path()
	related := []types.UID{object.GetUID()}
	// Guess which object the controller was syncing. For a status write, that is the written object. For a write to the main resource
	// it is the object's owner, as when the ReplicaSet controller creates a Pod.
	if w.Subresource == "" {
		for _, owner := range object.GetOwnerReferences() {
			related, w.Subject = append(related, owner.UID), trace.Key{Namespace: w.Key.Namespace, Name: owner.Name}.Path()
		}
	}
	if revision := p.recorder.lastChangeOf(related...); revision != 0 {
		w.Wake = trace.Wake{Trigger: trace.ByEvent, Revision: revision}
	}
}

func (p *ControlPlane) describeDeletedOwners(references []metav1.OwnerReference) string {
	ctx, cancel := context.WithTimeout(context.Background(), ownerWriteTimeout)
	defer cancel()
	var causes []string
	for i, reference := range references {
		// The garbage collector may learn of an owner's deletion before that write is in the trace.
		_ = p.recorder.awaitWrites(ctx, reference.UID) // after a timeout, use what is recorded so far
		cause := "does not exist"
		if owner := p.recorder.byUID(reference.UID); owner != nil {
			if owner.GetDeletionTimestamp() == nil {
				continue
			}
			if cause = "is being deleted"; slices.Contains(owner.GetFinalizers(), metav1.FinalizerDeleteDependents) {
				cause += " in the foreground"
			}
		}
		causes = append(causes, fmt.Sprintf("ownerReferences[%d] names %s %s, which %s", i, reference.Kind, reference.Name, cause))
	}
	return strings.Join(causes, "; ")
}
