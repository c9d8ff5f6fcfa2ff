package process

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// These values mark a leader election lock as free. They both clear holderIdentity and set renewTime far in the past, since some clients
// check the holder and others the time.
const (
	releasedLeasePatch   = `{"spec":{"holderIdentity":"","leaseDurationSeconds":1,"renewTime":"2000-01-01T00:00:00.000000Z"}}`
	releasedLeaderRecord = `{"holderIdentity":"","leaseDurationSeconds":1,"acquireTime":"2000-01-01T00:00:00Z","renewTime":"2000-01-01T00:00:00Z"}`
)

// lockKinds are the kinds that can serve as a leader election lock. A ConfigMap or Endpoints keeps the lock in an annotation.
var lockKinds = map[schema.GroupResource]schema.GroupKind{
	{Group: coordinationv1.GroupName, Resource: "leases"}: {Group: coordinationv1.GroupName, Kind: "Lease"},
	{Resource: "configmaps"}:                              {Kind: "ConfigMap"},
	{Resource: "endpoints"}:                               {Kind: "Endpoints"},
}

type lockKey struct {
	resource        schema.GroupResource
	namespace, name string
}

// lockState is who holds a leader election lock, and when they last renewed it. The zero value means that the object is free, or
// is no lock.
type lockState struct {
	holder    string
	renewTime time.Time
}

// electionHistory is what is known of a binary's leader election, across its restarts.
type electionHistory struct {
	mu sync.Mutex
	// renewedLocks holds the locks that the binary has renewed, which shows that they are for its leader election.
	renewedLocks map[lockKey]bool
	// wroteOtherObjects is whether the binary has written anything but a leader election lock. If so, it is at work, and not
	// waiting to be elected.
	wroteOtherObjects bool
}

// election tracks the leader election of one process of a binary. Operators use Leases for other things too, so a Lease counts as
// the election's lock only if the binary renews it, or does nothing but poll it.
type election struct {
	*electionHistory
	reader controller.Reader
	// heldLocks are the leader election locks that this process has acquired. polls counts its reads of each lock that someone
	// else holds.
	heldLocks map[lockKey]bool
	polls     map[lockKey]int
}

func newElection(reader controller.Reader, history *electionHistory) *election {
	return &election{electionHistory: history, reader: reader, heldLocks: map[lockKey]bool{}, polls: map[lockKey]int{}}
}

func lockKeyOf(info *request.RequestInfo) lockKey {
	return lockKey{schema.GroupResource{Group: info.APIGroup, Resource: info.Resource}, info.Namespace, info.Name}
}

func (e *election) lockFor(info *request.RequestInfo) lockState { return e.storedLock(lockKeyOf(info)) }

func (e *election) storedLock(key lockKey) lockState {
	kind, mayLock := lockKinds[key.resource]
	if !mayLock || key.name == "" {
		return lockState{}
	}
	switch object := e.reader.Get(kind, key.namespace, key.name).(type) {
	case *coordinationv1.Lease:
		if spec := object.Spec; spec.HolderIdentity != nil && *spec.HolderIdentity != "" {
			held := lockState{holder: *spec.HolderIdentity}
			if spec.RenewTime != nil {
				held.renewTime = spec.RenewTime.Time
			}
			return held
		}
	case client.Object:
		var record resourcelock.LeaderElectionRecord
		if json.Unmarshal([]byte(object.GetAnnotations()[resourcelock.LeaderElectionRecordAnnotationKey]), &record) == nil && record.HolderIdentity != "" {
			return lockState{record.HolderIdentity, record.RenewTime.Time}
		}
	}
	return lockState{}
}

// isOwnLockRequest reports whether a request reads or writes this process's own leader election lock. A lock counts only if this process
// holds it and the binary has been seen to renew it, since operators also use Leases for other things.
func (e *election) isOwnLockRequest(info *request.RequestInfo) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	key := lockKeyOf(info)
	return e.heldLocks[key] && e.renewedLocks[key] && info.Verb != "watch" && info.Verb != "list"
}

