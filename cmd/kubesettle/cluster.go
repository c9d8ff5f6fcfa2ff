package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubesettle/kubesettle/harness/platform"
	"github.com/kubesettle/kubesettle/internal/files/manifest"
)

const standardInput = "-"

// clusterFlags are -f, -n and --platform, which set the cluster's starting objects and its platforms.
type clusterFlags struct {
	files     []string
	namespace string
	platforms []string
}

func (f *clusterFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVarP(&f.files, "filename", "f", nil, "CRDs and objects: a file, a folder, or - for standard input (`PATH`; repeatable)")
	flags.StringVarP(&f.namespace, "namespace", "n", "", "the `NAMESPACE` of the kubeconfig's context, and of objects that name none")
	flags.StringArrayVar(&f.platforms, "platform", nil, "what the cluster does beyond stock Kubernetes, as `NAME[=VALUE]` or the path of a platform file; see 'kubesettle platforms' (repeatable)")
	cobra.CheckErr(cmd.MarkFlagFilename("filename", "yaml", "yml", "json"))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("namespace", cobra.NoFileCompletions))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("platform", completePlatform))
}

// loadManifests reads the files of every -f, and gives the namespace of -n to each object that has none. A cluster-scoped object loses
// that namespace again when it is created.
func (f *clusterFlags) loadManifests(stdin io.Reader) ([]manifest.Document, error) {
	if problems := validation.IsDNS1123Label(f.namespace); f.namespace != "" && len(problems) > 0 {
		return nil, fmt.Errorf("%q cannot be a namespace: %s", f.namespace, strings.Join(problems, "; "))
	}
	paths := slices.DeleteFunc(slices.Clone(f.files), func(path string) bool { return path == standardInput })
	documents, err := manifest.Load(paths...)
	if err != nil {
		return nil, err
	}
	if len(paths) < len(f.files) {
		piped, err := manifest.Read("standard input", stdin)
		if err != nil {
			return nil, err
		}
		documents = append(documents, piped...)
	}
	for _, document := range documents {
		if document.Object.GetNamespace() == "" {
			document.Object.SetNamespace(f.namespace)
		}
	}
	return documents, nil
}

func (f *clusterFlags) parsePlatforms() ([]platform.Behavior, error) {
	var behaviors []platform.Behavior
	for _, selection := range f.platforms {
		behavior, err := platform.Parse(selection)
		if err != nil {
			return nil, err
		}
		behaviors = append(behaviors, behavior)
	}
	return behaviors, nil
}
