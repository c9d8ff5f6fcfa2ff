package platform

import (
	"crypto/tls"
	"crypto/x509"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
)

func clearSecretReferences(a *corev1.ServiceAccount) {
	a.Secrets, a.ImagePullSecrets, a.Annotations = nil, nil, nil
}

func TestBoundPullSecretComesBack(t *testing.T) {
	inCluster(t, []Behavior{OpenShift()}, func(c *testCluster) {
		account := create(c, &corev1.ServiceAccount{ObjectMeta: objectMeta("web")})
		name, secrets := account.Annotations[pullSecretRefAnnotation], secretNames(c)
		expect(c, "name", strings.HasPrefix(name, "web-dockercfg-") && len(name) == len("web-dockercfg-")+5, true)

		account = update(c, account, clearSecretReferences)
		expect(c, "lists", []string{account.Secrets[0].Name, account.ImagePullSecrets[0].Name}, []string{name, name})
		c.remove(&corev1.Secret{ObjectMeta: objectMeta(name)})
		expect(c, "Secrets", secretNames(c), secrets)

		c.remove(account)
		expect(c, "Secrets once the account is gone", len(listAll[*corev1.Secret](c)), len(secrets)-1)
	})
}

func TestOldPullSecretsLeak(t *testing.T) {
	inCluster(t, []Behavior{OpenShift415()}, func(c *testCluster) {
		others := len(listAll[*corev1.Secret](c))
		count := func() int { return len(listAll[*corev1.Secret](c)) - others }
		account := create(c, &corev1.ServiceAccount{ObjectMeta: objectMeta("web")})
		first := account.ImagePullSecrets

		account = update(c, account, func(a *corev1.ServiceAccount) { a.ImagePullSecrets = nil })
		expect(c, "copied from the other list", account.ImagePullSecrets, first)
		expect(c, "Secrets", count(), 2)

		update(c, account, clearSecretReferences)
		update(c, account, clearSecretReferences)
		expect(c, "Secrets after two wipes", count(), 6)

		c.remove(account)
		expect(c, "Secrets once the account is gone", count(), 0)
	})
}

func TestServiceCA(t *testing.T) {
	inCluster(t, []Behavior{OpenShift()}, func(c *testCluster) {
		annotated := &corev1.ConfigMap{ObjectMeta: objectMeta("service"), Data: map[string]string{"own": "lost"}}
		annotate(annotated, "service.beta.openshift.io/inject-cabundle", "true")
		annotated = create(c, annotated)
		expect(c, "keys", slices.Collect(maps.Keys(annotated.Data)), []string{"service-ca.crt"})

		hooks := create(c, webhookConfiguration("service.beta.openshift.io/inject-cabundle", "true"))
		expect(c, "caBundle", string(hooks.Webhooks[0].ClientConfig.CABundle), annotated.Data["service-ca.crt"])

		web := service(corev1.ServiceTypeClusterIP)
		annotate(web, "service.beta.openshift.io/serving-cert-secret-name", "tls")
		expect(c, "signer", create(c, web).Annotations["service.alpha.openshift.io/serving-cert-signed-by"], string(serviceCA))
		c.remove(&corev1.Secret{ObjectMeta: objectMeta("tls")})
		secret := getLatest(c, &corev1.Secret{ObjectMeta: objectMeta("tls")})
		pair, err := tls.X509KeyPair(secret.Data["tls.crt"], secret.Data["tls.key"])
		c.must(err)
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM([]byte(annotated.Data["service-ca.crt"]))
		_, err = pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: "web.shop.svc"})
		c.must(err)
	})
}

func TestRegistryManagementState(t *testing.T) {
	inCluster(t, []Behavior{OpenShift()}, func(c *testCluster) {
		config := create(c, customResource(schema.GroupVersionKind{Group: "imageregistry.operator.openshift.io", Version: "v1", Kind: "Config"}, "", "cluster", nil))
		for given, want := range map[string]string{"": "Managed", "Unmanaged": "Unmanaged"} {
			config = update(c, config, func(u *unstructured.Unstructured) {
				u.Object["spec"] = map[string]any{"storage": map[string]any{"managementState": given}}
			})
			state, _, _ := unstructured.NestedString(config.Object, "spec", "storage", "managementState")
			expect(c, "state", state, want)
		}
	})
}

func TestTrustedCAKeepsOtherKeysAndRestoresItsAnnotation(t *testing.T) {
	inCluster(t, []Behavior{OpenShift()}, func(c *testCluster) {
		trusted := &corev1.ConfigMap{ObjectMeta: objectMeta("trusted"), Data: map[string]string{"own": "kept"}}
		metav1.SetMetaDataLabel(&trusted.ObjectMeta, trustedCALabel, "true")
		trusted = update(c, create(c, trusted), func(m *corev1.ConfigMap) { m.Annotations = nil })
		expect(c, "keys", slices.Sorted(maps.Keys(trusted.Data)), []string{"ca-bundle.crt", "own"})
		expect(c, "annotations", trusted.Annotations, map[string]string{"openshift.io/owning-component": "Networking / cluster-network-operator"})
		expect(c, "writes", len(c.writesBy("cluster-network-operator/configmap_ca")), 2)
	})
}

