package kubegen

import (
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	eventsv1 "k8s.io/api/events/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	networkingv1 "k8s.io/api/networking/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
)

// Kinds lists every stable kind that is stored and has a Go type in k8s.io/api.
func Kinds() []Kind {
	return []Kind{
		clusterWide(admissionregistrationv1.SchemeGroupVersion, "mutatingwebhookconfigurations", Gen.mutatingWebhooks).Kind,
		clusterWide(admissionregistrationv1.SchemeGroupVersion, "validatingwebhookconfigurations", Gen.validatingWebhooks).Kind,
		clusterWide(admissionregistrationv1.SchemeGroupVersion, "validatingadmissionpolicies", Gen.admissionPolicy).status(Gen.admissionPolicyStatus).Kind,
		clusterWide(admissionregistrationv1.SchemeGroupVersion, "validatingadmissionpolicybindings", Gen.policyBinding).Kind,
		namespaced(appsv1.SchemeGroupVersion, "controllerrevisions", Gen.controllerRevision).withUpdate(Gen.updateControllerRevision).Kind,
		namespaced(appsv1.SchemeGroupVersion, "daemonsets", Gen.daemonSet).status(Gen.daemonSetStatus).Kind,
		namespaced(appsv1.SchemeGroupVersion, "deployments", Gen.deployment).status(Gen.deploymentStatus).Kind,
		namespaced(appsv1.SchemeGroupVersion, "replicasets", Gen.replicaSet).status(Gen.replicaSetStatus).Kind,
		namespaced(appsv1.SchemeGroupVersion, "statefulsets", Gen.statefulSet).withUpdate(Gen.updateStatefulSet).status(Gen.statefulSetStatus).Kind,
		namespaced(autoscalingv1.SchemeGroupVersion, "horizontalpodautoscalers", Gen.cpuAutoscaler).Kind,
		namespaced(autoscalingv2.SchemeGroupVersion, "horizontalpodautoscalers", Gen.autoscaler).status(Gen.autoscalerStatus).Kind,
		namespaced(batchv1.SchemeGroupVersion, "cronjobs", Gen.cronJob).status(Gen.cronJobStatus).Kind,
		namespaced(batchv1.SchemeGroupVersion, "jobs", Gen.job).withUpdate(Gen.updateJob).status(Gen.jobStatus).Kind,
		clusterWide(certificatesv1.SchemeGroupVersion, "certificatesigningrequests", Gen.signingRequest).status(Gen.signingRequestStatus).
			subresource("approval", Gen.decideSigningRequest).Kind,
		namespaced(coordinationv1.SchemeGroupVersion, "leases", Gen.lease).Kind,
		namespaced(corev1.SchemeGroupVersion, "configmaps", Gen.configMap).Kind,
		namespaced(corev1.SchemeGroupVersion, "endpoints", Gen.endpoints).Kind,
		namespaced(corev1.SchemeGroupVersion, "events", Gen.coreEvent).Kind,
		namespaced(corev1.SchemeGroupVersion, "limitranges", Gen.limitRange).Kind,
		clusterWide(corev1.SchemeGroupVersion, "namespaces", Gen.namespace).status(Gen.namespaceStatus).
			subresource("finalize", Gen.namespace).Kind,
		clusterWide(corev1.SchemeGroupVersion, "nodes", Gen.node).withUpdate(Gen.updateNode).status(Gen.nodeStatus).Kind,
		namespaced(corev1.SchemeGroupVersion, "persistentvolumeclaims", Gen.claim).withUpdate(Gen.updateClaim).status(Gen.claimStatus).Kind,
		clusterWide(corev1.SchemeGroupVersion, "persistentvolumes", Gen.persistentVolume).withUpdate(Gen.updatePersistentVolume).status(Gen.persistentVolumeStatus).Kind,
		namespaced(corev1.SchemeGroupVersion, "pods", Gen.pod).withUpdate(Gen.updatePod).status(Gen.podStatus).
			subresource("ephemeralcontainers", Gen.addEphemeralContainer).
			subresource("resize", Gen.resizePod).Kind,
		namespaced(corev1.SchemeGroupVersion, "podtemplates", Gen.podTemplate).Kind,
		namespaced(corev1.SchemeGroupVersion, "replicationcontrollers", Gen.replicationController).status(Gen.replicationControllerStatus).Kind,
		namespaced(corev1.SchemeGroupVersion, "resourcequotas", Gen.resourceQuota).withUpdate(Gen.updateResourceQuota).status(Gen.resourceQuotaStatus).Kind,
		namespaced(corev1.SchemeGroupVersion, "secrets", Gen.secret).withUpdate(Gen.updateSecret).Kind,
		namespaced(corev1.SchemeGroupVersion, "serviceaccounts", Gen.serviceAccount).Kind,
		namespaced(corev1.SchemeGroupVersion, "services", Gen.service).withUpdate(Gen.updateService).status(Gen.serviceStatus).Kind,
		namespaced(discoveryv1.SchemeGroupVersion, "endpointslices", Gen.endpointSlice).Kind,
		namespaced(eventsv1.SchemeGroupVersion, "events", Gen.eventsV1Event).withUpdate(Gen.updateEventsV1Event).Kind,
		clusterWide(flowcontrolv1.SchemeGroupVersion, "flowschemas", Gen.flowSchema).Kind,
		clusterWide(flowcontrolv1.SchemeGroupVersion, "prioritylevelconfigurations", Gen.priorityLevel).status(Gen.priorityLevelStatus).Kind,
		namespaced(networkingv1.SchemeGroupVersion, "ingresses", Gen.ingress).status(Gen.ingressStatus).Kind,
		clusterWide(networkingv1.SchemeGroupVersion, "ingressclasses", Gen.ingressClass).Kind,
		clusterWide(networkingv1.SchemeGroupVersion, "ipaddresses", Gen.ipAddress).immutable().Kind,
		namespaced(networkingv1.SchemeGroupVersion, "networkpolicies", Gen.networkPolicy).Kind,
		clusterWide(networkingv1.SchemeGroupVersion, "servicecidrs", Gen.serviceCIDR).immutable().status(Gen.serviceCIDRStatus).Kind,
		clusterWide(nodev1.SchemeGroupVersion, "runtimeclasses", Gen.runtimeClass).Kind,
		namespaced(policyv1.SchemeGroupVersion, "poddisruptionbudgets", Gen.disruptionBudget).status(Gen.disruptionBudgetStatus).Kind,
		clusterWide(rbacv1.SchemeGroupVersion, "clusterrolebindings", Gen.clusterRoleBinding).Kind,
		clusterWide(rbacv1.SchemeGroupVersion, "clusterroles", Gen.clusterRole).Kind,
		namespaced(rbacv1.SchemeGroupVersion, "rolebindings", Gen.roleBinding).withUpdate(Gen.updateRoleBinding).Kind,
		namespaced(rbacv1.SchemeGroupVersion, "roles", Gen.role).Kind,
		clusterWide(resourcev1.SchemeGroupVersion, "deviceclasses", Gen.deviceClass).Kind,
		namespaced(resourcev1.SchemeGroupVersion, "resourceclaims", Gen.resourceClaim).immutable().status(Gen.resourceClaimStatus).Kind,
		namespaced(resourcev1.SchemeGroupVersion, "resourceclaimtemplates", Gen.resourceClaimTemplate).immutable().Kind,
		clusterWide(resourcev1.SchemeGroupVersion, "resourceslices", Gen.resourceSlice).withUpdate(Gen.updateResourceSlice).Kind,
		clusterWide(schedulingv1.SchemeGroupVersion, "priorityclasses", Gen.priorityClass).withUpdate(Gen.updatePriorityClass).Kind,
		clusterWide(storagev1.SchemeGroupVersion, "csidrivers", Gen.csiDriver).withUpdate(Gen.updateCSIDriver).Kind,
		clusterWide(storagev1.SchemeGroupVersion, "csinodes", Gen.csiNode).Kind,
		namespaced(storagev1.SchemeGroupVersion, "csistoragecapacities", Gen.storageCapacity).withUpdate(Gen.updateStorageCapacity).Kind,
		clusterWide(storagev1.SchemeGroupVersion, "storageclasses", Gen.storageClass).withUpdate(Gen.updateStorageClass).Kind,
		clusterWide(storagev1.SchemeGroupVersion, "volumeattachments", Gen.volumeAttachment).immutable().status(Gen.volumeAttachmentStatus).Kind,
		clusterWide(storagev1.SchemeGroupVersion, "volumeattributesclasses", Gen.volumeAttributesClass).immutable().Kind,
	}
}
