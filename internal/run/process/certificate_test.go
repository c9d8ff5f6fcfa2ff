package process

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/sim/platform/pki"
)

// fakeReader holds at most one object of each kind, all in one namespace.
type fakeReader struct {
	controller.Reader
	objects map[schema.GroupKind]client.Object
}

func (c fakeReader) List(kind schema.GroupKind, _ string) []client.Object {
	return []client.Object{c.objects[kind]}
}

func (c fakeReader) Get(kind schema.GroupKind, _, name string) client.Object {
	if c.objects[kind].GetName() != name {
		return nil
	}
	return c.objects[kind]
}

func TestAStubPresentsTheCertificateThatTheClusterHasForItsHost(t *testing.T) {
	certificate, key, err := pki.Authority("operator").Issue("db.shop.svc")
	if err != nil {
		t.Fatal(err)
	}
	labels := map[string]string{"app": "db"}
	reader := fakeReader{objects: map[schema.GroupKind]client.Object{
		secretKind:  &corev1.Secret{Data: files{"tls.crt": certificate, "tls.key": key}},
		serviceKind: &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"}, Spec: corev1.ServiceSpec{Selector: labels}},
		podKind:     &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db-0", Labels: labels}},
	}}
	for _, c := range []struct{ host, serverName, issuer string }{
		{"db.shop.svc", "", "operator"},
		{"db-0.shop.pod", "", "operator"},
		{"web-0.shop.pod", "db.shop.svc", "operator"},
		{"web-0.shop.pod", "", "kubesettle"},
		{"vault.test", "vault.test", "kubesettle"},
	} {
		got, err := certificateFor(reader, c.host, c.serverName)
		if err != nil {
			t.Fatal(err)
		}
		if got.Leaf.Issuer.CommonName != c.issuer {
			t.Errorf("%+v: the issuer is %s", c, got.Leaf.Issuer)
		}
	}
}
