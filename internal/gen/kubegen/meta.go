package kubegen

import (
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// word returns a string that is valid as any kind of name, and as a label value.
func (g Gen) word() string { return oneOf(g, "alpha", "beta", "gamma", "delta-2") }

func (g Gen) words() []string { return firstAndSubset(g, "alpha", "beta", "gamma") }

func (g Gen) labelKey() string {
	return oneOf(g, "tier", "example.com/team", "app.kubernetes.io/part-of")
}

func (g Gen) stringMap(keys ...string) map[string]string {
	var entries map[string]string
	for _, key := range subset(g, keys...) {
		if entries == nil {
			entries = map[string]string{}
		}
		entries[key] = g.word()
	}
	return entries
}

// Labels generates a map of labels. It can also be used as a nodeSelector.
func (g Gen) Labels() map[string]string { return g.stringMap("tier", "example.com/team", "track") }

// Annotations generates annotations.
func (g Gen) Annotations() map[string]string { return g.stringMap("note", "example.com/checksum") }

func (g Gen) templateMeta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Labels: g.Labels(), Annotations: g.Annotations()}
}

// LabelSelector generates a selector, which may be empty.
func (g Gen) LabelSelector() metav1.LabelSelector {
	return metav1.LabelSelector{MatchLabels: g.stringMap("tier", "zone"), MatchExpressions: upTo(g, 2, g.labelRequirement)}
}

func (g Gen) labelRequirement() metav1.LabelSelectorRequirement {
	requirement := metav1.LabelSelectorRequirement{Key: g.labelKey()}
	if g.oneInTwo() {
		requirement.Operator, requirement.Values = oneOf(g, metav1.LabelSelectorOpIn, metav1.LabelSelectorOpNotIn), g.words()
	} else {
		requirement.Operator = oneOf(g, metav1.LabelSelectorOpExists, metav1.LabelSelectorOpDoesNotExist)
	}
	return requirement
}

// time returns a time in 1999, so that tests can tell a generated time from one that an API server set.
func (g Gen) time() metav1.Time {
	return metav1.Date(1999, time.March, 1+g.intn(3), 12, 0, 0, 0, time.UTC)
}

func (g Gen) microTime() metav1.MicroTime {
	return metav1.NewMicroTime(g.time().Add(time.Duration(g.intn(2)) * 1500 * time.Microsecond))
}

func (g Gen) conditions() []metav1.Condition {
	return list(g, 0, 2, func(i int) metav1.Condition {
		return metav1.Condition{
			Type:               numbered("Ready", i),
			Status:             oneOf(g, metav1.ConditionTrue, metav1.ConditionFalse),
			Reason:             "Checked",
			Message:            oneOfOrZero(g, "all is well"),
			LastTransitionTime: g.time(),
		}
	})
}

func (g Gen) localReference() corev1.LocalObjectReference {
	return corev1.LocalObjectReference{Name: g.word()}
}

func (g Gen) objectReference() corev1.ObjectReference {
	return corev1.ObjectReference{Kind: oneOfOrZero(g, "Pod"), Name: g.word(), APIVersion: oneOfOrZero(g, "v1")}
}

func (g Gen) count() int32 { return int32(g.intn(4)) }

func (g Gen) portNumber() int32 { return oneOf[int32](g, 80, 443, 8080, 9090) }

func (g Gen) port() intstr.IntOrString {
	return oneOf(g, intstr.FromInt32(80), intstr.FromInt32(8080), intstr.FromString("http"))
}

// intOrPercent returns a positive number or percentage, as for maxSurge.
func (g Gen) intOrPercent() intstr.IntOrString {
	return oneOf(g, intstr.FromInt32(1), intstr.FromInt32(2), intstr.FromString("50%"))
}

func (g Gen) protocol() corev1.Protocol {
	return oneOf(g, corev1.ProtocolTCP, corev1.ProtocolUDP, corev1.ProtocolSCTP)
}

// address returns the i'th IP address of a range that is reserved for documentation.
func address(i int) string { return "192.0.2." + strconv.Itoa(i+1) }
