package validation

import corev1 "k8s.io/api/core/v1"

func checkNamespaceFinalizers(root fieldValidator, namespace *corev1.Namespace) {
	for _, finalizer := range namespace.Spec.Finalizers {
		checkNamespaceFinalizer(root.child("spec", "finalizers"), finalizer)
	}
}

func checkNamespaceFinalize(root fieldValidator, namespace, _ *corev1.Namespace) {
	for i, finalizer := range namespace.Spec.Finalizers {
		checkNamespaceFinalizer(root.child("spec", "finalizers").index(i), finalizer)
	}
}

func checkNamespaceFinalizer(p fieldValidator, finalizer corev1.FinalizerName) {
	p.checkFormat(string(finalizer), qualifiedName)
	p.checkFormat(string(finalizer), finalizerDomain)
}

func checkNamespaceStatus(root fieldValidator, namespace, _ *corev1.Namespace) {
	p, phase := root.child("status", "Phase"), namespace.Status.Phase
	if namespace.DeletionTimestamp == nil && phase != corev1.NamespaceActive {
		p.invalid(phase, "may only be 'Active' if `deletionTimestamp` is empty")
	}
	if namespace.DeletionTimestamp != nil && phase != corev1.NamespaceTerminating {
		p.invalid(phase, "may only be 'Terminating' if `deletionTimestamp` is not empty")
	}
}
