package validation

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
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	networkingv1 "k8s.io/api/networking/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
)

// rulesByType holds the validation rules of each built-in kind, by Go type. A kind that is not listed has only its metadata checked.
var rulesByType = byGoType(
	kindRules[*corev1.ConfigMap]{createOrUpdate: checkConfigMap, update: checkConfigMapUpdate},
	kindRules[*corev1.Endpoints]{createOrUpdate: checkEndpoints}, //nolint:staticcheck // deprecated, but still served
	kindRules[*corev1.Event]{name: nameIsPathSegment, allowUnqualifiedFinalizers: true, createOrUpdate: checkEvent},
	kindRules[*corev1.LimitRange]{createOrUpdate: checkLimitRange},
	kindRules[*corev1.Namespace]{
		name: apivalidation.NameIsDNSLabel, create: checkNamespaceFinalizers,
		subresources: subresources[*corev1.Namespace]{"status": checkNamespaceStatus, "finalize": checkNamespaceFinalize},
	},
	kindRules[*corev1.Node]{createOrUpdate: checkNode, update: checkNodeUpdate, subresources: subresources[*corev1.Node]{"status": checkNodeStatus}},
	kindRules[*corev1.PersistentVolume]{createOrUpdate: checkPersistentVolume, update: checkPersistentVolumeUpdate},
	kindRules[*corev1.PersistentVolumeClaim]{
		createOrUpdate: checkClaim, update: checkClaimUpdate,
		subresources: subresources[*corev1.PersistentVolumeClaim]{"status": checkClaimStatus},
	},
	kindRules[*corev1.Pod]{
		createOrUpdate: checkPod, create: checkNewPod, update: checkPodUpdate,
		subresources: subresources[*corev1.Pod]{
			"status": checkPodStatus, "ephemeralcontainers": checkEphemeralUpdate, "resize": checkPodResize,
		},
	},
	kindRules[*corev1.PodTemplate]{createOrUpdate: checkPodTemplate},
	kindRules[*corev1.ReplicationController]{
		createOrUpdate: checkReplicationController,
		subresources:   subresources[*corev1.ReplicationController]{"status": checkReplicationControllerStatus},
	},
	kindRules[*corev1.ResourceQuota]{
		createOrUpdate: checkQuota, update: checkQuotaUpdate,
		subresources: subresources[*corev1.ResourceQuota]{"status": checkQuotaStatus},
	},
	kindRules[*corev1.Secret]{createOrUpdate: checkSecret, update: checkSecretUpdate},
	kindRules[*corev1.Service]{
		name: apivalidation.NameIsDNS1035Label, createOrUpdate: checkService, update: checkServiceUpdate,
		subresources: subresources[*corev1.Service]{"status": checkServiceStatus},
	},
	kindRules[*corev1.ServiceAccount]{},

	kindRules[*appsv1.ControllerRevision]{create: checkControllerRevision, update: checkControllerRevisionUpdate},
	kindRules[*appsv1.DaemonSet]{
		createOrUpdate: checkDaemonSet, update: checkDaemonSetUpdate,
		subresources: subresources[*appsv1.DaemonSet]{"status": checkDaemonSetStatus},
	},
	kindRules[*appsv1.Deployment]{
		createOrUpdate: checkDeployment, update: checkDeploymentUpdate,
		subresources: subresources[*appsv1.Deployment]{"status": checkDeploymentStatus},
	},
	kindRules[*appsv1.ReplicaSet]{
		createOrUpdate: checkReplicaSet, update: checkReplicaSetUpdate,
		subresources: subresources[*appsv1.ReplicaSet]{"status": checkReplicaSetStatus},
	},
	kindRules[*appsv1.StatefulSet]{
		name: apivalidation.NameIsDNSLabel, createOrUpdate: checkStatefulSet, create: checkNewStatefulSet, update: checkStatefulSetUpdate,
		subresources: subresources[*appsv1.StatefulSet]{"status": checkStatefulSetStatus},
	},
	kindRules[*batchv1.CronJob]{createOrUpdate: checkCronJob, create: checkCronJobName},
	kindRules[*batchv1.Job]{
		createOrUpdate: checkJob, update: checkJobUpdate,
		subresources: subresources[*batchv1.Job]{"status": checkJobStatus},
	},

	kindRules[*admissionregistrationv1.MutatingWebhookConfiguration]{allowUnqualifiedFinalizers: true, createOrUpdate: checkMutatingWebhooks},
	kindRules[*admissionregistrationv1.ValidatingWebhookConfiguration]{allowUnqualifiedFinalizers: true, createOrUpdate: checkValidatingWebhooks},
	kindRules[*admissionregistrationv1.ValidatingAdmissionPolicy]{
		allowUnqualifiedFinalizers: true, createOrUpdate: checkAdmissionPolicy,
		subresources: subresources[*admissionregistrationv1.ValidatingAdmissionPolicy]{"status": checkAdmissionPolicyStatus},
	},
	kindRules[*admissionregistrationv1.ValidatingAdmissionPolicyBinding]{allowUnqualifiedFinalizers: true, createOrUpdate: checkAdmissionPolicyBinding},
	kindRules[*autoscalingv1.Scale]{name: nameIsPathSegment, createOrUpdate: checkScale},
	kindRules[*autoscalingv2.HorizontalPodAutoscaler]{
		createOrUpdate: checkAutoscaler,
		subresources:   subresources[*autoscalingv2.HorizontalPodAutoscaler]{"status": checkAutoscalerStatus},
	},
	kindRules[*certificatesv1.CertificateSigningRequest]{
		name: nameIsPathSegment, create: checkSigningRequest,
		subresources: subresources[*certificatesv1.CertificateSigningRequest]{"status": checkSigningStatus, "approval": checkSigningConditions},
	},
	kindRules[*coordinationv1.Lease]{allowUnqualifiedFinalizers: true, createOrUpdate: checkLease},
	kindRules[*discoveryv1.EndpointSlice]{createOrUpdate: checkEndpointSlice, update: checkEndpointSliceUpdate},
	kindRules[*flowcontrolv1.FlowSchema]{
		createOrUpdate: checkFlowSchema,
		subresources:   subresources[*flowcontrolv1.FlowSchema]{"status": checkFlowSchemaStatus},
	},
	kindRules[*flowcontrolv1.PriorityLevelConfiguration]{
		createOrUpdate: checkPriorityLevel,
		subresources:   subresources[*flowcontrolv1.PriorityLevelConfiguration]{"status": checkPriorityLevelStatus},
	},
	kindRules[*networkingv1.Ingress]{
		createOrUpdate: checkIngress, create: checkIngressClassAnnotation,
		subresources: subresources[*networkingv1.Ingress]{"status": checkIngressStatus},
	},
	kindRules[*networkingv1.IngressClass]{createOrUpdate: checkIngressClass, update: checkIngressClassUpdate},
	kindRules[*networkingv1.IPAddress]{name: nameIsIP, createOrUpdate: checkIPAddress, update: checkIPAddressUpdate},
	kindRules[*networkingv1.NetworkPolicy]{createOrUpdate: checkNetworkPolicy},
	kindRules[*networkingv1.ServiceCIDR]{create: checkServiceCIDR, update: checkServiceCIDRUpdate},
	kindRules[*nodev1.RuntimeClass]{allowUnqualifiedFinalizers: true, createOrUpdate: checkRuntimeClass, update: checkRuntimeClassUpdate},
	kindRules[*policyv1.PodDisruptionBudget]{
		name: nameIsPathSegment, allowUnqualifiedFinalizers: true, createOrUpdate: checkDisruptionBudget,
		subresources: subresources[*policyv1.PodDisruptionBudget]{"status": checkDisruptionBudgetStatus},
	},
	kindRules[*rbacv1.ClusterRole]{name: nameIsPathSegment, createOrUpdate: checkClusterRole},
	kindRules[*rbacv1.ClusterRoleBinding]{name: nameIsPathSegment, createOrUpdate: checkClusterRoleBinding, update: checkClusterRoleBindingUpdate},
	kindRules[*rbacv1.Role]{name: nameIsPathSegment, createOrUpdate: checkRole},
	kindRules[*rbacv1.RoleBinding]{name: nameIsPathSegment, createOrUpdate: checkRoleBinding, update: checkRoleBindingUpdate},
	kindRules[*resourcev1.DeviceClass]{createOrUpdate: checkDeviceClass},
	kindRules[*resourcev1.ResourceClaim]{
		createOrUpdate: checkResourceClaim, update: checkResourceClaimUpdate,
		subresources: subresources[*resourcev1.ResourceClaim]{"status": checkResourceClaimStatus},
	},
	kindRules[*resourcev1.ResourceClaimTemplate]{createOrUpdate: checkResourceClaimTemplate, update: checkResourceClaimTemplateUpdate},
	kindRules[*resourcev1.ResourceSlice]{createOrUpdate: checkResourceSlice, update: checkResourceSliceUpdate},
	kindRules[*schedulingv1.PriorityClass]{create: checkPriorityClass, update: checkPriorityClassUpdate},
	kindRules[*storagev1.CSIDriver]{createOrUpdate: checkCSIDriver, update: checkCSIDriverUpdate},
	kindRules[*storagev1.CSINode]{createOrUpdate: checkCSINode, update: checkCSINodeUpdate},
	kindRules[*storagev1.CSIStorageCapacity]{createOrUpdate: checkStorageCapacity, update: checkStorageCapacityUpdate},
	kindRules[*storagev1.StorageClass]{createOrUpdate: checkStorageClass, update: checkStorageClassUpdate},
	kindRules[*storagev1.VolumeAttachment]{
		createOrUpdate: checkVolumeAttachment, create: checkNewVolumeAttachment, update: checkVolumeAttachmentUpdate,
		subresources: subresources[*storagev1.VolumeAttachment]{"status": checkVolumeAttachmentStatus},
	},
	kindRules[*storagev1.VolumeAttributesClass]{createOrUpdate: checkVolumeAttributesClass, update: checkVolumeAttributesClassUpdate},
)
