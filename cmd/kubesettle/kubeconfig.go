package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// kubeconfigFlags choose a real cluster, like kubectl's flags of the same names. Only the watch and learn subcommands have them.
type kubeconfigFlags struct {
	path      string
	overrides clientcmd.ConfigOverrides
}

func (f *kubeconfigFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.path, "kubeconfig", "", "the kubeconfig `FILE` (default: $KUBECONFIG, or ~/.kube/config)")
	flags.StringVar(&f.overrides.CurrentContext, "context", "", "the kubeconfig's context, by `NAME` (default: the current one)")
	flags.StringVar(&f.overrides.AuthInfo.Impersonate, "as", "", "impersonate `USER`, such as system:serviceaccount:NAMESPACE:NAME")
	flags.StringArrayVar(&f.overrides.AuthInfo.ImpersonateGroups, "as-group", nil, "impersonate `GROUP` too (repeatable)")
}

// kubeContext is the chosen context of a kubeconfig.
type kubeContext struct {
	name, namespace string
	config          *rest.Config
}

func (c kubeContext) String() string { return fmt.Sprintf("context %q (%s)", c.name, c.config.Host) }

// load reads the kubeconfig and returns the chosen context. It does not contact the cluster.
func (f *kubeconfigFlags) load() (c kubeContext, err error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = f.path, nil
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &f.overrides)
	raw, err := loader.RawConfig()
	if err != nil {
		return c, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	if c.config, err = loader.ClientConfig(); clientcmd.IsEmptyConfig(err) {
		return c, errors.New("no cluster is chosen; give a kubeconfig with --kubeconfig, or one of its contexts with --context")
	} else if err != nil {
		return c, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	c.name = cmp.Or(f.overrides.CurrentContext, raw.CurrentContext, "in-cluster")
	c.namespace, _, err = loader.Namespace()
	return c, err
}
