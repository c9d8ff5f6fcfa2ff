package controller

import (
	"context"
	"os"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	webv1 "example.com/site-operator/api/v1"
)

// This is the suite that an operator already has. It knows nothing of kubesettle.

// k8sClient is nil unless KUBEBUILDER_ASSETS names envtest's binaries.
var k8sClient client.Client

func TestControllers(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Controllers")
}

var _ = BeforeSuite(func() {
	ctrl.SetLogger(zap.New(zap.WriteTo(GinkgoWriter), zap.UseDevMode(true)))
	Expect(webv1.AddToScheme(scheme.Scheme)).To(Succeed())
	if os.Getenv("KUBEBUILDER_ASSETS") == "" {
		return
	}

	testEnv := &envtest.Environment{CRDDirectoryPaths: []string{"../../config/crd/bases"}, ErrorIfCRDPathMissing: true}
	config, err := testEnv.Start()
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(testEnv.Stop)

	mgr, err := ctrl.NewManager(config, ctrl.Options{Metrics: metricsserver.Options{BindAddress: "0"}})
	Expect(err).NotTo(HaveOccurred())
	Expect((&SiteReconciler{Client: mgr.GetClient()}).SetupWithManager(mgr)).To(Succeed())
	k8sClient, err = client.New(config, client.Options{})
	Expect(err).NotTo(HaveOccurred())

	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- mgr.Start(ctx) }()
	DeferCleanup(func() error {
		stop()
		return <-stopped
	})
})

var _ = Describe("Site controller", func() {
	It("creates a Deployment on envtest", func(ctx SpecContext) {
		if k8sClient == nil {
			Skip("KUBEBUILDER_ASSETS is not set")
		}
		site := &webv1.Site{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "blog"}, Spec: webv1.SiteSpec{Image: "example.com/blog:1"}}
		Expect(k8sClient.Create(ctx, site)).To(Succeed())
		Eventually(func() error {
			return k8sClient.Get(ctx, client.ObjectKeyFromObject(site), &appsv1.Deployment{})
		}, "1m").Should(Succeed())
	})
})
