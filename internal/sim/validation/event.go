package validation

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// checkEvent validates an Event by the rules of the core group, which are looser than those of events.k8s.io.
func checkEvent(root fieldValidator, event *corev1.Event) {
	subject := event.InvolvedObject.Namespace
	if event.EventTime.IsZero() {
		if subject != event.Namespace && (subject != "" || event.Namespace != metav1.NamespaceDefault) {
			root.child("involvedObject", "namespace").invalid(subject, "does not match event.namespace")
		}
		return
	}
	if subject == "" && event.Namespace != metav1.NamespaceDefault && event.Namespace != metav1.NamespaceSystem {
		root.child("involvedObject", "namespace").invalid(subject, "does not match event.namespace")
	}
	root.child("reportingComponent").requireValue(event.ReportingController)
	root.child("reportingComponent").checkFormat(event.ReportingController, qualifiedName)
	root.child("reportingInstance").requireValue(event.ReportingInstance)
	root.child("action").requireValue(event.Action)
	root.child("reason").requireValue(event.Reason)
	short := func(name, text string, limit int) {
		if len(text) > limit {
			root.child(name).invalid("", fmt.Sprintf("can have at most %d characters", limit))
		}
	}
	short("reportingInstance", event.ReportingInstance, 128)
	short("action", event.Action, 128)
	short("reason", event.Reason, 128)
	short("message", event.Message, 1024)
}
