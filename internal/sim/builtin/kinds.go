package builtin

import (
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// rulesOf returns the rules for an object's kind. It returns nil for a kind that is stored
// just as it is sent, such as ConfigMap or Role.
func rulesOf(object client.Object) untypedRules {
	switch object.(type) {
	case *admissionregistrationv1.MutatingWebhookConfiguration:
		return &mutatingWebhookConfigurationRules
	case *admissionregistrationv1.ValidatingWebhookConfiguration:
		return &validatingWebhookConfigurationRules
	case *admissionregistrationv1.ValidatingAdmissionPolicy:
		return &validatingAdmissionPolicyRules
	case *admissionregistrationv1.ValidatingAdmissionPolicyBinding:
		return &validatingAdmissionPolicyBindingRules
	case *appsv1.DaemonSet:
		return &daemonSetRules
	case *appsv1.Deployment:
		return &deploymentRules
	case *appsv1.ReplicaSet:
		return &replicaSetRules
	case *appsv1.StatefulSet:
		return &statefulSetRules
	case *autoscalingv2.HorizontalPodAutoscaler:
		return &horizontalPodAutoscalerRules
	case *batchv1.CronJob:
		return &cronJobRules
	case *batchv1.Job:
		return &jobRules
	case *certificatesv1.CertificateSigningRequest:
		return &certificateSigningRequestRules
	case *coordinationv1.Lease:
		return &leaseRules
	case *corev1.Endpoints: //nolint:staticcheck // Deprecated, and still served.
		return &endpointsRules
	case *corev1.LimitRange:
		return &limitRangeRules
	case *corev1.Namespace:
		return &namespaceRules
	case *corev1.Node:
		return &nodeRules
	case *corev1.PersistentVolume:
		return &persistentVolumeRules
	case *corev1.PersistentVolumeClaim:
		return &persistentVolumeClaimRules
	case *corev1.Pod:
		return &podRules
	case *corev1.PodTemplate:
		return &podTemplateRules
	case *corev1.ReplicationController:
		return &replicationControllerRules
	case *corev1.ResourceQuota:
		return &resourceQuotaRules
	case *corev1.Secret:
		return &secretRules
	case *corev1.Service:
		return &serviceRules
	case *corev1.ServiceAccount:
		return &serviceAccountRules
	case *discoveryv1.EndpointSlice:
		return &endpointSliceRules
	case *flowcontrolv1.FlowSchema:
		return &flowSchemaRules
	case *flowcontrolv1.PriorityLevelConfiguration:
		return &priorityLevelConfigurationRules
	case *networkingv1.Ingress:
		return &ingressRules
	case *networkingv1.IngressClass:
		return &ingressClassRules
	case *networkingv1.NetworkPolicy:
		return &networkPolicyRules
	case *networkingv1.ServiceCIDR:
		return &serviceCIDRRules
	case *policyv1.PodDisruptionBudget:
		return &podDisruptionBudgetRules
	case *rbacv1.ClusterRoleBinding:
		return &clusterRoleBindingRules
	case *rbacv1.RoleBinding:
		return &roleBindingRules
	case *resourcev1.DeviceClass:
		return &deviceClassRules
	case *resourcev1.ResourceClaim:
		return &resourceClaimRules
	case *resourcev1.ResourceClaimTemplate:
		return &resourceClaimTemplateRules
	case *resourcev1.ResourceSlice:
		return &resourceSliceRules
	case *schedulingv1.PriorityClass:
		return &priorityClassRules
	case *storagev1.CSIDriver:
		return &csiDriverRules
	case *storagev1.CSINode:
		return &csiNodeRules
	case *storagev1.StorageClass:
		return &storageClassRules
	case *storagev1.VolumeAttachment:
		return &volumeAttachmentRules
	}
	return nil
}
