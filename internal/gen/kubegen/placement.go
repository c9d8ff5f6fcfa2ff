package kubegen

import corev1 "k8s.io/api/core/v1"

// Toleration generates a toleration.
func (g Gen) Toleration() corev1.Toleration {
	toleration := corev1.Toleration{Key: oneOf(g, "dedicated", "example.com/spot", corev1.TaintNodeNotReady)}
	g.runOneOf(
		func() { toleration.Operator = corev1.TolerationOpExists },
		func() { toleration.Operator, toleration.Value = oneOfOrZero(g, corev1.TolerationOpEqual), g.word() },
		func() { toleration.Operator, toleration.Key = corev1.TolerationOpExists, "" },
	)
	toleration.Effect = zeroOr(g, g.taintEffect)
	if toleration.Effect == corev1.TaintEffectNoExecute {
		toleration.TolerationSeconds = oneOfOrNil[int64](g, 60, 0)
	}
	return toleration
}

func (g Gen) taintEffect() corev1.TaintEffect {
	return oneOf(g, corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute)
}

// Affinity generates node affinity, Pod affinity and anti-affinity.
func (g Gen) Affinity() corev1.Affinity {
	return corev1.Affinity{
		NodeAffinity:    optional(g, g.nodeAffinity),
		PodAffinity:     optional(g, g.podAffinity),
		PodAntiAffinity: (*corev1.PodAntiAffinity)(optional(g, g.podAffinity)),
	}
}

func (g Gen) nodeAffinity() corev1.NodeAffinity {
	return corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: optional(g, g.nodeSelector),
		PreferredDuringSchedulingIgnoredDuringExecution: upTo(g, 2, func() corev1.PreferredSchedulingTerm {
			return corev1.PreferredSchedulingTerm{Weight: oneOf[int32](g, 1, 100), Preference: g.nodeSelectorTerm()}
		}),
	}
}

func (g Gen) nodeSelector() corev1.NodeSelector {
	return corev1.NodeSelector{NodeSelectorTerms: oneOrTwo(g, g.nodeSelectorTerm)}
}

func (g Gen) nodeSelectorTerm() corev1.NodeSelectorTerm {
	term := corev1.NodeSelectorTerm{MatchExpressions: oneOrTwo(g, func() corev1.NodeSelectorRequirement {
		label := g.labelRequirement()
		return corev1.NodeSelectorRequirement{Key: label.Key, Operator: corev1.NodeSelectorOperator(label.Operator), Values: label.Values}
	})}
	if g.oneInFour() {
		term.MatchFields = []corev1.NodeSelectorRequirement{{Key: "metadata.name", Operator: corev1.NodeSelectorOpNotIn, Values: []string{g.word()}}}
	}
	return term
}

func (g Gen) podAffinity() corev1.PodAffinity {
	return corev1.PodAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: upTo(g, 1, g.podAffinityTerm),
		PreferredDuringSchedulingIgnoredDuringExecution: upTo(g, 1, func() corev1.WeightedPodAffinityTerm {
			return corev1.WeightedPodAffinityTerm{Weight: oneOf[int32](g, 1, 100), PodAffinityTerm: g.podAffinityTerm()}
		}),
	}
}

func (g Gen) podAffinityTerm() corev1.PodAffinityTerm {
	term := corev1.PodAffinityTerm{
		TopologyKey:       oneOf(g, corev1.LabelHostname, corev1.LabelTopologyZone),
		LabelSelector:     optional(g, g.LabelSelector),
		Namespaces:        subset(g, "alpha"),
		NamespaceSelector: rarelySet(g, g.LabelSelector),
	}
	if term.LabelSelector != nil {
		*oneOf(g, &term.MatchLabelKeys, &term.MismatchLabelKeys) = g.matchLabelKeys()
	}
	return term
}

// matchLabelKeys returns keys for a matchLabelKeys field. No generated labelSelector uses these keys, because the API server rejects a
// key that is in both.
func (g Gen) matchLabelKeys() []string { return subset(g, "track", "pod-template-hash") }

// TopologySpreadConstraint generates a constraint. The index chooses its topologyKey, so that a list has no duplicates.
func (g Gen) TopologySpreadConstraint(index int) corev1.TopologySpreadConstraint {
	key := numbered("example.com/rack", index)
	if known := []string{corev1.LabelTopologyZone, corev1.LabelHostname}; index < len(known) {
		key = known[index]
	}
	constraint := corev1.TopologySpreadConstraint{
		TopologyKey:        key,
		MaxSkew:            oneOf[int32](g, 1, 2),
		WhenUnsatisfiable:  oneOf(g, corev1.ScheduleAnyway, corev1.DoNotSchedule),
		LabelSelector:      optional(g, g.LabelSelector),
		NodeAffinityPolicy: oneOfOrNil(g, corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore),
		NodeTaintsPolicy:   oneOfOrNil(g, corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore),
	}
	if constraint.WhenUnsatisfiable == corev1.DoNotSchedule {
		constraint.MinDomains = oneOfOrNil[int32](g, 2)
	}
	if constraint.LabelSelector != nil {
		constraint.MatchLabelKeys = g.matchLabelKeys()
	}
	return constraint
}
