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
	b := &recorderFixture{t: t}
	b.recorder = newRecorder(shadow, func(w *trace.Write) {
		b.lines = append(b.lines, fmt.Sprint(w.Actor.Name, " ", w.Verb, " ", w.Key.Name, " ", w.Revision))
	})
	return b
}

// canceledContext returns a cancelled context, so that a call which would block fails instead.
func canceledContext() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func (b *recorderFixture) mustLock(c writeLock) (release func()) {
	b.t.Helper()
	release, err := b.lockForWrite(canceledContext(), c)
	if err != nil {
		b.t.Fatalf("the claim %v has to wait", c)
	}
	return release
}

// recordOperatorWrite records an object's revision as the operator's write, and reports false if it was already recorded.
func (b *recorderFixture) recordOperatorWrite(verb trace.Verb, name string, revision uint64) bool {
	b.t.Helper()
	made, isNew, err := b.awaitRevision(canceledContext(), keyOf(name), revision)
	if err != nil {
		b.t.Fatalf("revision %d of %s has not been reached", revision, name)
	}
	if isNew {
		b.recordWrite(&trace.Write{Origin: trace.Origin{Actor: trace.Actor{Name: "operator"}}, Verb: verb, Key: keyOf(name)}, made)
	}
	return isNew
}

func (b *recorderFixture) expect(lines ...string) {
	b.t.Helper()
	if !slices.Equal(b.lines, lines) {
		b.t.Errorf("the trace is %q, want %q", b.lines, lines)
	}
}

func TestAnOwnerIsLookedUpOnlyOnceItsDeletionIsRecorded(t *testing.T) {
	b, owner := newRecorderFixture(t), stored("owner", 5)
	owner.object.SetUID("uid")
	b.observe(owner)
	release := b.mustLock(writeLock{key: keyOf("owner")})
	b.observe(removed("owner", 6))
	if b.awaitWrites(canceledContext(), "uid") == nil {
		t.Error("it does not wait for the deletion in flight")
	}
	b.recordOperatorWrite(trace.Delete, "owner", 0)
	release()
	if err := b.awaitWrites(canceledContext(), "uid"); err != nil || b.byUID("uid") != nil {
		t.Errorf("after the deletion it returns %v, and the owner is %v", err, b.byUID("uid"))
	}
}

func TestAnEventThatOutrunsItsAnswerIsTheWriters(t *testing.T) {
	b := newRecorderFixture(t)
	release := b.mustLock(writeLock{key: keyOf("a")})
	b.observe(stored("a", 5))
	b.observe(stored("other", 6))
	if b.awaitRecorded(canceledContext(), keyOf("a"), 5) == nil {
		t.Error("a watcher may hear of the write before the judge")
	}
	b.recordOperatorWrite(trace.Create, "a", 5)
	release()
	b.expect("kube-apiserver create other 6", "operator create a 5")
}

func TestAnAnswerWaitsForItsEvent(t *testing.T) {
	b := newRecorderFixture(t)
	b.observe(stored("a", 5))
	defer b.mustLock(writeLock{key: keyOf("a")})()
	for _, revision := range []uint64{6, 0} {
		if _, _, err := b.awaitRevision(canceledContext(), keyOf("a"), revision); err == nil {
			t.Errorf("revision %d was reached with no event", revision)
		}
	}
	if b.recordOperatorWrite(trace.Update, "a", 5) {
		t.Error("an answer with the old revision counts as a change")
	}
}

func TestADeleteInTwoRevisionsIsOneWrite(t *testing.T) {
	b := newRecorderFixture(t)
	b.observe(stored("a", 5))
	release := b.mustLock(writeLock{key: keyOf("a")})
	b.observe(stored("a", 6))
	b.observe(removed("a", 7))
	b.recordOperatorWrite(trace.Delete, "a", 0)
	release()
	b.observe(stored("a", 6))
	b.expect("kube-apiserver create a 5", "operator delete a 7")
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
		b := newRecorderFixture(t)
		b.observe(stored("a", 5))
		b.mustLock(test.held)
		if _, err := b.lockForWrite(canceledContext(), test.asked); (err != nil) != test.waits {
			t.Errorf("%s: waits is %t, want %t", test.name, err != nil, test.waits)
		}
	}
}

func TestAListMakesUpForMissedEvents(t *testing.T) {
	b := newRecorderFixture(t)
	b.replace(configMapKind, []change{stored("gone", 2), stored("same", 1), stored("changed", 3)}, 3)
	b.lines = nil
	b.replace(configMapKind, []change{stored("same", 1), stored("changed", 7)}, 9)
	b.expect("kube-apiserver update changed 7", "kube-apiserver delete gone 9")
}
