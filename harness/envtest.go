package harness

import (
	"github.com/kubesettle/kubesettle/internal/apiserver"
	"github.com/kubesettle/kubesettle/internal/engine"
	"github.com/kubesettle/kubesettle/internal/realcluster"
)

// envtestBackend gives each run a kube-apiserver and etcd of its own.
func envtestBackend() engine.Backend {
	return engine.Backend{Name: string(Envtest), RealClock: true, Start: func(options apiserver.Options) (engine.ControlPlane, error) {
		return realcluster.Start(options)
	}}
}
