package clientgo_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"
	clienttesting "k8s.io/client-go/testing"

	"github.com/kubesettle/kubesettle/harness/clientgo"
	"github.com/kubesettle/kubesettle/internal/files/manifest"
	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
	"github.com/kubesettle/kubesettle/internal/trace"
	vaultv1 "github.com/kubesettle/kubesettle/scenarios/secretsync/api/v1"
)

// newConnectedFake returns a fake clientset that is connected to a new simulated API server. The server has the namespace "shop" and the
// custom kind VaultItem, and no controllers run.
func newConnectedFake(t *testing.T) (*fake.Clientset, *rest.Config) {
	server := must(apiserver.New(apiserver.Options{}))
	t.Cleanup(server.Close)
	must(server.Client(trace.Origin{}).Create(must(manifest.Load(vaultCRDs))[0].Object, ""))
	config, clients := &rest.Config{Host: "https://127.0.0.1:1", Transport: server, QPS: -1}, fake.NewClientset()
	panicOnError(clientgo.Connect(config, &clients.Fake, nil))
	must(clients.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}, metav1.CreateOptions{}))
	return clients, config
}

func expectEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func expectErrorContains(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error that says %q", err, text)
	}
}

func TestOptionsAndErrorsAreTheServers(t *testing.T) {
	clients, _ := newConnectedFake(t)
	ctx, maps := t.Context(), clients.CoreV1().ConfigMaps("shop")
	names := func(options metav1.ListOptions) (names []string) {
		for _, item := range must(maps.List(ctx, options)).Items {
			names = append(names, item.Name)
		}
		return names
	}
	for _, name := range []string{"a", "b", "c"} {
		must(maps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"is": name}}}, metav1.CreateOptions{}))
	}
	must(maps.Create(ctx, &corev1.ConfigMap{ObjectMeta: objectMeta("dry")}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}))
	expectEqual(t, "by field", names(metav1.ListOptions{FieldSelector: "metadata.name!=a"}), []string{"b", "c"})
	panicOnError(maps.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "is=b"}))
	expectEqual(t, "what is left", names(metav1.ListOptions{}), []string{"a", "c"})

	stale := must(maps.Get(ctx, "a", metav1.GetOptions{}))
	expectEqual(t, "type", stale.TypeMeta, metav1.TypeMeta{})
	stale.Data = map[string]string{"k": "v"}
	must(maps.Update(ctx, stale, metav1.UpdateOptions{}))
	_, err := maps.Update(ctx, stale, metav1.UpdateOptions{})
	expectEqual(t, "stale update", apierrors.ReasonForError(err), metav1.StatusReasonConflict)
	err = maps.Delete(ctx, "a", *metav1.NewPreconditionDeleteOptions("other"))
	expectEqual(t, "precondition", apierrors.ReasonForError(err), metav1.StatusReasonConflict)
	_, err = maps.Get(ctx, "b", metav1.GetOptions{})
	expectErrorContains(t, err, `configmaps "b" not found`)
}

func TestSubresources(t *testing.T) {
	clients, _ := newConnectedFake(t)
	ctx, core, labels := t.Context(), clients.CoreV1(), map[string]string{"app": "web"}
	spec := corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "web"}}}
	deployments := clients.AppsV1().Deployments("shop")
	web := must(deployments.Create(ctx, &appsv1.Deployment{ObjectMeta: objectMeta("web"), Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: spec},
	}}, metav1.CreateOptions{}))
	web.Status.Replicas = 1
	must(deployments.UpdateStatus(ctx, web, metav1.UpdateOptions{}))
	scale := must(deployments.GetScale(ctx, "web", metav1.GetOptions{}))
	scale.Spec.Replicas = 4
	must(deployments.UpdateScale(ctx, "web", scale, metav1.UpdateOptions{}))
	web = must(deployments.Get(ctx, "web", metav1.GetOptions{}))
	expectEqual(t, "replicas in spec and status", []int32{*web.Spec.Replicas, web.Status.Replicas}, []int32{4, 1})

	must(core.Pods("shop").Create(ctx, &corev1.Pod{ObjectMeta: objectMeta("web"), Spec: spec}, metav1.CreateOptions{}))
	panicOnError(core.Pods("shop").Bind(ctx, &corev1.Binding{ObjectMeta: objectMeta("web"), Target: corev1.ObjectReference{Name: "node-1"}}, metav1.CreateOptions{}))
	panicOnError(core.Pods("shop").EvictV1(ctx, &policyv1.Eviction{ObjectMeta: objectMeta("web")}))
	pod := must(core.Pods("shop").Get(ctx, "web", metav1.GetOptions{}))
	expectEqual(t, "bound and evicted", pod.Spec.NodeName == "node-1" && pod.DeletionTimestamp != nil, true)
	_, err := core.Pods("shop").GetLogs("web", &corev1.PodLogOptions{}).DoRaw(ctx)
	expectErrorContains(t, err, "pods/log to send it on; prepend a reactor")

	must(core.ServiceAccounts("shop").Create(ctx, &corev1.ServiceAccount{ObjectMeta: objectMeta("web")}, metav1.CreateOptions{}))
	token := must(core.ServiceAccounts("shop").CreateToken(ctx, "web", &authenticationv1.TokenRequest{}, metav1.CreateOptions{}))
	expectEqual(t, "has a token", token.Status.Token != "", true)
	namespace := must(core.Namespaces().Get(ctx, "shop", metav1.GetOptions{}))
	namespace.Spec.Finalizers = nil
	expectEqual(t, "finalizers", must(core.Namespaces().Finalize(ctx, namespace, metav1.UpdateOptions{})).Spec.Finalizers, nil)
}

