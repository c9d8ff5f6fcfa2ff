package validation

import (
	"fmt"
	"slices"
	"strings"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	"k8s.io/apiserver/pkg/util/shufflesharding"
)

func checkFlowSchema(root fieldValidator, flow *flowcontrolv1.FlowSchema) {
	p, spec := root.child("spec"), &flow.Spec
	between(p.child("matchingPrecedence"), spec.MatchingPrecedence, 1, flowcontrolv1.FlowSchemaMaxMatchingPrecedence)
	if spec.MatchingPrecedence == 1 && flow.Name != flowcontrolv1.FlowSchemaNameExempt {
		p.child("matchingPrecedence").invalid(1, "only the schema named 'exempt' may have matchingPrecedence 1")
	}
	if method := spec.DistinguisherMethod; method != nil {
		oneOf(p.child("distinguisherMethod", "type"), method.Type, "ByNamespace", "ByUser")
	}
	p.child("priorityLevelConfiguration", "name").requiredFormat(spec.PriorityLevelConfiguration.Name, dnsSubdomain)
	for i, rule := range spec.Rules {
		at := p.child("rules").index(i)
		at.child("subjects").requireItems(len(rule.Subjects))
		for j, subject := range rule.Subjects {
			checkFlowSubject(at.child("subjects").index(j), subject)
		}
		if len(rule.ResourceRules)+len(rule.NonResourceRules) == 0 {
			at.required("at least one of resourceRules and nonResourceRules has to be non-empty")
		}
		for j := range rule.ResourceRules {
			checkFlowResources(at.child("resourceRules").index(j), &rule.ResourceRules[j])
		}
		for j, other := range rule.NonResourceRules {
			checkFlowURLs(at.child("nonResourceRules").index(j), other)
		}
	}
}

func checkFlowSubject(p fieldValidator, subject flowcontrolv1.Subject) {
	oneOf(p.child("kind"), subject.Kind, "Group", "ServiceAccount", "User")
	members := []optionalField{{"serviceAccount", subject.ServiceAccount != nil}, {"user", subject.User != nil}, {"group", subject.Group != nil}}
	if !slices.Contains([]flowcontrolv1.SubjectKind{"Group", "ServiceAccount", "User"}, subject.Kind) {
		return
	}
	for _, m := range members {
		switch at, wanted := p.child(m.name), strings.EqualFold(m.name, string(subject.Kind)); {
		case m.set && !wanted:
			at.forbidden(m.name + " is forbidden when subject kind is " + string(subject.Kind))
		case !wanted:
		case !m.set:
			at.required(m.name + " is required when subject kind is " + string(subject.Kind))
		case m.name == "user":
			at.child("name").requireValue(subject.User.Name)
		case m.name == "group":
			at.child("name").requireValue(subject.Group.Name)
		default:
			at.child("namespace").requiredFormat(subject.ServiceAccount.Namespace, dnsLabel)
			if name := subject.ServiceAccount.Name; name != flowcontrolv1.NameAll {
				at.child("name").requiredFormat(name, dnsSubdomain)
			}
		}
	}
}

func checkFlowVerbs(p fieldValidator, verbs []string) {
	known := []string{"create", "delete", "deletecollection", "get", "list", "patch", "proxy", "update", "watch"}
	checkWildcardList(p, verbs, "verbs")
	if !slices.Contains(verbs, "*") {
		for _, verb := range verbs {
			oneOf(p, verb, known...)
		}
	}
}

func checkFlowResources(p fieldValidator, rule *flowcontrolv1.ResourcePolicyRule) {
	checkFlowVerbs(p.child("verbs"), rule.Verbs)
	checkWildcardList(p.child("apiGroups"), rule.APIGroups, "api groups")
	checkWildcardList(p.child("resources"), rule.Resources, "resources")
	if len(rule.Namespaces) > 0 || !rule.ClusterScope {
		checkWildcardList(p.child("namespaces"), rule.Namespaces, "namespaces")
	}
	if !slices.Contains(rule.Namespaces, "*") {
		for i, namespace := range rule.Namespaces {
			p.child("namespaces").index(i).checkFormat(namespace, dnsLabel)
		}
	}
}

