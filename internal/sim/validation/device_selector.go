package validation

import (
	"fmt"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/ext"
	"k8s.io/apimachinery/pkg/util/version"
	apiservercel "k8s.io/apiserver/pkg/cel"
	"k8s.io/apiserver/pkg/cel/environment"
)

// selectorEnvironment is the CEL environment in which a ResourceClaim's device selectors are compiled. k8s.io/dynamic-resource-allocation
// has such an environment, but it panics if the user's module requires a newer k8s.io/apiserver.
var selectorEnvironment = sync.OnceValues(func() (*cel.Env, error) {
	byDomainAndName := func(value *apiservercel.DeclType) *apiservercel.DeclType {
		byName := apiservercel.NewMapType(apiservercel.StringType, value, deviceListLimit)
		return apiservercel.NewMapType(apiservercel.StringType, byName, deviceListLimit)
	}
	fields := map[string]*apiservercel.DeclField{}
	for name, declared := range map[string]*apiservercel.DeclType{
		"driver": apiservercel.StringType, "attributes": byDomainAndName(apiservercel.AnyType), "capacity": byDomainAndName(apiservercel.QuantityDeclType),
	} {
		fields[name] = apiservercel.NewDeclField(name, declared, true, nil, nil)
	}
	device := apiservercel.NewObjectType("kubernetes.DRADevice", fields)
	set, err := environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion()).Extend(environment.VersionedOptions{
		IntroducedVersion: version.MajorMinor(1, 31),
		EnvOptions:        []cel.EnvOption{cel.Variable("device", device.CelType()), ext.Bindings()},
		DeclTypes:         []*apiservercel.DeclType{device},
	})
	if err != nil {
		return nil, err
	}
	return set.Env(environment.StoredExpressions)
})

// compileSelector returns an error if a CEL expression is not a valid device selector. It does not estimate the expression's cost.
func compileSelector(expression string) error {
	env, err := selectorEnvironment()
	if err != nil {
		return err
	}
	compiled, issues := env.Compile(expression)
	if issues.Err() != nil {
		return fmt.Errorf("compilation failed: %w", issues.Err())
	}
	if output := compiled.OutputType(); output != cel.BoolType && output != cel.AnyType {
		return fmt.Errorf("must evaluate to bool or the unknown type, not %s", output)
	}
	return nil
}
