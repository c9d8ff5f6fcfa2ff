package validation

import (
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
)

func checkResourceSlice(root fieldValidator, slice *resourcev1.ResourceSlice) {
	p, spec := root.child("spec"), &slice.Spec
	p.child("driver").driverName(spec.Driver)
	p.child("pool", "name").poolName(spec.Pool.Name)
	nilOrPositive(p.child("pool", "resourceSliceCount"), &spec.Pool.ResourceSliceCount)
	nonNegative(p.child("pool", "generation"), spec.Pool.Generation)
	checkSliceNodes(p, spec)
	p.child("devices").maxItems(len(spec.Devices), 128)
	var names seenValues[string]
	for i := range spec.Devices {
		checkDevice(p.child("devices").index(i), &spec.Devices[i])
		names.checkUnique(p.child("devices").index(i).child("name"), spec.Devices[i].Name)
	}
}

func checkSliceNodes(p fieldValidator, spec *resourcev1.ResourceSliceSpec) {
	p.child("nodeName").nilOrFormat(spec.NodeName, dnsSubdomain)
	if selector := spec.NodeSelector; selector != nil {
		checkNodeSelector(p.child("nodeSelector"), selector)
		if len(selector.NodeSelectorTerms) != 1 {
			p.child("nodeSelector", "nodeSelectorTerms").invalid(selector.NodeSelectorTerms, "must have exactly one node selector term")
		}
	}
	if spec.AllNodes != nil && !*spec.AllNodes {
		p.child("allNodes").invalid(false, "must be either unset or set to true")
	}
	const choice = "exactly one of `nodeName`, `nodeSelector`, `allNodes`, `perDeviceNodeSelection` is required"
	switch ways := countSet(spec.NodeName != nil && *spec.NodeName != "", spec.NodeSelector != nil, spec.AllNodes != nil && *spec.AllNodes); {
	case ways == 0:
		p.required(choice)
	case ways > 1:
		p.invalid(nil, choice+", but multiple fields are set")
	}
}

func checkDevice(p fieldValidator, device *resourcev1.Device) {
	p.child("name").checkFormat(device.Name, dnsLabel)
	if total := len(device.Attributes) + len(device.Capacity); total > deviceListLimit {
		p.invalid(total, "the total number of attributes and capacities must not exceed 32")
	}
	for _, name := range sortedKeys(device.Capacity) {
		p.child("capacity").key(string(name)).attributeName(string(name))
	}
	for _, name := range sortedKeys(device.Attributes) {
		at, value := p.child("attributes").key(string(name)), device.Attributes[name]
		at.attributeName(string(name))
		switch kinds := countSet(value.BoolValue != nil, value.IntValue != nil, value.StringValue != nil, value.VersionValue != nil); {
		case kinds == 0:
			at.required("exactly one value must be specified")
		case kinds > 1:
			at.invalid(value, "exactly one value must be specified")
		}
		if value.StringValue != nil {
			at.child("string").maxLength(*value.StringValue, resourcev1.DeviceAttributeMaxValueLength)
		}
		if value.VersionValue != nil {
			at.child("version").maxLength(*value.VersionValue, resourcev1.DeviceAttributeMaxValueLength)
			at.child("version").checkFormat(*value.VersionValue, semanticVersion)
		}
	}
}

func semanticVersion(text string) []string {
	// ParseSemantic accepts a leading "v" and spaces, which the API server refuses. So also require the canonical form.
	if parsed, err := version.ParseSemantic(text); err != nil || parsed.String() != text {
		return []string{"must be a string compatible with semver.org spec 2.0.0"}
	}
	return nil
}

func (p fieldValidator) poolName(name string) {
	if p.requireValue(name) {
		p.maxLength(name, resourcev1.PoolNameMaxLength)
		for part := range strings.SplitSeq(name, "/") {
			p.checkFormat(part, dnsSubdomain)
		}
	}
}

func checkResourceSliceUpdate(root fieldValidator, slice, old *resourcev1.ResourceSlice) {
	p := root.child("spec")
	p.child("pool", "name").immutable(slice.Spec.Pool.Name, old.Spec.Pool.Name)
	p.child("driver").immutable(slice.Spec.Driver, old.Spec.Driver)
	p.child("nodeName").immutable(slice.Spec.NodeName, old.Spec.NodeName)
}

// deviceID names a device within the cluster.
type deviceID struct{ Driver, Pool, Device string }

func (p fieldValidator) deviceID(id deviceID) {
	p.child("driver").driverName(id.Driver)
	p.child("pool").poolName(id.Pool)
	p.child("device").checkFormat(id.Device, dnsLabel)
}

func checkResourceClaimStatus(root fieldValidator, claim, old *resourcev1.ResourceClaim) {
	p, status := root.child("status"), &claim.Status
	checkReservations(p.child("reservedFor"), claim, old)
	var allocated []deviceID
	if allocation := status.Allocation; allocation != nil {
		for _, result := range allocation.Devices.Results {
			allocated = append(allocated, deviceID{result.Driver, result.Pool, result.Device})
		}
		if old.Status.Allocation == nil {
			checkAllocation(p.child("allocation"), allocation, &claim.Spec.Devices)
		} else {
			p.child("allocation").immutable(allocation, old.Status.Allocation)
		}
	}
	var reported seenValues[deviceID]
	for i := range status.Devices {
		at, device := p.child("devices").index(i), &status.Devices[i]
		id := deviceID{device.Driver, device.Pool, device.Device}
		at.deviceID(id)
		reported.checkUnique(at.child("deviceID"), id)
		if !slices.Contains(allocated, id) {
			at.invalid(id, "must be an allocated device in the claim")
		}
		checkAllocatedDeviceStatus(at, device)
	}
}

