package settled

func autoscalerCases() []Case {
	const web = "Deployment/web"
	autoscaler := func(kind, metrics string) string {
		return "{kind: HorizontalPodAutoscaler, metadata: {name: web}, spec: {minReplicas: 2, maxReplicas: 3, " +
			"scaleTargetRef: {apiVersion: apps/v1, kind: " + kind + ", name: web}, " + metrics + "}}"
	}
	const queue = "metrics: [{type: External, external: {metric: {name: queue}, target: {type: Value, value: 1}}}, " +
		"{type: Resource, resource: {name: memory, target: {type: Utilization, averageUtilization: 50}}}]"
	return []Case{
		newCase("autoscaler-minimum", create(workload("Deployment", "v1", "")), create(autoscaler("Deployment", "")),
			patch(web, "spec: {replicas: 3}"), patch(web, "spec: {replicas: 0}")),
		newCase("autoscaler-maximum", create(workload("ReplicaSet", "v1", "replicas: 4")), create(autoscaler("ReplicaSet", queue))),
		newCase("autoscaler-no-target", create(autoscaler("StatefulSet", "")), create(workload("StatefulSet", "v1", "replicas: 2")), remove("StatefulSet/web")),
	}
}

func quotaCases() []Case {
	quota := func(spec string) string { return "{kind: ResourceQuota, metadata: {name: q}, spec: {" + spec + "}}" }
	const sized = "{kind: Pod, metadata: {name: sized}, spec: {containers: [{name: main, image: v1, resources: {requests: {cpu: 250m}, limits: {memory: 1Gi}}}]}}"
	return []Case{
		newCase("quota-counts",
			create(quota("hard: {configmaps: 9, secrets: 9, resourcequotas: 2, count/deployments.apps: 2, count/widgets.example.com: 1, services: 2, services.nodeports: 2, "+
				"requests.storage: 9Gi, standard.storageclass.storage.k8s.io/persistentvolumeclaims: 1}")),
			create(configMap("a", ""), workload("Deployment", "v1", "replicas: 0"), "{kind: Service, metadata: {name: web}, spec: {type: NodePort, ports: [{port: 80}]}}"),
			remove("ConfigMap/a"), patch("ResourceQuota/q", "spec: {hard: {secrets: null, configmaps: 1}}")),
		newCase("quota-pods", create(sized, pod("done", "done", "restartPolicy: Never")),
			create(quota("hard: {pods: 5, count/pods: 5, cpu: 1, requests.memory: 2Gi, limits.memory: 2Gi, requests.example.com/gpu: 1, hugepages-2Mi: 4Mi}")), remove("Pod/sized")),
		newCase("quota-scoped", create(sized, pod("a", "v1", "")), create(quota("hard: {pods: 5}, scopes: [BestEffort]"))),
	}
}
