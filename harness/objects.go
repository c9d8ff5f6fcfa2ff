package harness

import (
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/files/manifest"
	"github.com/kubesettle/kubesettle/internal/run/engine"
	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
)

// addObjects adds the starting objects to the plan, in the order of their creation: the CRDs, the platform's objects,
// Scenario.Manifests and Scenario.Objects.
func (s Scenario) addObjects(plan *engine.Plan) error {
	var objects []engine.Object
	for _, path := range s.CRDs {
		loaded, err := load("Scenario.CRDs", path)
		if err != nil {
			return err
		}
		if loaded = slices.DeleteFunc(loaded, func(o engine.Object) bool { return !o.IsCRD() }); len(loaded) == 0 {
			return fmt.Errorf("Scenario.CRDs: %s holds no CustomResourceDefinition; other objects go in Scenario.Manifests", path)
		}
		objects = append(objects, loaded...)
	}
	if len(s.Manifests) > 0 {
		loaded, err := load("Scenario.Manifests", s.Manifests...)
		if err != nil {
			return err
		}
		objects = append(objects, engine.InInstallOrder(loaded)...)
	}
	own, err := s.convert("Scenario.Objects", s.Objects)
	if err != nil {
		return err
	}
	objects = append(objects, own...)

	var platformObjects []engine.Object
	for _, parts := range plan.Platform {
		converted, err := s.convert(parts.Name, parts.Objects)
		if err != nil {
			return err
		}
		platformObjects = append(platformObjects, converted...)
	}
	plan.Objects = engine.WithConversion(engine.WithPlatformObjects(objects, platformObjects), s.Scheme)
	return nil
}

func load(field string, paths ...string) ([]engine.Object, error) {
	documents, err := manifest.Load(paths...)
	if err != nil {
		return nil, fmt.Errorf("%s: %w\nto fix it, correct the file or its path; go test starts in the package's folder", field, err)
	}
	return engine.FromDocuments(documents), nil
}

func (s Scenario) convert(source string, objects []client.Object) ([]engine.Object, error) {
	var converted []engine.Object
	for i, object := range objects {
		source := fmt.Sprintf("%s[%d]", source, i)
		if isNil(object) {
			return nil, fmt.Errorf("%s is nil", source)
		}
		if loaded, ok := object.(engine.Object); ok { // the kubesettle command passes objects that it has already loaded from files
			converted = append(converted, loaded)
			continue
		}
		scheme := apiserver.Scheme()
		if s.Scheme != nil {
			if _, _, err := s.Scheme.ObjectKinds(object); err == nil {
				scheme = s.Scheme
			}
		}
		fresh, err := engine.Unstructured(object, scheme)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", source, err)
		}
		converted = append(converted, engine.Object{Unstructured: fresh, Source: source})
	}
	return converted, nil
}
