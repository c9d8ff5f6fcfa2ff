package controller

import (
	"context"
	"testing"

	"github.com/kubesettle/kubesettle/harness/simenv"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	webv1 "example.com/site-operator/api/v1"
)

// This is an ordinary envtest suite. Only the calls of simenv.Use and simenv.Check were added for kubesettle.

var k8sClient client.Client

func TestControllers(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Controllers")
}

var _ = BeforeSuite(func() {
	ctrl.SetLogger(zap.New(zap.WriteTo(GinkgoWriter), zap.UseDevMode(true)))
	Expect(webv1.AddToScheme(scheme.Scheme)).To(Succeed())

	// Use runs the suite on the simulator, with garbage collection and ready Pods.
	testEnv := simenv.Use(&envtest.Environment{CRDDirectoryPaths: []string{"../../config/crd/bases"}, ErrorIfCRDPathMissing: true}, simenv.Controllers())
	config, err := testEnv.Start()
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(testEnv.Stop)
	// Check reports the loops and wasted writes that the specs set off.
	DeferCleanup(func() { simenv.Check(GinkgoT(), testEnv) })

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
	It("runs a Deployment, which goes with its Site", func(ctx SpecContext) {
		site := &webv1.Site{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "blog"}, Spec: webv1.SiteSpec{Image: "example.com/blog:1"}}
		deployment := func() (d appsv1.Deployment, err error) {
			err = k8sClient.Get(ctx, client.ObjectKeyFromObject(site), &d)
			return d, err
		}
		Expect(k8sClient.Create(ctx, site)).To(Succeed())
		Eventually(deployment, "1m").Should(HaveField("Status.ReadyReplicas", BeNumerically(">", 0)))

		Expect(k8sClient.Delete(ctx, site)).To(Succeed())
		Eventually(func() error { _, err := deployment(); return err }, "1m").Should(MatchError(apierrors.IsNotFound, "IsNotFound"))
	})
})
