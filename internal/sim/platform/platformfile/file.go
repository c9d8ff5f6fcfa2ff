// Package platformfile reads platforms that are written as data: webhooks and
// controllers that add, change or restore fields, with Kubernetes' own CEL.
// docs/platform-files.md defines the format.
package platformfile

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/files/manifest"
	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/sim/dynamicadmission/policies"
	"github.com/kubesettle/kubesettle/internal/sim/kubecontrollers"
	"github.com/kubesettle/kubesettle/internal/sim/platform/behavior"
	"github.com/kubesettle/kubesettle/internal/sim/platform/writers"
)

const (
	version = 1
	// maxExpressions is the most CEL expressions that a platform file may have. Compiling them is slow, so a larger file is refused early.
	maxExpressions = 5000
)

// fileSpec is a platform file as decoded from YAML or JSON, before it is checked and compiled.
type fileSpec struct {
	Version     int              `json:"version"`
	Description string           `json:"description"`
	Settings    []string         `json:"settings"`
	Disables    []string         `json:"disables"`
	Objects     []map[string]any `json:"objects"`
	Policies    []map[string]any `json:"policies"`
	Webhooks    []webhookSpec    `json:"webhooks"`
	Controllers []controllerSpec `json:"controllers"`
}

// File is a platform file that has been checked and compiled. Several runs can share one File.
type File struct {
	// Settings are the option names that the file declares, such as "opt-in". Its expressions can test which ones the user turned on.
	Settings []string

	disabled    []string
	objects     []client.Object
	policies    admission.Plugin
	webhooks    []*webhookRule
	controllers []*controllerRule
}

// Read parses and compiles one platform file. An error begins with the file's name and a line number.
func Read(name string, input io.Reader) (*File, error) {
	root, err := manifest.Format{
		Name: "platform file", Version: version, IfObject: "for admission policies, use policies=" + name,
		IfSeveral: `list objects under "objects" or "policies"`,
	}.Decode(name, input)
	if err != nil {
		return nil, err
	}
	var s fileSpec
	if err := root.Into(&s); err != nil {
		return nil, err
	}
	// An empty list of webhooks is allowed: `kubesettle learn` writes one for a cluster that changes nothing.
	if len(s.Disables)+len(s.Objects)+len(s.Policies)+len(s.Controllers) == 0 && s.Webhooks == nil {
		return nil, root.Errorf("the platform does nothing; give it webhooks, controllers, policies or objects")
	}
	f, c := &File{Settings: s.Settings, disabled: s.Disables}, &compiler{settings: s.Settings}
	for i, node := range root.Field("disables").Items() {
		if known := stockControllers(); !slices.Contains(known, s.Disables[i]) {
			return nil, node.Errorf("%q is not a stock controller%s", s.Disables[i], suggestionFor(s.Disables[i], known))
		}
	}
	if err := f.readObjects(root.Field("objects")); err != nil {
		return nil, err
	}
	if err := f.readPolicies(root.Field("policies")); err != nil {
		return nil, err
	}
	for i, node := range root.Field("webhooks").Items() {
		rule, err := c.webhook(s.Webhooks[i], node)
		if err != nil {
			return nil, err
		}
		f.webhooks = append(f.webhooks, rule)
	}
	for i, node := range root.Field("controllers").Items() {
		rule, err := c.controller(s.Controllers[i], node)
		if err != nil {
			return nil, err
		}
		f.controllers = append(f.controllers, rule)
	}
	return f, nil
}

func stockControllers() (names []string) {
	for _, stock := range slices.Concat(kubecontrollers.Controllers(), kubecontrollers.Infrastructure()) {
		names = append(names, stock.Name())
	}
	return names
}

func (f *File) readObjects(list *manifest.Node) error {
	documents, err := list.Objects()
	for _, document := range documents {
		if document.Object.GetKind() == "MutatingAdmissionPolicy" {
			return fmt.Errorf("%s: list a MutatingAdmissionPolicy under \"policies\"", document.Source)
		}
		f.objects = append(f.objects, document.Object)
	}
	return err
}

func (f *File) readPolicies(list *manifest.Node) error {
	documents, err := list.Objects()
	if err != nil || len(documents) == 0 {
		return err
	}
	var all []client.Object
	for _, document := range documents {
		all = append(all, document.Object)
		if strings.HasSuffix(document.Object.GetKind(), "Binding") {
			continue
		}
		// Compile each policy by itself before compiling them together, so that an error can give the faulty policy's line number.
		if _, err := policies.Static([]client.Object{document.Object}); err != nil {
			return fmt.Errorf("%s: %w", document.Source, err)
		}
	}
	if f.policies, err = policies.Static(all); err != nil {
		return list.Errorf("%w", err)
	}
	return nil
}

// RuleNames returns the names of the file's webhooks and controllers. A run's trace attributes their changes to these names.
func (f *File) RuleNames() (names []string) {
	for _, rule := range f.webhooks {
		names = append(names, rule.name)
	}
	for _, rule := range f.controllers {
		names = append(names, rule.name)
	}
	return names
}

// Parts returns the admission plugins, controllers and objects that the file adds to a cluster.
// settings are those of f.Settings that the user turned on.
func (f *File) Parts(name string, settings []string) behavior.Parts {
	parts := behavior.Parts{Name: name, Objects: f.objects}
	if f.policies != nil {
		parts.Plugins = append(parts.Plugins, f.policies)
	}
	for _, rule := range f.webhooks {
		parts.Plugins = append(parts.Plugins, webhook{rule, settings})
	}
	for _, stock := range f.disabled {
		parts.Controllers = append(parts.Controllers, writers.New(stock, nil))
	}
	for _, rule := range f.controllers {
		if !rule.keepsState() {
			parts.Controllers = append(parts.Controllers, rule.newController(settings))
			continue
		}
		parts.Stateful = append(parts.Stateful, func() behavior.Parts {
			return behavior.Parts{Controllers: []controller.Controller{rule.newController(settings)}}
		})
	}
	return parts
}
