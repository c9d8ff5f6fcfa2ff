package clientgo_test

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	vaultv1 "github.com/kubesettle/kubesettle/scenarios/secretsync/api/v1"
)

type syncFunc func(context.Context, kubernetes.Interface, *corev1.Service) error

// runServiceController runs a typical client-go controller for Services, with an informer, a lister, a work queue and workers.
func runServiceController(ctx context.Context, clients kubernetes.Interface, sync syncFunc) error {
	factory := informers.NewSharedInformerFactoryWithOptions(clients, 0, informers.WithNamespace("shop"))
	services := factory.Core().V1().Services()
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[string]())
	defer queue.ShutDown()
	enqueue := func(object any) { queue.Add(object.(*corev1.Service).Name) }
	_, err := services.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: enqueue, UpdateFunc: func(_, object any) { enqueue(object) }})
	if err != nil {
		return err
	}
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	for range 2 {
		go func() {
			for name, closed := queue.Get(); !closed; name, closed = queue.Get() {
				if service, err := services.Lister().Services("shop").Get(name); err == nil && sync(ctx, clients, service.DeepCopy()) != nil {
					queue.AddRateLimited(name)
				}
				queue.Done(name)
			}
		}()
	}
	<-ctx.Done()
	return nil
}

func annotate(value func() string) syncFunc {
	return func(ctx context.Context, clients kubernetes.Interface, service *corev1.Service) error {
		if service.Annotations["seen"] == value() {
			return nil
		}
		metav1.SetMetaDataAnnotation(&service.ObjectMeta, "seen", value())
		_, err := clients.CoreV1().Services(service.Namespace).Update(ctx, service, metav1.UpdateOptions{})
		return err
	}
}

// vaultItems returns a fake client for the custom resource VaultItem, like the one that client-gen would generate.
func vaultItems(fake *clienttesting.Fake) *gentype.FakeClientWithList[*vaultv1.VaultItem, *vaultv1.VaultItemList] {
	return gentype.NewFakeClientWithList(fake, "shop", vaultResource, vaultv1.GroupVersion.WithKind("VaultItem"),
		func() *vaultv1.VaultItem { return &vaultv1.VaultItem{} },
		func() *vaultv1.VaultItemList { return &vaultv1.VaultItemList{} },
		func(to, from *vaultv1.VaultItemList) { to.ListMeta = from.ListMeta },
		func(list *vaultv1.VaultItemList) []*vaultv1.VaultItem { return gentype.ToPointerSlice(list.Items) },
		func(list *vaultv1.VaultItemList, items []*vaultv1.VaultItem) {
			list.Items = gentype.FromPointerSlice(items)
		})
}

var vaultResource = vaultv1.GroupVersion.WithResource("vaultitems")

func vaultScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	panicOnError(vaultv1.AddToScheme(scheme))
	return scheme
}

func panicOnError(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	panicOnError(err)
	return value
}
