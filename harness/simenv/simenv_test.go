package simenv_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kubesettle/kubesettle/harness/platform"
	"github.com/kubesettle/kubesettle/harness/simenv"
)

const eventuallyTimeout = time.Minute

func start(t *testing.T, environment *envtest.Environment) (*WithT, client.Client) {
	g := NewWithT(t)
	config, err := environment.Start()
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { g.Expect(environment.Stop()).To(Succeed()) })
	return g, newClient(g, config)
}

func newClient(g *WithT, config *rest.Config) client.Client {
	c, err := client.New(config, client.Options{})
	g.Expect(err).NotTo(HaveOccurred())
	return c
}

func objectMeta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: "default", Name: name}
}

var podSpec = corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "web"}}}

func deployment() *appsv1.Deployment {
	labels := map[string]string{"app": "web"}
	return &appsv1.Deployment{ObjectMeta: objectMeta("web"), Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: podSpec},
	}}
}

func TestByDefaultItIsAnAPIServerAlone(t *testing.T) {
	t.Setenv("USE_EXISTING_CLUSTER", "true")
	environment := simenv.Use(&envtest.Environment{
		CRDDirectoryPaths: []string{"../../scenarios/tablets/config/crd/bases"}, BinaryAssetsDirectory: "absent",
	})
	g, c := start(t, environment)
	g.Expect(environment.CRDs).To(HaveLen(1))
	tablets := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": "tablets.example.com/v1", "kind": "TabletList"}}
	g.Expect(c.List(t.Context(), tablets)).To(Succeed())

	pod := &corev1.Pod{ObjectMeta: objectMeta("web"), Spec: podSpec}
	g.Expect(c.Create(t.Context(), pod)).To(Succeed())
	g.Expect(pod.Spec.Volumes).To(BeEmpty(), "envtest has no ServiceAccount admission")
	for _, list := range []client.ObjectList{&corev1.NodeList{}, &corev1.ServiceAccountList{}, &storagev1.StorageClassList{}} {
		g.Expect(c.List(t.Context(), list)).To(Succeed())
		g.Expect(list).To(HaveField("Items", BeEmpty()))
	}

	fromFile, err := clientcmd.RESTConfigFromKubeConfig(environment.KubeConfig)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(newClient(g, fromFile).Delete(t.Context(), pod)).To(Succeed())
	user, err := environment.AddUser(envtest.User{Name: "root", Groups: []string{"system:masters"}}, nil)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(newClient(g, user.Config()).Get(t.Context(), client.ObjectKeyFromObject(pod), pod)).To(MatchError(ContainSubstring("not found")))
}

func TestStopEndsTheClusterAndStartMakesANewOne(t *testing.T) {
	environment := simenv.Use(&envtest.Environment{})
	g, first := start(t, environment)
	g.Expect(first.Create(t.Context(), deployment())).To(Succeed())
	g.Expect(environment.Stop()).To(Succeed())
	g.Expect(first.Delete(t.Context(), deployment())).NotTo(Succeed())
	_, second := start(t, environment)
	g.Expect(second.Create(t.Context(), deployment())).To(Succeed())
}

func TestAPlatformBringsTheControllers(t *testing.T) {
	g, c := start(t, simenv.Use(&envtest.Environment{}, simenv.Platform(platform.PullSecrets("regcred"))))
	pods := func() ([]corev1.Pod, error) {
		var list corev1.PodList
		err := c.List(t.Context(), &list)
		return list.Items, err
	}
	g.Eventually(func() (corev1.ServiceAccount, error) {
		var account corev1.ServiceAccount
		err := c.Get(t.Context(), client.ObjectKey{Namespace: "default", Name: "default"}, &account)
		return account, err
	}, eventuallyTimeout).Should(HaveField("ImagePullSecrets", HaveLen(1)))
	g.Expect(c.Create(t.Context(), deployment())).To(Succeed())
	g.Eventually(pods, eventuallyTimeout).Should(ConsistOf(And(HaveField("Status.Phase", corev1.PodRunning), HaveField("Spec.ImagePullSecrets", HaveLen(1)))))
	g.Expect(c.Delete(t.Context(), deployment())).To(Succeed())
	g.Eventually(pods, eventuallyTimeout).Should(BeEmpty())
}

func TestABadPlatformFailsTheStart(t *testing.T) {
	_, err := simenv.Use(&envtest.Environment{}, simenv.Platform(platform.Version("new"))).Start()
	if err == nil || !strings.Contains(err.Error(), `"new" is not a version`) {
		t.Errorf("got %v", err)
	}
}

func TestTheSuitesWebhookServerIsCalled(t *testing.T) {
	environment := simenv.Use(&envtest.Environment{WebhookInstallOptions: envtest.WebhookInstallOptions{
		ValidatingWebhooks: []*registrationv1.ValidatingWebhookConfiguration{{
			TypeMeta:   metav1.TypeMeta{APIVersion: "admissionregistration.k8s.io/v1", Kind: "ValidatingWebhookConfiguration"},
			ObjectMeta: metav1.ObjectMeta{Name: "deployments"},
			Webhooks: []registrationv1.ValidatingWebhook{{
				Name: "deployments.example.com", SideEffects: new(registrationv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
				ClientConfig: registrationv1.WebhookClientConfig{Service: &registrationv1.ServiceReference{Path: new("/validate")}},
				Rules: []registrationv1.RuleWithOperations{{
					Operations: []registrationv1.OperationType{registrationv1.Create},
					Rule:       registrationv1.Rule{APIGroups: []string{"apps"}, APIVersions: []string{"v1"}, Resources: []string{"deployments"}},
				}},
			}},
		}},
	}})
	g, c := start(t, environment)
	create := func() error { return c.Create(t.Context(), deployment()) }
	g.Expect(create()).To(MatchError(ContainSubstring("failed calling webhook")))

	serving := environment.WebhookInstallOptions
	server := webhook.NewServer(webhook.Options{Host: serving.LocalServingHost, Port: serving.LocalServingPort, CertDir: serving.LocalServingCertDir})
	server.Register("/validate", &webhook.Admission{Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response {
		return admission.Errored(403, errors.New("not on a Friday"))
	})})
	go func() { _ = server.Start(t.Context()) }()
	g.Eventually(create, eventuallyTimeout).Should(MatchError(ContainSubstring("denied the request: not on a Friday")))
}
