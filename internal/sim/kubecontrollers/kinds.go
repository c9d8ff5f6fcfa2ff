package kubecontrollers

import (
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var (
	claimKind                 = schema.GroupKind{Group: corev1.GroupName, Kind: "PersistentVolumeClaim"}
	configMapKind             = schema.GroupKind{Group: corev1.GroupName, Kind: "ConfigMap"}
	endpointsKind             = schema.GroupKind{Group: corev1.GroupName, Kind: "Endpoints"}
	namespaceKind             = schema.GroupKind{Group: corev1.GroupName, Kind: "Namespace"}
	nodeKind                  = schema.GroupKind{Group: corev1.GroupName, Kind: "Node"}
	podKind                   = schema.GroupKind{Group: corev1.GroupName, Kind: "Pod"}
	quotaKind                 = schema.GroupKind{Group: corev1.GroupName, Kind: "ResourceQuota"}
	replicationControllerKind = schema.GroupKind{Group: corev1.GroupName, Kind: "ReplicationController"}
	secretKind                = schema.GroupKind{Group: corev1.GroupName, Kind: "Secret"}
	serviceAccountKind        = schema.GroupKind{Group: corev1.GroupName, Kind: "ServiceAccount"}
	serviceKind               = schema.GroupKind{Group: corev1.GroupName, Kind: "Service"}
	volumeKind                = schema.GroupKind{Group: corev1.GroupName, Kind: "PersistentVolume"}

	daemonSetKind   = schema.GroupKind{Group: appsv1.GroupName, Kind: "DaemonSet"}
	deploymentKind  = schema.GroupKind{Group: appsv1.GroupName, Kind: "Deployment"}
	replicaSetKind  = schema.GroupKind{Group: appsv1.GroupName, Kind: "ReplicaSet"}
	revisionKind    = schema.GroupKind{Group: appsv1.GroupName, Kind: "ControllerRevision"}
	statefulSetKind = schema.GroupKind{Group: appsv1.GroupName, Kind: "StatefulSet"}

	cronJobKind = schema.GroupKind{Group: batchv1.GroupName, Kind: "CronJob"}
	jobKind     = schema.GroupKind{Group: batchv1.GroupName, Kind: "Job"}

	autoscalerKind       = schema.GroupKind{Group: autoscalingv2.GroupName, Kind: "HorizontalPodAutoscaler"}
	disruptionBudgetKind = schema.GroupKind{Group: policyv1.GroupName, Kind: "PodDisruptionBudget"}
	clusterRoleKind      = schema.GroupKind{Group: rbacv1.GroupName, Kind: "ClusterRole"}
	crdKind              = schema.GroupKind{Group: apiextensionsv1.GroupName, Kind: "CustomResourceDefinition"}
	endpointSliceKind    = schema.GroupKind{Group: discoveryv1.GroupName, Kind: "EndpointSlice"}
	signingRequestKind   = schema.GroupKind{Group: certificatesv1.GroupName, Kind: "CertificateSigningRequest"}
	storageClassKind     = schema.GroupKind{Group: storagev1.GroupName, Kind: "StorageClass"}
)
