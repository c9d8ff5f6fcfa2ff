// Package watch finds write loops in a live cluster. It sends only list and watch requests, and reads only the metadata of Secrets.
package watch

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/kubesettle/kubesettle/internal/live/rawjson"
	"github.com/kubesettle/kubesettle/internal/live/window"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/reports"
)

const (
	requestTimeout = 30 * time.Second
	// discoveryInterval is how often the cluster is asked for new kinds.
	discoveryInterval = time.Minute
)

// Options say what to watch.
type Options struct {
	window.Config
	// Namespace is the namespace to watch. If it is empty, all namespaces are watched, and so are cluster-scoped kinds.
	Namespace string
	// Kinds lists the kinds to watch, named as for kubectl get. If it is empty, all kinds but Events and Leases are watched.
	Kinds []string
	// For is how long to watch. If it is zero, the watch goes on until the context ends.
	For time.Duration
	// Started is called with the number of kinds being watched, once every kind's watch has either opened or failed.
	Started func(kinds int)
}

type watcher struct {
	Options
	config    *rest.Config
	transport http.RoundTripper
	client    *discovery.DiscoveryClient

	mu    sync.Mutex
	judge *window.Judge
	// watched holds the kinds for which a watch has opened at least once. failures holds the last error of each kind.
	watched  map[string]bool
	failures map[string]error
	// openWatches counts the open watches, and lastClosed is when one last ended. downtime sums the earlier periods
	// in which none was open.
	openWatches int
	lastClosed  time.Time
	downtime    time.Duration
}

// Run watches the cluster until options.For has passed or the context ends, and returns a verdict on the writes that it saw.
func Run(ctx context.Context, config *rest.Config, options Options) (*reports.Result, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.Burst, config.Timeout, config.WarningHandler = 50, 300, 0, rest.NoWarnings{}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	// Give the HTTP client no time-out, since a time-out would cut off the watches.
	client, err := discovery.NewDiscoveryClientForConfigAndClient(config, &http.Client{Transport: transport})
	if err != nil {
		return nil, err
	}
	w := &watcher{Options: options, config: config, transport: transport, client: client, judge: window.New(options.Config), watched: map[string]bool{}, failures: map[string]error{}}
	all, failedGroups, err := w.discover(ctx)
	if err != nil {
		return nil, fmt.Errorf("asking %s for its kinds: %w", config.Host, err)
	}
	kinds, err := options.selectKinds(all)
	if err != nil {
		return nil, err
	}
	if w.lacksNamespace(ctx) {
		return nil, fmt.Errorf("the cluster has no namespace %q", options.Namespace)
	}

	ctx, stop := context.WithCancel(ctx)
	watchers := kindWatchers{watcher: w, stops: map[string]func(){}}
	defer watchers.Wait()
	defer stop()
	start := time.Now()
	watchers.startNew(ctx, kinds)
	if err := w.checkStarted(ctx); err != nil {
		return nil, err
	}
	if options.For > 0 {
		defer time.AfterFunc(options.For, stop).Stop()
	}
	for sleep(ctx, discoveryInterval) == nil {
		if all, failed, err := w.discover(ctx); err == nil {
			kinds, _ := options.selectKinds(all) // ignore the error: a kind that the user named may have been removed since the start
			if watchers.startNew(ctx, kinds); len(failed) == 0 {
				watchers.stopAllExcept(kinds)
			}
		}
	}
	end := time.Now()
	watchers.Wait()
	return w.result(start, end, failedGroups), nil
}

// lacksNamespace reports whether the namespace to watch does not exist, as after a typo.
// It returns false if the user may not list namespaces.
func (w *watcher) lacksNamespace(ctx context.Context) bool {
	if w.Namespace == "" {
		return false
	}
	namespaces := kind{metav1.APIResource{Name: "namespaces", Version: "v1"}}
	body, err := w.request(namespaces, acceptMetadataList).Param("fieldSelector", "metadata.name="+w.Namespace).Timeout(requestTimeout).DoRaw(ctx)
	items, _ := rawjson.Decode(rawjson.Get(body, "items")).([]any)
	return err == nil && len(items) == 0
}

// kindWatchers are the goroutines that each watch one kind.
type kindWatchers struct {
	*watcher
	sync.WaitGroup
	stops map[string]func()
}

// startNew starts watching the kinds that are new, and waits until each has begun or failed.
func (f *kindWatchers) startNew(ctx context.Context, kinds []kind) {
	var starting sync.WaitGroup
	for _, k := range kinds {
		if f.stops[k.resource().String()] == nil {
			ctx, stop := context.WithCancel(ctx)
			f.stops[k.resource().String()] = stop
			starting.Add(1)
			f.Go(func() { f.listAndWatch(ctx, k, sync.OnceFunc(starting.Done)) })
		}
	}
	starting.Wait()
}

