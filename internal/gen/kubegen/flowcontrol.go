package kubegen

import flowcontrolv1 "k8s.io/api/flowcontrol/v1"

func (g Gen) flowSchema(flow *flowcontrolv1.FlowSchema) {
	flow.Spec = flowcontrolv1.FlowSchemaSpec{
		PriorityLevelConfiguration: flowcontrolv1.PriorityLevelConfigurationReference{Name: oneOf(g, "global-default", "workload-low")},
		MatchingPrecedence:         oneOfOrZero[int32](g, 500, 9000),
		DistinguisherMethod:        oneOfOrNil(g, flowcontrolv1.FlowDistinguisherMethod{Type: flowcontrolv1.FlowDistinguisherMethodByUserType}),
		Rules:                      upTo(g, 2, g.flowRule),
	}
}

func (g Gen) flowRule() flowcontrolv1.PolicyRulesWithSubjects {
	return flowcontrolv1.PolicyRulesWithSubjects{
		Subjects: firstAndSubset(g,
			flowcontrolv1.Subject{Kind: flowcontrolv1.SubjectKindUser, User: &flowcontrolv1.UserSubject{Name: g.word()}},
			flowcontrolv1.Subject{Kind: flowcontrolv1.SubjectKindGroup, Group: &flowcontrolv1.GroupSubject{Name: g.word()}}),
		ResourceRules: []flowcontrolv1.ResourcePolicyRule{{
			Verbs: firstAndSubset(g, "get", "list"), APIGroups: []string{""}, Resources: []string{"pods"}, Namespaces: g.words(), ClusterScope: g.oneInTwo(),
		}},
		NonResourceRules: subset(g, flowcontrolv1.NonResourcePolicyRule{Verbs: []string{"get"}, NonResourceURLs: []string{"/metrics"}}),
	}
}

func (g Gen) priorityLevel(level *flowcontrolv1.PriorityLevelConfiguration) {
	limited := &flowcontrolv1.LimitedPriorityLevelConfiguration{
		NominalConcurrencyShares: optional(g, g.count),
		LendablePercent:          oneOfOrNil[int32](g, 25),
		BorrowingLimitPercent:    oneOfOrNil[int32](g, 50),
		LimitResponse:            flowcontrolv1.LimitResponse{Type: flowcontrolv1.LimitResponseTypeReject},
	}
	if g.oneInTwo() {
		limited.LimitResponse = flowcontrolv1.LimitResponse{
			Type:    flowcontrolv1.LimitResponseTypeQueue,
			Queuing: &flowcontrolv1.QueuingConfiguration{Queues: oneOfOrZero[int32](g, 16), HandSize: oneOfOrZero[int32](g, 4), QueueLengthLimit: oneOfOrZero[int32](g, 10)},
		}
	}
	level.Spec = flowcontrolv1.PriorityLevelConfigurationSpec{Type: flowcontrolv1.PriorityLevelEnablementLimited, Limited: limited}
}

func (g Gen) priorityLevelStatus(level *flowcontrolv1.PriorityLevelConfiguration) {
	level.Status.Conditions = subset(g, flowcontrolv1.PriorityLevelConfigurationCondition{Type: "Checked", Status: flowcontrolv1.ConditionTrue})
}
