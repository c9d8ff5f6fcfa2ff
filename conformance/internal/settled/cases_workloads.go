package settled

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

const (
	background = metav1.DeletePropagationBackground
	foreground = metav1.DeletePropagationForeground
	orphan     = metav1.DeletePropagationOrphan
)

func deploymentCases() []Case {
	const web = "Deployment/web"
	deployment := func(image, spec string) Step { return create(workload("Deployment", image, spec)) }
	return []Case{
		newCase("deployment-revisions", deployment("v1", "replicas: 2"), setImage(web, "v2"), setImage(web, "v1"), setImage(web, "v2"), setImage(web, "v1")),
		newCase("deployment-scaled", deployment("v1", "replicas: 1"), patch(web, "spec: {replicas: 3}"), patch(web, "spec: {replicas: 0}"),
			setImage(web, "v2"), patch(web, "spec: {replicas: 1}")),
		newCase("deployment-history", deployment("v1", "revisionHistoryLimit: 1"), setImage(web, "v2"), setImage(web, "v3"), patch(web, "spec: {revisionHistoryLimit: 0}")),
		newCase("deployment-stuck", deployment("v1", "replicas: 4"), setImage(web, "stuck"), patch(web, "spec: {replicas: 8}"), patch(web, "spec: {replicas: 2}"), setImage(web, "v2")),
		newCase("deployment-no-surge", deployment("v1", "replicas: 3, strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 2}}"), setImage(web, "stuck"), setImage(web, "stuck2"), setImage(web, "v1")),
		newCase("deployment-recreate", deployment("v1", "replicas: 2, strategy: {type: Recreate}"), setImage(web, "stuck"), setImage(web, "v2")),
		newCase("deployment-deadline", deployment("stuck", "progressDeadlineSeconds: 2"), setImage(web, "v1"), patch(web, "spec: {progressDeadlineSeconds: 2147483647}")),
		newCase("deployment-paused", deployment("v1", "paused: true"), patch(web, "spec: {paused: false}"), together(patch(web, "spec: {paused: true}"), setImage(web, "v2")),
			patch(web, "spec: {replicas: 2}"), patch(web, "spec: {paused: false}")),
		newCase("deployment-annotations", deployment("v1", ""), patch(web, "metadata: {annotations: {note: a}}"), patch(web, "metadata: {annotations: null}"),
			patch("ReplicaSet/web-*", "metadata: {annotations: null}"), patch(web, "spec: {minReadySeconds: 1}")),
		newCase("deployment-strategy", deployment("v1", "replicas: 2"), patch(web, "spec: {strategy: {rollingUpdate: {maxSurge: 3}}}"), patch(web, "spec: {strategy: {type: Recreate, rollingUpdate: null}}")),
		newCase("deployment-unavailable", deployment("stuck", "minReadySeconds: 300"), setImage(web, "v1")),
		newCase("deployment-collision", deployment("v1", ""), setImage("ReplicaSet/web-*", "edited")),
		newCase("deployment-repair", deployment("v1", ""), remove("Pod/web-*"), patch("ReplicaSet/web-*", "spec: {replicas: 2}"), remove("ReplicaSet/web-*"), patch("Pod/web-*", "metadata: {labels: {app: other}}")),
		newCase("deployment-refused", together(deployment("v1", "paused: true"), patch(web, "spec: {paused: false, template: {spec: {serviceAccountName: late}}}")),
			create("{kind: ServiceAccount, metadata: {name: late}}")),
		newCase("deployment-background", deployment("v1", ""), remove(web, background)),
		newCase("deployment-foreground", deployment("v1", ""), patch("Pod/web-*", "metadata: {finalizers: [example.com/hold]}"), remove(web, foreground), removeFinalizers("Pod/web-*")),
		newCase("deployment-orphan", deployment("v1", ""), remove(web, orphan), deployment("v1", "replicas: 2")),
		newCase("replicaset-adoption", create(pod("early", "v1", "")), create(workload("ReplicaSet", "v1", "replicas: 2")), create(pod("late", "stuck", "")), patch("Pod/early", "metadata: {labels: null}")),
		newCase("replication-controller",
			create("{kind: ReplicationController, metadata: {name: web}, spec: {replicas: 2, template: {metadata: {labels: {app: web}}, spec: {containers: "+containers("v1")+"}}}}"),
			patch("ReplicationController/web", "spec: {replicas: 1}"), remove("ReplicationController/web")),
	}
}

