package engine

import (
	"fmt"
	"strings"
)

// remedies maps the text of common errors to advice on how to fix the scenario. It matches text and not error types,
// because operators often wrap errors with %v.
var remedies = []struct{ text, remedy string }{
	{"no kind is registered for the type", "add the type to Scenario.Scheme, with its package's AddToScheme"},
	{"is not registered", "add the type to Scenario.Scheme, with its package's AddToScheme"},
	{"no matches for", "add its CRD to Scenario.CRDs, or stand in for it with platform.StandIn; for an API version that Kubernetes has removed, use a platform such as version=1.21"},
	{"unable to retrieve the complete list of server APIs", "add its CRD to Scenario.CRDs, or stand in for it with platform.StandIn"},
	{"timed out waiting for cache to be synced", "add the CRD of that kind to Scenario.CRDs or stand in for it with platform.StandIn, and let any role allow list and watch"},
	{" is invalid", "correct the object, which a real cluster would refuse too"},
	{"denied the request", "change the object, or leave out the platform or webhook that refuses it"},
	{"already exists", "give each object a name of its own"},
	{" not found", "put the object that it needs before it in Scenario.Objects"},
	{"setup failed", "setup must succeed at every start, using only the manager and the context that it is given"},
}

func withRemedy(err error) error {
	if strings.Contains(err.Error(), "\nto fix it, ") {
		return err
	}
	for _, r := range remedies {
		if strings.Contains(err.Error(), r.text) {
			return fmt.Errorf("%w\nto fix it, %s", err, r.remedy)
		}
	}
	return err
}
