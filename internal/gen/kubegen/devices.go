package kubegen

import (
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
)

func (g Gen) deviceSelectors() []resourcev1.DeviceSelector {
	return subset(g, resourcev1.DeviceSelector{CEL: &resourcev1.CELDeviceSelector{Expression: "device.driver == '" + driver + "'"}})
}

func (g Gen) deviceConfiguration() resourcev1.DeviceConfiguration {
	parameters := runtime.RawExtension{Raw: []byte(`{"mode":"` + g.word() + `"}`)}
	return resourcev1.DeviceConfiguration{Opaque: &resourcev1.OpaqueDeviceConfiguration{Driver: driver, Parameters: parameters}}
}

func (g Gen) deviceClass(class *resourcev1.DeviceClass) {
	class.Spec = resourcev1.DeviceClassSpec{
		Selectors: g.deviceSelectors(),
		Config:    subset(g, resourcev1.DeviceClassConfiguration{DeviceConfiguration: g.deviceConfiguration()}),
	}
	if g.setsGatedField() {
		class.Spec.ExtendedResourceName = new("example.com/widget")
	}
}

func (g Gen) deviceClaim() resourcev1.ResourceClaimSpec {
	return resourcev1.ResourceClaimSpec{Devices: resourcev1.DeviceClaim{
		Requests:    list(g, 1, 2, g.deviceRequest),
		Constraints: subset(g, resourcev1.DeviceConstraint{MatchAttribute: new(resourcev1.FullyQualifiedName("example.com/model"))}),
		Config:      subset(g, resourcev1.DeviceClaimConfiguration{DeviceConfiguration: g.deviceConfiguration()}),
	}}
}

func (g Gen) deviceRequest(index int) resourcev1.DeviceRequest {
	exact := resourcev1.ExactDeviceRequest{
		DeviceClassName: g.word(),
		Selectors:       g.deviceSelectors(),
		AllocationMode:  oneOfOrZero(g, resourcev1.DeviceAllocationModeExactCount, resourcev1.DeviceAllocationModeAll),
	}
	if exact.AllocationMode != resourcev1.DeviceAllocationModeAll {
		exact.Count = int64(g.count())
	}
	if g.setsGatedField() {
		exact.Tolerations = []resourcev1.DeviceToleration{{Key: "hot", Value: g.word()}}
		exact.Capacity = &resourcev1.CapacityRequirements{Requests: map[resourcev1.QualifiedName]resource.Quantity{"memory": g.Quantity()}}
	}
	request := resourcev1.DeviceRequest{Name: numbered("request", index)}
	if g.oneInFour() {
		request.FirstAvailable = []resourcev1.DeviceSubRequest{{
			Name: "first", DeviceClassName: exact.DeviceClassName, Selectors: exact.Selectors,
			AllocationMode: exact.AllocationMode, Count: exact.Count, Tolerations: exact.Tolerations, Capacity: exact.Capacity,
		}}
	} else {
		request.Exactly = &exact
	}
	return request
}

func (g Gen) resourceClaim(claim *resourcev1.ResourceClaim) { claim.Spec = g.deviceClaim() }

func (g Gen) resourceClaimStatus(claim *resourcev1.ResourceClaim) {
	result := resourcev1.DeviceRequestAllocationResult{Request: numbered("request", 0), Driver: driver, Pool: "pool", Device: g.word()}
	allocation := &resourcev1.AllocationResult{NodeSelector: optional(g, g.nodeSelector)}
	if g.setsGatedField() {
		result.BindingConditions, result.BindingFailureConditions = []string{"Attached"}, []string{"Failed"}
		result.ConsumedCapacity = map[resourcev1.QualifiedName]resource.Quantity{"memory": g.Quantity()}
		allocation.AllocationTimestamp = new(g.time())
	}
	allocation.Devices.Results = []resourcev1.DeviceRequestAllocationResult{result}
	claim.Status = resourcev1.ResourceClaimStatus{Allocation: allocation}
}

func (g Gen) resourceClaimTemplate(template *resourcev1.ResourceClaimTemplate) {
	template.Spec = resourcev1.ResourceClaimTemplateSpec{ObjectMeta: g.templateMeta(), Spec: g.deviceClaim()}
}

func (g Gen) resourceSlice(slice *resourcev1.ResourceSlice) {
	slice.Spec = resourcev1.ResourceSliceSpec{Driver: driver, Pool: resourcev1.ResourcePool{Name: g.word(), ResourceSliceCount: 1}}
	g.runOneOf(
		func() { slice.Spec.AllNodes = new(true) },
		func() { slice.Spec.NodeName = new(g.word()) },
		func() {
			slice.Spec.NodeSelector = &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{g.nodeSelectorTerm()}}
		},
	)
	g.updateResourceSlice(slice)
}

func (g Gen) updateResourceSlice(slice *resourcev1.ResourceSlice) {
	slice.Spec.Pool.Generation = int64(g.count())
	// Generate at least one device. A real API server returns an empty list as "devices: null", which the Go type cannot reproduce.
	slice.Spec.Devices = list(g, 1, 2, g.device)
}

func (g Gen) device(index int) resourcev1.Device {
	device := resourcev1.Device{Name: numbered("device", index)}
	if g.oneInTwo() {
		device.Attributes = map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{"model": oneOf(g,
			resourcev1.DeviceAttribute{StringValue: new("alpha")},
			resourcev1.DeviceAttribute{IntValue: new(int64(2))},
			resourcev1.DeviceAttribute{BoolValue: new(true)},
			resourcev1.DeviceAttribute{VersionValue: new("1.2.3")})}
		device.Capacity = map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{"memory": {Value: g.Quantity()}}
	}
	if g.setsGatedField() {
		device.Taints = []resourcev1.DeviceTaint{{Key: "hot", Effect: resourcev1.DeviceTaintEffectNoSchedule, TimeAdded: new(g.time())}}
		device.NodeName, device.AllowMultipleAllocations, device.BindsToNode = optional(g, g.word), g.optionalBool(), g.optionalBool()
	}
	return device
}
