package builtin

import flowcontrolv1 "k8s.io/api/flowcontrol/v1"

type priorityLevel = flowcontrolv1.PriorityLevelConfiguration

var flowSchemaRules = rules[*flowcontrolv1.FlowSchema]{
	defaults:         func(s *flowcontrolv1.FlowSchema) { setIfZero(&s.Spec.MatchingPrecedence, 1000) },
	spec:             accessorFor(func(s *flowcontrolv1.FlowSchema) *flowcontrolv1.FlowSchemaSpec { return &s.Spec }),
	status:           accessorFor(func(s *flowcontrolv1.FlowSchema) *flowcontrolv1.FlowSchemaStatus { return &s.Status }),
	tracksGeneration: true,
	subresources:     map[string]func(s, old *flowcontrolv1.FlowSchema){"status": keepMetadata[*flowcontrolv1.FlowSchema]},
}

var priorityLevelConfigurationRules = rules[*priorityLevel]{
	defaults:         defaultPriorityLevel,
	spec:             accessorFor(func(l *priorityLevel) *flowcontrolv1.PriorityLevelConfigurationSpec { return &l.Spec }),
	status:           accessorFor(func(l *priorityLevel) *flowcontrolv1.PriorityLevelConfigurationStatus { return &l.Status }),
	tracksGeneration: true,
	subresources:     map[string]func(l, old *priorityLevel){"status": keepMetadata[*priorityLevel]},
}

func defaultPriorityLevel(level *priorityLevel) {
	if exempt := level.Spec.Exempt; exempt != nil {
		setIfNil(&exempt.NominalConcurrencyShares, 0)
		setIfNil(&exempt.LendablePercent, 0)
	}
	if limited := level.Spec.Limited; limited != nil {
		setIfNil(&limited.NominalConcurrencyShares, 30)
		setIfNil(&limited.LendablePercent, 0)
		if queuing := limited.LimitResponse.Queuing; queuing != nil {
			setIfZero(&queuing.Queues, 64)
			setIfZero(&queuing.HandSize, 8)
			setIfZero(&queuing.QueueLengthLimit, 50)
		}
	}
}
