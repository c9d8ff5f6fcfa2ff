package envtest

import (
	"context"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
	"github.com/kubesettle/kubesettle/internal/trace"
)

var configMapKind = schema.GroupKind{Kind: "ConfigMap"}

func keyOf(name string) trace.Key {
	return trace.Key{Kind: configMapKind, Namespace: "shop", Name: name}
}

func stored(name string, revision uint64) change {
	return change{keyOf(name), &corev1.ConfigMap{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name},
	}, revision}
}

func removed(name string, revision uint64) change { return change{keyOf(name), nil, revision} }

type recorderFixture struct {
	*recorder
	t     *testing.T
	lines []string
}

func newRecorderFixture(t *testing.T) *recorderFixture {
	t.Helper()
	shadow, _, err := apiserver.NewShadow(apiserver.Options{})
	if err != nil {
		t.Fatal(err)
	}
	f := &recorderFixture{t: t}
	f.recorder = newRecorder(shadow, func(w *trace.Write) {
		f.lines = append(f.lines, fmt.Sprint(w.Actor.Name, " ", w.Verb, " ", w.Key.Name, " ", w.Revision))
	})
	return f
}

// canceledContext returns a cancelled context, so that a call which would block fails instead.
func canceledContext() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func (f *recorderFixture) mustLock(c writeLock) (release func()) {
	f.t.Helper()
	release, err := f.lockForWrite(canceledContext(), c)
	if err != nil {
		f.t.Fatalf("the claim %v has to wait", c)
	}
	return release
}

// recordOperatorWrite records an object's revision as the operator's write, and reports false if it was already recorded.
func (f *recorderFixture) recordOperatorWrite(verb trace.Verb, name string, revision uint64) bool {
	f.t.Helper()
	made, isNew, err := f.awaitRevision(canceledContext(), keyOf(name), revision)
	if err != nil {
		f.t.Fatalf("revision %d of %s has not been reached", revision, name)
	}
	if isNew {
		f.recordWrite(&trace.Write{Origin: trace.Origin{Actor: trace.Actor{Name: "operator"}}, Verb: verb, Key: keyOf(name)}, made)
	}
	return isNew
}

func (f *recorderFixture) expect(lines ...string) {
	f.t.Helper()
	if !slices.Equal(f.lines, lines) {
		f.t.Errorf("the trace is %q, want %q", f.lines, lines)
	}
}

func TestAnOwnerIsLookedUpOnlyOnceItsDeletionIsRecorded(t *testing.T) {
	f, owner := newRecorderFixture(t), stored("owner", 5)
	owner.object.SetUID("uid")
	f.observe(owner)
	release := f.mustLock(writeLock{key: keyOf("owner")})
	f.observe(removed("owner", 6))
	if f.awaitWrites(canceledContext(), "uid") == nil {
		t.Error("it does not wait for the deletion in flight")
	}
	f.recordOperatorWrite(trace.Delete, "owner", 0)
	release()
	if err := f.awaitWrites(canceledContext(), "uid"); err != nil || f.byUID("uid") != nil {
		t.Errorf("after the deletion it returns %v, and the owner is %v", err, f.byUID("uid"))
	}
}

func TestAnEventThatOutrunsItsAnswerIsTheWriters(t *testing.T) {
	f := newRecorderFixture(t)
	release := f.mustLock(writeLock{key: keyOf("a")})
	f.observe(stored("a", 5))
	f.observe(stored("other", 6))
	if f.awaitRecorded(canceledContext(), keyOf("a"), 5) == nil {
		t.Error("a watcher may hear of the write before the judge")
	}
	f.recordOperatorWrite(trace.Create, "a", 5)
	release()
	f.expect("kube-apiserver create other 6", "operator create a 5")
}

func TestAnAnswerWaitsForItsEvent(t *testing.T) {
	f := newRecorderFixture(t)
	f.observe(stored("a", 5))
	defer f.mustLock(writeLock{key: keyOf("a")})()
	for _, revision := range []uint64{6, 0} {
		if _, _, err := f.awaitRevision(canceledContext(), keyOf("a"), revision); err == nil {
			t.Errorf("revision %d was reached with no event", revision)
		}
	}
	if f.recordOperatorWrite(trace.Update, "a", 5) {
		t.Error("an answer with the old revision counts as a change")
	}
}

func TestADeleteInTwoRevisionsIsOneWrite(t *testing.T) {
	f := newRecorderFixture(t)
	f.observe(stored("a", 5))
	release := f.mustLock(writeLock{key: keyOf("a")})
	f.observe(stored("a", 6))
	f.observe(removed("a", 7))
	f.recordOperatorWrite(trace.Delete, "a", 0)
	release()
	f.observe(stored("a", 6))
	f.expect("kube-apiserver create a 5", "operator delete a 7")
}

func TestWritesToOneObjectTakeTurns(t *testing.T) {
	for _, test := range []struct {
		name        string
		held, asked writeLock
		waits       bool
	}{
		{"the same object", writeLock{key: keyOf("a")}, writeLock{key: keyOf("a")}, true},
		{"another object", writeLock{key: keyOf("a")}, writeLock{key: keyOf("b")}, false},
		{"two generated names", writeLock{key: keyOf("")}, writeLock{key: keyOf("")}, false},
		{"what may be the generated name", writeLock{key: keyOf("")}, writeLock{key: keyOf("b")}, true},
		{"what cannot be the generated name", writeLock{key: keyOf("")}, writeLock{key: keyOf("a")}, false},
		{"during a collection", writeLock{keyOf(""), true}, writeLock{key: keyOf("a")}, true},
		{"a collection", writeLock{key: keyOf("a")}, writeLock{keyOf(""), true}, true},
	} {
		f := newRecorderFixture(t)
		f.observe(stored("a", 5))
		f.mustLock(test.held)
		if _, err := f.lockForWrite(canceledContext(), test.asked); (err != nil) != test.waits {
			t.Errorf("%s: waits is %t, want %t", test.name, err != nil, test.waits)
		}
	}
}

func TestAListMakesUpForMissedEvents(t *testing.T) {
	f := newRecorderFixture(t)
	f.replace(configMapKind, []change{stored("gone", 2), stored("same", 1), stored("changed", 3)}, 3)
	f.lines = nil
	f.replace(configMapKind, []change{stored("same", 1), stored("changed", 7)}, 9)
	f.expect("kube-apiserver update changed 7", "kube-apiserver delete gone 9")
}