func checkFlowURLs(p fieldValidator, rule flowcontrolv1.NonResourcePolicyRule) {
	checkFlowVerbs(p.child("verbs"), rule.Verbs)
	checkWildcardList(p.child("nonResourceURLs"), rule.NonResourceURLs, "non-resource URLs")
	if slices.Contains(rule.NonResourceURLs, "*") {
		return
	}
	for i, url := range rule.NonResourceURLs {
		if !strings.HasPrefix(url, "/") || strings.Contains(url, "//") || strings.ContainsAny(strings.TrimSuffix(url, "/*"), " *") {
			p.child("nonResourceURLs").index(i).invalid(url, "must start with a slash, hold no space or double slash, and have a wildcard only as its last segment")
		}
	}
}

func checkPriorityLevel(root fieldValidator, level *flowcontrolv1.PriorityLevelConfiguration) {
	p, spec := root.child("spec"), &level.Spec
	oneOf(p.child("type"), spec.Type, flowcontrolv1.PriorityLevelEnablementExempt, flowcontrolv1.PriorityLevelEnablementLimited)
	if (level.Name == flowcontrolv1.PriorityLevelConfigurationNameExempt) != (spec.Type == flowcontrolv1.PriorityLevelEnablementExempt) {
		p.child("type").invalid(spec.Type, "type must be 'Exempt' if and only if name is 'exempt'")
	}
	switch spec.Type {
	case flowcontrolv1.PriorityLevelEnablementExempt:
		p.forbidIfSet("must be nil if the type is not Limited", optionalField{"limited", spec.Limited != nil})
		if spec.Exempt != nil {
			checkConcurrencyShares(p.child("exempt"), spec.Exempt.NominalConcurrencyShares, spec.Exempt.LendablePercent)
		}
	case flowcontrolv1.PriorityLevelEnablementLimited:
		p.forbidIfSet("must be nil if the type is Limited", optionalField{"exempt", spec.Exempt != nil})
		if spec.Limited == nil {
			p.child("limited").required("must not be empty when type is Limited")
			return
		}
		checkConcurrencyShares(p.child("limited"), spec.Limited.NominalConcurrencyShares, spec.Limited.LendablePercent)
		nilOrNonNegative(p.child("limited", "borrowingLimitPercent"), spec.Limited.BorrowingLimitPercent)
		checkLimitResponse(p.child("limited", "limitResponse"), spec.Limited.LimitResponse)
	}
}

func checkConcurrencyShares(p fieldValidator, shares, lendable *int32) {
	nilOrNonNegative(p.child("nominalConcurrencyShares"), shares)
	if lendable != nil {
		between(p.child("lendablePercent"), *lendable, 0, 100)
	}
}

func checkLimitResponse(p fieldValidator, response flowcontrolv1.LimitResponse) {
	oneOf(p.child("type"), response.Type, flowcontrolv1.LimitResponseTypeQueue, flowcontrolv1.LimitResponseTypeReject)
	switch at, queuing := p.child("queuing"), response.Queuing; {
	case response.Type == flowcontrolv1.LimitResponseTypeReject && queuing != nil:
		at.forbidden("must be nil if limited.limitResponse.type is not Limited")
	case response.Type != flowcontrolv1.LimitResponseTypeQueue:
	case queuing == nil:
		at.required("must not be empty if limited.limitResponse.type is Limited")
	default:
		nilOrPositive(at.child("queueLengthLimit"), &queuing.QueueLengthLimit)
		between(at.child("queues"), queuing.Queues, 1, 10_000_000)
		if hand := queuing.HandSize; hand <= 0 || hand > queuing.Queues ||
			shufflesharding.RequiredEntropyBits(int(queuing.Queues), int(hand)) > shufflesharding.MaxHashBits {
			at.child("handSize").invalid(hand, fmt.Sprintf("must be positive, at most queues (%d), and need at most %d bits of entropy", queuing.Queues, shufflesharding.MaxHashBits))
		}
	}
}

func checkFlowSchemaStatus(root fieldValidator, flow, _ *flowcontrolv1.FlowSchema) {
	var types seenValues[string]
	for i, condition := range flow.Status.Conditions {
		checkFlowCondition(root, i, string(condition.Type), &types)
	}
}

func checkPriorityLevelStatus(root fieldValidator, level, _ *flowcontrolv1.PriorityLevelConfiguration) {
	var types seenValues[string]
	for i, condition := range level.Status.Conditions {
		checkFlowCondition(root, i, string(condition.Type), &types)
	}
}

func checkFlowCondition(root fieldValidator, i int, conditionType string, earlier *seenValues[string]) {
	p := root.child("status", "conditions").index(i).child("type")
	p.requireValue(conditionType)
	earlier.checkUnique(p, conditionType)
}
