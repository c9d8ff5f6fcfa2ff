package kubecontrollers

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/sim/quota"
)

func quotaController() controller.Controller {
	return &funcController{
		name:            "resourcequota-controller",
		watchOtherKinds: enqueueNamespaceQuotas,
		syncFuncs:       syncFuncs{quotaKind: syncWithoutRequeue(syncQuotaUsage)},
	}
}

// enqueueNamespaceQuotas queues the ResourceQuotas in the namespace of the object that changed. A change to a CRD queues the
// quotas of every namespace, because they may count objects of the CRD's kind.
func enqueueNamespaceQuotas(reader controller.Reader, event controller.Event) []controller.Key {
	object := event.Object()
	if object.GetNamespace() == "" && kindOf(object) != crdKind || len(reader.List(quotaKind, object.GetNamespace())) == 0 {
		return nil
	}
	return []controller.Key{keyOf(quotaKind, object.GetNamespace(), "")}
}

func syncQuotaUsage(writer controller.Client, limits *corev1.ResourceQuota) error {
	for _, scope := range quota.UnknownScopes(limits) {
		writer.NotSimulated("the quota scope " + string(scope) + ", which counts and refuses nothing")
	}
	status := corev1.ResourceQuotaStatus{Hard: limits.Spec.Hard, Used: quota.Usage(writer, limits)}
	if semanticEqual(status, limits.Status) {
		return nil
	}
	return updateStatus(writer, limits, "its usage was counted", func(limits *corev1.ResourceQuota) { limits.Status = status })
}
