package kubecontrollers

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/slicesx"
)

func (c *testCluster) addDeployment(image, spec string) *appsv1.Deployment {
	return c.addWorkload("Deployment", image, spec, "").(*appsv1.Deployment)
}

func withImage(image string) func(*appsv1.Deployment) {
	return func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Image = image }
}

// revisions describes each ReplicaSet as "revision image replicas".
func (c *testCluster) revisions() (sets []string) {
	for _, set := range controller.List[*appsv1.ReplicaSet](c, replicaSetKind, testNamespace) {
		sets = append(sets, fmt.Sprint(revisionOf(set), " ", set.Spec.Template.Spec.Containers[0].Image, " ", replicasOf(set)))
	}
	slices.Sort(sets)
	return sets
}

func isActiveAndReady(pod *corev1.Pod) bool { return podActive(pod) && podReady(pod) }

func TestARollingUpdateUsesItsBudgetAndNoMore(t *testing.T) {
	for strategy, want := range map[string][2]int32{
		"":                                {8, 13},
		"maxSurge: 0, maxUnavailable: 1":  {9, 10},
		"maxSurge: 1, maxUnavailable: 0":  {10, 11},
		"maxSurge: 0, maxUnavailable: 5%": {9, 10},
		"maxSurge: 100%":                  {8, 18}, // the peak is 18 Pods and not 20, as two old Pods are deleted when the ten new ones are created
	} {
		inCluster(t, func(c *testCluster) {
			web := c.addDeployment("v1", "replicas: 10, strategy: {rollingUpdate: {"+strategy+"}}")
			c.settle()
			got := [2]int32{10, 10}
			c.afterSync = func() {
				asked := sumReplicas(controller.List[*appsv1.ReplicaSet](c, replicaSetKind, testNamespace), replicasOf)
				got = [2]int32{min(got[0], count(c.pods(), isActiveAndReady)), max(got[1], asked)}
			}
			mustUpdate(c, web, withImage("v2"))
			c.settle()
			expect(c, strategy+": the fewest Pods ready and the most asked for", got, want)
			expect(c, "ReplicaSets", c.revisions(), []string{"1 v1 0", "2 v2 10"})
		})
	}
}

func TestRecreateNeverRunsTwoTemplates(t *testing.T) {
	inCluster(t, func(c *testCluster) {
		web := c.addDeployment("v1", "replicas: 2, strategy: {type: Recreate}")
		c.settle()
		c.afterSync = func() {
			running := slicesx.Filter(c.pods(), func(pod *corev1.Pod) bool { return !podFinished(pod) })
			if len(running) > 2 {
				c.Fatalf("%d Pods run at once", len(running))
			}
		}
		mustUpdate(c, web, withImage("v2"))
		c.settle()
		expect(c, "ReplicaSets", c.revisions(), []string{"1 v1 0", "2 v2 2"})
	})
}

func TestARollbackReusesItsReplicaSetUnderANewRevision(t *testing.T) {
	inCluster(t, func(c *testCluster) {
		web := c.addDeployment("v1", "")
		for _, image := range []string{"v2", "v1"} {
			c.settle()
			mustUpdate(c, web, withImage(image))
		}
		c.settle()
		expect(c, "ReplicaSets", c.revisions(), []string{"2 v2 0", "3 v1 1"})
		expect(c, "revision", getLatest(c, web).Annotations[revisionAnnotation], "3")
		expect(c, "generation, which the annotation must not move", getLatest(c, web).Generation, 3)
	})
}

func TestTheProgressDeadlineRunsFromTheLastProgress(t *testing.T) {
	inCluster(t, func(c *testCluster) {
		web := c.addDeployment("stuck", "")
		reason := func() string { return (&deploymentSync{deployment: getLatest(c, web)}).progressReason() }
		c.run(599 * time.Second)
		expect(c, "before", reason(), "ReplicaSetUpdated")
		c.run(3 * time.Second)
		expect(c, "after", reason(), rolloutTimedOut)
	})
}

func TestANameThatIsTakenRaisesTheCollisionCount(t *testing.T) {
	inCluster(t, func(c *testCluster) {
		web := c.addDeployment("v1", "")
		c.add(`{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: web-%s}, spec: {replicas: 0, selector: {matchLabels: {a: b}},
template: {metadata: {labels: {a: b}}, spec: {containers: [{name: main, image: other}]}}}}`, templateHash(&web.Spec.Template, nil))
		c.settle()
		expect(c, "collisionCount", getLatest(c, web).Status.CollisionCount, new(int32(1)))
		expect(c, "ReplicaSets", c.revisions(), []string{"0 other 0", "1 v1 1"})
	})
}

// If admission adds a field to each ReplicaSet's template, no ReplicaSet matches the Deployment's template. The Deployment controller
// then keeps creating ReplicaSets, as in a real cluster, until the Deployment's template has the field too.
func TestAdmissionThatChangesReplicaSetsAloneCollidesUntilTheTemplateHasTheChange(t *testing.T) {
	harden := func(spec *corev1.PodSpec) { spec.AutomountServiceAccountToken = new(false) }
	plugin := admission.Mutate("hardening", func(_ *admission.Request, set *appsv1.ReplicaSet) error {
		harden(&set.Spec.Template.Spec)
		return nil
	})
	inCluster(t, func(c *testCluster) {
		web := c.addDeployment("v1", "")
		c.run(time.Second)
		if collisions := ptr.Deref(getLatest(c, web).Status.CollisionCount, 0); collisions < 25 || len(c.revisions()) < 25 {
			c.Errorf("only %d collisions and %d ReplicaSets", collisions, len(c.revisions()))
		}
		mustUpdate(c, web, func(d *appsv1.Deployment) { harden(&d.Spec.Template.Spec) })
		c.settle()
		expect(c, "Pods", len(c.pods()), 1)
		expect(c, "ReplicaSets, the current one and its history", len(c.revisions()), 11)
	}, plugin)
}

func TestAnyBurstOfEditsEndsAtTheLastOne(t *testing.T) {
	for seed := range uint64(12) {
		inCluster(t, func(c *testCluster) {
			random := rand.New(rand.NewPCG(seed, 0))
			web := c.addDeployment("v1", []string{"", "minReadySeconds: 5", "strategy: {type: Recreate}", "strategy: {rollingUpdate: {maxSurge: 0}}"}[seed%4])
			for range 8 {
				mustUpdate(c, web, []func(*appsv1.Deployment){
					withImage([]string{"v1", "v2", "slow", "stuck", "fail"}[random.IntN(5)]),
					func(d *appsv1.Deployment) { d.Spec.Replicas = new(random.Int32N(6)) },
					func(d *appsv1.Deployment) { d.Spec.Paused = !d.Spec.Paused },
				}[random.IntN(3)])
				c.run(time.Duration(random.IntN(3000)) * time.Millisecond)
			}
			mustUpdate(c, web, func(d *appsv1.Deployment) { d.Spec.Paused, d.Spec.Template.Spec.Containers[0].Image = false, "last" })
			c.settle()
			replicas := *getLatest(c, web).Spec.Replicas
			last := count(c.pods(), func(pod *corev1.Pod) bool { return isActiveAndReady(pod) && pod.Spec.Containers[0].Image == "last" })
			expect(c, fmt.Sprint("seed ", seed, ": Pods, and those that are ready and new"), []int32{int32(len(c.pods())), last}, []int32{replicas, replicas})
		})
	}
}
