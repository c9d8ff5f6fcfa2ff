package kubegen

import (
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/utils/ptr"
)

func (g Gen) bytesByKey(keys ...string) map[string][]byte {
	data := map[string][]byte{}
	for _, key := range subset(g, keys...) {
		data[key] = []byte(g.word())
	}
	return data
}

func (g Gen) configMap(config *corev1.ConfigMap) {
	if !ptr.Deref(config.Immutable, false) {
		config.Data, config.BinaryData, config.Immutable = g.stringMap("app.conf", "LEVEL"), g.bytesByKey("blob"), g.optionalBool()
	}
}

func (g Gen) secret(secret *corev1.Secret) {
	secret.Type = oneOfOrZero(g, corev1.SecretTypeOpaque, corev1.SecretTypeBasicAuth, "example.com/custom")
	g.updateSecret(secret)
}

func (g Gen) updateSecret(secret *corev1.Secret) {
	if ptr.Deref(secret.Immutable, false) {
		return
	}
	secret.Data, secret.StringData, secret.Immutable = g.bytesByKey("token", "password"), g.stringMap("password", "extra"), g.optionalBool()
	if secret.Type == corev1.SecretTypeBasicAuth {
		secret.Data[corev1.BasicAuthUsernameKey] = []byte(g.word())
	}
}

func (g Gen) serviceAccount(account *corev1.ServiceAccount) {
	account.Secrets = upTo(g, 1, g.objectReference)
	account.ImagePullSecrets = upTo(g, 2, g.localReference)
	account.AutomountServiceAccountToken = g.optionalBool()
}

func (g Gen) namespace(namespace *corev1.Namespace) {
	namespace.Spec.Finalizers = subset(g, corev1.FinalizerKubernetes, "example.com/archive")
}

func (g Gen) namespaceStatus(namespace *corev1.Namespace) {
	namespace.Status = corev1.NamespaceStatus{
		Conditions: subset(g, corev1.NamespaceCondition{Type: "Checked", Status: corev1.ConditionTrue, LastTransitionTime: g.time()}),
	}
}

func (g Gen) node(node *corev1.Node) {
	node.Spec.PodCIDR, node.Spec.PodCIDRs = oneOfOrZero(g, "10.244.1.0/24"), subset(g, oneOf(g, "10.244.1.0/24", "10.244.2.0/24"))
	node.Spec.ProviderID = oneOfOrZero(g, "example://machine")
	g.updateNode(node)
}

func (g Gen) updateNode(node *corev1.Node) {
	node.Spec.Unschedulable = g.oneInTwo()
	node.Spec.Taints = list(g, 0, 2, func(i int) corev1.Taint {
		return corev1.Taint{Key: numbered("dedicated", i), Value: zeroOr(g, g.word), Effect: g.taintEffect()}
	})
}

func (g Gen) nodeStatus(node *corev1.Node) {
	node.Status = corev1.NodeStatus{
		Capacity:    g.ResourceList(),
		Allocatable: zeroOr(g, g.ResourceList),
		Addresses:   subset(g, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: address(0)}),
		Conditions:  subset(g, corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: g.time()}),
		NodeInfo:    corev1.NodeSystemInfo{Architecture: oneOfOrZero(g, "arm64")},
	}
}

func (g Gen) limitRange(limits *corev1.LimitRange) {
	cpu := func(amount string) (amounts corev1.ResourceList) {
		if g.oneInTwo() {
			setQuantity(&amounts, corev1.ResourceCPU, amount)
		}
		return amounts
	}
	storage := corev1.ResourceList{corev1.ResourceStorage: g.Quantity()}
	limits.Spec.Limits = subset(g,
		corev1.LimitRangeItem{Type: corev1.LimitTypeContainer, Min: cpu("0.0101"), DefaultRequest: cpu("0.5"), Default: cpu("1000m"), Max: cpu("2.0001")},
		corev1.LimitRangeItem{Type: corev1.LimitTypePod, Max: g.ResourceList()},
		corev1.LimitRangeItem{Type: corev1.LimitTypePersistentVolumeClaim, Max: storage})
}

func (g Gen) resourceQuota(quota *corev1.ResourceQuota) {
	quota.Spec.Scopes = subset(g, corev1.ResourceQuotaScopeNotTerminating, corev1.ResourceQuotaScopeNotBestEffort)
	quota.Spec.ScopeSelector = oneOfOrNil(g, corev1.ScopeSelector{MatchExpressions: []corev1.ScopedResourceSelectorRequirement{
		{ScopeName: corev1.ResourceQuotaScopePriorityClass, Operator: corev1.ScopeSelectorOpIn, Values: g.words()},
	}})
	g.updateResourceQuota(quota)
}

func (g Gen) updateResourceQuota(quota *corev1.ResourceQuota) { quota.Spec.Hard = g.ResourceList() }

func (g Gen) resourceQuotaStatus(quota *corev1.ResourceQuota) {
	quota.Status = corev1.ResourceQuotaStatus{Hard: g.ResourceList(), Used: g.ResourceList()}
}

func (g Gen) coreEvent(event *corev1.Event) {
	event.InvolvedObject = g.objectReference()
	event.InvolvedObject.Namespace = event.Namespace
	event.Type, event.Reason, event.Message = oneOfOrZero(g, corev1.EventTypeNormal), oneOfOrZero(g, "Synced"), zeroOr(g, g.word)
	event.Source.Component, event.Count = zeroOr(g, g.word), g.count()
	event.FirstTimestamp, event.LastTimestamp = zeroOr(g, g.time), zeroOr(g, g.time)
}

func (g Gen) eventsV1Event(event *eventsv1.Event) {
	event.Regarding, event.Related = g.objectReference(), optional(g, g.objectReference)
	event.Regarding.Namespace = event.Namespace
	event.EventTime, event.Note = g.microTime(), zeroOr(g, g.word)
	event.Type, event.Reason, event.Action = oneOf(g, corev1.EventTypeNormal, corev1.EventTypeWarning), "Synced", "Sync"
	event.ReportingController, event.ReportingInstance = "example.com/controller", g.word()
	g.updateEventsV1Event(event)
}

func (g Gen) updateEventsV1Event(event *eventsv1.Event) {
	event.Series = oneOfOrNil(g, eventsv1.EventSeries{Count: 2 + g.count(), LastObservedTime: g.microTime()})
}

func (g Gen) lease(lease *coordinationv1.Lease) {
	lease.Spec = coordinationv1.LeaseSpec{
		HolderIdentity:       optional(g, g.word),
		LeaseDurationSeconds: oneOfOrNil[int32](g, 15),
		AcquireTime:          optional(g, g.microTime),
		RenewTime:            optional(g, g.microTime),
		LeaseTransitions:     optional(g, g.count),
	}
	if g.setsGatedField() {
		lease.Spec.Strategy, lease.Spec.PreferredHolder = new(coordinationv1.OldestEmulationVersion), new(g.word())
	}
}