func TestCustomResourcesTypedAndDynamic(t *testing.T) {
	builtIn, config := newConnectedFake(t)
	ctx, typed, dynamic := t.Context(), new(clienttesting.Fake), dynamicfake.NewSimpleDynamicClient(vaultScheme())
	panicOnError(errors.Join(clientgo.Connect(config, typed, vaultScheme()), clientgo.ConnectDynamic(config, &dynamic.Fake)))
	items, untyped := vaultItems(typed), dynamic.Resource(vaultResource).Namespace("shop")
	typedEvents, untypedEvents := must(items.Watch(ctx, metav1.ListOptions{})), must(untyped.Watch(ctx, metav1.ListOptions{}))
	defer typedEvents.Stop()
	defer untypedEvents.Stop()

	item := must(items.Create(ctx, &vaultv1.VaultItem{ObjectMeta: objectMeta("db"), Spec: vaultv1.VaultItemSpec{Path: "db"}}, metav1.CreateOptions{}))
	expectEqual(t, "the schema's default", item.Spec.Fields, []string{"password"})
	expectEqual(t, "typed event", <-typedEvents.ResultChan(), watch.Event{Type: watch.Added, Object: item})
	expectEqual(t, "typed list", len(must(items.List(ctx, metav1.ListOptions{})).Items), 1)
	listed := &must(untyped.List(ctx, metav1.ListOptions{})).Items[0]
	expectEqual(t, "dynamic event", <-untypedEvents.ResultChan(), watch.Event{Type: watch.Added, Object: listed})
	panicOnError(unstructured.SetNestedField(listed.Object, "", "spec", "path"))
	_, err := untyped.Update(ctx, listed, metav1.UpdateOptions{})
	expectErrorContains(t, err, "spec.path: Invalid value")

	_, err = vaultItems(&builtIn.Fake).Get(ctx, "db", metav1.GetOptions{})
	expectErrorContains(t, err, "give Connect the scheme of this clientset")
	served := must(builtIn.Discovery().ServerResourcesForGroupVersion(vaultv1.GroupVersion.String())).APIResources
	expectEqual(t, "discovered", slices.ContainsFunc(served, func(r metav1.APIResource) bool { return r.Kind == "VaultItem" }), true)
}

func TestPrependedReactorsComeFirst(t *testing.T) {
	_, config := newConnectedFake(t)
	clients := fake.NewClientset()
	refuse := func(verb, resource string) {
		clients.PrependReactor(verb, resource, func(a clienttesting.Action) (bool, runtime.Object, error) {
			return a.GetNamespace() == "shop", nil, errors.New("injected")
		})
	}
	refuse("*", "*")
	panicOnError(clientgo.Connect(config, &clients.Fake, nil))
	refuse("get", "secrets")
	_, err := clients.CoreV1().Pods("shop").List(t.Context(), metav1.ListOptions{})
	expectErrorContains(t, err, "injected")
	expectEqual(t, "the cluster's Nodes", len(must(clients.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})).Items), 3)
	expectEqual(t, "recorded actions", len(clients.Actions()), 2)
	expectErrorContains(t, clientgo.Connect(nil, &clients.Fake, nil), "needs the config")
}