func TestServingCertificates(t *testing.T) {
	const signedBy = "service.beta.openshift.io/serving-cert-signed-by"
	inCluster(t, []Behavior{OpenShift()}, func(c *testCluster) {
		web, asking := service(corev1.ServiceTypeClusterIP), map[string]string{"service.beta.openshift.io/serving-cert-secret-name": "tls"}
		web.Annotations, web.Spec.ClusterIP = asking, corev1.ClusterIPNone
		expect(c, "signer", create(c, web).Annotations[signedBy], "openshift-service-serving-signer@915148800")
		expect(c, "annotations that the operator has replaced", update(c, web, func(s *corev1.Service) { s.Annotations = asking }).Annotations, asking)

		issued := getLatest(c, &corev1.Secret{ObjectMeta: objectMeta("tls")})
		pair, err := tls.X509KeyPair(issued.Data["tls.crt"], issued.Data["tls.key"])
		c.must(err)
		expect(c, "names", pair.Leaf.DNSNames, []string{"web.shop.svc", "web.shop.svc.cluster.local", "*.web.shop.svc", "*.web.shop.svc.cluster.local"})
		expect(c, "component", issued.Annotations["openshift.io/owning-component"], "service-ca")
		for what, damage := range map[string]func(*corev1.Secret){
			"an extra key":   func(s *corev1.Secret) { s.Data["ca.crt"] = []byte("own") },
			"no certificate": func(s *corev1.Secret) { s.Data["tls.crt"] = []byte("corrupt") },
			"no owner":       func(s *corev1.Secret) { s.OwnerReferences = nil },
			"no description": func(s *corev1.Secret) { delete(s.Annotations, "openshift.io/description") },
			"no expiry": func(s *corev1.Secret) {
				maps.DeleteFunc(s.Annotations, func(key, _ string) bool { return strings.HasSuffix(key, "/expiry") })
			},
		} {
			got := update(c, issued, damage)
			expect(c, "after "+what, []any{got.Data, got.Annotations, got.OwnerReferences}, []any{issued.Data, issued.Annotations, issued.OwnerReferences})
		}
		expect(c, "signer after a new certificate", getLatest(c, web).Annotations[signedBy], string(serviceCA))
	})
}

func TestNamespaceContentsComeBack(t *testing.T) {
	inCluster(t, []Behavior{OpenShift()}, func(c *testCluster) {
		c.remove(&corev1.ServiceAccount{ObjectMeta: objectMeta("builder")})
		c.remove(&rbacv1.RoleBinding{ObjectMeta: objectMeta("system:image-pullers")})
		expect(c, "accounts", namesOf(listAll[*corev1.ServiceAccount](c)), []string{"builder", "default", "deployer"})
		expect(c, "bindings", namesOf(listAll[*rbacv1.RoleBinding](c)), []string{"system:deployers", "system:image-builders", "system:image-pullers"})
	})
}

func TestRoutes(t *testing.T) {
	type fields = map[string]any
	kind := schema.GroupVersionKind{Group: "route.openshift.io", Version: "v1", Kind: "Route"}
	sent := func() fields {
		return fields{"to": fields{"kind": "", "name": "web", "weight": nil}, "alternateBackends": []any{fields{"name": "canary"}}, "tls": fields{}}
	}
	want := fields{
		"host": "web-v2-shop.apps.localhost", "wildcardPolicy": "None", "tls": fields{"termination": "edge"},
		"to":                fields{"kind": "Service", "name": "web", "weight": int64(100)},
		"alternateBackends": []any{fields{"kind": "Service", "name": "canary", "weight": int64(100)}},
	}
	inCluster(t, []Behavior{OpenShift()}, func(c *testCluster) {
		route := create(c, customResource(kind, shop, "web.v2", fields{"spec": sent()}))
		expect(c, "annotations", route.GetAnnotations(), map[string]string{"openshift.io/host.generated": "true"})
		route = update(c, route, func(r *unstructured.Unstructured) { r.Object["spec"] = sent() })
		expect[any](c, "spec", route.Object["spec"], want)
		expect[any](c, "status", route.Object["status"], fields{"ingress": []any{fields{
			"host": want["host"], "routerName": "default", "routerCanonicalHostname": "router-default.apps.localhost", "wildcardPolicy": "None",
			"conditions": []any{fields{"type": "Admitted", "status": "True", "lastTransitionTime": nestedString(route, "metadata", "creationTimestamp")}},
		}}})

		route = create(c, customResource(kind, shop, "sub", fields{"spec": fields{"subdomain": "sub", "to": fields{"name": "web"}}}))
		expect(c, "the host and TLS of a subdomain", []string{nestedString(route, "spec", "host"), nestedString(route, "spec", "tls", "termination")}, []string{"", ""})
	})
}

// client-go's cached discovery client treats an API group with no resources as an error.
func TestEveryGroupThatAPlatformAddsHasAKind(t *testing.T) {
	inCluster(t, []Behavior{OpenShift(), Autopilot(), Rancher()}, func(c *testCluster) {
		for _, group := range []string{"apps.openshift.io", "image.openshift.io", "operator.openshift.io", "project.openshift.io", "auto.gke.io", "management.cattle.io"} {
			expect(c, group+" has a kind", slices.ContainsFunc(c.client.Kinds(), func(k controller.KindInfo) bool { return k.Kind.Group == group }), true)
		}
	})
}
