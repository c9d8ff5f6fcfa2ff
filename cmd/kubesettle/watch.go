package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubesettle/kubesettle/internal/live/watch"
	"github.com/kubesettle/kubesettle/internal/live/window"
	"github.com/kubesettle/kubesettle/reports"
)

type watchFlags struct {
	auditWatchFlags
	kubeconfig    kubeconfigFlags
	allNamespaces bool
	duration      time.Duration
}

func newWatchCommand() *cobra.Command {
	var f watchFlags
	cmd := &cobra.Command{
		Use:   "watch [flags] [KIND[,KIND...]]...",
		Short: "Find loops in a live cluster",
		Long: `Watch the cluster of your kubeconfig, name each write loop as soon as it is proven,
and report when the time is up or at Ctrl-C.

It only lists and watches, and of Secrets it reads only the metadata. Kinds are named
as for kubectl get. The default is all that you may watch, but Events and Leases.

Linked on the PATH as kubectl-settle, this is also 'kubectl settle'.

Exit status: 0 no loop in the window, 1 a loop, 2 bad usage or input, 3 inconclusive.`,
		Example: `  kubesettle watch -n shop
  kubesettle watch -A --context prod --for 15m --html loops.html
  kubectl settle pods,deploy,rs -n shop`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              f.watch,
	}
	flags := cmd.Flags()
	flags.StringVarP(&f.kubeconfig.overrides.Context.Namespace, "namespace", "n", "", "the `NAMESPACE` to watch (default: that of the context)")
	flags.BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "watch every namespace, and the kinds that have none")
	flags.DurationVar(&f.duration, "for", 0, "the `TIME` for which to watch (default: until Ctrl-C)")
	f.kubeconfig.register(cmd)
	f.register(cmd)
	return cmd
}

func (f *watchFlags) watch(cmd *cobra.Command, args []string) error {
	if cmd.Flags().Changed("for") && f.duration <= 0 {
		return usageError(cmd, errors.New("--for must be more than zero"))
	}
	if namespace := f.kubeconfig.overrides.Context.Namespace; namespace != "" && len(validation.IsDNS1123Label(namespace)) > 0 {
		return usageError(cmd, fmt.Errorf("%q cannot be a namespace", namespace))
	}
	inputs := append(clientcmd.NewDefaultClientConfigLoadingRules().GetLoadingPrecedence(), f.kubeconfig.path)
	return f.runAndReport(cmd, inputs, func(config window.Config) (*reports.Result, error) {
		cluster, err := f.kubeconfig.load()
		if err != nil {
			return nil, err
		}
		cluster.config.UserAgent = "kubesettle/" + currentVersion()
		options := watch.Options{Config: config, For: f.duration, Kinds: strings.FieldsFunc(strings.Join(args, ","), func(r rune) bool { return r == ',' })}
		scope, until := "all namespaces", "until Ctrl-C"
		if !f.allNamespaces {
			options.Namespace, scope = cluster.namespace, "the namespace "+cluster.namespace
		}
		if f.duration > 0 {
			until = "for " + f.duration.String()
		}
		options.Started = func(kinds int) {
			fmt.Fprintf(cmd.ErrOrStderr(), "Watching %s of %s %s. Kinds: %d\n", scope, cluster, until, kinds)
		}
		options.Found = func(summary string) {
			// Escape control characters, since the summary holds names from the cluster and is printed to a terminal.
			fmt.Fprintf(cmd.ErrOrStderr(), "%s  loop: %s\n", time.Now().Format(time.TimeOnly), strings.Trim(fmt.Sprintf("%q", summary), `"`))
		}
		// Discard client-go's log, since the report says which requests failed.
		return watch.Run(logr.NewContext(cmd.Context(), logr.Discard()), cluster.config, options)
	})
}

// pluginArgs returns argv without the program's name. If the program is the kubectl plugin, kubectl-settle, and argv has no
// subcommand, it inserts "watch".
func pluginArgs(argv []string) []string {
	args := argv[1:]
	if strings.TrimSuffix(filepath.Base(argv[0]), ".exe") != "kubectl-settle" {
		return args
	}
	names := []string{"help", "completion", "--version", cobra.ShellCompRequestCmd}
	for _, cmd := range newRootCommand().Commands() {
		names = append(names, cmd.Name())
	}
	if len(args) > 0 && slices.Contains(names, args[0]) {
		return args
	}
	return append([]string{"watch"}, args...)
}
