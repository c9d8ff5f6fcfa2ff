package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubesettle/kubesettle/cmd/kubesettle/internal/project"
	"github.com/kubesettle/kubesettle/internal/files/manifest"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// loadOrDiscover is like load, but lets a bare `kubesettle run` work in a kubebuilder project. If the command line names no operator
// and no scenario file, it builds the project's manager and adds the project's manifests.
func (f *scenarioFlags) loadOrDiscover(cmd *cobra.Command, argv []string) (*scenarioConfig, error) {
	var p *project.Project
	if len(argv) == 0 && f.file == "" {
		p = project.Find()
	}
	if p == nil {
		return f.load(cmd, argv)
	}
	main, err := p.MainPackage()
	if err != nil {
		return nil, err
	}
	var announced []string
	announce := func(format string, args ...any) {
		announced = append(announced, fmt.Sprintf(format, args...))
		fmt.Fprintln(cmd.ErrOrStderr(), announced[len(announced)-1])
	}
	if err := f.cluster.addProject(p, announce); err != nil {
		return nil, err
	}
	announce("the operator is built from %s; a command after -- replaces it", main)
	binary, err := p.Build(cmd.Context(), main)
	if err != nil {
		return nil, err
	}
	config, err := f.load(cmd, []string{binary})
	if err != nil {
		return nil, err
	}
	// Samples often define the same object once for each API version. Keep only the first.
	seen := map[trace.Key]bool{}
	config.Documents = slices.DeleteFunc(config.Documents, func(d manifest.Document) bool {
		key := trace.KeyOf(d.Object)
		if seen[key] && key.Name != "" {
			announce("left out a second %s, of %s", key, d.Object.GetAPIVersion())
			return true
		}
		seen[key] = true
		return false
	})
	if f.process.Name == "" {
		config.Name = p.Name()
	}
	config.notes = append(announced, config.notes...)
	return config, nil
}

// addProject adds a kubebuilder project's install manifests to the files to load. If the user gave no -f, it adds the project's samples
// too. It adds nothing if the user's files include a CRD or standard input. It calls announce to tell the user each choice.
func (f *clusterFlags) addProject(p *project.Project, announce func(string, ...any)) error {
	given, err := manifest.Load(slices.DeleteFunc(slices.Clone(f.files), func(path string) bool { return path == standardInput })...)
	if err != nil || slices.ContainsFunc(given, project.IsCRD) || slices.Contains(f.files, standardInput) {
		return err
	}
	install, err := p.Manifests()
	if err != nil {
		return err
	}
	if len(install) > 0 {
		announce("the manifests are %s; -f with CRDs replaces them", strings.Join(install, ", "))
	}
	if len(f.files) == 0 {
		if f.files = p.Samples(); len(f.files) > 0 {
			announce("the samples are %s; -f replaces them", strings.Join(f.files, ", "))
		}
	}
	f.files = append(install, f.files...)
	documents, err := manifest.Load(install...)
	if watched := watchedNamespace(documents); f.namespace == "" && watched != "" {
		f.namespace = watched
		announce("objects with no namespace go in %s, which WATCH_NAMESPACE names; -n changes that", watched)
	}
	return err
}

// watchedNamespace returns the first namespace in a container's WATCH_NAMESPACE variable,
// which is operator-sdk's convention, or "".
func watchedNamespace(documents []manifest.Document) string {
	list := func(item any, path ...string) []any {
		fields, _ := item.(map[string]any)
		items, _, _ := unstructured.NestedSlice(fields, path...)
		return items
	}
	for _, d := range documents {
		for _, container := range list(d.Object.Object, "spec", "template", "spec", "containers") {
			for _, item := range list(container, "env") {
				if variable, _ := item.(map[string]any); variable["name"] == "WATCH_NAMESPACE" {
					if variable["valueFrom"] != nil {
						return d.Object.GetNamespace()
					}
					value, _ := variable["value"].(string)
					first, _, _ := strings.Cut(value, ",")
					return first
				}
			}
		}
	}
	return ""
}
