package watch

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"path"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/kubesettle/kubesettle/internal/live/rawjson"
)

const (
	// The API server is asked to end each watch after a random time between watchTimeout and twice that. Reopening the watch replaces a
	// connection that has died silently.
	watchTimeout = 5 * time.Minute
	// If listing or watching a kind fails, it is retried after a pause that doubles from minBackoff up to maxBackoff.
	minBackoff, maxBackoff = time.Second, time.Minute

	// These Accept headers ask for metadata only, and offer no fallback to the whole object. A server that cannot send only metadata
	// therefore rejects the request, and never sends a Secret's data.
	acceptMetadata     = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
	acceptMetadataList = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
)

// listAndWatch watches one kind until the context ends. It lists only to get a resourceVersion to start from, and keeps no objects.
// After an error it skips the events that it missed, because receiving them all at once would look like a burst of writes.
func (w *watcher) listAndWatch(ctx context.Context, k kind, started func()) {
	defer started()
	for backoff := minBackoff; ; backoff = min(2*backoff, maxBackoff) {
		version, err := w.list(ctx, k)
		for err == nil {
			began := time.Now()
			if version, err = w.watchFrom(ctx, k, version, started); time.Since(began) > minBackoff {
				backoff = minBackoff
			} else if err == nil {
				err = sleep(ctx, minBackoff)
			}
		}
		if ctx.Err() != nil {
			return
		}
		w.recordFailure(k, err)
		started()
		if apierrors.IsForbidden(err) {
			backoff = 10 * maxBackoff // retry seldom, since each refusal adds a line to the audit log
		}
		if sleep(ctx, wait.Jitter(backoff/2, 1)) != nil {
			return
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

func (w *watcher) request(k kind, accept string) *rest.Request {
	root := path.Join("/apis", k.Group, k.Version)
	if k.Group == "" {
		root = path.Join("/api", k.Version)
	}
	return w.client.RESTClient().Get().AbsPath(root).NamespaceIfScoped(w.Namespace, k.Namespaced && w.Namespace != "").Resource(k.Name).SetHeader("Accept", accept)
}

// list returns the kind's present resourceVersion.
func (w *watcher) list(ctx context.Context, k kind) (string, error) {
	accept := acceptMetadataList
	if k.resource().GroupResource() != secrets {
		accept += ",application/json"
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result := w.request(k, accept).Param("limit", "1").Do(ctx)
	body, _ := result.Raw() // result.Error below gives a more detailed error
	return rawjson.Text(body, "metadata", "resourceVersion"), result.Error()
}

// watchFrom watches a kind from a resourceVersion, hands each watch event to observe, and returns the last
// resourceVersion that it saw.
func (w *watcher) watchFrom(ctx context.Context, k kind, version string, started func()) (string, error) {
	accept := "application/json"
	if k.resource().GroupResource() == secrets {
		accept = acceptMetadata
	}
	timeout := wait.Jitter(watchTimeout, 1)
	ctx, cancel := context.WithTimeout(ctx, timeout+requestTimeout)
	defer cancel()
	body, err := w.request(k, accept).Param("watch", "true").Param("resourceVersion", version).Param("allowWatchBookmarks", "true").
		Param("timeoutSeconds", strconv.Itoa(int(timeout.Seconds()))).Stream(ctx)
	if err != nil {
		return version, err
	}
	defer body.Close()
	defer w.recordOpen(k)()
	started()
	for events := json.NewDecoder(body); ; {
		var event struct {
			Type   watch.EventType
			Object json.RawMessage
		}
		if err := events.Decode(&event); errors.Is(err, io.EOF) {
			return version, nil
		} else if err != nil {
			return version, err
		}
		if event.Type == watch.Error {
			var status metav1.Status
			_ = json.Unmarshal(event.Object, &status) // the watch has failed even if the Status cannot be read
			return version, &apierrors.StatusError{ErrStatus: status}
		}
		if version = rawjson.Text(event.Object, "metadata", "resourceVersion"); event.Type != watch.Bookmark {
			w.observe(k, event.Type, event.Object)
		}
	}
}
