package settled

import "fmt"

func configMap(name, metadata string) string {
	return fmt.Sprintf("{kind: ConfigMap, metadata: {name: %s, %s}}", name, metadata)
}

const (
	withFinalizer = "finalizers: [example.com/hold], "
	// unknownUID is a UID that no object has.
	unknownUID = "00000000-0000-4000-8000-000000000000"
)

func ownerCases() []Case {
	ownedBy := func(owner, fields string) string {
		return fmt.Sprintf("ownerReferences: [{kind: ConfigMap, name: %s, %s}]", owner, fields)
	}
	const blocking = "blockOwnerDeletion: true"
	role := func(name, metadata string) string {
		return fmt.Sprintf("{kind: ClusterRole, metadata: {name: CASE.%s, %s}}", name, metadata)
	}
	return []Case{
		newCase("owner-background", create(configMap("a", withFinalizer), configMap("b", ownedBy("a", "")), configMap("c", ownedBy("b", ""))), remove("ConfigMap/a"), removeFinalizers("ConfigMap/a")),
		newCase("owner-foreground", create(configMap("a", ""), configMap("b", ownedBy("a", blocking)), configMap("c", withFinalizer+ownedBy("b", blocking)), configMap("d", withFinalizer+ownedBy("a", ""))),
			remove("ConfigMap/a", foreground), removeFinalizers("ConfigMap/c")),
		newCase("owner-unblocked", create(configMap("a", ""), configMap("b", withFinalizer+ownedBy("a", blocking))), remove("ConfigMap/a", foreground), patch("ConfigMap/b", "metadata: {ownerReferences: null}")),
		newCase("owner-orphan", create(configMap("a", withFinalizer), configMap("b", ownedBy("a", blocking))), remove("ConfigMap/a", orphan), removeFinalizers("ConfigMap/a")),
		newCase("owner-own-policy", create(configMap("a", ""), configMap("b", "finalizers: [orphan], "+ownedBy("a", "")), configMap("c", ownedBy("b", ""))), remove("ConfigMap/a")),
		newCase("owner-shared", create(configMap("a", ""), configMap("b", ""), configMap("c", ""),
			configMap("d", "ownerReferences: [{kind: ConfigMap, name: a}, {kind: ConfigMap, name: b, blockOwnerDeletion: true}, {kind: ConfigMap, name: c}]")),
			remove("ConfigMap/a"), remove("ConfigMap/b", foreground), remove("ConfigMap/c")),
		newCase("owner-dangling", create(configMap("a", ""), configMap("other-uid", ownedBy("a", "apiVersion: v1, uid: "+unknownUID)), configMap("missing", ownedBy("gone", "apiVersion: v1, uid: 1"+unknownUID[1:])),
			configMap("unknown-kind", "ownerReferences: [{apiVersion: example.com/v1, kind: Widget, name: w, uid: 2"+unknownUID[1:]+"}]"),
			configMap("unknown-version", "ownerReferences: [{apiVersion: apps/v9, kind: Deployment, name: w, uid: 3"+unknownUID[1:]+"}]"))),
		newCase("owner-scopes", create(configMap("a", ""), role("owned", ownedBy("a", "")), role("owner", ""), configMap("b", "ownerReferences: [{kind: ClusterRole, name: CASE.owner}]")),
			together(remove("ConfigMap/a"), remove("ClusterRole/CASE.owner"))),
	}
}

