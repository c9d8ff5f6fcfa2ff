package validation

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func checkScheduling(p fieldValidator, spec *corev1.PodSpec) {
	p.child("nodeSelector").labels(spec.NodeSelector)
	p.child("nodeName").optionalFormat(spec.NodeName, dnsSubdomain)
	p.child("priorityClassName").optionalFormat(spec.PriorityClassName, dnsSubdomain)
	p.child("preemptionPolicy").preemptionPolicy(spec.PreemptionPolicy)
	checkTolerations(p.child("tolerations"), spec.Tolerations)
	checkTopologySpread(p.child("topologySpreadConstraints"), spec.TopologySpreadConstraints)
	if spec.Affinity != nil {
		checkAffinity(p.child("affinity"), spec.Affinity)
	}
	var gates seenValues[string]
	for i, gate := range spec.SchedulingGates {
		at := p.child("schedulingGates").index(i)
		at.checkFormat(gate.Name, qualifiedName)
		if gates.seenBefore(gate.Name) {
			at.duplicate(gate.Name)
		}
	}
}

func (p fieldValidator) preemptionPolicy(policy *corev1.PreemptionPolicy) {
	if policy != nil {
		requiredOneOf(p, *policy, corev1.PreemptLowerPriority, corev1.PreemptNever)
	}
}

func (p fieldValidator) taintEffect(effect corev1.TaintEffect) {
	requiredOneOf(p, effect, corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute)
}

func checkTolerations(p fieldValidator, tolerations []corev1.Toleration) {
	for i, toleration := range tolerations {
		at := p.index(i)
		operator := at.child("operator")
		at.child("key").optionalFormat(toleration.Key, qualifiedName)
		if toleration.Key == "" && toleration.Operator != corev1.TolerationOpExists {
			operator.invalid(toleration.Operator, "operator must be Exists when `key` is empty, which means \"match all values and all keys\"")
		}
		if toleration.TolerationSeconds != nil && toleration.Effect != corev1.TaintEffectNoExecute {
			at.child("effect").invalid(toleration.Effect, "effect must be 'NoExecute' when `tolerationSeconds` is set")
		}
		switch toleration.Operator {
		case corev1.TolerationOpEqual, "":
			operator.optionalFormat(toleration.Value, content.IsLabelValue)
		case corev1.TolerationOpExists:
			if toleration.Value != "" {
				operator.invalid(toleration.Value, "value must be empty when `operator` is 'Exists'")
			}
		default:
			oneOf(operator, toleration.Operator, corev1.TolerationOpEqual, corev1.TolerationOpExists)
		}
		if toleration.Effect != "" {
			at.child("effect").taintEffect(toleration.Effect)
		}
	}
}

func checkTopologySpread(p fieldValidator, constraints []corev1.TopologySpreadConstraint) {
	for i, constraint := range constraints {
		at := p.index(i)
		if constraint.MaxSkew <= 0 {
			at.child("maxSkew").invalid(constraint.MaxSkew, "must be greater than zero")
		}
		if constraint.TopologyKey == "" {
			at.child("topologyKey").required("can not be empty")
		}
		oneOf(at.child("whenUnsatisfiable"), constraint.WhenUnsatisfiable, corev1.DoNotSchedule, corev1.ScheduleAnyway)
		for _, later := range constraints[i+1:] {
			if later.TopologyKey == constraint.TopologyKey && later.WhenUnsatisfiable == constraint.WhenUnsatisfiable {
				at.child("{topologyKey, whenUnsatisfiable}").duplicate(fmt.Sprintf("{%s, %s}", later.TopologyKey, later.WhenUnsatisfiable))
			}
		}
		nilOrPositive(at.child("minDomains"), constraint.MinDomains)
		if constraint.MinDomains != nil && constraint.WhenUnsatisfiable != corev1.DoNotSchedule {
			at.child("minDomains").invalid(*constraint.MinDomains,
				"can only use minDomains if whenUnsatisfiable=DoNotSchedule, not "+string(constraint.WhenUnsatisfiable))
		}
		nilOrOneOf(at.child("nodeAffinityPolicy"), constraint.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore)
		nilOrOneOf(at.child("nodeTaintsPolicy"), constraint.NodeTaintsPolicy, corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore)
		at.child("labelSelector").labelSelector(constraint.LabelSelector)
		checkLabelKeys(at.child("matchLabelKeys"), constraint.MatchLabelKeys, constraint.LabelSelector)
		checkKeysNotRepeatedInSelector(at, constraint.MatchLabelKeys, constraint.LabelSelector)
	}
}

func checkLabelKeys(p fieldValidator, keys []string, selector *metav1.LabelSelector) {
	if len(keys) > 0 && selector == nil {
		p.forbidden("must not be specified when labelSelector is not set")
		return
	}
	for i, key := range keys {
		p.index(i).checkFormat(key, qualifiedName)
	}
}

// checkKeysNotRepeatedInSelector refuses a key of matchLabelKeys that the labelSelector uses twice or more. One use is
// allowed, because the API server adds each such key to a new Pod's selector.
func checkKeysNotRepeatedInSelector(p fieldValidator, keys []string, selector *metav1.LabelSelector) {
	if selector == nil {
		return
	}
	for i, key := range keys {
		_, labelled := selector.MatchLabels[key]
		uses := countSet(labelled)
		for _, expression := range selector.MatchExpressions {
			uses += countSet(expression.Key == key)
		}
		if uses > 1 {
			p.index(i).invalid(key, "exists in both matchLabelKeys and labelSelector")
		}
	}
}

