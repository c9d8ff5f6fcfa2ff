package envtest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"syscall"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
	"github.com/kubesettle/kubesettle/internal/trace"
)

const relistPause = 50 * time.Millisecond

// mirror copies the real API server's objects into a simulated server (ControlPlane.shadow), through one watch for each kind. The harness
// uses that copy to parse the requests that go to the real server, and to predict their results.
type mirror struct {
	changed chan struct{}
	// watchers holds each kind's watch. It needs no lock, since only the goroutine that calls syncKindWatchers uses it.
	watchers map[schema.GroupKind]*kindWatcher
	// unserved holds the built-in kinds that the simulator knows and the real server's release does not serve.
	unserved sync.Map
}

type kindWatcher struct {
	kind apiserver.StoredKind
	stop context.CancelFunc
	// listed is closed once the kind's existing objects have been listed for the first time.
	listed chan struct{}
}

func (m *mirror) kindsChanged() {
	select {
	case m.changed <- struct{}{}:
	default:
	}
}

// startMirror starts copying the real API server's objects into the harness's in-memory view of the cluster. It returns once every existing
// object has been copied.
func (p *ControlPlane) startMirror() error {
	p.mirror.changed, p.mirror.watchers = make(chan struct{}, 1), map[schema.GroupKind]*kindWatcher{}
	p.syncKindWatchers()
	deadline := time.After(serverTimeout)
	for kind, watcher := range p.mirror.watchers {
		select {
		case <-watcher.listed:
		case <-p.ctx.Done():
			return context.Cause(p.ctx)
		case <-deadline:
			return fmt.Errorf("kube-apiserver has not listed the kind %s after %s", kind, serverTimeout)
		}
	}
	p.background.Go(func() {
		for {
			select {
			case <-p.mirror.changed:
				p.syncKindWatchers()
			case <-p.ctx.Done():
				return
			}
		}
	})
	return nil
}

// syncKindWatchers starts a watch for each new kind, and stops the watches of kinds whose CRD has changed or gone.
func (p *ControlPlane) syncKindWatchers() {
	for name, watcher := range p.mirror.watchers {
		kind, defined := p.shadow.StoredKind(name)
		if kind != watcher.kind {
			watcher.stop()
			delete(p.mirror.watchers, name)
		}
		if !defined {
			p.recorder.replace(name, nil, 0)
		}
	}
	for _, info := range p.shadow.Reader().Kinds() {
		name := info.Kind.GroupKind()
		if kind, served := p.shadow.StoredKind(name); served && p.mirror.watchers[name] == nil {
			ctx, stop := context.WithCancel(p.ctx)
			watcher := &kindWatcher{kind, stop, make(chan struct{})}
			p.mirror.watchers[name] = watcher
			p.background.Go(func() { p.listAndWatch(ctx, watcher) })
		}
	}
}

func (p *ControlPlane) listAndWatch(ctx context.Context, watcher *kindWatcher) {
	listed := sync.OnceFunc(func() { close(watcher.listed) })
	for ctx.Err() == nil {
		revision, err := p.list(ctx, watcher.kind)
		if apierrors.IsNotFound(err) && !watcher.kind.Custom {
			p.mirror.unserved.Store(watcher.kind.Storage.GroupKind(), true)
			listed()
			return
		}
		if err == nil {
			listed()
			err = p.watch(ctx, watcher.kind, revision)
		}
		if errors.Is(err, syscall.ECONNREFUSED) {
			p.cancel(fmt.Errorf("kube-apiserver has ended: %w", err))
		}
		select {
		case <-ctx.Done():
		case <-time.After(relistPause):
		}
	}
}

func collectionRequest(ctx context.Context, kind apiserver.StoredKind, namespace string, query url.Values) *http.Request {
	target := urlOf(kind.Served, trace.Key{Namespace: namespace}, "")
	target.RawQuery = query.Encode()
	hideOwnWebhooks(kind.Storage.GroupKind(), target)
	return newRequest(ctx, http.MethodGet, target, nil)
}

func (p *ControlPlane) list(ctx context.Context, kind apiserver.StoredKind) (resourceVersion string, err error) {
	body, err := p.sendUnrecorded(collectionRequest(ctx, kind, "", nil))
	if err != nil {
		return "", err
	}
	var list metav1.List
	if err := json.Unmarshal(body, &list); err != nil {
		return "", err
	}
	present := make([]change, len(list.Items))
	for i, item := range list.Items {
		if present[i], err = p.changeOf(ctx, kind, item.Raw); err != nil {
			return "", err
		}
	}
	p.recorder.replace(kind.Storage.GroupKind(), present, revisionOf(list.ResourceVersion))
	return list.ResourceVersion, nil
}

// watch passes a kind's watch events to p.recorder, which matches each with the write that caused it. It returns when the stream ends.
func (p *ControlPlane) watch(ctx context.Context, kind apiserver.StoredKind, resourceVersion string) error {
	response, err := p.forward(collectionRequest(ctx, kind, "", url.Values{"watch": {"true"}, "resourceVersion": {resourceVersion}}))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	for decoder := json.NewDecoder(response.Body); response.StatusCode == http.StatusOK; {
		event, err := readJSONFrame(decoder)
		if err != nil || event.Type == string(watch.Error) {
			return err
		}
		c, err := p.changeOf(ctx, kind, event.Object.Raw)
		if err != nil {
			return err
		}
		if event.Type == string(watch.Deleted) {
			c.object = nil
		}
		p.recorder.observe(c)
	}
	return nil
}

func (p *ControlPlane) changeOf(ctx context.Context, kind apiserver.StoredKind, data []byte) (change, error) {
	object, err := decodeObject(kind.Served.GroupVersion().WithKind(kind.Storage.Kind), removeRedirect(kind.Storage.GroupKind(), data))
	if err == nil {
		object, err = p.shadow.InVersion(ctx, object, kind.Storage.GroupVersion())
	}
	if err != nil {
		return change{}, err
	}
	return change{trace.KeyOf(object), object, revisionOf(object.GetResourceVersion())}, nil
}
