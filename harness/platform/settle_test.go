package platform

import (
	"errors"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesettle/kubesettle/internal/sim/platform/writers"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// If a platform's own writes never stopped, every operator would seem to loop on it.
func TestPlainWorkloadsSettleEverywhere(t *testing.T) {
	if testing.Short() {
		t.Skip("slow; make test SLOW=1 runs it")
	}
	clusters := [][]Behavior{
		{Autopilot2021()},
		{Autopilot2021(OnUpdate)},
		{ImageMirror(exampleMirror), Istio(), Autopilot(AllowNetAdmin), EKS(), AKS(), LimitRange(), AlwaysPullImages(), Rancher(), CertManager(), PullSecrets("regcred")},
		{OpenShift(), Autopilot(NoBursting), PullSecrets("regcred"), LimitRange(), Autoscaler()},
	}
	for _, behavior := range slices.Concat(All(), Variants()) {
		if !slices.ContainsFunc(clusters, func(cluster []Behavior) bool { return combinedName(cluster) == behavior.String() }) {
			clusters = append(clusters, []Behavior{behavior})
		}
	}
	for _, behaviors := range clusters {
		t.Run(combinedName(behaviors), func(t *testing.T) { inCluster(t, behaviors, exerciseWorkloads) })
	}
}

func combinedName(behaviors []Behavior) string {
	var names []string
	for _, behavior := range behaviors {
		names = append(names, behavior.String())
	}
	return strings.Join(names, "+")
}

func exerciseWorkloads(c *testCluster) {
	create(c, &corev1.ServiceAccount{ObjectMeta: objectMeta("web")})
	create(c, service(corev1.ServiceTypeLoadBalancer))
	create(c, ingress())
	web := create(c, deployment())
	task := podTemplate("task")
	task.Spec.RestartPolicy = corev1.RestartPolicyNever
	job := create(c, &batchv1.Job{ObjectMeta: objectMeta("task"), Spec: batchv1.JobSpec{Template: task}})
	db := create(c, &appsv1.StatefulSet{ObjectMeta: objectMeta("db"), Spec: appsv1.StatefulSetSpec{Selector: selector("db"), Template: podTemplate("db")}})
	agent := create(c, &appsv1.DaemonSet{ObjectMeta: objectMeta("agent"), Spec: appsv1.DaemonSetSpec{Selector: selector("agent"), Template: podTemplate("agent")}})
	expect(c, "Job Pods that succeeded", getLatest(c, job).Status.Succeeded, 1)
	expect(c, "ready StatefulSet Pods", getLatest(c, db).Status.ReadyReplicas, 1)
	expect(c, "some DaemonSet Pods are ready", getLatest(c, agent).Status.NumberReady > 0, true)

	web = update(c, web, func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Image = "app:2" })
	expect(c, "ready and updated replicas", []int32{web.Status.ReadyReplicas, web.Status.UpdatedReplicas}, []int32{2, 2})
	expect(c, "ReplicaSets", len(listAll[*appsv1.ReplicaSet](c)), 2)
	for _, pod := range listAll[*corev1.Pod](c) {
		update(c, pod, func(p *corev1.Pod) { metav1.SetMetaDataLabel(&p.ObjectMeta, "seen", "yes") })
	}

	c.remove(shopNamespace())
	expect(c, "the namespace is gone", c.client.Get(namespaceKind, "", shop) == nil, true)
	for _, err := range c.failures {
		if errors.Is(err, writers.ErrUserFunction) {
			c.Error(err)
		}
	}
	for _, write := range c.writes {
		if write.Actor.Role == trace.Platform && (write.Reason == "" || !write.Stored()) {
			c.Errorf("%s wrote %s with the reason %q and the refusal %v, and stored is %t", write.Actor.Name, write.Key, write.Reason, write.Refusal, write.Stored())
		}
	}
}

func TestAutopilot2021LoopsOnADroppedField(t *testing.T) {
	for _, test := range []struct {
		behavior Behavior
		loops    bool
	}{{Autopilot2021(), true}, {Autopilot2021(OnUpdate), false}, {Autopilot(), false}} {
		inCluster(t, []Behavior{test.behavior}, func(c *testCluster) {
			web := create(c, deployment()).DeepCopy()
			web.Spec.Template.Spec.SecurityContext.SeccompProfile = nil
			_, err := c.client.Update(web, "")
			c.must(err)
			settled := c.run(200)
			expect(c, test.behavior.String()+" loops", !settled && len(listAll[*appsv1.ReplicaSet](c)) > 5, test.loops)
		})
	}
}

func TestRunsRepeatExactly(t *testing.T) {
	var names [2][]string
	for i := range names {
		inCluster(t, []Behavior{OpenShift415()}, func(c *testCluster) { names[i] = secretNames(c) })
	}
	if len(names[0]) == 0 || !slices.Equal(names[0], names[1]) {
		t.Errorf("two runs made the Secrets %q and %q", names[0], names[1])
	}
}