const (
	requiredTerms  = "requiredDuringSchedulingIgnoredDuringExecution"
	preferredTerms = "preferredDuringSchedulingIgnoredDuringExecution"
)

func checkAffinity(p fieldValidator, affinity *corev1.Affinity) {
	if node := affinity.NodeAffinity; node != nil {
		if node.RequiredDuringSchedulingIgnoredDuringExecution != nil {
			checkNodeSelector(p.child("nodeAffinity", requiredTerms), node.RequiredDuringSchedulingIgnoredDuringExecution)
		}
		for i, term := range node.PreferredDuringSchedulingIgnoredDuringExecution {
			at := p.child("nodeAffinity", preferredTerms).index(i)
			at.child("weight").weight(term.Weight)
			checkNodeTerm(at.child("preference"), term.Preference)
		}
	}
	if pod := affinity.PodAffinity; pod != nil {
		checkPodAffinity(p.child("podAffinity"), pod)
	}
	if pod := affinity.PodAntiAffinity; pod != nil {
		checkPodAffinity(p.child("podAntiAffinity"), (*corev1.PodAffinity)(pod))
	}
}

func (p fieldValidator) weight(weight int32) {
	if weight < 1 || weight > 100 {
		p.invalid(weight, "must be in the range 1-100")
	}
}

func checkNodeSelector(p fieldValidator, selector *corev1.NodeSelector) {
	if len(selector.NodeSelectorTerms) == 0 {
		p.child("nodeSelectorTerms").required("must have at least one node selector term")
	}
	for i, term := range selector.NodeSelectorTerms {
		at := p.child("nodeSelectorTerms").index(i)
		checkNodeTerm(at, term)
		// Only required terms must have valid label values. kube-apiserver does not check the values of preferred terms.
		for j, expression := range term.MatchExpressions {
			for k, value := range expression.Values {
				at.child("matchExpressions").index(j).child("values").index(k).checkFormat(value, content.IsLabelValue)
			}
		}
	}
}

func checkNodeTerm(p fieldValidator, term corev1.NodeSelectorTerm) {
	for i, expression := range term.MatchExpressions {
		checkNodeExpression(p.child("matchExpressions").index(i), expression)
	}
	for i, expression := range term.MatchFields {
		at := p.child("matchFields").index(i)
		if expression.Operator != corev1.NodeSelectorOpIn && expression.Operator != corev1.NodeSelectorOpNotIn {
			at.child("operator").invalid(expression.Operator, "not a valid selector operator")
		} else if len(expression.Values) != 1 {
			at.child("values").required("must be only one value when `operator` is 'In' or 'NotIn' for node field selector")
		}
		if expression.Key != metav1.ObjectNameField {
			at.child("key").invalid(expression.Key, "not a valid field selector key")
		}
		for j, value := range expression.Values {
			if expression.Key == metav1.ObjectNameField {
				at.child("values").index(j).checkFormat(value, dnsSubdomain)
			}
		}
	}
}

func checkNodeExpression(p fieldValidator, expression corev1.NodeSelectorRequirement) {
	switch values := len(expression.Values); expression.Operator {
	case corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn:
		if values == 0 {
			p.child("values").required("must be specified when `operator` is 'In' or 'NotIn'")
		}
	case corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist:
		if values > 0 {
			p.child("values").forbidden("may not be specified when `operator` is 'Exists' or 'DoesNotExist'")
		}
	case corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt:
		if values != 1 {
			p.child("values").required("must be specified single value when `operator` is 'Lt' or 'Gt'")
		}
	default:
		p.child("operator").invalid(expression.Operator, "not a valid selector operator")
	}
	p.child("key").checkFormat(expression.Key, qualifiedName)
}

func checkPodAffinity(p fieldValidator, affinity *corev1.PodAffinity) {
	for i, term := range affinity.RequiredDuringSchedulingIgnoredDuringExecution {
		checkPodTerm(p.child(requiredTerms).index(i), term)
	}
	for i, term := range affinity.PreferredDuringSchedulingIgnoredDuringExecution {
		at := p.child(preferredTerms).index(i)
		at.child("weight").weight(term.Weight)
		checkPodTerm(at.child("podAffinityTerm"), term.PodAffinityTerm)
	}
}

func checkPodTerm(p fieldValidator, term corev1.PodAffinityTerm) {
	p.child("labelSelector").labelSelector(term.LabelSelector)
	p.child("namespaceSelector").labelSelector(term.NamespaceSelector)
	for _, namespace := range term.Namespaces {
		p.child("namespace").checkFormat(namespace, dnsLabel)
	}
	checkLabelKeys(p.child("matchLabelKeys"), term.MatchLabelKeys, term.LabelSelector)
	checkLabelKeys(p.child("mismatchLabelKeys"), term.MismatchLabelKeys, term.LabelSelector)
	checkKeysNotRepeatedInSelector(p, term.MatchLabelKeys, term.LabelSelector)
	for i, key := range term.MatchLabelKeys {
		if slices.Contains(term.MismatchLabelKeys, key) {
			p.child("matchLabelKeys").index(i).invalid(key, "exists in both matchLabelKeys and mismatchLabelKeys")
		}
	}
	if term.TopologyKey == "" {
		p.child("topologyKey").required("can not be empty")
	}
	p.child("topologyKey").checkFormat(term.TopologyKey, qualifiedName)
}
