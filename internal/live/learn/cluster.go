package learn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/dynamicadmission"
)

// Cluster is a real cluster, to which nothing but reads and dry runs can be sent.
type Cluster struct {
	dynamic  dynamic.Interface
	metadata metadata.Interface
	// objectCache caches the objects that get has fetched. The entry is nil if the request failed.
	objectCache map[objectKey]*unstructured.Unstructured
	// webhooks holds the cluster's mutating webhooks. It is nil if the MutatingWebhookConfigurations could not be listed.
	webhooks []registrationv1.MutatingWebhook
}

// Connect returns a Cluster for the config. It returns an error if the API server cannot be reached or refuses the credentials.
func Connect(ctx context.Context, config *rest.Config) (*Cluster, error) {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return dryRunOnlyTransport{next} })
	config.UserAgent, config.WarningHandlerWithContext = "kubesettle-learn", rest.NoWarnings{}
	// The timeout is long, because a request may pass through several webhooks, and each may take 30 seconds.
	config.Timeout, config.QPS, config.Burst = 2*time.Minute, cmp.Or(config.QPS, 20), 50
	versions, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	if err := versions.RESTClient().Get().AbsPath("/api").Timeout(20 * time.Second).Do(ctx).Error(); err != nil {
		return nil, fmt.Errorf("cannot use the cluster at %s: %w", config.Host, err)
	}
	c := &Cluster{objectCache: map[objectKey]*unstructured.Unstructured{}}
	if c.dynamic, err = dynamic.NewForConfig(config); err != nil {
		return nil, err
	}
	if c.metadata, err = metadata.NewForConfig(config); err != nil {
		return nil, err
	}
	if list, err := c.dynamic.Resource(registrationv1.SchemeGroupVersion.WithResource("mutatingwebhookconfigurations")).List(ctx, metav1.ListOptions{}); err == nil {
		c.webhooks = []registrationv1.MutatingWebhook{}
		for _, item := range list.Items {
			c.webhooks = append(c.webhooks, toTyped[registrationv1.MutatingWebhookConfiguration](&item).Webhooks...)
		}
	}
	return c, nil
}

// dryRunOnlyTransport refuses any write that is not a dry run, so that no bug in this package can store something.
type dryRunOnlyTransport struct{ next http.RoundTripper }

func (t dryRunOnlyTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	isDryRun := (r.Method == http.MethodPost || r.Method == http.MethodPut) && r.URL.Query().Get("dryRun") == metav1.DryRunAll
	if r.Method != http.MethodGet && !isDryRun {
		return nil, fmt.Errorf("%s %s is no dry run, and was not sent", r.Method, r.URL.Path)
	}
	return t.next.RoundTrip(r)
}

// toTyped converts an object to a T. It returns an empty T for nil.
func toTyped[T any](object *unstructured.Unstructured) *T {
	value := new(T)
	if object != nil {
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, value) // cannot fail, as the API server has validated the object
	}
	return value
}

// get returns an object from the real cluster, and caches the result. It returns nil on any error, such as NotFound or Forbidden, because
// learning can continue without the object.
func (c *Cluster) get(ctx context.Context, key objectKey) *unstructured.Unstructured {
	if _, asked := c.objectCache[key]; !asked {
		c.objectCache[key], _ = c.dynamic.Resource(key.resource).Namespace(key.namespace).Get(ctx, key.name, metav1.GetOptions{})
	}
	return c.objectCache[key]
}

// getCRD returns the cluster's CRD for a resource, or nil if there is none or the user may not read it.
func (c *Cluster) getCRD(ctx context.Context, resource schema.GroupVersionResource) *apiextensionsv1.CustomResourceDefinition {
	key := objectKey{resource: apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions"), name: resource.GroupResource().String()}
	if object := c.get(ctx, key); object != nil {
		return toTyped[apiextensionsv1.CustomResourceDefinition](object)
	}
	return nil
}

func (c *Cluster) listsPullSecrets(ctx context.Context, namespace, account string) bool {
	return len(toTyped[corev1.ServiceAccount](c.get(ctx, objectKey{corev1.SchemeGroupVersion.WithResource("serviceaccounts"), namespace, account})).ImagePullSecrets) > 0
}

var dryRun = []string{metav1.DryRunAll}

func (c *Cluster) create(ctx context.Context, s dryRunObject) (*unstructured.Unstructured, error) {
	return c.dynamic.Resource(s.resource).Namespace(s.GetNamespace()).Create(ctx, s.Unstructured, metav1.CreateOptions{DryRun: dryRun})
}

// update sends s as a dry-run update of the cluster's object with the same name. To get the resourceVersion, it first reads that object's
// metadata, and nothing else of it.
func (c *Cluster) update(ctx context.Context, s dryRunObject) (stored *unstructured.Unstructured, err error) {
	const attempts = 5 // conflicts are likely, since a looping operator may be updating the object
	for range attempts {
		var live *metav1.PartialObjectMetadata
		if live, err = c.metadata.Resource(s.resource).Namespace(s.GetNamespace()).Get(ctx, s.GetName(), metav1.GetOptions{}); err != nil {
			return nil, err
		}
		object := s.DeepCopy()
		object.SetResourceVersion(live.ResourceVersion)
		if stored, err = c.dynamic.Resource(s.resource).Namespace(s.GetNamespace()).Update(ctx, object, metav1.UpdateOptions{DryRun: dryRun}); !apierrors.IsConflict(err) {
			break
		}
	}
	return stored, err
}

// isServerVerdict reports whether the API server accepted or refused this particular object. It is false for an error that any other
// request would get too, such as a network error or expired credentials.
func isServerVerdict(err error) bool {
	var status apierrors.APIStatus
	return err == nil || errors.As(err, &status) && !apierrors.IsUnauthorized(err)
}

// webhooksFor lists the webhooks that are registered for an operation on the object.
func (c *Cluster) webhooksFor(ctx context.Context, s dryRunObject, operation registrationv1.OperationType) (names []string) {
	var namespace client.Object
	if s.GetNamespace() != "" {
		if object := c.get(ctx, objectKey{resource: corev1.SchemeGroupVersion.WithResource("namespaces"), name: s.GetNamespace()}); object != nil {
			namespace = object
		}
	}
	has := func(values []string, value string) bool {
		return slices.ContainsFunc(values, func(v string) bool { return v == value || strings.TrimSuffix(v, "/*") == "*" })
	}
	for _, webhook := range c.webhooks {
		if slices.ContainsFunc(webhook.Rules, func(rule registrationv1.RuleWithOperations) bool {
			return has(rule.APIGroups, s.resource.Group) && has(rule.Resources, s.resource.Resource) &&
				(slices.Contains(rule.Operations, operation) || slices.Contains(rule.Operations, registrationv1.OperationAll))
		}) && dynamicadmission.Selects(webhook.ObjectSelector, s.Unstructured) && (namespace == nil || dynamicadmission.Selects(webhook.NamespaceSelector, namespace)) {
			names = append(names, webhook.Name)
		}
	}
	return names
}
