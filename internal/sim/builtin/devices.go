package builtin

import (
	"maps"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
)

// The rules in this file drop the fields of these dynamic resource allocation features, whose gates are off by default: device taints,
// partitionable devices, consumable capacity, binding conditions and extended resources. The exceptions are a ResourceClaim's
// tolerations and distinctAttribute, which are kept although their gates are off.

var deviceClassRules = rules[*resourcev1.DeviceClass]{
	dropDisabledFields: func(c *resourcev1.DeviceClass) { c.Spec.ExtendedResourceName = nil },
	spec:               accessorFor(func(c *resourcev1.DeviceClass) *resourcev1.DeviceClassSpec { return &c.Spec }),
	tracksGeneration:   true,
}

var resourceClaimRules = rules[*resourcev1.ResourceClaim]{
	defaults: func(c *resourcev1.ResourceClaim) { defaultDeviceClaim(&c.Spec.Devices) },
	dropUnknownFields: func(c *resourcev1.ResourceClaim, in fieldPath) {
		dropUnknownInDeviceClaim(&c.Spec.Devices, in.child("spec.devices"))
		if allocation := c.Status.Allocation; allocation != nil {
			dropInEach(in, "status.allocation.devices.results", allocation.Devices.Results, func(result *resourcev1.DeviceRequestAllocationResult, in fieldPath) {
				dropField(in, "skipNodeOperations", result)
			})
		}
	},
	dropDisabledFields: func(c *resourcev1.ResourceClaim) {
		dropDisabledInDeviceClaim(&c.Spec.Devices)
		dropDisabledInClaimStatus(&c.Status)
	},
	spec:         accessorFor(func(c *resourcev1.ResourceClaim) *resourcev1.ResourceClaimSpec { return &c.Spec }),
	status:       accessorFor(func(c *resourcev1.ResourceClaim) *resourcev1.ResourceClaimStatus { return &c.Status }),
	subresources: map[string]func(c, old *resourcev1.ResourceClaim){"status": keepMetadata[*resourcev1.ResourceClaim]},
}

var resourceClaimTemplateRules = rules[*resourcev1.ResourceClaimTemplate]{
	defaults: func(t *resourcev1.ResourceClaimTemplate) { defaultDeviceClaim(&t.Spec.Spec.Devices) },
	dropUnknownFields: func(t *resourcev1.ResourceClaimTemplate, in fieldPath) {
		dropUnknownInDeviceClaim(&t.Spec.Spec.Devices, in.child("spec.spec.devices"))
	},
	dropDisabledFields: func(t *resourcev1.ResourceClaimTemplate) { dropDisabledInDeviceClaim(&t.Spec.Spec.Devices) },
}

var resourceSliceRules = rules[*resourcev1.ResourceSlice]{
	dropUnknownFields: func(s *resourcev1.ResourceSlice, in fieldPath) {
		dropField(in, "spec.partitionTypeAttribute", &s.Spec)
		dropField(in, "spec.skipNodeOperations", &s.Spec)
		dropInEach(in, "spec.devices", s.Spec.Devices, dropUnknownInDevice)
	},
	dropDisabledFields: func(s *resourcev1.ResourceSlice) {
		s.Spec.PerDeviceNodeSelection, s.Spec.SharedCounters = nil, nil
		forEach(s.Spec.Devices, dropDisabledInDevice)
	},
	spec:                          accessorFor(func(s *resourcev1.ResourceSlice) *resourcev1.ResourceSliceSpec { return &s.Spec }),
	disabledFieldsRaiseGeneration: true,
	tracksGeneration:              true,
}

func defaultDeviceClaim(claim *resourcev1.DeviceClaim) {
	forEach(claim.Requests, func(request *resourcev1.DeviceRequest) {
		if exact := request.Exactly; exact != nil {
			defaultDeviceRequest(&exact.AllocationMode, &exact.Count, exact.Tolerations)
		}
		forEach(request.FirstAvailable, func(option *resourcev1.DeviceSubRequest) {
			defaultDeviceRequest(&option.AllocationMode, &option.Count, option.Tolerations)
		})
	})
}

func defaultDeviceRequest(mode *resourcev1.DeviceAllocationMode, count *int64, tolerations []resourcev1.DeviceToleration) {
	setIfZero(mode, resourcev1.DeviceAllocationModeExactCount)
	if *mode == resourcev1.DeviceAllocationModeExactCount {
		setIfZero(count, 1)
	}
	forEach(tolerations, func(toleration *resourcev1.DeviceToleration) {
		setIfZero(&toleration.Operator, resourcev1.DeviceTolerationOpEqual)
	})
}

func dropDisabledInDeviceClaim(claim *resourcev1.DeviceClaim) {
	forEach(claim.Requests, func(request *resourcev1.DeviceRequest) {
		if exact := request.Exactly; exact != nil {
			exact.Capacity = nil
		}
		forEach(request.FirstAvailable, func(option *resourcev1.DeviceSubRequest) { option.Capacity = nil })
	})
}

func dropDisabledInClaimStatus(status *resourcev1.ResourceClaimStatus) {
	forEach(status.Devices, func(device *resourcev1.AllocatedDeviceStatus) { device.ShareID = nil })
	if allocation := status.Allocation; allocation != nil {
		allocation.AllocationTimestamp = nil
		forEach(allocation.Devices.Results, func(result *resourcev1.DeviceRequestAllocationResult) {
			result.ShareID, result.ConsumedCapacity = nil, nil
			result.BindingConditions, result.BindingFailureConditions = nil, nil
		})
	}
}

func dropDisabledInDevice(device *resourcev1.Device) {
	device.Taints = nil
	device.ConsumesCounters, device.NodeName, device.NodeSelector, device.AllNodes = nil, nil, nil, nil
	device.BindsToNode, device.BindingConditions, device.BindingFailureConditions = nil, nil, nil
	device.AllowMultipleAllocations = nil
	for name, capacity := range device.Capacity {
		device.Capacity[name] = resourcev1.DeviceCapacity{Value: capacity.Value}
	}
}

func dropUnknownInDeviceClaim(claim *resourcev1.DeviceClaim, in fieldPath) {
	dropInEach(in, "requests", claim.Requests, func(request *resourcev1.DeviceRequest, in fieldPath) {
		if request.Exactly != nil {
			dropField(in, "exactly.derivedAttributes", &request.Exactly)
		}
		dropInEach(in, "firstAvailable", request.FirstAvailable, func(option *resourcev1.DeviceSubRequest, in fieldPath) {
			dropField(in, "derivedAttributes", option)
		})
	})
}

func dropUnknownInDevice(device *resourcev1.Device, in fieldPath) {
	dropField(in, "nodeAllocatableResources", device)
	dropField(in, "nodeAllocatableResourceMappings", device) // the name of nodeAllocatableResources in k8s.io/api v0.36
	dropInEach(in, "consumesCounters", device.ConsumesCounters, func(consumption *resourcev1.DeviceCounterConsumption, in fieldPath) {
		dropField(in, "compatibilityGroups", consumption)
	})
	for _, name := range slices.Sorted(maps.Keys(device.Attributes)) {
		attribute, in := device.Attributes[name], in.child("attributes."+string(name))
		dropField(in, "bools", &attribute)
		dropField(in, "ints", &attribute)
		dropField(in, "strings", &attribute)
		dropField(in, "versions", &attribute)
		device.Attributes[name] = attribute
	}
}
