// Package clientgo joins the harness to k8s.io/client-go/testing. [Connect] sends a generated
// fake clientset's calls to the simulated cluster, so that a controller whose tests use such a
// fake can be checked for loops. [Run] returns a run's writes as client-go actions.
package clientgo

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	clienttesting "k8s.io/client-go/testing"
)

// Connect makes a generated fake clientset send its calls, including watches, to the simulated cluster. config is the one that
// [harness.Func] passes to your function. Each time that function is called, create a new clientset and connect it before use:
//
//	clients := fake.NewClientset()
//	err := clientgo.Connect(config, &clients.Fake, nil)
//
// scheme must hold the clientset's custom types, and may be nil if it has only built-in kinds. The fake's object tracker, and any objects
// in it, are no longer used. Reactors that were added with PrependReactor still run first.
func Connect(config *rest.Config, fake *clienttesting.Fake, scheme *runtime.Scheme) error {
	return connect(config, fake, typedCodec(scheme))
}

// ConnectDynamic is [Connect] for a fake dynamic client, whose objects are unstructured.
func ConnectDynamic(config *rest.Config, fake *clienttesting.Fake) error {
	return connect(config, fake, unstructuredCodec())
}

func connect(config *rest.Config, fake *clienttesting.Fake, codec runtime.Codec) error {
	if config == nil || fake == nil {
		return errors.New("clientgo: connecting needs the config that harness.Func passes in, and the clientset's Fake")
	}
	sender, err := newActionSender(config, codec)
	if err != nil {
		return fmt.Errorf("clientgo: %w", err)
	}
	fake.Lock()
	defer fake.Unlock()
	b := &forwarder{fake: fake, sender: sender, fillsResources: fake.Resources == nil}
	fake.ReactionChain = replaceTracker[clienttesting.Reactor](fake.ReactionChain,
		&clienttesting.SimpleReactor{Verb: "*", Resource: "*", Reaction: b.react})
	fake.WatchReactionChain = replaceTracker[clienttesting.WatchReactor](fake.WatchReactionChain,
		&clienttesting.SimpleWatchReactor{Resource: "*", Reaction: b.watch})
	return nil
}

type reactor interface {
	Handles(clienttesting.Action) bool
}

// replaceTracker replaces the reactor that answers from the fake's in-memory object tracker. In a generated clientset, that is the last
// reactor in the chain that handles every verb and resource.
func replaceTracker[R reactor](chain []R, replacement R) []R {
	for i, r := range slices.Backward(chain) {
		if r.Handles(clienttesting.ActionImpl{}) {
			return slices.Replace(slices.Clone(chain), i, i+1, replacement)
		}
	}
	return append(slices.Clip(chain), replacement)
}

// forwarder provides the reactors that send one fake clientset's calls to the simulated cluster.
type forwarder struct {
	fake   *clienttesting.Fake
	sender actionSender
	// fillsResources is true if the fake's Resources, which its discovery client returns, should be fetched from the cluster. It is false
	// if the user has set them.
	fillsResources bool
}

func (b *forwarder) react(action clienttesting.Action) (handled bool, answer runtime.Object, err error) {
	if _, bare := action.(clienttesting.ActionImpl); bare {
		return true, nil, b.discover(action)
	}
	b.withoutLock(func() { answer, err = b.sender.send(action) })
	return true, answer, err
}

func (b *forwarder) watch(action clienttesting.Action) (handled bool, events watch.Interface, err error) {
	b.withoutLock(func() { events, err = b.sender.watch(action) })
	return true, events, err
}

// discover fills in the fake's Resources from the server, just before the fake's discovery client reads them.
func (b *forwarder) discover(action clienttesting.Action) (err error) {
	if !b.fillsResources || action.GetResource().Resource == "version" {
		return nil
	}
	var resources []*metav1.APIResourceList
	b.withoutLock(func() { resources, err = b.sender.discoverResources() })
	// The fake's discovery client reads Resources without the lock. To avoid a data race, assign the field only if the list changed.
	if err == nil && !equality.Semantic.DeepEqual(resources, b.fake.Resources) {
		b.fake.Resources = resources
	}
	return err
}

// withoutLock runs a request without the mutex that a Fake holds around its reactors. The harness may delay the request in virtual time, to
// slow down a loop. testing/synctest does not advance that time while a goroutine waits for a mutex, so holding it could hang the run.
func (b *forwarder) withoutLock(request func()) {
	b.fake.Unlock()
	defer b.fake.Lock()
	request()
}
