package builtin

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

var secretRules = rules[*corev1.Secret]{defaults: defaultSecret}

// defaultSecret sets a Secret's defaults, and moves the write-only stringData into data.
func defaultSecret(secret *corev1.Secret) {
	setIfZero(&secret.Type, corev1.SecretTypeOpaque)
	if len(secret.StringData) > 0 && secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	for key, value := range secret.StringData {
		secret.Data[key] = []byte(value)
	}
	secret.StringData = nil
}

var serviceAccountRules = rules[*corev1.ServiceAccount]{
	create: keepOnlySecretNames,
	update: func(account, _ *corev1.ServiceAccount) { keepOnlySecretNames(account) },
}

func keepOnlySecretNames(account *corev1.ServiceAccount) {
	forEach(account.Secrets, func(secret *corev1.ObjectReference) { *secret = corev1.ObjectReference{Name: secret.Name} })
}

var namespaceRules = rules[*corev1.Namespace]{
	defaults: defaultNamespace,
	spec:     accessorFor(func(n *corev1.Namespace) *corev1.NamespaceSpec { return &n.Spec }),
	status:   accessorFor(func(n *corev1.Namespace) *corev1.NamespaceStatus { return &n.Status }),
	create: func(n *corev1.Namespace) {
		if !slices.Contains(n.Spec.Finalizers, corev1.FinalizerKubernetes) {
			n.Spec.Finalizers = append(n.Spec.Finalizers, corev1.FinalizerKubernetes)
		}
		defaultNamespace(n) // sets the kubernetes.io/metadata.name label again, since a generated name is known only now
	},
	update: func(n, old *corev1.Namespace) { n.Spec.Finalizers = slices.Clone(old.Spec.Finalizers) },
	subresources: map[string]func(n, old *corev1.Namespace){
		"finalize": func(_, _ *corev1.Namespace) {}, // keeps spec.finalizers as sent: only this subresource may change them
	},
}

func defaultNamespace(namespace *corev1.Namespace) {
	setIfZero(&namespace.Status.Phase, corev1.NamespaceActive)
	if namespace.Name != "" {
		namespace.Labels = withEntry(namespace.Labels, corev1.LabelMetadataName, namespace.Name)
	}
}

var nodeRules = rules[*corev1.Node]{
	defaults: defaultNode,
	dropUnknownFields: func(node *corev1.Node, in fieldPath) {
		dropField(in, "spec.podPreemptionPolicy", &node.Spec)
		dropField(in, "status.declaredFeatures", &node.Status)
		dropField(in, "status.nodeInfo.runningInUserNamespace", &node.Status.NodeInfo)
	},
	dropDisabledFields:  func(node *corev1.Node) { node.Spec.ConfigSource, node.Status.Config = nil, nil }, //nolint:staticcheck // Deprecated, and still served.
	spec:                accessorFor(func(node *corev1.Node) *corev1.NodeSpec { return &node.Spec }),
	status:              accessorFor(func(node *corev1.Node) *corev1.NodeStatus { return &node.Status }),
	allowStatusOnCreate: true,
}

func defaultNode(node *corev1.Node) {
	// podCIDR must equal podCIDRs[0]. If they disagree, podCIDR wins.
	switch spec := &node.Spec; {
	case spec.PodCIDR != "" && (len(spec.PodCIDRs) == 0 || spec.PodCIDRs[0] != spec.PodCIDR):
		spec.PodCIDRs = []string{spec.PodCIDR}
	case len(spec.PodCIDRs) > 0:
		spec.PodCIDR = spec.PodCIDRs[0]
	}
	if len(node.Status.Allocatable) == 0 {
		copyMissingResources(&node.Status.Allocatable, node.Status.Capacity)
	}
	roundUpToMilli(node.Status.Capacity, node.Status.Allocatable)
}

var limitRangeRules = rules[*corev1.LimitRange]{
	defaults: func(limits *corev1.LimitRange) { forEach(limits.Spec.Limits, defaultLimit) },
}

func defaultLimit(limit *corev1.LimitRangeItem) {
	if limit.Type == corev1.LimitTypeContainer {
		copyMissingResources(&limit.Default, limit.Max)
		copyMissingResources(&limit.DefaultRequest, limit.Default)
		copyMissingResources(&limit.DefaultRequest, limit.Min)
	}
	roundUpToMilli(limit.Max, limit.Min, limit.Default, limit.DefaultRequest, limit.MaxLimitRequestRatio)
}

var resourceQuotaRules = rules[*corev1.ResourceQuota]{
	defaults: func(q *corev1.ResourceQuota) { roundUpToMilli(q.Spec.Hard, q.Status.Hard, q.Status.Used) },
	spec:     accessorFor(func(q *corev1.ResourceQuota) *corev1.ResourceQuotaSpec { return &q.Spec }),
	status:   accessorFor(func(q *corev1.ResourceQuota) *corev1.ResourceQuotaStatus { return &q.Status }),
}
