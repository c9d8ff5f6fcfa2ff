package apiserver

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/kubesettle/kubesettle/internal/trace"
)

// readyEvents returns the events that a watch has ready once every goroutine in the synctest bubble is blocked.
func readyEvents(w watch.Interface) []watch.Event {
	var events []watch.Event
	for {
		synctest.Wait()
		select {
		case event, open := <-w.ResultChan():
			if !open {
				return events
			}
			events = append(events, event)
		default:
			return events
		}
	}
}

func typesOf(events []watch.Event) string {
	var names []string
	for _, event := range events {
		names = append(names, string(event.Type))
	}
	return strings.Join(names, " ")
}

func TestWatchReplaysToTheList(t *testing.T) {
	for seed := range uint64(6) {
		synctest.Test(t, func(t *testing.T) {
			f, random := newFixture(t, Options{}), rand.New(rand.NewPCG(seed, 0))
			api, options := f.typed.CoreV1().ConfigMaps("default"), metav1.ListOptions{LabelSelector: "side=s0"}
			scramble := func() {
				for range 60 {
					name := fmt.Sprint("m", random.IntN(6))
					if random.IntN(4) == 0 {
						f.do("DELETE", configMaps+"/"+name, "")
						continue
					}
					f.do("PATCH", configMaps+"/"+name+"?fieldManager=m", fmt.Sprintf(
						"{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, labels: {side: s%d}}, data: {k: v%d}}", name, random.IntN(2), random.IntN(3)), applyPatchType)
				}
			}
			list := func() (map[string]string, string) {
				state, listed := map[string]string{}, must(api.List(f.context, options))
				for _, item := range listed.Items {
					state[item.Name] = item.ResourceVersion
				}
				return state, listed.ResourceVersion
			}
			scramble()
			replayed, from := list()
			scramble()
			w := must(api.Watch(f.context, metav1.ListOptions{LabelSelector: options.LabelSelector, ResourceVersion: from}))
			defer w.Stop()
			scramble()
			for _, event := range readyEvents(w) {
				item := event.Object.(*corev1.ConfigMap)
				_, known := replayed[item.Name]
				equal(t, "whether the object is known at "+string(event.Type), known, event.Type != watch.Added)
				if replayed[item.Name] = item.ResourceVersion; event.Type == watch.Deleted {
					delete(replayed, item.Name)
				}
			}
			if listed, _ := list(); !maps.Equal(replayed, listed) {
				t.Errorf("seed %d: the watch gives %v and the list %v", seed, replayed, listed)
			}
		})
	}
}

type holdingTransport struct {
	server *Server
	holder Holder
}

func (h holdingTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	return h.server.RoundTripHeld(r, h.holder)
}

// holdingConfig configures a client whose watch events are held back. holder is given each new watch, and releases its events.
func (f *fixture) holdingConfig(holder Holder) *rest.Config {
	config := rest.CopyConfig(f.config)
	config.Transport = holdingTransport{f.Server, holder}
	return config
}

func TestHeldWatchDeliversOneReleaseAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Options{})
		first := f.create(&corev1.ConfigMap{ObjectMeta: named("a")})
		var held HeldWatch
		config := f.holdingConfig(func(h HeldWatch) func() { held = h; return nil })
		w := must(metadata.NewForConfigOrDie(config).Resource(corev1.SchemeGroupVersion.WithResource("configmaps")).Watch(f.context, metav1.ListOptions{
			SendInitialEvents: new(true), ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan, AllowWatchBookmarks: true, TimeoutSeconds: new(int64(1)),
		}))
		f.create(&corev1.ConfigMap{ObjectMeta: named("b")})
		f.Touch(trace.KeyOf(first))
		time.Sleep(time.Minute)
		equal(t, "description", held.String(), "v1 configmaps (metadata)")
		equal(t, "events before a release", typesOf(readyEvents(w)), "")
		for _, want := range []struct {
			revision uint64
			events   string
		}{{0, "ADDED BOOKMARK"}, {f.lastWrite().Revision, "ADDED"}, {f.lastWrite().Revision + 1, "MODIFIED"}} {
			since, _ := held.Next()
			equal(t, "wait", time.Since(since), time.Minute)
			equal(t, "revision", held.Release(), want.revision)
			equal(t, "events", typesOf(readyEvents(w)), want.events)
		}
		_, pending := held.Next()
		equal(t, "pending or closed", pending || held.Closed(), false)
		w.Stop()
		equal(t, "closed", held.Closed(), true)
	})
}

func TestWatchEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Options{})
		api, object := f.typed.CoreV1().ConfigMaps("default"), f.create(&corev1.ConfigMap{ObjectMeta: named("a")})
		timed := must(api.Watch(f.context, metav1.ListOptions{TimeoutSeconds: new(int64(5)), AllowWatchBookmarks: true}))
		equal(t, "first events", typesOf(readyEvents(timed)), "ADDED")
		time.Sleep(6 * time.Second)
		equal(t, "events at the timeout", typesOf(readyEvents(timed)), "BOOKMARK")

		var abandoned HeldWatch
		holding := kubernetes.NewForConfigOrDie(f.holdingConfig(func(h HeldWatch) func() { abandoned = h; return nil }))
		defer must(holding.CoreV1().ConfigMaps("default").Watch(f.context, metav1.ListOptions{})).Stop()
		large := f.create(&corev1.ConfigMap{ObjectMeta: named("b"), Data: map[string]string{"k": strings.Repeat("x", 1e6)}})
		for range 300 {
			f.Touch(trace.KeyOf(large))
		}
		equal(t, "backlog of an abandoned watch", len(abandoned.(heldWatch).watcher.queue), 1)
		events := readyEvents(must(api.Watch(f.context, metav1.ListOptions{ResourceVersion: object.GetResourceVersion()})))
		equal(t, "expired", apierrors.IsResourceExpired(apierrors.FromObject(events[0].Object)), true)
	})
}

func TestPagesShowOneRevision(t *testing.T) {
	f := newFixture(t, Options{})
	for _, name := range []string{"a", "b", "c"} {
		f.create(&corev1.ConfigMap{ObjectMeta: named(name)})
	}
	api := f.typed.CoreV1().ConfigMaps("")
	first := must(api.List(f.context, metav1.ListOptions{Limit: 2}))
	f.expect(200, "DELETE", configMaps+"/c", "")
	f.create(&corev1.ConfigMap{ObjectMeta: named("d")})
	rest := must(api.List(f.context, metav1.ListOptions{Limit: 2, Continue: first.Continue}))
	equal(t, "second page", fmt.Sprint(len(rest.Items), rest.Items[0].Name, rest.Continue), "1c")
	equal(t, "resourceVersion", rest.ResourceVersion, first.ResourceVersion)
}
