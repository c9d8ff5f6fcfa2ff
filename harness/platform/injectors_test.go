package platform

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// containerNames names a Pod's init containers, and then its containers.
func containerNames(pod *corev1.Pod) (names [2][]string) {
	for i, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for _, container := range containers {
			names[i] = append(names[i], container.Name)
		}
	}
	return names
}

// addedVolumes names a Pod's volumes except the first, which is the ServiceAccount's token.
func addedVolumes(pod *corev1.Pod) (names []string) {
	for _, volume := range pod.Spec.Volumes[1:] {
		names = append(names, volume.Name)
	}
	return names
}

func withAnnotation(key, value string) func(*corev1.Pod) {
	return func(p *corev1.Pod) { annotate(p, key, value) }
}

func TestWhereInjectorsPutTheirContainers(t *testing.T) {
	untouched := [2][]string{{"setup"}, {"app"}}
	for _, test := range []struct {
		behavior   Behavior
		key, value string
		want       [2][]string
	}{
		{Istio(), "a", "b", [2][]string{{"istio-init", "istio-proxy", "setup"}, {"app"}}},
		{Istio(), "sidecar.istio.io/nativeSidecar", "false", [2][]string{{"setup", "istio-init"}, {"app", "istio-proxy"}}},
		{Linkerd(), "a", "b", [2][]string{{"linkerd-init", "linkerd-proxy", "setup"}, {"app"}}},
		{Linkerd(), "linkerd.io/inject", "disabled", untouched},
		{Linkerd(OptIn), "a", "b", untouched},
		{Linkerd(OptIn, NoNativeSidecar), "linkerd.io/inject", "enabled", [2][]string{{"setup", "linkerd-init"}, {"linkerd-proxy", "app"}}},
		{Vault(), "vault.hashicorp.com/agent-init-first", "true", [2][]string{{"vault-agent-init", "setup"}, {"app", "vault-agent"}}},
		{Vault(), "vault.hashicorp.com/agent-pre-populate-only", "true", [2][]string{{"setup", "vault-agent-init"}, {"app"}}},
		{Vault(), "vault.hashicorp.com/agent-inject", "false", untouched},
		{Vault(OptIn), "a", "b", untouched},
		{Vault(OptIn), "vault.hashicorp.com/agent-inject", "true", [2][]string{{"setup", "vault-agent-init"}, {"app", "vault-agent"}}},
	} {
		inCluster(t, []Behavior{test.behavior}, func(c *testCluster) {
			expect(c, test.behavior.String()+" with "+test.key, containerNames(create(c, pod(withAnnotation(test.key, test.value)))), test.want)
		})
	}
}

func TestIstioRewritesProbes(t *testing.T) {
	probed := func(p *corev1.Pod) {
		app := &p.Spec.Containers[0]
		app.Ports = []corev1.ContainerPort{{Name: "https", ContainerPort: 8443}}
		app.ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/ready", Port: intstr.FromString("https"), Scheme: "HTTPS"}}}
		app.LivenessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(80)}}}
		app.StartupProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"true"}}}}
		app.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/drain", Port: intstr.FromInt32(80)}}}
	}
	viaProxy := func(path string) *corev1.HTTPGetAction {
		return &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(15020), Scheme: "HTTP"}
	}
	inCluster(t, []Behavior{Istio()}, func(c *testCluster) {
		spec := create(c, pod(probed)).Spec
		app, proxy := spec.Containers[0], spec.InitContainers[1]
		expect(c, "handlers", []*corev1.HTTPGetAction{app.ReadinessProbe.HTTPGet, app.LivenessProbe.HTTPGet, app.StartupProbe.HTTPGet, app.Lifecycle.PreStop.HTTPGet},
			[]*corev1.HTTPGetAction{viaProxy("/app-health/app/readyz"), viaProxy("/app-health/app/livez"), nil, viaProxy("/app-lifecycle/app/prestopz")})
		expect(c, "restart policy", proxy.RestartPolicy, new(corev1.ContainerRestartPolicyAlways))
		expect(c, "originals", proxy.Env, []corev1.EnvVar{{Name: "ISTIO_KUBE_APP_PROBERS", Value: `{"/app-health/app/livez":{"tcpSocket":{"port":80},"timeoutSeconds":1},` +
			`"/app-health/app/readyz":{"httpGet":{"path":"/ready","port":8443,"scheme":"HTTPS"},"timeoutSeconds":1},` +
			`"/app-lifecycle/app/prestopz":{"httpGet":{"path":"/drain","port":80,"scheme":"HTTP"}}}`}})

		optedOut := create(c, pod(probed, withAnnotation("sidecar.istio.io/rewriteAppHTTPProbers", "false")))
		expect(c, "a Pod that opts out", optedOut.Spec.Containers[0].ReadinessProbe.HTTPGet.Path, "/ready")
	})
}

