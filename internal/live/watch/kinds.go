package watch

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/kubesettle/kubesettle/internal/files/suggest"
	"github.com/kubesettle/kubesettle/internal/live/window"
)

var (
	secrets = schema.GroupResource{Resource: "secrets"}
	leases  = schema.GroupResource{Group: "coordination.k8s.io", Resource: "leases"}
)

// kind is a resource that can be watched, with its group and version set.
type kind struct{ metav1.APIResource }

func (k kind) resource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: k.Group, Version: k.Version, Resource: k.Name}
}

func (k kind) String() string { return k.resource().GroupResource().String() }

// matchesName reports whether the user's word names this kind. It accepts what kubectl does: deploy, deployments,
// Deployment, deployments.apps and deployments.v1.apps.
func (k kind) matchesName(typed string) bool {
	name, group, qualified := strings.Cut(strings.ToLower(typed), ".")
	named := name == k.Name || name == k.SingularName || name == strings.ToLower(k.Kind) || slices.Contains(k.ShortNames, name)
	return named && (!qualified || group == k.Group || group == k.Version+"."+k.Group) || slices.Contains(k.Categories, typed)
}

// contextTransport makes discovery requests cancellable, since client-go's discovery takes no context before v0.37.
type contextTransport struct {
	ctx  context.Context
	next http.RoundTripper
}

func (t contextTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	return t.next.RoundTrip(request.WithContext(t.ctx))
}

// discover returns the kinds that can be watched, and the groups that did not answer.
func (w *watcher) discover(ctx context.Context) (kinds []kind, failed []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	client, err := discovery.NewDiscoveryClientForConfigAndClient(w.config, &http.Client{Transport: contextTransport{ctx, w.transport}})
	if err != nil {
		return nil, nil, err
	}
	lists, err := discovery.ServerPreferredResources(client)
	if groups, partial := discovery.GroupDiscoveryFailedErrorGroups(err); partial && len(lists) > 0 {
		for group := range groups {
			failed = append(failed, group.String())
		}
	} else if err != nil {
		return nil, nil, err
	}
	for _, list := range lists {
		version, _ := schema.ParseGroupVersion(list.GroupVersion) // cannot fail, as client-go built the string
		for _, r := range list.APIResources {
			r.Group, r.Version = version.Group, version.Version
			if k := (kind{r}); slices.Contains(r.Verbs, "list") && slices.Contains(r.Verbs, "watch") && !window.Ignores(k.resource().GroupResource(), "") {
				kinds = append(kinds, k)
			}
		}
	}
	return kinds, failed, nil
}

// selectKinds returns the kinds that the user asked to watch. It returns an error if the user named an unknown kind.
func (o *Options) selectKinds(all []kind) (chosen []kind, err error) {
	for _, k := range all {
		// Leave Leases out by default. Their renewals make up most of a cluster's writes, and are not a loop.
		byDefault := len(o.Kinds) == 0 && (k.Namespaced || o.Namespace == "") && k.resource().GroupResource() != leases
		if byDefault || slices.ContainsFunc(o.Kinds, k.matchesName) {
			chosen = append(chosen, k)
		}
	}
	for _, typed := range o.Kinds {
		if slices.ContainsFunc(chosen, func(k kind) bool { return k.matchesName(typed) }) {
			continue
		}
		if slices.Contains([]string{"ev", "event", "events"}, strings.ToLower(typed)) {
			return chosen, fmt.Errorf("%s are not judged, since they only tell of other changes", typed)
		}
		var names []string
		for _, k := range all {
			names = append(append(names, k.Name), k.ShortNames...)
		}
		if meant, ok := suggest.Closest(typed, names); ok {
			return chosen, fmt.Errorf("the cluster has no kind %q to watch; did you mean %s?", typed, meant)
		}
		return chosen, fmt.Errorf("the cluster has no kind %q to watch; kubectl api-resources lists them", typed)
	}
	return chosen, nil
}
