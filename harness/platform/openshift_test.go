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
)

func forgetSecrets(a *corev1.ServiceAccount) {
	a.Secrets, a.ImagePullSecrets, a.Annotations = nil, nil, nil
}

func TestBoundPullSecretComesBack(t *testing.T) {
	inCluster(t, []Behavior{OpenShift()}, func(c *testCluster) {
		account := create(c, &corev1.ServiceAccount{ObjectMeta: named("web")})
		name, secrets := account.Annotations[pullSecretReference], secretNames(c)
		expect(c, "name", strings.HasPrefix(name, "web-dockercfg-") && len(name) == len("web-dockercfg-")+5, true)

		account = update(c, account, forgetSecrets)
		expect(c, "lists", []string{account.Secrets[0].Name, account.ImagePullSecrets[0].Name}, []string{name, name})
		c.remove(&corev1.Secret{ObjectMeta: named(name)})
		expect(c, "Secrets", secretNames(c), secrets)

		c.remove(account)
		expect(c, "Secrets once the account is gone", len(all[*corev1.Secret](c)), len(secrets)-1)
	})
}

func TestOldPullSecretsLeak(t *testing.T) {
	inCluster(t, []Behavior{OpenShift415()}, func(c *testCluster) {
		others := len(all[*corev1.Secret](c))
		count := func() int { return len(all[*corev1.Secret](c)) - others }
		account := create(c, &corev1.ServiceAccount{ObjectMeta: named("web")})
		first := account.ImagePullSecrets

		account = update(c, account, func(a *corev1.ServiceAccount) { a.ImagePullSecrets = nil })
		expect(c, "copied from the other list", account.ImagePullSecrets, first)
		expect(c, "Secrets", count(), 2)

		update(c, account, forgetSecrets)
		update(c, account, forgetSecrets)
		expect(c, "Secrets after two wipes", count(), 6)

		c.remove(account)
		expect(c, "Secrets once the account is gone", count(), 0)
	})
}

func secured(security corev1.SecurityContext) func(*corev1.Pod) {
	return func(p *corev1.Pod) { p.Spec.Containers[0].SecurityContext = &security }
}

func TestRestrictedSCCFillsIn(t *testing.T) {
	inCluster(t, []Behavior{OpenShift()}, func(c *testCluster) {
		expect(c, "range", reread(c, shopNamespace()).Annotations[uidAnnotation], "1000650000/10000")
		update(c, shopNamespace(), func(n *corev1.Namespace) { n.Annotations[uidAnnotation] = "2000-2009" })

		stored := create(c, pod())
		expect(c, "constraint", stored.Annotations[sccAnnotation], "restricted-v2")
		expect(c, "Pod", *stored.Spec.SecurityContext, corev1.PodSecurityContext{
			FSGroup:        new(int64(1000650000)),
			SELinuxOptions: &corev1.SELinuxOptions{Level: "s0:c26,c0"},
			SeccompProfile: &corev1.SeccompProfile{Type: "RuntimeDefault"},
		})
		expect(c, "init container", *stored.Spec.InitContainers[0].SecurityContext, corev1.SecurityContext{
			RunAsUser: new(int64(2000)), RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		})

		stored = create(c, pod(func(p *corev1.Pod) { p.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(2009))} }))
		expect(c, "a user inherited from the Pod", stored.Spec.Containers[0].SecurityContext.RunAsUser, nil)
	})
}

func TestRestrictedSCCRefuses(t *testing.T) {
	hostPath := corev1.Volume{Name: "host", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/"}}}
	inCluster(t, []Behavior{OpenShift()}, func(c *testCluster) {
		for want, edit := range map[string]func(*corev1.Pod){
			"runAsUser 1000 is outside": secured(corev1.SecurityContext{RunAsUser: new(int64(1000))}),
			"privileged":                secured(corev1.SecurityContext{Privileged: new(true)}),
			"capability CHOWN":          secured(corev1.SecurityContext{Capabilities: &corev1.Capabilities{Add: []corev1.Capability{"CHOWN"}}}),
			"hostIPC":                   func(p *corev1.Pod) { p.Spec.HostIPC = true },
			"hostPath":                  func(p *corev1.Pod) { p.Spec.Volumes = []corev1.Volume{hostPath} },
			"hostPort 80": func(p *corev1.Pod) {
				p.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 80}}
			},
		} {
			expectRefusal(c, pod(edit), want)
		}
	})
}