func TestLinkerd(t *testing.T) {
	inCluster(t, []Behavior{Linkerd(OptIn)}, func(c *testCluster) {
		update(c, shopNamespace(), func(n *corev1.Namespace) { annotate(n, "linkerd.io/inject", "enabled") })
		create(c, deployment())
		stored := listAll[*corev1.Pod](c)[0]
		expect(c, "volumes", addedVolumes(stored), []string{"linkerd-proxy-init-xtables-lock", "linkerd-identity-end-entity", "linkerd-identity-token"})
		expect(c, "labels", stored.Labels, map[string]string{
			"app": "web", "pod-template-hash": stored.Labels["pod-template-hash"],
			"linkerd.io/control-plane-ns": "linkerd", "linkerd.io/workload-ns": shop, "linkerd.io/proxy-deployment": "web",
		})
		expect(c, "restart policy", stored.Spec.InitContainers[1].RestartPolicy, new(corev1.ContainerRestartPolicyAlways))
		expect(c, "length of the trust root's checksum", len(stored.Annotations["linkerd.io/trust-root-sha256"]), 64)
	})
}

func TestVault(t *testing.T) {
	inCluster(t, []Behavior{Vault()}, func(c *testCluster) {
		stored := create(c, pod())
		agent := stored.Spec.Containers[1]
		expect(c, "volumes", addedVolumes(stored), []string{"home-init", "home-sidecar", "vault-secrets"})
		expect(c, "mount", stored.Spec.InitContainers[0].VolumeMounts[1], corev1.VolumeMount{Name: "vault-secrets", MountPath: "/vault/secrets"})
		expect(c, "resources", agent.Resources, corev1.ResourceRequirements{Requests: cpuAndMemory("250m", "64Mi"), Limits: cpuAndMemory("500m", "128Mi")})
		expect(c, "IDs", []int64{*agent.SecurityContext.RunAsUser, *agent.SecurityContext.RunAsGroup}, []int64{100, 1000})
		expect(c, "status", stored.Annotations["vault.hashicorp.com/agent-inject-status"], "injected")

		task := create(c, pod(func(p *corev1.Pod) { p.Spec.RestartPolicy = corev1.RestartPolicyNever }))
		expect(c, "the containers of a Pod that should end", containerNames(task)[1], []string{"app"})
	})
}

func TestKyvernoChangesTemplates(t *testing.T) {
	inCluster(t, []Behavior{Kyverno()}, func(c *testCluster) {
		template := podTemplate("task")
		template.Spec.RestartPolicy = corev1.RestartPolicyNever
		template.Spec.Volumes = []corev1.Volume{{Name: "scratch"}}
		template.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(7))}
		template.Spec.InitContainers[0].Resources.Limits = cpuAndMemory("10m", "10Mi")
		nightly := &batchv1.CronJob{ObjectMeta: objectMeta("nightly"), Spec: batchv1.CronJobSpec{Schedule: "@daily", Suspend: new(true)}}
		nightly.Spec.JobTemplate.Spec.Template = template
		got := create(c, nightly).Spec.JobTemplate.Spec.Template
		expect(c, "requests", []corev1.ResourceList{got.Spec.Containers[0].Resources.Requests, got.Spec.InitContainers[0].Resources.Requests}, []corev1.ResourceList{cpuAndMemory("100m", "100Mi"), nil})
		expect(c, "security context", *got.Spec.SecurityContext, corev1.PodSecurityContext{RunAsNonRoot: new(true), RunAsUser: new(int64(7)), RunAsGroup: new(int64(3000)), FSGroup: new(int64(2000))})
		expect(c, "annotations", got.Annotations, map[string]string{"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"})
		expect(c, "DNS options", got.Spec.DNSConfig.Options, []corev1.PodDNSConfigOption{{Name: "ndots", Value: new("1")}})
		expect(c, "the template's labels", got.Labels, template.Labels)

		web := update(c, create(c, deployment()), func(d *appsv1.Deployment) { d.Spec.Template = podTemplate("web") })
		expect(c, "the generation after the fields were dropped", web.Generation, 1)
		expect(c, "a Secret's labels", create(c, &corev1.Secret{ObjectMeta: objectMeta("web")}).Labels, map[string]string{"foo": "bar"})
	})
}

