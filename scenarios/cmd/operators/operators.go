// Package operators runs the operators of package scenarios as an ordinary binary, with the flags
// of a kubebuilder project. It does not import kubesettle's harness.
package operators

import (
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/kubesettle/kubesettle/scenarios/indexer"
	indexerv1 "github.com/kubesettle/kubesettle/scenarios/indexer/api/v1"
	"github.com/kubesettle/kubesettle/scenarios/registry"
	registryv1 "github.com/kubesettle/kubesettle/scenarios/registry/api/v1"
	"github.com/kubesettle/kubesettle/scenarios/secretsync"
	secretsyncv1 "github.com/kubesettle/kubesettle/scenarios/secretsync/api/v1"
	"github.com/kubesettle/kubesettle/scenarios/tablets"
	tabletsv1 "github.com/kubesettle/kubesettle/scenarios/tablets/api/v1"
)

type controller interface{ SetupWithManager(ctrl.Manager) error }

func controllers(mgr ctrl.Manager, fixed bool) map[string]controller {
	c := mgr.GetClient()
	return map[string]controller{
		"tablets":         &tablets.TabletReconciler{Client: c, Recorder: mgr.GetEventRecorder("tablets"), Fixed: fixed},
		"secretsync":      &secretsync.DeploymentReconciler{Client: c, Fixed: fixed},
		"index-builder":   &indexer.BuildReconciler{Client: c, Fixed: fixed},
		"index-server":    &indexer.ServerReconciler{Client: c, Fixed: fixed},
		"hosted-clusters": &registry.HostedClusterReconciler{Client: c, Fixed: fixed},
		"image-registry":  &registry.RegistryConfigReconciler{Client: c},
	}
}

// Run runs the controller that the arguments name, until a signal ends it.
func Run(args []string) error {
	options := ctrl.Options{Scheme: runtime.NewScheme(), Metrics: metricsserver.Options{BindAddress: "0"}}
	flags := flag.NewFlagSet("operator", flag.ExitOnError)
	name := flags.String("controller", "", "the controller to run")
	fixed := flags.Bool("fixed", false, "run the twin that does not make the mistake")
	flags.BoolVar(&options.LeaderElection, "leader-elect", false, "hold a Lease while working")
	flags.StringVar(&options.LeaderElectionNamespace, "leader-election-namespace", os.Getenv("POD_NAMESPACE"), "where the Lease is")
	flags.StringVar(&options.HealthProbeBindAddress, "health-probe-bind-address", "0", "where to answer probes")
	if err := flags.Parse(args); err != nil {
		return err
	}
	options.LeaderElectionID = *name
	ctrl.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil)))

	apis := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, tabletsv1.AddToScheme, secretsyncv1.AddToScheme, indexerv1.AddToScheme, registryv1.AddToScheme)
	config, err := ctrl.GetConfig()
	if err := errors.Join(err, apis.AddToScheme(options.Scheme)); err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(config, options)
	if err != nil {
		return err
	}
	known := controllers(mgr, *fixed)
	if known[*name] == nil {
		return fmt.Errorf("--controller must be one of %v", slices.Sorted(maps.Keys(known)))
	}
	if err := known[*name].SetupWithManager(mgr); err != nil {
		return err
	}
	return mgr.Start(ctrl.SetupSignalHandler())
}