func checkReservations(p fieldValidator, claim, old *resourcev1.ResourceClaim) {
	p.maxItems(len(claim.Status.ReservedFor), resourcev1.ResourceClaimReservedForMaxSize)
	var users seenValues[types.UID]
	for i, user := range claim.Status.ReservedFor {
		p.index(i).child("resource").requireValue(user.Resource)
		p.index(i).child("name").requireValue(user.Name)
		p.index(i).child("uid").requireValue(string(user.UID))
		users.checkUnique(p.index(i).child("uid"), user.UID)
		if claim.Status.Allocation == nil {
			p.forbidden("may not be specified when `allocated` is not set")
		} else if claim.DeletionTimestamp != nil && !slices.Contains(old.Status.ReservedFor, user) {
			p.forbidden("new entries may not be added while `deallocationRequested` or `deletionTimestamp` are set")
		}
	}
}

func checkAllocation(p fieldValidator, allocation *resourcev1.AllocationResult, claim *resourcev1.DeviceClaim) {
	if allocation.NodeSelector != nil {
		checkNodeSelector(p.child("nodeSelector"), allocation.NodeSelector)
	}
	results, configs := p.child("devices", "results"), p.child("devices", "config")
	results.maxItems(len(allocation.Devices.Results), deviceListLimit)
	for i, result := range allocation.Devices.Results {
		results.index(i).child("request").requestName(result.Request, claim)
		results.index(i).deviceID(deviceID{result.Driver, result.Pool, result.Device})
	}
	configs.maxItems(len(allocation.Devices.Config), 2*deviceListLimit)
	for i, config := range allocation.Devices.Config {
		requiredOneOf(configs.index(i).child("source"), config.Source, resourcev1.AllocationConfigSourceClaim, resourcev1.AllocationConfigSourceClass)
		checkRequestNames(configs.index(i).child("requests"), config.Requests, claim)
		checkDeviceConfiguration(configs.index(i), config.DeviceConfiguration)
	}
}

func checkAllocatedDeviceStatus(p fieldValidator, device *resourcev1.AllocatedDeviceStatus) {
	p.child("conditions").maxItems(len(device.Conditions), resourcev1.AllocatedDeviceStatusMaxConditions)
	p.child("conditions").conditions(device.Conditions)
	if device.Data != nil && len(device.Data.Raw) > 0 {
		p.child("data").driverData(*device.Data)
	}
	network := device.NetworkData
	if network == nil {
		return
	}
	p = p.child("networkData")
	p.child("interfaceName").maxLength(network.InterfaceName, resourcev1.NetworkDeviceDataInterfaceNameMaxLength)
	p.child("hardwareAddress").maxLength(network.HardwareAddress, resourcev1.NetworkDeviceDataHardwareAddressMaxLength)
	p.child("ips").maxItems(len(network.IPs), resourcev1.NetworkDeviceDataMaxIPs)
	var addresses seenValues[string]
	for i, address := range network.IPs {
		at := p.child("ips").index(i)
		at.add(validation.IsValidInterfaceAddress(at.path, address)...)
		addresses.checkUnique(at, address)
	}
}

// AdminAccess refuses a ResourceClaim or ResourceClaimTemplate that asks for adminAccess to devices, unless its namespace
// has the label that allows that. It checks the requests on a create, and a claim's allocation when that changes.
func AdminAccess(object, old client.Object, reader controller.Reader) field.ErrorList {
	var errs field.ErrorList
	root := fieldValidator{errs: &errs}
	refuse := func(p fieldValidator, asked *bool) {
		if !ptr.Deref(asked, false) || len(errs) > 0 {
			return
		}
		namespace := reader.Get(schema.GroupKind{Kind: "Namespace"}, "", object.GetNamespace())
		if namespace != nil && namespace.GetLabels()[resourcev1.DRAAdminNamespaceLabelKey] != "true" {
			p.child("adminAccess").forbidden("admin access to devices requires the `" + resourcev1.DRAAdminNamespaceLabelKey + ": true` label on the containing namespace")
		}
	}
	var requests []resourcev1.DeviceRequest
	switch object := object.(type) {
	case *resourcev1.ResourceClaimTemplate:
		requests = object.Spec.Spec.Devices.Requests
	case *resourcev1.ResourceClaim:
		requests = object.Spec.Devices.Requests
		if before, ok := old.(*resourcev1.ResourceClaim); ok && object.Status.Allocation != nil && differs(object.Status.Allocation, before.Status.Allocation) {
			for i, result := range object.Status.Allocation.Devices.Results {
				refuse(root.child("status", "allocation", "devices", "results").index(i), result.AdminAccess)
			}
		}
	}
	for i, request := range requests {
		if old == nil && request.Exactly != nil {
			refuse(root.child("spec", "devices", "requests").index(i), request.Exactly.AdminAccess)
		}
	}
	return errs
}