func TestGrantedSCCAdmits(t *testing.T) {
	bind := func(c *testCluster, kind, role, account string) {
		create(c, &rbacv1.RoleBinding{
			ObjectMeta: named(account),
			RoleRef:    rbacv1.RoleRef{Kind: kind, Name: role},
			Subjects:   []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: shop, Name: account}},
		})
	}
	for want, grant := range map[string]func(*testCluster){
		"anyuid": func(c *testCluster) { bind(c, "ClusterRole", "system:openshift:scc:anyuid", "default") },
		"nonroot-v2": func(c *testCluster) {
			rule := rbacv1.PolicyRule{Verbs: []string{"use"}, APIGroups: []string{sccKind.Group}, Resources: []string{"securitycontextconstraints"}, ResourceNames: []string{"nonroot-v2"}}
			create(c, &rbacv1.Role{ObjectMeta: named("scc"), Rules: []rbacv1.PolicyRule{rule}})
			bind(c, "Role", "scc", "default")
		},
		"own": func(c *testCluster) {
			create(c, custom(sccKind.WithVersion("v1"), "", "own", map[string]any{"users": []any{"system:serviceaccount:shop:default"}}))
		},
	} {
		inCluster(t, []Behavior{OpenShift()}, func(c *testCluster) {
			fixedUser := secured(corev1.SecurityContext{RunAsUser: new(int64(1000))})
			bind(c, "ClusterRole", "system:openshift:scc:privileged", "someone-else")
			expectRefusal(c, pod(fixedUser), "security context constraint")
			grant(c)
			expect(c, "constraint", create(c, pod(fixedUser)).Annotations[sccAnnotation], want)
		})
	}
}

func TestServiceCA(t *testing.T) {
	inCluster(t, []Behavior{OpenShift()}, func(c *testCluster) {
		annotated := &corev1.ConfigMap{ObjectMeta: named("service"), Data: map[string]string{"own": "lost"}}
		annotate(annotated, "service.beta.openshift.io/inject-cabundle", "true")
		annotated = create(c, annotated)
		expect(c, "keys", slices.Collect(maps.Keys(annotated.Data)), []string{"service-ca.crt"})

		trusted := &corev1.ConfigMap{ObjectMeta: named("trusted")}
		metav1.SetMetaDataLabel(&trusted.ObjectMeta, trustedCALabel, "true")
		expect(c, "keys", slices.Collect(maps.Keys(create(c, trusted).Data)), []string{"ca-bundle.crt"})

		hooks := create(c, webhooks("service.beta.openshift.io/inject-cabundle", "true"))
		expect(c, "caBundle", string(hooks.Webhooks[0].ClientConfig.CABundle), annotated.Data["service-ca.crt"])

		web := service(corev1.ServiceTypeClusterIP)
		annotate(web, "service.beta.openshift.io/serving-cert-secret-name", "tls")
		expect(c, "signer", create(c, web).Annotations["service.alpha.openshift.io/serving-cert-signed-by"], string(serviceCA))
		c.remove(&corev1.Secret{ObjectMeta: named("tls")})
		secret := reread(c, &corev1.Secret{ObjectMeta: named("tls")})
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
		config := create(c, custom(registryConfigKind.WithVersion("v1"), "", "cluster", nil))
		for given, want := range map[string]string{"": "Managed", "Unmanaged": "Unmanaged"} {
			config = update(c, config, func(u *unstructured.Unstructured) {
				u.Object["spec"] = map[string]any{"storage": map[string]any{"managementState": given}}
			})
			state, _, _ := unstructured.NestedString(config.Object, "spec", "storage", "managementState")
			expect(c, "state", state, want)
		}
	})
}