// stopAllExcept stops watching every kind that is not in kept. Such a kind has been removed from the cluster, or the cluster now prefers
// another API version of it.
func (f *kindWatchers) stopAllExcept(kept []kind) {
	for name, stop := range f.stops {
		if !slices.ContainsFunc(kept, func(k kind) bool { return k.resource().String() == name }) {
			stop()
			delete(f.stops, name)
		}
	}
}

// checkStarted fails if no kind at all can be watched.
func (w *watcher) checkStarted(ctx context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.watched) > 0 {
		if w.Started != nil {
			w.Started(len(w.watched))
		}
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(w.failures)) {
		return fmt.Errorf("no kind can be watched: %w", w.failures[name])
	}
	return cmp.Or(ctx.Err(), errors.New("the cluster has no kind to watch"))
}

// recordOpen records that a watch is open, and returns the function to call when it ends.
func (w *watcher) recordOpen(k kind) (closed func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.openWatches++; w.openWatches == 1 && !w.lastClosed.IsZero() {
		w.downtime += time.Since(w.lastClosed)
	}
	w.watched[k.String()] = true
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.openWatches, w.lastClosed = w.openWatches-1, time.Now()
	}
}

func (w *watcher) recordFailure(k kind, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.failures[k.String()] = err
}

func (w *watcher) observe(k kind, event watch.EventType, object []byte) {
	write := &window.Write{
		Verb: trace.Update, Resource: k.resource(), Kind: k.Kind, Object: object, Watched: true,
		Namespace: rawjson.Text(object, "metadata", "namespace"), Name: rawjson.Text(object, "metadata", "name"),
	}
	if write.Partial = k.resource().GroupResource() == secrets; write.Partial {
		write.Object = withoutAnnotations(object)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	write.Time = time.Now()
	before := w.judge.Last(write)
	switch {
	case event == watch.Deleted, event == watch.Modified && isDeleting(object) && !isDeleting(before):
		write.Verb = trace.Delete
	case event == watch.Added:
		write.Verb = trace.Create
		inferWriter(write, nil)
	default:
		inferWriter(write, before)
	}
	w.judge.Observe(write)
}

func isDeleting(object []byte) bool {
	return rawjson.Text(object, "metadata", "deletionTimestamp") != ""
}

// withoutAnnotations drops a Secret's annotations, since kubectl apply keeps a copy of the data there.
func withoutAnnotations(secret []byte) []byte {
	var kept metav1.PartialObjectMetadata
	_ = json.Unmarshal(secret, &kept) // on an error, the fields that could not be decoded are left out, which is safe
	kept.Annotations = nil
	secret, _ = json.Marshal(kept)
	return secret
}

func (w *watcher) result(start, end time.Time, failedGroups []string) *reports.Result {
	result := w.judge.Result(start, end)
	result.Backend = "watch"
	scope := "all namespaces"
	if w.Namespace != "" {
		scope = "the namespace " + w.Namespace
	}
	note := func(format string, names []string) {
		const maxNamed = 8
		if slices.Sort(names); len(names) > maxNamed {
			names = append(names[:maxNamed-1], fmt.Sprintf("and %d more", len(names)-maxNamed+1))
		}
		if len(names) > 0 {
			result.Notes = append(result.Notes, fmt.Sprintf(format, strings.Join(names, ", ")))
		}
	}
	result.Notes = append(result.Notes, fmt.Sprintf("kinds watched in %s: %d", scope, len(w.watched)))
	var forbidden, failed, interrupted []string
	for name, err := range w.failures {
		switch {
		case w.watched[name]:
			interrupted = append(interrupted, name)
		case apierrors.IsForbidden(err):
			forbidden = append(forbidden, name)
		default:
			failed = append(failed, name)
		}
	}
	note("you may not list and watch these kinds, so they were not judged: %s", forbidden)
	note("these kinds did not answer, so they were not judged: %s", append(failed, failedGroups...))
	note("the watches of these kinds expired or broke, and what changed until they began again was missed: %s", interrupted)

	if downtime := w.downtime + max(end.Sub(w.lastClosed), 0); 2*downtime > end.Sub(start) && result.Verdict == reports.Converged {
		result.Verdict = reports.Inconclusive
		result.Reason = fmt.Sprintf("no watch was open for %s of the %s\ncheck that the cluster can be reached, and that your credentials have not expired", downtime.Round(time.Second), end.Sub(start).Round(time.Second))
	}
	return result
}