func statefulSetCases() []Case {
	const (
		web    = "StatefulSet/web"
		claims = "volumeClaimTemplates: [{metadata: {name: data, annotations: {a: b}}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}], "
	)
	set := func(image, spec string) Step {
		return create(workload("StatefulSet", image, "serviceName: web, "+spec))
	}
	return []Case{
		newCase("statefulset-revisions", set("v1", "replicas: 2"), setImage(web, "v2"), setImage(web, "v1"), patch(web, "spec: {revisionHistoryLimit: 0, replicas: 1}")),
		newCase("statefulset-ordered", set("stuck", "replicas: 3"), setImage(web, "v1"), remove("Pod/web-0")),
		newCase("statefulset-parallel", set("stuck", "replicas: 3, podManagementPolicy: Parallel"), setImage(web, "v1"), setImage(web, "stuck2"), patch(web, "spec: {replicas: 1}")),
		newCase("statefulset-partition", set("v1", "replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}"), setImage(web, "v2"), remove("Pod/web-0"),
			patch(web, "spec: {updateStrategy: {rollingUpdate: {partition: 0}}}")),
		newCase("statefulset-on-delete", set("v1", "replicas: 2, updateStrategy: {type: OnDelete}"), setImage(web, "v2"), remove("Pod/web-0"), remove("Pod/web-1")),
		newCase("statefulset-empty", set("v1", "replicas: 0"), setImage(web, "v2"), patch(web, "spec: {replicas: 1, ordinals: {start: 5}}"), patch(web, "spec: {ordinals: {start: 6}}")),
		newCase("statefulset-labels", set("v1", ""), patch("Pod/web-0", "metadata: {labels: {statefulset.kubernetes.io/pod-name: null}}"),
			patch("Pod/web-0", "metadata: {labels: {apps.kubernetes.io/pod-index: null}}"), patch("Pod/web-0", "metadata: {labels: {controller-revision-hash: null}}")),
		newCase("statefulset-claims-kept", set("v1", claims+"replicas: 2"), patch(web, "spec: {replicas: 1}"), remove(web)),
		newCase("statefulset-claims-deleted", set("v1", claims+"replicas: 2, persistentVolumeClaimRetentionPolicy: {whenScaled: Delete, whenDeleted: Delete}"),
			patch(web, "spec: {replicas: 1}"), patch(web, "spec: {persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain}}"),
			patch(web, "spec: {persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}}"), remove(web)),
		newCase("statefulset-orphan", set("v1", claims+"replicas: 2"), remove(web, orphan), set("v1", claims+"replicas: 2")),
		newCase("statefulset-foreground", set("v1", "replicas: 2"), patch("Pod/web-0", "metadata: {finalizers: [example.com/hold]}"), remove(web, foreground), removeFinalizers("Pod/web-0")),
	}
}

func daemonSetCases() []Case {
	const web = "DaemonSet/web"
	set := func(image, spec string) Step { return create(workload("DaemonSet", image, spec)) }
	return []Case{
		newCase("daemonset-revisions", set("v1", ""), setImage(web, "v2"), setImage(web, "v1"), patch(web, "spec: {revisionHistoryLimit: 0}"), remove(web)),
		newCase("daemonset-stuck", set("v1", "updateStrategy: {rollingUpdate: {maxUnavailable: 2}}"), setImage(web, "stuck"), setImage(web, "v2")),
		newCase("daemonset-surge", set("v1", "updateStrategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}"), setImage(web, "stuck"), setImage(web, "v2")),
		newCase("daemonset-on-delete", set("v1", "updateStrategy: {type: OnDelete}"), setImage(web, "v2"), remove("Pod/web-*")),
		newCase("daemonset-selector", set("v1", ""), patch(web, "spec: {template: {spec: {hostNetwork: true, containers: "+containers("v2")+", nodeSelector: {kubernetes.io/hostname: node-2}}}}"),
			patch(web, "spec: {template: {spec: {containers: "+containers("v3")+", nodeSelector: {kubernetes.io/hostname: none}}}}")),
	}
}

