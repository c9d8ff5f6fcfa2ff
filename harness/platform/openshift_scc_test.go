package platform

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/kubesettle/kubesettle/internal/sim/platform/scc"
	"github.com/kubesettle/kubesettle/internal/trace"
)

const (
	sccAnnotation = "openshift.io/scc"
	uidAnnotation = "openshift.io/sa.scc.uid-range"
	subjectType   = "security.openshift.io/validated-scc-subject-type"
)

func withContainerSecurity(security corev1.SecurityContext) func(*corev1.Pod) {
	return func(p *corev1.Pod) { p.Spec.Containers[0].SecurityContext = &security }
}

func withPodSecurity(security corev1.PodSecurityContext) func(*corev1.Pod) {
	return func(p *corev1.Pod) { p.Spec.SecurityContext = &security }
}

func grantSCC(c *testCluster, constraint, account string) {
	create(c, &rbacv1.RoleBinding{
		ObjectMeta: objectMeta(account + "-" + constraint),
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "system:openshift:scc:" + constraint},
		Subjects:   []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: shop, Name: account}},
	})
}

func TestRestrictedSCCFillsIn(t *testing.T) {
	inCluster(t, []Behavior{OpenShift()}, func(c *testCluster) {
		expect(c, "range", getLatest(c, shopNamespace()).Annotations[uidAnnotation], "1000650000/10000")
		update(c, shopNamespace(), func(n *corev1.Namespace) { n.Annotations[uidAnnotation] = "2000-2009" })

		create(c, deployment())
		stored := listAll[*corev1.Pod](c)[0]
		expect(c, "constraint", []string{stored.Annotations[sccAnnotation], stored.Annotations[subjectType]}, []string{"restricted-v2", "serviceaccount"})
		expect(c, "Pod", *stored.Spec.SecurityContext, corev1.PodSecurityContext{
			FSGroup:        new(int64(1000650000)),
			SELinuxOptions: &corev1.SELinuxOptions{Level: "s0:c26,c0"},
			SeccompProfile: &corev1.SeccompProfile{Type: "RuntimeDefault"},
		})
		expect(c, "init container", *stored.Spec.InitContainers[0].SecurityContext, corev1.SecurityContext{
			RunAsUser: new(int64(2000)), RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		})

		stored = create(c, pod())
		expect(c, "an administrator's Pod", []string{stored.Annotations[sccAnnotation], stored.Annotations[subjectType]}, []string{"anyuid", "user"})

		c.actAs(trace.Candidate)
		stored = create(c, pod(withPodSecurity(corev1.PodSecurityContext{RunAsUser: new(int64(2009))})))
		expect(c, "a user inherited from the Pod", stored.Spec.Containers[0].SecurityContext.RunAsUser, nil)
	})
}

func TestRestrictedSCCRefuses(t *testing.T) {
	mounting := func(source corev1.VolumeSource) func(*corev1.Pod) {
		return func(p *corev1.Pod) { p.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: source}} }
	}
	inCluster(t, []Behavior{OpenShift()}, func(c *testCluster) {
		grantSCC(c, "privileged", "someone-else")
		c.actAs(trace.Candidate)
		for want, edit := range map[string]func(*corev1.Pod){
			"runAsUser 1000 is outside":  withContainerSecurity(corev1.SecurityContext{RunAsUser: new(int64(1000))}),
			"privileged":                 withContainerSecurity(corev1.SecurityContext{Privileged: new(true)}),
			"allowPrivilegeEscalation":   withContainerSecurity(corev1.SecurityContext{AllowPrivilegeEscalation: new(true)}),
			"capability CHOWN":           withContainerSecurity(corev1.SecurityContext{Capabilities: &corev1.Capabilities{Add: []corev1.Capability{"CHOWN"}}}),
			"seccomp profile unconfined": withContainerSecurity(corev1.SecurityContext{SeccompProfile: &corev1.SeccompProfile{Type: "Unconfined"}}),
			"app: seLinuxOptions":        withContainerSecurity(corev1.SecurityContext{SELinuxOptions: &corev1.SELinuxOptions{Level: "s0:c26,c0", Type: "spc_t"}}),
			"v2: seLinuxOptions":         withPodSecurity(corev1.PodSecurityContext{SELinuxOptions: &corev1.SELinuxOptions{Level: "s0:c1,c2"}}),
			"fsGroup 1000650001":         withPodSecurity(corev1.PodSecurityContext{FSGroup: new(int64(1000650001))}),
			"hostIPC":                    func(p *corev1.Pod) { p.Spec.HostIPC = true },
			"hostPath":                   mounting(corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/"}}),
			"nfs":                        mounting(corev1.VolumeSource{NFS: &corev1.NFSVolumeSource{Server: "nfs", Path: "/"}}),
			"required-scc":               func(p *corev1.Pod) { annotate(p, "openshift.io/required-scc", "anyuid") },
			"hostPort 80": func(p *corev1.Pod) {
				p.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 80}}
			},
		} {
			expectRefusal(c, pod(edit), want)
		}
	})
}

