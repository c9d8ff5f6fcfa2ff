package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubesettle/kubesettle/cmd/kubesettle/internal/bundle"
	"github.com/kubesettle/kubesettle/internal/run/engine"
	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/sim/kubecontrollers"
	"github.com/kubesettle/kubesettle/internal/sim/platform/behavior"
	"github.com/kubesettle/kubesettle/internal/sim/serve"
)

// The values of --controllers.
const (
	allControllers  = "all"
	nodeControllers = "nodes"
	noControllers   = "none"
)

type serveFlags struct {
	clusterFlags
	kubeconfig  string
	controllers string
}

func newServeCommand() *cobra.Command {
	var flags serveFlags
	cmd := &cobra.Command{
		Use:   "serve --kubeconfig FILE [flags]",
		Short: "Offer the simulated cluster to kubectl and other programs",
		Long: `Serve the simulated cluster on loopback, over TLS and behind a random token, until
a signal ends it. FILE appears once the server is ready and is removed at the end.
Nothing is judged, and nothing is kept.`,
		Example: `  kubesettle serve --kubeconfig /tmp/sim.yaml -f config/crd --platform autopilot &
  kubectl --kubeconfig /tmp/sim.yaml apply -f config/samples`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return usageError(cmd, fmt.Errorf("serve takes no arguments, and got %q; give files with -f", args[0]))
			}
			return nil
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return flags.serve(cmd) },
	}
	flags.register(cmd)
	cmd.Flags().StringVar(&flags.kubeconfig, "kubeconfig", "", "the `FILE` to write, readable by you alone (required)")
	cmd.Flags().StringVar(&flags.controllers, "controllers", allControllers,
		"`WHICH` stand-in controllers run: all; nodes, for use with a real kube-controller-manager; or none")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("controllers",
		cobra.FixedCompletions([]string{allControllers, nodeControllers, noControllers}, cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}

func (f *serveFlags) serve(cmd *cobra.Command) error {
	options, err := f.standaloneOptions(cmd)
	if err != nil {
		return err
	}
	if err := serve.ClearKubeconfig(f.kubeconfig); err != nil {
		return err
	}
	simulator, err := engine.StartStandalone(cmd.Context(), options)
	if err != nil {
		return errors.New(inCommandLineTerms(err.Error()))
	}
	defer simulator.Close()
	server, err := serve.Listen(simulator.Server)
	if err != nil {
		return err
	}
	defer server.Close()
	if err := server.WriteKubeconfig(f.kubeconfig, f.namespace); err != nil {
		return err
	}
	options.Note(fmt.Sprintf("serving at %s; the kubeconfig is %s; Ctrl-C stops it", server.URL(), f.kubeconfig))
	<-cmd.Context().Done()
	return server.RemoveKubeconfig(f.kubeconfig)
}

// standaloneOptions validates the flags, and loads the manifests and platforms into options for the simulated cluster.
func (f *serveFlags) standaloneOptions(cmd *cobra.Command) (options engine.StandaloneOptions, err error) {
	if f.kubeconfig == "" || f.kubeconfig == standardInput {
		return options, usageError(cmd, errors.New("--kubeconfig must name the file to write"))
	}
	if options.Without, err = disabledControllers(f.controllers); err != nil {
		return options, usageError(cmd, err)
	}
	behaviors, err := f.parsePlatforms()
	if err != nil {
		return options, err
	}
	for _, given := range behaviors {
		options.Platform = append(options.Platform, behavior.Behavior(given).Parts())
	}
	documents, err := f.loadManifests(cmd.InOrStdin())
	if err != nil {
		return options, err
	}
	options.Objects = engine.InInstallOrder(append(bundle.Objects(documents), namespaceObject(f.namespace)...))
	options.Note = newDedupingPrinter(cmd.ErrOrStderr())
	return options, nil
}

// disabledControllers names the built-in controllers that a value of --controllers leaves out.
func disabledControllers(which string) ([]string, error) {
	var off []controller.Controller
	switch which {
	case allControllers:
	case nodeControllers:
		off = kubecontrollers.Controllers()
	case noControllers:
		off = slices.Concat(kubecontrollers.Controllers(), kubecontrollers.Infrastructure(), []controller.Controller{kubecontrollers.Kubelet(nil)})
	default:
		return nil, fmt.Errorf("--controllers takes %s, %s or %s, and got %q", allControllers, nodeControllers, noControllers, which)
	}
	var names []string
	for _, controller := range off {
		// The ServiceAccount controller always runs: without a default ServiceAccount no Pod could be created, not even one given with
		// -f.
		if controller.Name() != kubecontrollers.ServiceAccountController {
			names = append(names, controller.Name())
		}
	}
	return names, nil
}

// namespaceObject returns the Namespace that -n names, so that serve creates it. The object has only a name, so it changes nothing if that
// Namespace exists already.
func namespaceObject(name string) []engine.Object {
	if name == "" {
		return nil
	}
	return []engine.Object{{Source: "--namespace", Unstructured: &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "Namespace", "metadata": map[string]any{"name": name},
	}}}}
}

// newDedupingPrinter returns a function that prints a line unless it has printed the same line before. The function is safe for
// concurrent use.
func newDedupingPrinter(out io.Writer) func(string) {
	var mu sync.Mutex
	printed := map[string]bool{}
	return func(line string) {
		mu.Lock()
		defer mu.Unlock()
		if !printed[line] {
			printed[line] = true
			fmt.Fprintln(out, line)
		}
	}
}
