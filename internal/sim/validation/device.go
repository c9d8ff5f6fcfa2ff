package validation

import (
	"bytes"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// deviceListLimit is the maximum length of nearly every list in a ResourceClaim or a DeviceClass.
const deviceListLimit = 32

func checkDeviceClass(root fieldValidator, class *resourcev1.DeviceClass) {
	p := root.child("spec")
	checkDeviceSelectors(p.child("selectors"), class.Spec.Selectors)
	p.child("config").maxItems(len(class.Spec.Config), deviceListLimit)
	for i, config := range class.Spec.Config {
		checkDeviceConfiguration(p.child("config").index(i), config.DeviceConfiguration)
	}
}

func checkResourceClaim(root fieldValidator, claim *resourcev1.ResourceClaim) {
	checkDeviceClaim(root.child("spec", "devices"), &claim.Spec.Devices)
}

func checkResourceClaimTemplate(root fieldValidator, template *resourcev1.ResourceClaimTemplate) {
	checkTemplateMetadata(root.child("spec", "metadata"), &template.Spec.ObjectMeta)
	checkDeviceClaim(root.child("spec", "spec", "devices"), &template.Spec.Spec.Devices)
}

func checkResourceClaimUpdate(root fieldValidator, claim, old *resourcev1.ResourceClaim) {
	root.child("spec").immutable(&claim.Spec, &old.Spec)
}

func checkResourceClaimTemplateUpdate(root fieldValidator, template, old *resourcev1.ResourceClaimTemplate) {
	root.child("spec").immutable(&template.Spec, &old.Spec)
}

func checkDeviceClaim(p fieldValidator, claim *resourcev1.DeviceClaim) {
	p.child("requests").maxItems(len(claim.Requests), deviceListLimit)
	var names seenValues[string]
	for i := range claim.Requests {
		checkDeviceRequest(p.child("requests").index(i), &claim.Requests[i])
		names.checkUnique(p.child("requests").index(i).child("name"), claim.Requests[i].Name)
	}
	p.child("constraints").maxItems(len(claim.Constraints), deviceListLimit)
	for i, constraint := range claim.Constraints {
		at := p.child("constraints").index(i)
		checkRequestNames(at.child("requests"), constraint.Requests, claim)
		switch {
		case constraint.MatchAttribute != nil:
			at.child("matchAttribute").fullAttributeName(string(*constraint.MatchAttribute))
		case constraint.DistinctAttribute != nil:
			at.child("distinctAttribute").fullAttributeName(string(*constraint.DistinctAttribute))
		default:
			at.child("matchAttribute").required("")
		}
	}
	p.child("config").maxItems(len(claim.Config), deviceListLimit)
	for i, config := range claim.Config {
		checkRequestNames(p.child("config").index(i).child("requests"), config.Requests, claim)
		checkDeviceConfiguration(p.child("config").index(i), config.DeviceConfiguration)
	}
}

func checkDeviceRequest(p fieldValidator, request *resourcev1.DeviceRequest) {
	p.child("name").checkFormat(request.Name, dnsLabel)
	const choice = "exactly one of `exactly` or `firstAvailable` is required"
	switch countSet(request.Exactly != nil, len(request.FirstAvailable) > 0) {
	case 0:
		p.required(choice)
	case 2:
		p.invalid(nil, choice+", but multiple fields are set")
	}
	if request.Exactly != nil {
		checkExactDeviceRequest(p.child("exactly"), request.Exactly)
	}
	p.child("firstAvailable").maxItems(len(request.FirstAvailable), 8)
	var names seenValues[string]
	for i, option := range request.FirstAvailable {
		at := p.child("firstAvailable").index(i)
		at.child("name").checkFormat(option.Name, dnsLabel)
		names.checkUnique(at.child("name"), option.Name)
		checkExactDeviceRequest(at, &resourcev1.ExactDeviceRequest{
			DeviceClassName: option.DeviceClassName, Selectors: option.Selectors,
			AllocationMode: option.AllocationMode, Count: option.Count, Tolerations: option.Tolerations,
		})
	}
}

func checkExactDeviceRequest(p fieldValidator, wanted *resourcev1.ExactDeviceRequest) {
	p.child("deviceClassName").requiredFormat(wanted.DeviceClassName, dnsSubdomain)
	checkDeviceSelectors(p.child("selectors"), wanted.Selectors)
	oneOf(p.child("allocationMode"), wanted.AllocationMode, resourcev1.DeviceAllocationModeAll, resourcev1.DeviceAllocationModeExactCount)
	if wanted.AllocationMode == resourcev1.DeviceAllocationModeExactCount {
		nilOrPositive(p.child("count"), &wanted.Count)
	} else if wanted.AllocationMode == resourcev1.DeviceAllocationModeAll && wanted.Count != 0 {
		p.child("count").invalid(wanted.Count, "must not be specified when allocationMode is 'All'")
	}
	for i, toleration := range wanted.Tolerations {
		at := p.child("tolerations").index(i)
		at.child("key").optionalFormat(toleration.Key, qualifiedName)
		requiredOneOf(at.child("operator"), toleration.Operator, resourcev1.DeviceTolerationOpEqual, resourcev1.DeviceTolerationOpExists)
		if toleration.Operator == resourcev1.DeviceTolerationOpEqual {
			at.child("value").checkFormat(toleration.Value, content.IsLabelValue)
		} else if toleration.Operator == resourcev1.DeviceTolerationOpExists && toleration.Value != "" {
			at.child("value").invalid(toleration.Value, "must be empty for operator `Exists`")
		}
		if toleration.Effect != "" {
			oneOf(at.child("effect"), toleration.Effect, resourcev1.DeviceTaintEffectNoExecute, resourcev1.DeviceTaintEffectNoSchedule)
		}
	}
}

func checkDeviceSelectors(p fieldValidator, selectors []resourcev1.DeviceSelector) {
	p.maxItems(len(selectors), deviceListLimit)
	for i, selector := range selectors {
		if selector.CEL == nil {
			p.index(i).child("cel").required("")
			continue
		}
		at, expression := p.index(i).child("cel", "expression"), selector.CEL.Expression
		if !at.maxLength(expression, resourcev1.CELSelectorExpressionMaxLength) {
			continue
		}
		if err := compileSelector(expression); err != nil {
			at.invalid(expression, err.Error())
		}
	}
}

func checkRequestNames(p fieldValidator, names []string, claim *resourcev1.DeviceClaim) {
	p.maxItems(len(names), deviceListLimit)
	var listed seenValues[string]
	for i, name := range names {
		p.index(i).requestName(name, claim)
		listed.checkUnique(p.index(i), name)
	}
}

// requestName checks that a name, "request" or "request/subrequest", refers to a request of the claim.
func (p fieldValidator) requestName(name string, claim *resourcev1.DeviceClaim) {
	main, sub, hasSub := strings.Cut(name, "/")
	isOption := func(option resourcev1.DeviceSubRequest) bool { return option.Name == sub }
	isRequest := func(request resourcev1.DeviceRequest) bool {
		return request.Name == main && (!hasSub || slices.ContainsFunc(request.FirstAvailable, isOption))
	}
	if !slices.ContainsFunc(claim.Requests, isRequest) {
		p.invalid(name, "must be the name of a request in the claim or the name of a request and a subrequest separated by '/'")
	}
}

func checkDeviceConfiguration(p fieldValidator, config resourcev1.DeviceConfiguration) {
	if config.Opaque == nil {
		p.child("opaque").required("")
		return
	}
	p.child("opaque", "driver").driverName(config.Opaque.Driver)
	p.child("opaque", "parameters").driverData(config.Opaque.Parameters)
}

// driverData validates a JSON object that only a device driver reads.
func (p fieldValidator) driverData(data runtime.RawExtension) {
	text := string(bytes.TrimSpace(data.Raw))
	if text == "null" {
		text = ""
	}
	if p.requireValue(text) && p.maxLength(text, resourcev1.OpaqueParametersMaxLength) && text[0] != '{' {
		p.invalid("<value omitted>", "parameters must be a valid JSON object")
	}
}

func (p fieldValidator) fullAttributeName(name string) {
	if name != "" && !strings.Contains(name, "/") {
		p.invalid(name, "must include a domain")
		p.maxLength(name, resourcev1.DeviceMaxIDLength)
		return
	}
	p.attributeName(name)
}

// attributeName validates the name of a device's attribute or capacity, such as "model" or "example.com/model". Like
// kube-apiserver, it accepts any name with two or more slashes.
func (p fieldValidator) attributeName(name string) {
	if !p.requireValue(name) || strings.Count(name, "/") > 1 {
		return
	}
	if domain, identifier, qualified := strings.Cut(name, "/"); qualified {
		if name = identifier; p.requireValue(domain) {
			p.driverName(domain)
		}
	}
	if p.requireValue(name) {
		p.maxLength(name, resourcev1.DeviceMaxIDLength)
		for _, detail := range content.IsCIdentifier(name) {
			p.add(field.TypeInvalid(p.path, name, detail))
		}
	}
}