func TestConstraintsAreTriedByPriorityAndThenTheStrictestFirst(t *testing.T) {
	fixedUser, privileged := withContainerSecurity(corev1.SecurityContext{RunAsUser: new(int64(1000))}), withContainerSecurity(corev1.SecurityContext{Privileged: new(true)})
	inCluster(t, []Behavior{OpenShift()}, func(c *testCluster) {
		chosen := func(edits ...func(*corev1.Pod)) string {
			c.actAs(trace.Candidate)
			defer c.actAs(trace.Scenario)
			return create(c, pod(edits...)).Annotations[sccAnnotation]
		}
		grantSCC(c, "privileged", "default")
		grantSCC(c, "nonroot-v2", "default")
		expect(c, "constraints", []string{chosen(), chosen(fixedUser), chosen(privileged)}, []string{"restricted-v2", "nonroot-v2", "privileged"})

		grantSCC(c, "anyuid", "default")
		stored := create(c, pod())
		expect(c, "constraint", stored.Annotations[sccAnnotation], "anyuid")
		expect(c, "IDs", []*int64{stored.Spec.SecurityContext.FSGroup, stored.Spec.Containers[0].SecurityContext.RunAsUser}, []*int64{nil, nil})

		create(c, customResource(scc.Kind.WithVersion("v1"), "", "own", map[string]any{
			"priority": int64(20), "users": []any{"system:serviceaccount:shop:default"}, "runAsUser": map[string]any{"type": "MustRunAs", "uid": int64(1000)},
		}))
		expect(c, "a constraint of the operator's own", []string{chosen(fixedUser), chosen(privileged)}, []string{"own", "privileged"})
	})
}

func TestPodSecurityLabels(t *testing.T) {
	const prefix = "pod-security.kubernetes.io/"
	inCluster(t, []Behavior{OpenShift()}, func(c *testCluster) {
		levels := func(n *corev1.Namespace) []string {
			return []string{n.Labels[prefix+"warn"], n.Labels[prefix+"audit"], n.Annotations["security.openshift.io/MinimallySufficientPodSecurityStandard"]}
		}
		namespace := update(c, shopNamespace(), func(n *corev1.Namespace) { n.Labels = nil })
		expect(c, "restored", append(levels(namespace), namespace.Labels[prefix+"warn-version"]), []string{"restricted", "restricted", "restricted", "latest"})

		update(c, namespace, func(n *corev1.Namespace) { n.Labels[prefix+"warn"] = "privileged" })
		grantSCC(c, "anyuid", "builder")
		expect(c, "beside another manager's label", levels(getLatest(c, namespace)), []string{"privileged", "baseline", "baseline"})

		namespace = update(c, namespace, func(n *corev1.Namespace) { n.Labels["security.openshift.io/scc.podSecurityLabelSync"] = "true" })
		expect(c, "forced", levels(namespace), []string{"baseline", "baseline", "baseline"})
	})
}