func serviceCases() []Case {
	const web = "Service/web"
	service := func(spec string) string {
		return "{kind: Service, metadata: {name: web, labels: {tier: front}}, spec: {" + spec + "}}"
	}
	const selecting = "selector: {app: web}, ports: [{name: a, port: 80, targetPort: http, appProtocol: http}, {name: b, port: 81}], "
	budget := func(spec string) string {
		return "{kind: PodDisruptionBudget, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, " + spec + "}}"
	}
	return []Case{
		newCase("service-pods", create(service(selecting)), create(pod("a", "v1", ""), pod("b", "stuck", ""), pod("c", "done", "restartPolicy: Never")),
			patch(web, "{metadata: {labels: {tier: back}}, spec: {publishNotReadyAddresses: true}}"), remove("Pod/a"), remove(web)),
		newCase("service-headless", create(service(selecting+"clusterIP: None"), workload("StatefulSet", "v1", "serviceName: web, replicas: 2")), patch(web, "spec: {ports: null}")),
		newCase("service-port-sets", create(service(selecting), pod("a", "v1", ""), "{kind: Pod, metadata: {name: b, labels: {app: web}}, spec: {containers: [{name: main, image: v1}]}}"),
			patch(web, "spec: {ports: [{port: 80, targetPort: http}]}")),
		newCase("service-repair", create(service(selecting), pod("a", "v1", "")), remove("Endpoints/web"), remove("EndpointSlice/web-*"), patch(web, "spec: {selector: {app: other}}")),
		newCase("service-unselected", create(service(selecting), pod("a", "v1", "")), patch(web, "spec: {selector: null}")),
		newCase("service-external-name", create(service("type: ExternalName, externalName: db.invalid, selector: {app: web}"), pod("a", "v1", ""))),
		newCase("service-mirrored", create(service("ports: [{name: a, port: 80}]"),
			"{kind: Endpoints, metadata: {name: web, labels: {l: v}, annotations: {a: v}}, subsets: [{addresses: [{ip: 192.0.2.7, hostname: h}], notReadyAddresses: [{ip: 192.0.2.8}], ports: [{name: a, port: 80}]}]}"),
			patch("Endpoints/web", "subsets: null"), patch("Endpoints/web", "subsets: [{addresses: [{ip: 192.0.2.9}]}]"), patch(web, "spec: {selector: {app: web}}"), remove(web)),
		newCase("budget-minimum", create(budget("minAvailable: 1")), create(pod("a", "v1", ""), pod("b", "v1", ""), pod("c", "stuck", "")), patch("PodDisruptionBudget/web", "spec: {minAvailable: 50%}")),
		newCase("budget-maximum", create(budget("maxUnavailable: 1"), workload("Deployment", "v1", "replicas: 2")), patch("Deployment/web", "spec: {replicas: 3}"), patch("Deployment/web", "spec: {replicas: 0}")),
	}
}

func clusterCases() []Case {
	claim := func(spec string) string {
		return "{kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}, " + spec + "}}"
	}
	volume := func(name, size string) string {
		return fmt.Sprintf("{kind: PersistentVolume, metadata: {name: CASE.%s}, spec: {storageClassName: CASE, accessModes: [ReadWriteOnce], capacity: {storage: %s}, csi: {driver: example.com, volumeHandle: v}}}", name, size)
	}
	role := func(name, resource string) string {
		return fmt.Sprintf(`{kind: ClusterRole, metadata: {name: CASE.%s, labels: {in: CASE}}, rules: [{apiGroups: [""], resources: [%s], verbs: [get]}]}`, name, resource)
	}
	token := func(account string) string {
		return fmt.Sprintf("{kind: Secret, type: kubernetes.io/service-account-token, metadata: {name: %[1]s, annotations: {kubernetes.io/service-account.name: %[1]s}}}", account)
	}
	const data, authority = "PersistentVolumeClaim/data", "ConfigMap/kube-root-ca.crt"
	return []Case{
		newCase("namespace-deleted", create(workload("Deployment", "v1", ""), configMap("a", ""), claim("")), remove("Namespace/CASE")),
		newCase("namespace-held", create(workload("Deployment", "v1", ""), configMap("a", withFinalizer)), remove("Namespace/CASE"), removeFinalizers("ConfigMap/a")),
		newCase("namespace-furniture", together(remove("ServiceAccount/default"), remove(authority)), patch(authority, "data: {ca.crt: other, extra: x}"), patch(authority, "metadata: {annotations: null, labels: {a: b}}")),
		newCase("account-token", create("{kind: ServiceAccount, metadata: {name: robot}}", token("robot"), token("missing")), remove("ServiceAccount/robot")),
		newCase("role-aggregation", create(role("b", "pods"), role("a", "secrets"), role("c", "pods"),
			"{kind: ClusterRole, metadata: {name: CASE.all}, aggregationRule: {clusterRoleSelectors: [{matchLabels: {in: CASE}}]}}"),
			patch("ClusterRole/CASE.all", "rules: []"), remove("ClusterRole/CASE.a"), together(remove("ClusterRole/CASE.b"), remove("ClusterRole/CASE.c"))),
		newCase("claim-best-fit", create(volume("small", "1Gi"), volume("fit", "3Gi"), volume("large", "9Gi")), create(claim("storageClassName: CASE")), remove("PersistentVolume/CASE.fit"), remove(data)),
		newCase("claim-released", create(claim("storageClassName: CASE")), create(volume("late", "2Gi")), remove(data), patch("PersistentVolume/CASE.late", "spec: {claimRef: null}")),
		newCase("claim-named", create(volume("fit", "2Gi"), volume("named", "9Gi"), claim("storageClassName: CASE, volumeName: CASE.named"))),
		newCase("claim-in-use", create(claim(""), pod("a", "v1", "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]")), remove(data), remove("Pod/a")),
		newCase("claim-ephemeral", create(pod("a", "v1", "volumes: [{name: data, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}]")), remove("Pod/a")),
	}
}