// observe updates what is known of the binary's leader election, after one of its requests has succeeded. It reports whether that request
// made the binary the leader. The lockState argument is the state that the requested Lease, or other lock object, had before the request.
func (e *election) observe(info *request.RequestInfo, before lockState, response *http.Response) (won bool) {
	key := lockKeyOf(info)
	if _, mayLock := lockKinds[key.resource]; mayLock && info.Verb == "create" {
		key.name = objectNameIn(response)
	}
	after := e.storedLock(key)
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case info.Verb == "get" && after.holder != "" && !e.heldLocks[key]:
		e.polls[key]++
	case info.Verb == "get" || info.Verb == "list" || info.Verb == "watch":
	case after.holder == "" || after.holder == before.holder && after.renewTime.Equal(before.renewTime):
		e.wroteOtherObjects = e.wroteOtherObjects || before.holder == "" && info.Resource != "events" && !strings.HasSuffix(info.Resource, "reviews")
	case e.heldLocks[key] && after.holder == before.holder:
		if e.renewedLocks == nil {
			e.renewedLocks = map[lockKey]bool{}
		}
		e.renewedLocks[key] = true
	default:
		won = len(e.heldLocks) == 0
		e.heldLocks[key] = true
	}
	return won
}

// awaitedLock names the leader election lock that the binary is waiting to acquire, or returns "". The usual sign of waiting is that the
// binary keeps reading a lock that someone else holds.
func (e *election) awaitedLock(watching bool) string {
	e.mu.Lock()
	defer e.mu.Unlock()
	for key, polls := range e.polls {
		// Two reads of the lock show that the binary is polling it. Accept one read if the binary has opened no watch yet, since a run in
		// real time may end before the second read.
		if len(e.heldLocks) == 0 && (e.renewedLocks[key] || !e.wroteOtherObjects && (polls > 1 || !watching)) {
			return fmt.Sprintf("%s %s/%s", key.resource.Resource, key.namespace, key.name)
		}
	}
	return ""
}

// release frees the leader election locks that this process holds, as a leader may do when it exits.
func (e *election) release(server http.RoundTripper) {
	var keys []lockKey
	e.mu.Lock()
	for key := range e.heldLocks {
		if e.renewedLocks[key] {
			keys = append(keys, key)
		}
	}
	e.mu.Unlock()
	for _, key := range keys {
		prefix, patch := "/apis/coordination.k8s.io/v1", releasedLeasePatch
		if key.resource.Group == "" {
			prefix, patch = "/api/v1", `{"metadata":{"annotations":{"`+resourcelock.LeaderElectionRecordAnnotationKey+`":`+strconv.Quote(releasedLeaderRecord)+`}}}`
		}
		address := fmt.Sprintf("https://127.0.0.1:1%s/namespaces/%s/%s/%s", prefix, key.namespace, key.resource.Resource, key.name)
		origin := trace.Origin{Actor: trace.Actor{Role: trace.Scenario, Name: "scenario"}}
		r, err := http.NewRequestWithContext(trace.WithOrigin(context.Background(), origin), http.MethodPatch, address, strings.NewReader(patch))
		if err != nil {
			continue
		}
		r.Header.Set("Content-Type", string(types.MergePatchType))
		if response, err := server.RoundTrip(r); err == nil { // on failure, the next start waits for the Lease to expire
			response.Body.Close()
		}
	}
}

// objectNameIn returns the name of the object in a response, and leaves the body readable.
func objectNameIn(response *http.Response) string {
	body, _ := io.ReadAll(response.Body) // after an error the binary gets the truncated body, and fails on that
	response.Body.Close()
	response.Body = io.NopCloser(bytes.NewReader(body))
	object, _, _ := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
	if named, ok := object.(client.Object); ok {
		return named.GetName()
	}
	return ""
}