func jobCases() []Case {
	const task = "Job/task"
	template := func(image string) string {
		return "template: {spec: {restartPolicy: Never, containers: " + containers(image) + "}}"
	}
	job := func(image, spec string) Step {
		return create("{kind: Job, metadata: {name: task}, spec: {" + template(image) + ", " + spec + "}}")
	}
	// cron names the cases' CronJob. Its schedule is yearly and last ran long ago, so it
	// starts one Job at once and no more.
	const cron = "CronJob/task"
	overdue := patch(cron, `status: {lastScheduleTime: "1998-07-01T00:00:00Z"}`)
	cronJob := func(image, spec string) Step {
		return create(`{kind: CronJob, metadata: {name: task}, spec: {schedule: "0 0 1 7 *", timeZone: UTC, ` +
			"jobTemplate: {metadata: {labels: {a: b}}, spec: {backoffLimit: 0, " + template(image) + "}}, " + spec + "}}")
	}
	return []Case{
		newCase("job-complete", job("done", "completions: 3, parallelism: 2"), remove("Pod/task-*"), remove(task, background)),
		newCase("job-work-queue", job("done", "parallelism: 2"), remove(task)),
		newCase("job-indexed", job("done", "completions: 3, parallelism: 3, completionMode: Indexed")),
		newCase("job-failed", job("fail", "backoffLimit: 0")),
		newCase("job-retried", job("fail", "backoffLimit: 1")),
		newCase("job-failed-indexes", job("fail", "completions: 2, parallelism: 2, completionMode: Indexed, backoffLimitPerIndex: 0")),
		newCase("job-failure-policy", job("fail", "podFailurePolicy: {rules: [{action: FailJob, onExitCodes: {operator: In, values: [1]}}]}")),
		newCase("job-success-policy", job("done", "completions: 1, completionMode: Indexed, successPolicy: {rules: [{succeededCount: 1}]}")),
		newCase("job-deadline", job("v1", "activeDeadlineSeconds: 3")),
		newCase("job-suspended", job("v1", "suspend: true"), patch(task, "spec: {suspend: false}"), patch(task, "spec: {suspend: true}"), patch(task, "spec: {suspend: false}")),
		newCase("job-resized", job("v1", "parallelism: 3"), patch(task, "spec: {parallelism: 1}"), remove(task, foreground)),
		newCase("job-pod-deleted", job("v1", "backoffLimit: 0"), remove("Pod/task-*")),
		newCase("job-orphan", job("v1", ""), remove(task, orphan)),
		newCase("job-ttl", job("done", "ttlSecondsAfterFinished: 1000"), patch(task, "spec: {ttlSecondsAfterFinished: 0}")),
		newCase("job-managed-elsewhere", job("done", "managedBy: example.com/queue")),
		newCase("cronjob-complete", cronJob("done", ""), overdue, patch(cron, "spec: {successfulJobsHistoryLimit: 0}")),
		newCase("cronjob-failed", cronJob("fail", ""), overdue, remove(cron)),
		newCase("cronjob-running", cronJob("v1", "concurrencyPolicy: Forbid"), overdue, remove("Job/task-*", background)),
		newCase("cronjob-suspended", cronJob("done", "suspend: true"), overdue, patch(cron, "spec: {suspend: false}")),
		newCase("cronjob-too-late", cronJob("done", "startingDeadlineSeconds: 1"), overdue),
	}
}
