package validation

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
)

func checkPriorityClass(root fieldValidator, class *schedulingv1.PriorityClass) {
	switch {
	case class.Name == "system-node-critical", class.Name == "system-cluster-critical":
	case strings.HasPrefix(class.Name, "system-"):
		root.child("metadata", "name").forbidden("priority class names with 'system-' prefix are reserved for system use only. error: " +
			class.Name + " is not a known system priority class")
	case class.Value > 1_000_000_000:
		root.child("value").forbidden("maximum allowed value of a user defined priority is 1000000000")
	}
	root.child("preemptionPolicy").preemptionPolicy(class.PreemptionPolicy)
}

func checkPriorityClassUpdate(root fieldValidator, class, old *schedulingv1.PriorityClass) {
	if class.Value != old.Value {
		root.child("value").forbidden("may not be changed in an update.")
	}
	root.child("preemptionPolicy").immutable(class.PreemptionPolicy, old.PreemptionPolicy)
}

func checkRuntimeClass(root fieldValidator, class *nodev1.RuntimeClass) {
	root.child("handler").checkFormat(class.Handler, dnsLabel)
	if class.Overhead != nil {
		root.child("overhead", "limits").resourceList(class.Overhead.PodFixed, containerResourceName)
	}
	if class.Scheduling == nil {
		return
	}
	p := root.child("scheduling", "tolerations")
	root.child("scheduling", "nodeSelector").labels(class.Scheduling.NodeSelector)
	// The errors' path is scheduling.tolerations.tolerations, as in kube-apiserver.
	checkTolerations(p.child("tolerations"), class.Scheduling.Tolerations)
	var tolerations seenValues[corev1.Toleration]
	for i, toleration := range class.Scheduling.Tolerations {
		toleration.TolerationSeconds = nil
		tolerations.checkUnique(p.index(i), toleration)
	}
}

func checkRuntimeClassUpdate(root fieldValidator, class, old *nodev1.RuntimeClass) {
	root.child("handler").immutable(class.Handler, old.Handler)
}
