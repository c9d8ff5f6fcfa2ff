package kubecontrollers

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
)

func TestAStatefulSetMovesOnePodAtATime(t *testing.T) {
	inCluster(t, func(c *testCluster) {
		web := c.addWorkload("StatefulSet", "slow", "replicas: 3", "").(*appsv1.StatefulSet)
		c.run(90 * time.Second)
		expect(c, "after a minute and a half", c.names(podKind), []string{"web-0", "web-1"})
		c.settle()
		c.writes = nil
		mustUpdate(c, web, func(set *appsv1.StatefulSet) { set.Spec.Template.Spec.Containers[0].Image = "v2" })
		c.settle()
		mustUpdate(c, web, func(set *appsv1.StatefulSet) { set.Spec.Replicas = new(int32(1)) })
		c.settle()
		expect(c, "Pods", c.createsAndDeletes(podKind), []string{"-web-2", "+web-2", "-web-1", "+web-1", "-web-0", "+web-0", "-web-2", "-web-1"})
	})
}

func TestADaemonSetFollowsTheNodesAndUpdatesOneAtATime(t *testing.T) {
	inCluster(t, func(c *testCluster) {
		web := c.addWorkload("DaemonSet", "v1", "", "").(*appsv1.DaemonSet)
		c.settle()
		node := c.add("{apiVersion: v1, kind: Node, metadata: {name: added}}").(*corev1.Node)
		c.settle()
		fewest := count(c.pods(), isActiveAndReady)
		expect(c, "ready Pods on four Nodes", fewest, 4)
		c.afterSync = func() { fewest = min(fewest, count(c.pods(), isActiveAndReady)) }
		mustUpdate(c, web, func(set *appsv1.DaemonSet) { set.Spec.Template.Spec.Containers[0].Image = "v2" })
		c.settle()
		expect(c, "the fewest ready, and the updated", []int32{fewest, getLatest(c, web).Status.UpdatedNumberScheduled}, []int32{3, 4})
		mustUpdate(c, node, func(node *corev1.Node) {
			node.Spec.Taints = []corev1.Taint{{Key: "drained", Effect: corev1.TaintEffectNoExecute}}
		})
		c.settle()
		expect(c, "Pods", len(c.pods()), 3)
	})
}

const jobTemplate = "template: {spec: {restartPolicy: Never, containers: [{name: main, image: %s}]}}"

func TestAFailingJobBacksOffGivesUpAndExpires(t *testing.T) {
	inCluster(t, func(c *testCluster) {
		job := c.add("{apiVersion: batch/v1, kind: Job, metadata: {name: task}, spec: {backoffLimit: 3, ttlSecondsAfterFinished: 600, "+jobTemplate+"}}", "fail").(*batchv1.Job)
		c.run(10 * time.Minute)
		var starts []time.Duration
		for _, w := range c.writes {
			if w.Created() && w.Key.Kind == podKind {
				starts = append(starts, w.Time.Sub(job.CreationTimestamp.Time)/time.Second)
			}
		}
		expect(c, "seconds at which Pods of four seconds start", starts, []time.Duration{0, 14, 38, 82})
		expect(c, "reason", finishedCondition(getLatest(c, job)).Reason, batchv1.JobReasonBackoffLimitExceeded)
		c.run(2 * time.Minute)
		expect(c, "what is left", append(c.names(jobKind), c.names(podKind)...), nil)
	})
}

func TestACronJobKeepsItsPolicyAndABoundedHistory(t *testing.T) {
	// The CronJob runs every 10 minutes, so it is due six times in the test's 66 minutes. Each Job takes 25 minutes, so the
	// concurrencyPolicy decides how many Jobs start, how many are still active, and how many exist at the end.
	for policy, want := range map[string]struct{ Started, Active, Kept int }{"Allow": {6, 2, 3}, "Forbid": {3, 1, 2}, "Replace": {6, 1, 1}} {
		inCluster(t, func(c *testCluster) {
			cron := c.add(`{apiVersion: batch/v1, kind: CronJob, metadata: {name: task}, spec: {schedule: "*/10 * * * *", concurrencyPolicy: %s,
successfulJobsHistoryLimit: 1, jobTemplate: {spec: {`+jobTemplate+"}}}}", policy, "long").(*batchv1.CronJob)
			c.run(66 * time.Minute)
			started := count(c.createsAndDeletes(jobKind), func(event string) bool { return event[0] == '+' })
			expect(c, policy, struct{ Started, Active, Kept int }{int(started), len(getLatest(c, cron).Status.Active), len(c.names(jobKind))}, want)
			mustUpdate(c, cron, func(cron *batchv1.CronJob) { cron.Spec.Suspend = new(true) })
		})
	}
}

func TestIndexesRoundTrip(t *testing.T) {
	for _, text := range []string{"", "0", "0,1", "0-2", "1,3-5,7,8"} {
		if got := formatIndexes(parseIndexes(text)); got != text {
			t.Errorf("%q came back as %q", text, got)
		}
	}
}