func TestVPA(t *testing.T) {
	sized := deployment()
	sized.Spec.Template.Spec.Containers[0].Resources = corev1.ResourceRequirements{Requests: cpuAndMemory("100m", "1Gi"), Limits: cpuAndMemory("400m", "2Gi")}
	inCluster(t, []Behavior{VPA()}, func(c *testCluster) {
		expect(c, "template", create(c, sized).Spec.Template.Spec.Containers[0].Resources, sized.Spec.Template.Spec.Containers[0].Resources)
		stored := listAll[*corev1.Pod](c)[0]
		expect(c, "resources", stored.Spec.Containers[0].Resources, corev1.ResourceRequirements{Requests: cpuAndMemory("25m", "250Mi"), Limits: cpuAndMemory("100m", "500Mi")})
		expect(c, "annotations", stored.Annotations, map[string]string{
			"vpaObservedContainers": "app", "vpaUpdates": "Pod resources updated by web: container 0: cpu request, memory request, cpu limit, memory limit",
		})
		expect(c, "a Pod that no autoscaler can target", create(c, pod(withLabel("app", "bare"))).Annotations, nil)
	})
	for mode, want := range map[string]string{"Off": "100m", "Initial": "25m"} {
		inCluster(t, []Behavior{VPA(OptIn)}, func(c *testCluster) {
			spec := map[string]any{"targetRef": map[string]any{"kind": "Deployment", "name": "web"}, "updatePolicy": map[string]any{"updateMode": mode}}
			create(c, customResource(vpaKind, shop, "own", map[string]any{"spec": spec}))
			create(c, sized)
			expect(c, "CPU in mode "+mode, listAll[*corev1.Pod](c)[0].Spec.Containers[0].Resources.Requests.Cpu().String(), want)
		})
	}
}

func TestReloader(t *testing.T) {
	for _, test := range []struct {
		behavior   Behavior
		key, value string
		reloads    bool
	}{
		{Reloader(), "a", "b", true},
		{Reloader(), "reloader.stakater.com/auto", "false", false},
		{Reloader(OptIn), "a", "b", false},
		{Reloader(OptIn), "reloader.stakater.com/auto", "true", true},
		{Reloader(OptIn), "configmap.reloader.stakater.com/reload", "other, app.conf-1", true},
	} {
		inCluster(t, []Behavior{test.behavior}, func(c *testCluster) {
			web := deployment()
			annotate(web, test.key, test.value)
			from := &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "app.conf-1"}}
			web.Spec.Template.Spec.Containers = append(web.Spec.Template.Spec.Containers, corev1.Container{Name: "user", Image: "user:1", EnvFrom: []corev1.EnvFromSource{{ConfigMapRef: from}}})
			create(c, web)
			config := create(c, &corev1.ConfigMap{ObjectMeta: objectMeta(from.Name)})
			expect(c, "writes on creation", len(c.writesBy("Reloader")), 0)

			update(c, config, func(m *corev1.ConfigMap) { m.Data = map[string]string{"b": "2", "a": "1"} })
			var want []corev1.EnvVar
			if test.reloads {
				// The value is the hash of the ConfigMap's data, as given by: printf 'a=1;b=2' | sha1sum
				want = []corev1.EnvVar{{Name: "STAKATER_APP_CONF_1_CONFIGMAP", Value: "f83e99e324ba68ccc373a58ef1eb42f8ab88646a"}}
			}
			expect(c, test.key, getLatest(c, web).Spec.Template.Spec.Containers[1].Env, want)
			web = update(c, web, func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[1].Env = nil })
			expect(c, "after a revert", web.Spec.Template.Spec.Containers[1].Env, nil)
		})
	}
}
