// Package kubecontrollers holds Kubernetes' own controllers, as kube-controller-manager
// 1.34 runs them, and stand-ins for the kubelet and the cloud.
//
// Each controller acts only on the stored objects and the clock, and keeps no state of its own. None may write when nothing
// has changed, because its endless writes would make a correct operator look like a loop.
package kubecontrollers

import "github.com/kubesettle/kubesettle/internal/sim/controller"

// Controllers returns the controllers that kube-controller-manager would run.
func Controllers() []controller.Controller {
	return []controller.Controller{
		serviceAccountController(),
		rootCAPublisher(),
		nodeLifecycleController(),
		garbageCollector{},
		deploymentController(),
		replicaSetController(),
		replicationController(),
		statefulSetController(),
		daemonSetController(),
		jobController(),
		ttlController(),
		cronJobController(),
		namespaceController{},
		volumeBinder(),
		ephemeralVolumeController(),
		claimProtectionController(),
		volumeProtectionController(),
		endpointsController(),
		endpointSliceController(),
		mirroringController(),
		disruptionController(),
		aggregationController(),
		tokenController(),
		Autoscaler(nil),
		quotaController(),
		certificateController(),
	}
}

// Infrastructure returns stand-ins for a cloud provider's controllers: a load balancer controller and a volume provisioner.
func Infrastructure() []controller.Controller {
	return []controller.Controller{
		loadBalancerController(),
		volumeProvisioner(),
	}
}
